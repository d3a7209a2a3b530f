{{/* The value of --node-group-auto-discovery. With only autoscalingGroups it is empty, and every group matches. */}}
{{- define "nodetide.discovery" -}}
{{- $given := .Values.autoDiscovery | default dict -}}
{{- $pairs := list -}}
{{- range $key := list "clusterName" "namespace" -}}
  {{- with include "nodetide.expand" (list $ (include "nodetide.text" (get $given $key))) -}}
    {{- if not (regexMatch "^[A-Za-z0-9][-A-Za-z0-9_.]*$" .) -}}
      {{- fail (printf "autoDiscovery.%s is %q; set it to one name" $key .) -}}
    {{- end -}}
    {{- $pairs = append $pairs (printf "%s=%s" $key .) -}}
  {{- end -}}
{{- end -}}
{{- $labels := list -}}
{{- range (kindIs "map" $given.labels | ternary (list $given.labels) ($given.labels | default list)) -}}
  {{- if kindIs "map" . -}}
    {{- range $key, $value := . }}{{ $labels = append $labels (printf "%s=%s" $key (include "nodetide.text" $value)) }}{{ end -}}
  {{- else -}}
    {{- $labels = append $labels . -}}
  {{- end -}}
{{- end -}}
{{- range $labels -}}
  {{- $pair := tpl . $ -}}
  {{- $word := "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?" -}}
  {{- if not (regexMatch (printf "^([a-z0-9][-a-z0-9.]*/)?%s=(%s)?$" $word $word) $pair) -}}
    {{- fail (printf "autoDiscovery.labels has %q; set each entry to a label and its value, as in `team: ml`" $pair) -}}
  {{- end -}}
  {{- $pairs = append $pairs $pair -}}
{{- end -}}
{{- if $pairs -}}
clusterapi:{{ join "," $pairs }}
{{- else if not .Values.autoscalingGroups -}}
  {{- /* A slip may be why nothing is chosen. */ -}}
  {{- $_ := include "nodetide.unusedKeys" . -}}
  {{- fail "no node groups are chosen; set autoDiscovery.clusterName, autoDiscovery.namespace or autoDiscovery.labels" -}}
{{- end -}}
{{- end -}}

{{/* extraArgs and customArgs, as a JSON list. */}}
{{- define "nodetide.userArgs" -}}
{{- $repeatable := list "node-group-auto-discovery" "nodes" "startup-taint" "ignore-taint" "startup-taint-prefix"
  "status-taint" "balancing-label" "balancing-ignore-label" "gpu-total" -}}
{{- $args := list -}}
{{- range $key, $value := .Values.extraArgs -}}
  {{- $name := splitList "_" $key | first | trimPrefix "--" -}}
  {{- if kindIs "invalid" $value -}}
    {{- $args = append $args (printf "--%s" $name) -}}
  {{- else -}}
    {{- $texts := list -}}
    {{- range (kindIs "slice" $value | ternary $value (list $value)) }}{{ $texts = append $texts (include "nodetide.text" .) }}{{ end -}}
    {{- if and $texts (not (has $name $repeatable)) }}{{ $texts = list (join "," $texts) }}{{ end -}}
    {{- range $texts }}{{ $args = append $args (printf "--%s=%s" $name .) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- range .Values.customArgs }}{{ $args = append $args (include "nodetide.text" .) }}{{ end -}}
{{- toJson $args -}}
{{- end -}}

{{/* The flags that the mode stands for, and then the user's, as a JSON list. */}}
{{- define "nodetide.args" -}}
{{- $clusterAPI := eq .Values.cloudProvider "clusterapi" -}}
{{- $mode := and $clusterAPI .Values.clusterAPIMode | default "incluster-incluster" -}}
{{- $namespace := .Release.Namespace -}}
{{- if eq $mode "kubeconfig-incluster" }}{{ $namespace = .Values.clusterAPIConfigMapsNamespace | default "kube-system" }}{{ end -}}
{{- $args := list (printf "--cloud-provider=%s" .Values.cloudProvider) (printf "--namespace=%s" $namespace) -}}
{{- if $clusterAPI -}}
  {{- with include "nodetide.discovery" . }}{{ $args = append $args (printf "--node-group-auto-discovery=%s" .) }}{{ end -}}
{{- else if eq .Values.cloudProvider "aws" -}}
  {{- $args = concat $args (include "nodetide.awsArgs" . | fromJsonArray) -}}
{{- end -}}
{{- if not (hasPrefix "incluster-" $mode) -}}
  {{- $args = append $args (printf "--kubeconfig=%s" (required "this clusterAPIMode needs clusterAPIWorkloadKubeconfigPath; set it" .Values.clusterAPIWorkloadKubeconfigPath)) -}}
{{- end -}}
{{- if eq $mode "kubeconfig-incluster" -}}
  {{- $args = append $args "--clusterapi-cloud-config-authoritative" -}}
{{- else if has $mode (list "incluster-kubeconfig" "kubeconfig-kubeconfig") -}}
  {{- $args = append $args (printf "--cloud-config=%s" (required "this clusterAPIMode needs clusterAPICloudConfigPath; set it" .Values.clusterAPICloudConfigPath)) -}}
{{- end -}}
{{- if .Values.capacityBuffers.enabled -}}
  {{- $args = concat $args (list "--capacity-buffer-controller-enabled" "--capacity-buffer-pod-injection-enabled") -}}
{{- end -}}
{{- if (.Values.capacityQuotas).enabled }}{{ $args = append $args "--capacity-quotas-enabled" }}{{ end -}}
{{- if (.Values.provisioningRequests).enabled }}{{ $args = append $args "--enable-provisioning-requests" }}{{ end -}}
{{- $args = concat $args (include "nodetide.userArgs" . | fromJsonArray) -}}
{{- /* Last, so that no other value can turn it off. */ -}}
{{- if .Values.dryRun }}{{ $args = append $args "--dry-run" }}{{ end -}}
{{- toJson $args -}}
{{- end -}}

