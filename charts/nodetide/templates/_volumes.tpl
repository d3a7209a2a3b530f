{{/* Takes the root and the settings. Gives `volumes` and `mounts`, as JSON. */}}
{{- define "nodetide.storage" -}}
{{- $values := (first .).Values -}}
{{- $settings := last . -}}
{{- $volumes := list -}}
{{- $mounts := list -}}
{{- $workloadFolder := "" -}}
{{- $sources := dict -}}

{{- with $values.clusterAPIKubeconfigSecret -}}
  {{- $path := required "clusterAPIKubeconfigSecret needs clusterAPIWorkloadKubeconfigPath; set it" $values.clusterAPIWorkloadKubeconfigPath | clean -}}
  {{- $key := $values.clusterAPIKubeconfigSecretKey -}}
  {{- $source := dict "name" . -}}
  {{- $workloadFolder = dir $path -}}
  {{- if or (eq (dir $settings.kubeconfig) $path) (eq (dir $settings.cloudConfig) $path) -}}
    {{- /* The flags name files inside that path, so it is meant as the folder. */ -}}
    {{- $workloadFolder = $path -}}
  {{- else if and $settings.kubeconfig (ne (base $path) $key) -}}
    {{- $items := list (dict "key" $key "path" (base $path)) -}}
    {{- if and (eq (dir $settings.cloudConfig) $workloadFolder) (ne $settings.cloudConfig $path) (not $values.clusterAPICloudConfigSecret) -}}
      {{- $items = append $items (dict "key" (base $settings.cloudConfig) "path" (base $settings.cloudConfig)) -}}
    {{- end -}}
    {{- $_ := set $source "items" $items -}}
  {{- end -}}
  {{- $_ := set $sources $workloadFolder (list $source) -}}
{{- end -}}

{{- with $values.clusterAPICloudConfigSecret -}}
  {{- $path := required "clusterAPICloudConfigSecret needs clusterAPICloudConfigPath; set it" $values.clusterAPICloudConfigPath | clean -}}
  {{- $source := dict "name" . "items" (list (dict "key" $values.clusterAPICloudConfigSecretKey "path" (base $path))) -}}
  {{- $_ := set $sources (dir $path) (append (get $sources (dir $path) | default list) $source) -}}
{{- end -}}

{{- range $folder, $secrets := $sources -}}
  {{- if eq $folder "/" -}}
    {{- fail "a Secret cannot be mounted at /; set clusterAPIWorkloadKubeconfigPath and clusterAPICloudConfigPath to files in a folder" -}}
  {{- end -}}
  {{- $name := eq $folder $workloadFolder | ternary "cluster-api-kubeconfig" "cluster-api-cloud-config" -}}
  {{- $volume := dict "name" $name -}}
  {{- if rest $secrets -}}
    {{- $_ := set $volume "projected" (dict "sources" (list (dict "secret" (first $secrets)) (dict "secret" (last $secrets)))) -}}
  {{- else -}}
    {{- $_ := set $volume "secret" (set (omit (first $secrets) "name") "secretName" (first $secrets).name) -}}
  {{- end -}}
  {{- $volumes = append $volumes $volume -}}
  {{- $mounts = append $mounts (dict "name" $name "mountPath" $folder "readOnly" true) -}}
{{- end -}}

{{- range $name, $secret := $values.extraVolumeSecrets -}}
  {{- $source := dict "secretName" ($secret.name | default (include "nodetide.fullname" (first $))) -}}
  {{- with $secret.items }}{{ $_ := set $source "items" . }}{{ end -}}
  {{- $volumes = append $volumes (dict "name" $name "secret" $source) -}}
  {{- $mounts = append $mounts (dict "name" $name "mountPath" $secret.mountPath "readOnly" true) -}}
{{- end -}}

{{- $mounts = concat $mounts ($values.extraVolumeMounts | default list) -}}
{{- include "nodetide.checkMounts" (append . $mounts) -}}
{{- dict "volumes" (concat $volumes ($values.extraVolumes | default list)) "mounts" $mounts | toJson -}}
{{- end -}}
