{{- $account := .Values.rbac.serviceAccount -}}
{{- if and .Values.rbac.create $account.create -}}
apiVersion: v1
kind: ServiceAccount
{{ include "nodetide.metadata" (dict "root" . "name" (include "nodetide.serviceAccount" .) "annotations" $account.annotations) }}
automountServiceAccountToken: {{ $account.automountServiceAccountToken }}
{{- end }}
