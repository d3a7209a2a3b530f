{{- $account := .Values.rbac.serviceAccount -}}
{{- if and .Values.rbac.create $account.create -}}
{{- $annotations := include "nodetide.expandIfForHelm" (list . ($account.annotations | default dict)) | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
{{ include "nodetide.metadata" (dict "root" . "name" (include "nodetide.serviceAccount" .) "annotations" $annotations) }}
{{- with include "nodetide.text" $account.automountServiceAccountToken }}
automountServiceAccountToken: {{ . }}
{{- end }}
{{- end }}
