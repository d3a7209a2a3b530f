{{/* Mistakes that the schema cannot put in plain words. Each would otherwise show only in a running pod. */}}

{{- define "nodetide.checkValues" -}}
{{- if not (hasKey .Values "capacityBuffers") -}}
  {{- fail "this chart's defaults are missing, as --reuse-values keeps the old chart's; use --reset-then-reuse-values, or pass your values file" -}}
{{- end -}}
{{- if not (has .Values.cloudProvider (list "clusterapi" "aws" "externalgrpc")) -}}
  {{- fail (printf "cloudProvider is %q; set cloudProvider to clusterapi, aws or externalgrpc, through which other clouds can be reached" .Values.cloudProvider) -}}
{{- end -}}
{{- range $key := list "deployment" "service" "podDisruptionBudget" -}}
  {{- if and $.Values.dryRun (get $.Values $key | default dict).selector -}}
    {{- fail (printf "with dryRun, %s.selector could mix this release's pods with those of the autoscaler beside it; remove it" $key) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes the root and the settings. */}}
{{- define "nodetide.checkSettings" -}}
{{- $values := (first .).Values -}}
{{- $settings := last . -}}
{{- if not (and (regexMatch "^[1-9][0-9]{0,4}$" $settings.port) (le (int $settings.port) 65535)) -}}
  {{- fail "the probes need a fixed port; set extraArgs.address to one, as in \":8085\"" -}}
{{- end -}}
{{- if and $settings.loopback (not $values.hostNetwork) -}}
  {{- fail (printf "the probes cannot reach %s inside the pod; set extraArgs.address to \":%s\"" $settings.host $settings.port) -}}
{{- end -}}
{{- if and (eq $values.cloudProvider "externalgrpc") (not $settings.providerConfig) -}}
  {{- fail "externalgrpc needs the server's address; set extraArgs.cloud-config to a file that you mount" -}}
{{- end -}}
{{- if ne $settings.lock "leases" -}}
  {{- fail "only a Lease can be the lock; remove extraArgs.leader-elect-resource-lock" -}}
{{- end -}}
{{- if and (not $settings.lease) (not $settings.dryRun) (gt (int $values.replicaCount) 1) -}}
  {{- fail "without leader election every replica would act; set replicaCount to 1, or remove extraArgs.leader-elect" -}}
{{- end -}}
{{- if and $values.rbac.create (not $values.rbac.clusterScoped) -}}
  {{- if $settings.workloadHere -}}
    {{- fail "a Role cannot grant this cluster's nodes; set rbac.clusterScoped to true, or clusterAPIMode to kubeconfig-incluster" -}}
  {{- else if and $settings.managementHere (has "" $settings.discoveryNamespaces) -}}
    {{- fail "with rbac.clusterScoped false, groups can be watched only in named namespaces; set autoDiscovery.namespace, and namespace= in any further discovery flag" -}}
  {{- end -}}
{{- end -}}
{{- range $feature := list "capacityBuffers" "capacityQuotas" "provisioningRequests" -}}
  {{- if and (get $values $feature | default dict).installCRD (not $settings.workloadHere) -}}
    {{- fail (printf "the %s CRD belongs in the workload cluster; apply the chart's files/%s.yaml there, and set %s.installCRD to false" (trimSuffix "s" $feature | title) (lower $feature) $feature) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes the root, the settings and the container's mounts. */}}
{{- define "nodetide.checkMounts" -}}
{{- $settings := index . 1 -}}
{{- $mounts := last . -}}
{{- if not (first .).Values.clusterAPIKubeconfigInjected -}}
  {{- range $secret, $path := dict "clusterAPIKubeconfigSecret" $settings.kubeconfig "clusterAPICloudConfigSecret" $settings.cloudConfig -}}
    {{- $mounted := not $path -}}
    {{- range $mounts -}}
      {{- $mounted = or $mounted (hasPrefix (printf "%s/" (clean .mountPath)) (printf "%s/" (clean $path))) -}}
    {{- end -}}
    {{- if not $mounted -}}
      {{- fail (printf "nothing is mounted at %s; set %s, mount the file with extraVolumeSecrets, or set clusterAPIKubeconfigInjected if something else provides it" $path $secret) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes the root and `<namespace>/<name>` of the Lease. Of two releases that share one, only one would work. */}}
{{- define "nodetide.checkLease" -}}
{{- $root := first . -}}
{{- $lease := last . -}}
{{- range (lookup "apps/v1" "Deployment" $root.Release.Namespace "").items -}}
  {{- $theirs := .metadata.annotations | default dict -}}
  {{- if and (eq (get $theirs "nodetide.io/lease") $lease) (ne (get $theirs "meta.helm.sh/release-name") $root.Release.Name) -}}
    {{- fail (printf "the Deployment %s already uses the Lease %s; set extraArgs.leader-elect-resource-name and extraArgs.status-config-map-name to names of this release's own" .metadata.name $lease) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
