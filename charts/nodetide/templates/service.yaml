{{- $service := .Values.service -}}
{{- if $service.create -}}
apiVersion: v1
kind: Service
{{ include "nodetide.metadata" (dict "root" . "labels" $service.labels "annotations" $service.annotations) }}
spec:
  {{- range $field := list "type" "clusterIP" "externalIPs" "loadBalancerIP" "loadBalancerSourceRanges" }}
  {{- with get $service $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  ports:
    - name: {{ $service.portName | default "http" | quote }}
      port: {{ int $service.servicePort }}
      protocol: TCP
      targetPort: {{ (include "nodetide.settings" . | fromJson).port }}
  selector:
    {{- include "nodetide.strings" (list ($service.selector | default (include "nodetide.selector" . | fromYaml))) | nindent 4 }}
{{- end }}
