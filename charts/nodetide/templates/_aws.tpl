{{/* The flags that choose Auto Scaling groups, as a JSON list. Names win over discovery by tag. */}}
{{- define "nodetide.awsArgs" -}}
{{- $args := list -}}
{{- range .Values.autoscalingGroups -}}
  {{- $bounds := list (include "nodetide.text" .minSize) (include "nodetide.text" .maxSize) -}}
  {{- if or (has "" $bounds) (not .name) -}}
    {{- fail "an entry of autoscalingGroups is incomplete; set its name, minSize and maxSize" -}}
  {{- end -}}
  {{- $args = append $args (printf "--nodes=%s:%s" (join ":" $bounds) .name) -}}
{{- end -}}
{{- $given := .Values.autoDiscovery | default dict -}}
{{- if and $given.clusterName (not $args) -}}
  {{- $tags := $given.tags | default (get (.Files.Get "files/keys.yaml" | fromYaml).presets "autoDiscovery.tags") -}}
  {{- $joined := include "nodetide.expand" (list . (kindIs "slice" $tags | ternary $tags (list $tags) | join ",")) -}}
  {{- $args = list (printf "--node-group-auto-discovery=asg:tag=%s" (include "nodetide.expand" (list . $joined))) -}}
{{- end -}}
{{- if not $args -}}
  {{- fail "no Auto Scaling groups are chosen; set autoDiscovery.clusterName or autoscalingGroups" -}}
{{- end -}}
{{- with .Values.cloudConfigPath }}{{ $args = append $args (printf "--cloud-config=%s" .) }}{{ end -}}
{{- toJson $args -}}
{{- end -}}

{{/* Entries of the container's env. */}}
{{- define "nodetide.awsEnv" -}}
{{- with .Values.awsRegion }}
- name: AWS_REGION
  value: {{ include "nodetide.expand" (list $ .) | quote }}
{{- end }}
{{- if ne (empty .Values.awsAccessKeyID) (empty .Values.awsSecretAccessKey) -}}
  {{- fail "only one of awsAccessKeyID and awsSecretAccessKey is given; set both, or neither" -}}
{{- end -}}
{{- if or .Values.awsAccessKeyID .Values.secretKeyRefNameOverride }}
{{- range $variable, $key := dict "AWS_ACCESS_KEY_ID" "AwsAccessKeyId" "AWS_SECRET_ACCESS_KEY" "AwsSecretAccessKey" }}
- name: {{ $variable }}
  valueFrom:
    secretKeyRef:
      name: {{ $.Values.secretKeyRefNameOverride | default (include "nodetide.fullname" $) | quote }}
      key: {{ $key }}
{{- end }}
{{- end }}
{{- end -}}
