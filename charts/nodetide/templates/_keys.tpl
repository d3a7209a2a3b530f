{{/*
Keys that the chart does not use. The Cluster Autoscaler's chart ignores any such key, so values files collect them.
Most earn a note. One that looks like a slip fails, since its setting would be lost.
*/}}

{{/* Takes a word. Gives it and each word that is one letter shorter, as a JSON list. Near misses share one. */}}
{{- define "nodetide.shortenings" -}}
{{- $word := . -}}
{{- $words := list $word -}}
{{- if ge (len $word) 5 -}}
  {{- range until (len $word) }}{{ $words = append $words (print (substr 0 . $word) (substr (add1 . | int) -1 $word)) }}{{ end -}}
{{- else -}}
  {{- $words = append $words (trimSuffix "s" $word) -}}
{{- end -}}
{{- toJson $words -}}
{{- end -}}

{{/* Takes a key and the known keys beside it. Gives the one that it is a misspelling of, if any. */}}
{{- define "nodetide.respelt" -}}
{{- $word := regexReplaceAll "[^a-z0-9]" (first . | lower) "" -}}
{{- $shortenings := include "nodetide.shortenings" $word | fromJsonArray -}}
{{- $found := "" -}}
{{- range $known := last . -}}
  {{- if and (not $found) (has (sub (len $known) (len $word) | int) (list -1 0 1)) -}}
    {{- range include "nodetide.shortenings" (lower $known) | fromJsonArray -}}
      {{- if has . $shortenings }}{{ $found = $known }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $found -}}
{{- end -}}

{{/* Takes `values`, `keys`, `section`, `path`, `given` and `key`. Gives the value that an unused key stands for, if any. */}}
{{- define "nodetide.intended" -}}
{{- $key := .key -}}
{{- $value := get .given $key -}}
{{- $sibling := include "nodetide.respelt" (list $key (get .keys.known .section)) -}}
{{- range $pattern, $known := get .keys.synonyms .section | default dict -}}
  {{- if and (not $sibling) (regexMatch $pattern (lower $key)) (not (get $.given $known)) }}{{ $sibling = $known }}{{ end -}}
{{- end -}}
{{- if $sibling -}}
  {{- if ne (toJson $value) (toJson (get .given $sibling)) }}{{ .path }}{{ $sibling }}{{ end -}}
{{- else if hasKey .keys.homes $key -}}
  {{- $home := get .keys.homes $key -}}
  {{- $there := $home | empty | ternary .values (get .values $home | default dict) -}}
  {{- if ne (toJson $value) (toJson (get $there $key)) }}{{ list $home $key | compact | join "." }}{{ end -}}
{{- else if and (not .section) (regexMatch .keys.flags $key) -}}
  extraArgs.{{ $key }}
{{- end -}}
{{- end -}}

{{/* Takes the root. Gives the paths of the unused keys, as a JSON list. */}}
{{- define "nodetide.unusedKeys" -}}
{{- $keys := .Files.Get "files/keys.yaml" | fromYaml -}}
{{- $text := toJson .Values -}}
{{- $unused := list -}}
{{- range $section, $known := $keys.known -}}
  {{- $maps := dict "" $.Values -}}
  {{- range $step := splitList "." $section | compact -}}
    {{- $inner := dict -}}
    {{- range $path, $map := $maps -}}
      {{- range $key, $value := eq $step "*" | ternary $map (pick $map $step) -}}
        {{- if kindIs "map" $value }}{{ $_ := set $inner (printf "%s%s." $path $key) $value }}{{ end -}}
      {{- end -}}
    {{- end -}}
    {{- $maps = $inner -}}
  {{- end -}}
  {{- range $path, $given := $maps -}}
    {{- range $key, $value := $given -}}
      {{- $name := print $path $key -}}
      {{- /* A template among the values may read a key of the user's own. */ -}}
      {{- if or (has $key $known) (regexMatch (printf "\\.Values\\.%s\\b" (regexQuoteMeta $name)) $text) -}}
      {{- else if and (eq $.Values.cloudProvider "aws") (has $name $keys.aws) -}}
      {{- else if regexMatch $keys.upstream $name -}}
        {{- if and $value (ne (toJson $value) (toJson (get $keys.presets $name))) }}{{ $unused = append $unused $name }}{{ end -}}
      {{- else -}}
        {{- $unused = append $unused $name -}}
        {{- if not (has (toJson $value) (list "null" "\"\"" "[]" "{}")) -}}
          {{- with include "nodetide.intended" (dict "values" $.Values "keys" $keys "section" $section "path" $path "given" $given "key" $key) -}}
            {{- fail (printf "key '%s' not allowed%s, as its setting would be lost; write %s, or remove it" $key (and $path (printf " in %s" (trimSuffix "." $path))) .) -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- sortAlpha $unused | toJson -}}
{{- end -}}
