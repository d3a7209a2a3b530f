{{- $given := .Values.prometheusRule -}}
{{- if $given.enabled -}}
{{- $name := include "nodetide.fullname" . -}}
{{- $matchers := $given.matchers | default (printf "namespace=%q,service=%q" .Release.Namespace $name) -}}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYamlArray -}}
{{- $names := list -}}
{{- $rules := list -}}
{{- range $alerts -}}
  {{- $names = append $names .alert -}}
  {{- if and $given.builtInAlerts (not (has .alert ($given.disabledAlerts | default list))) -}}
    {{- $_ := set . "expr" (replace "RELEASE" $matchers .expr) -}}
    {{- $_ := merge .labels (dict "namespace" $.Release.Namespace "autoscaler" $name) -}}
    {{- $rules = append $rules . -}}
  {{- end -}}
{{- end -}}
{{- range $given.disabledAlerts -}}
  {{- if not (has . $names) -}}
    {{- fail (printf "prometheusRule.disabledAlerts has %q; choose from %s" . (join ", " $names)) -}}
  {{- end -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "nodetide.metadata" (dict "root" . "namespace" $given.namespace "labels" $given.additionalLabels) }}
spec:
  groups:
    - name: {{ quote $name }}
      {{- with $given.interval }}
      interval: {{ quote . }}
      {{- end }}
      rules:
        {{- with $rules }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- with $given.rules }}{{ include "nodetide.expandIfForHelm" (list $ .) | nindent 8 }}{{ end }}
        {{- if not (or $rules $given.rules) }} []{{ end }}
{{- end }}
