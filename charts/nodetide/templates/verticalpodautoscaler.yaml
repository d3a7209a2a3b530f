{{- $vpa := .Values.vpa -}}
{{- if $vpa.enabled -}}
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
{{ include "nodetide.metadata" (dict "root" .) }}
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "nodetide.fullname" . | quote }}
  {{- with $vpa.recommender }}
  recommenders:
    - name: {{ quote . }}
  {{- end }}
  updatePolicy:
    updateMode: {{ $vpa.updateMode | default "Auto" | quote }}
  resourcePolicy:
    containerPolicies:
      {{- merge (dict "containerName" (include "nodetide.name" .)) ($vpa.containerPolicy | default dict) | list | toYaml | nindent 6 }}
{{- end }}
