{{- range $feature := list "capacityBuffers" "capacityQuotas" "provisioningRequests" }}
{{- if (get $.Values $feature | default dict).installCRD }}
{{- $definition := $.Files.Get (printf "files/%s.yaml" (lower $feature)) | fromYaml -}}
{{- /* Deleting a CRD deletes every object of its kind, so it outlives the release. */ -}}
{{- $annotations := set ($definition.metadata.annotations | default dict) "helm.sh/resource-policy" "keep" }}
---
{{ omit $definition "metadata" | toYaml }}
{{ include "nodetide.metadata" (dict "root" $ "name" $definition.metadata.name "clusterWide" true "annotations" $annotations) }}
{{- end }}
{{- end }}
