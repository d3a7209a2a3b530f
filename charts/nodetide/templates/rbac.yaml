{{- $settings := include "nodetide.settings" . | fromJson -}}
{{- if .Values.rbac.create -}}
{{- $given := list . $settings -}}
{{- /* Rules by namespace, where "" is the whole cluster. A cluster reached by kubeconfig needs none here. */ -}}
{{- $rules := dict -}}

{{- if $settings.workloadHere -}}
  {{- $_ := set $rules "" (include "nodetide.workloadRules" $given | fromYamlArray) -}}
  {{- $_ := set $rules $settings.namespace (include "nodetide.homeRules" $given | fromYamlArray) -}}
  {{- if $settings.buffers -}}
    {{- $_ := set $rules "" (concat (get $rules "") (include "nodetide.bufferRules" $given | fromYamlArray)) -}}
  {{- end -}}
{{- end -}}

{{- $scopes := not (empty .Values.rbac.clusterScoped) | ternary (list "") $settings.discoveryNamespaces -}}
{{- if $settings.managementHere -}}
  {{- range $scopes -}}
    {{- $_ := set $rules . (concat (get $rules . | default list) (include "nodetide.managementRules" $given | fromYamlArray)) -}}
  {{- end -}}
{{- end -}}

{{- with $more := .Values.rbac.additionalRules -}}
  {{- range (not (empty $.Values.rbac.clusterScoped) | ternary (list "") (append (keys $rules) $.Release.Namespace | uniq)) -}}
    {{- $_ := set $rules . (concat (get $rules . | default list) $more) -}}
  {{- end -}}
{{- end -}}

{{- range $namespace, $each := $rules -}}
  {{- if $settings.dryRun }}{{ $each = include "nodetide.readOnlyRules" $each | fromJsonArray }}{{ end -}}
  {{- if $each }}{{ include "nodetide.role" (dict "root" $ "namespace" $namespace "body" (dict "rules" $each)) }}{{ end -}}
{{- end -}}

{{- /* What an aggregated role comes to hold is up to others, so it cannot be called read-only. */ -}}
{{- if and $settings.workloadHere $settings.bufferController .Values.capacityBuffers.aggregateRoles (not $settings.dryRun) -}}
  {{- $selector := dict "matchLabels" (dict "nodetide.io/aggregate-to-capacity-buffers" "true") -}}
  {{- include "nodetide.role" (dict "root" . "name" (printf "%s-buffers" (include "nodetide.fullname" .))
    "body" (dict "aggregationRule" (dict "clusterRoleSelectors" (list $selector)))) -}}
{{- end -}}
{{- end }}
