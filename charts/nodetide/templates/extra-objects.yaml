{{- range .Values.extraObjects | default list }}
---
{{ include "nodetide.expand" (list $ (kindIs "string" . | ternary . (toYaml .))) }}
{{- end }}
