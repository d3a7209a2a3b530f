{{- $budget := .Values.podDisruptionBudget | default dict -}}
{{- /* maxUnavailable has a default, so minAvailable wins where both are set. */ -}}
{{- $field := include "nodetide.text" $budget.minAvailable | empty | ternary "maxUnavailable" "minAvailable" -}}
{{- if include "nodetide.text" (get $budget $field) -}}
{{- $selector := $budget.selector | default (include "nodetide.selector" . | fromYaml) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "nodetide.metadata" (dict "root" . "annotations" $budget.annotations) }}
spec:
  {{ $field }}: {{ include "nodetide.text" (get $budget $field) }}
  selector:
    {{- if or $selector.matchLabels $selector.matchExpressions }}
    {{- toYaml $selector | nindent 4 }}
    {{- else }}
    matchLabels:
      {{- include "nodetide.strings" (list $selector) | nindent 6 }}
    {{- end }}
{{- end }}
