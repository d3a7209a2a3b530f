{{/* Names and selectors equal the Cluster Autoscaler chart's, so that a release of it upgrades in place. */}}

{{/* Takes the root and a name. A dry run stands beside such a release, maybe with the same values. */}}
{{- define "nodetide.ownName" -}}
{{- $suffix := (first .).Values.dryRun | default false | ternary "-dry-run" "" -}}
{{- last . | trunc (sub 63 (len $suffix) | int) | trimSuffix "-" }}{{ $suffix -}}
{{- end -}}

{{- define "nodetide.name" -}}
{{- include "nodetide.ownName" (list . (.Values.nameOverride | default (printf "%s-cluster-autoscaler" .Values.cloudProvider))) -}}
{{- end -}}

{{- define "nodetide.fullname" -}}
{{- $name := .Values.nameOverride | default (printf "%s-cluster-autoscaler" .Values.cloudProvider) -}}
{{- $joined := eq $name .Release.Name | ternary $name (printf "%s-%s" .Release.Name $name) -}}
{{- include "nodetide.ownName" (list . (.Values.fullnameOverride | default $joined)) -}}
{{- end -}}

{{- define "nodetide.serviceAccount" -}}
{{- $account := .Values.rbac.serviceAccount -}}
{{- if and .Values.dryRun $account.create $account.name -}}
  {{- include "nodetide.ownName" (list . $account.name) -}}
{{- else -}}
  {{- $account.name | default (empty $account.create | ternary "default" (include "nodetide.fullname" .)) -}}
{{- end -}}
{{- end -}}

{{- define "nodetide.image" -}}
{{- .Values.image.repository }}:{{ include "nodetide.text" (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end -}}

{{/* A scalar as text. Helm reads every number as a float, and would print 1000000 as 1e+06. */}}
{{- define "nodetide.text" -}}
{{- if kindIs "float64" . }}{{ toJson . }}{{ else if not (kindIs "invalid" .) }}{{ . }}{{ end -}}
{{- end -}}

{{/* A list of maps as one map of strings, in YAML. Later maps win. */}}
{{- define "nodetide.strings" -}}
{{- $merged := dict -}}
{{- range . -}}
  {{- range $key, $value := . | default dict -}}
    {{- if not (kindIs "invalid" $value) }}{{ $_ := set $merged $key (include "nodetide.text" $value) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $merged -}}
{{- end -}}

{{- define "nodetide.identity" -}}
app.kubernetes.io/name: {{ include "nodetide.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nodetide.chart" -}}
{{- printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" -}}
{{- end -}}

{{- define "nodetide.labels" -}}
{{- $standard := dict
  "app.kubernetes.io/version" .Chart.AppVersion
  "app.kubernetes.io/managed-by" .Release.Service
  "helm.sh/chart" (include "nodetide.chart" .) -}}
{{- include "nodetide.strings" (list $standard .Values.additionalLabels (include "nodetide.identity" . | fromYaml)) -}}
{{- end -}}

{{/* Takes `root`, and optionally `name`, `namespace` or `clusterWide`, `labels` and `annotations`. */}}
{{- define "nodetide.metadata" -}}
metadata:
  name: {{ .name | default (include "nodetide.fullname" .root) | quote }}
  {{- if not .clusterWide }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "nodetide.strings" (list (include "nodetide.labels" .root | fromYaml) .labels) | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- include "nodetide.strings" (list .) | nindent 4 }}
  {{- end }}
{{- end -}}

{{/*
The labels that select the pods. A Deployment's selector cannot change, so one that exists is kept.
A new one leaves podLabels out, which lets them change later. Without a cluster to ask, as under
`helm template`, the output may replace the Cluster Autoscaler's, whose selector has them.
*/}}
{{- define "nodetide.selector" -}}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace "" -}}
{{- $selector := list (include "nodetide.identity" . | fromYaml) -}}
{{- if not $live }}{{ $selector = append $selector .Values.podLabels }}{{ end -}}
{{- range $live.items -}}
  {{- if eq .metadata.name (include "nodetide.fullname" $) }}{{ $selector = list .spec.selector.matchLabels }}{{ end -}}
{{- end -}}
{{- with .Values.deployment.selector }}{{ $selector = list (.matchLabels | default .) }}{{ end -}}
{{- include "nodetide.strings" $selector -}}
{{- end -}}