{{/*
What the process will do, as JSON. It is read off the finished command line, so permissions, probes
and notes follow a flag however it was given.
*/}}
{{- define "nodetide.settings" -}}
{{- include "nodetide.checkValues" . -}}
{{- $args := include "nodetide.args" . | fromJsonArray -}}
{{- $texts := dict "namespace" "" "kubeconfig" "" "cloud-config" "" "scheduler-config-file" "" "address" ":8085" "expander" ""
  "price-config-map" ""
  "page-address" "127.0.0.1:8433"
  "leader-elect-resource-name" "" "lease-resource-name" "cluster-autoscaler" "leader-elect-resource-lock" "leases"
  "status-config-map-name" "cluster-autoscaler-status" "node-group-auto-discovery" "" -}}
{{- $switches := dict "leader-elect" true "write-status-configmap" true "scale-down-enabled" true "dry-run" false
  "clusterapi-cloud-config-authoritative" false "capacity-buffer-controller-enabled" false
  "capacity-buffer-pod-injection-enabled" false "capacity-buffer-pod-dry-run-enabled" true
  "capacity-quotas-enabled" false "enable-provisioning-requests" false -}}
{{- $specs := list -}}
{{- range $index, $arg := $args -}}
  {{- $parts := splitn "=" 2 $arg -}}
  {{- $name := hasPrefix "--" $arg | ternary (trimPrefix "--" $parts._0 | replace "_" "-") "" -}}
  {{- if hasKey $switches $name -}}
    {{- $_ := set $switches $name (has ($parts._1 | default "true" | lower) (list "true" "t" "1")) -}}
  {{- else if hasKey $texts $name -}}
    {{- $value := contains "=" $arg | ternary $parts._1 (index (append $args "") (add1 $index)) -}}
    {{- $value = replace "$(POD_NAMESPACE)" $.Release.Namespace $value -}}
    {{- $_ := set $texts $name $value -}}
    {{- if eq $name "node-group-auto-discovery" }}{{ $specs = append $specs $value }}{{ end -}}
  {{- end -}}
{{- end -}}

{{- $namespaces := list -}}
{{- $clusterNamed := true -}}
{{- range $specs | default (list "") -}}
  {{- $namespaces = append $namespaces (regexFindAll "[:,]namespace=[^,]*" . -1 | last | default "" | splitList "=" | last) -}}
  {{- $clusterNamed = and $clusterNamed (regexMatch "[:,]clusterName=[^,]" .) -}}
{{- end -}}

{{- $lease := get $texts "leader-elect-resource-name" | default (get $texts "lease-resource-name") -}}
{{- $workloadHere := not $texts.kubeconfig -}}
{{- $controller := get $switches "capacity-buffer-controller-enabled" -}}
{{- $mayCreatePods := .Values.capacityBuffers.dryRunPods -}}
{{- range .Values.rbac.additionalRules | default list -}}
  {{- $mayCreatePods = or $mayCreatePods (and (has "pods" (.resources | default list)) (has "create" .verbs)) -}}
{{- end -}}
{{- $writes := not (get $switches "dry-run") -}}
{{- $triesPods := and $writes (get $switches "capacity-buffer-pod-dry-run-enabled") -}}
{{- if and $controller $triesPods $workloadHere .Values.rbac.create (not $mayCreatePods) -}}
  {{- $args = append $args "--capacity-buffer-pod-dry-run-enabled=false" -}}
{{- end -}}

{{- $clusterAPI := eq .Values.cloudProvider "clusterapi" -}}
{{- $settings := dict
  "clusterAPI" $clusterAPI
  "providerConfig" (get $texts "cloud-config")
  "args" $args
  "discovery" $specs
  "discoveryNamespaces" (uniq $namespaces)
  "clusterNamed" $clusterNamed
  "namespace" $texts.namespace
  "kubeconfig" $texts.kubeconfig
  "cloudConfig" ($clusterAPI | ternary (get $texts "cloud-config") "")
  "workloadHere" $workloadHere
  "managementHere" (and $clusterAPI (not (get $texts "cloud-config")) (or $workloadHere (get $switches "clusterapi-cloud-config-authoritative")))
  "host" (regexReplaceAll ":[^:]*$" $texts.address "" | trimAll "[]")
  "port" (splitList ":" $texts.address | last)
  "pagePort" (regexFind ":[1-9][0-9]*$" (get $texts "page-address") | trimPrefix ":")
  "lock" (get $texts "leader-elect-resource-lock")
  "dryRun" (not $writes)
  "lease" (and $writes (get $switches "leader-elect") | ternary $lease "")
  "status" (and $writes (get $switches "write-status-configmap") | ternary (get $texts "status-config-map-name") "")
  "priority" (has "priority" (splitList "," $texts.expander))
  "prices" (get $texts "price-config-map")
  "schedulerConfig" (get $texts "scheduler-config-file")
  "scaleDown" (get $switches "scale-down-enabled")
  "quotas" (get $switches "capacity-quotas-enabled")
  "requests" (get $switches "enable-provisioning-requests")
  "bufferController" $controller
  "buffers" (or $controller (get $switches "capacity-buffer-pod-injection-enabled")) -}}
{{- $_ := set $settings "loopback" (regexMatch "^(127\\..*|localhost|::1)$" $settings.host) -}}
{{- include "nodetide.checkSettings" (list . $settings) -}}
{{- toJson $settings -}}
{{- end -}}
