{{/* Values that hold templates. */}}

{{/* Takes the root and text. The text may call the named templates of the Cluster Autoscaler's chart. */}}
{{- define "nodetide.expand" -}}
{{- $text := last . -}}
{{- /* Defining those names here would change that chart wherever one release holds both. */ -}}
{{- range $theirs, $ours := dict "name" "name" "fullname" "fullname" "chart" "chart" "labels" "labels"
  "instance-name" "identity" "serviceAccountName" "serviceAccount" -}}
  {{- $call := printf "((?:include|template)\\s+\")cluster-autoscaler\\.%s\"" $theirs -}}
  {{- $text = regexReplaceAll $call $text (printf "${1}nodetide.%s\"" $ours) -}}
{{- end -}}
{{- tpl $text (first .) -}}
{{- end -}}

{{/*
Takes the root and a value, and gives YAML. Prometheus and secret injectors use the same braces, so the
value is expanded only if it names something of Helm's, or escapes braces for Helm.
*/}}
{{- define "nodetide.expandIfForHelm" -}}
{{- $text := toYaml (last .) -}}
{{- $forHelm := "\\{\\{-?\\s*([\"`]|include\\s|template\\s+\"(cluster-autoscaler|nodetide)\\.|printf\\s+[\"`]\\{\\{|[^}]*\\.(Release|Values|Chart|Capabilities)\\.)" -}}
{{- if regexMatch $forHelm $text }}{{ include "nodetide.expand" (list (first .) $text) }}{{ else }}{{ $text }}{{ end -}}
{{- end -}}
