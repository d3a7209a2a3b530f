{{- $settings := include "nodetide.settings" . | fromJson -}}
{{- $priorities := .Values.expanderPriorities -}}
{{- /* The name is fixed, so a dry run reads the one of the autoscaler beside it. */ -}}
{{- if and $priorities $settings.priority (not $settings.dryRun) -}}
apiVersion: v1
kind: ConfigMap
{{ include "nodetide.metadata" (dict "root" . "name" "cluster-autoscaler-priority-expander"
  "namespace" ($settings.workloadHere | ternary $settings.namespace "") "annotations" .Values.priorityConfigMapAnnotations) }}
data:
  priorities: |
    {{- if kindIs "string" $priorities }}
    {{- trim $priorities | nindent 4 }}
    {{- else }}
    {{- range $priority, $patterns := $priorities }}
    {{ $priority }}: {{ toJson $patterns }}
    {{- end }}
    {{- end }}
{{- end }}
