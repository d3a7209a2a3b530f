{{- $given := .Values.grafanaDashboard | default dict -}}
{{- if $given.enabled -}}
apiVersion: v1
kind: ConfigMap
{{ include "nodetide.metadata" (dict "root" . "name" (printf "%s-dashboard" (include "nodetide.fullname" .))
  "namespace" $given.namespace "labels" $given.labels "annotations" $given.annotations) }}
data:
  nodetide.json: {{ .Files.Get "files/dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
