{{- if and (eq .Values.cloudProvider "aws") .Values.awsAccessKeyID (not .Values.secretKeyRefNameOverride) -}}
apiVersion: v1
kind: Secret
{{ include "nodetide.metadata" (dict "root" . "name" (include "nodetide.fullname" .)) }}
data:
  AwsAccessKeyId: {{ toString .Values.awsAccessKeyID | b64enc | quote }}
  AwsSecretAccessKey: {{ toString .Values.awsSecretAccessKey | b64enc | quote }}
{{- end }}
