{{- $monitor := .Values.serviceMonitor -}}
{{- if $monitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "nodetide.metadata" (dict "root" . "namespace" $monitor.namespace "labels" $monitor.selector "annotations" $monitor.annotations) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}]
  selector:
    matchLabels:
      {{- include "nodetide.identity" . | nindent 6 }}
  endpoints:
    - port: {{ .Values.service.portName | default "http" | quote }}
      {{- range $field := list "path" "interval" "relabelings" "metricRelabelings" }}
      {{- with get $monitor $field }}
      {{- include "nodetide.expandIfForHelm" (list $ (dict $field .)) | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
