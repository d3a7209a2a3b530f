{{- /* This fails on a slip. */ -}}
{{- $_ := include "nodetide.unusedKeys" . -}}
{{- $settings := include "nodetide.settings" . | fromJson -}}
{{- $storage := include "nodetide.storage" (list . $settings) | fromJson -}}
{{- $selector := include "nodetide.selector" . | fromYaml -}}
{{- $annotations := deepCopy (.Values.deployment.annotations | default dict) -}}
{{- if and $settings.workloadHere $settings.lease -}}
  {{- $lease := printf "%s/%s" $settings.namespace $settings.lease -}}
  {{- include "nodetide.checkLease" (list . $lease) -}}
  {{- $_ := set $annotations "nodetide.io/lease" $lease -}}
{{- end -}}
{{- range $key, $value := include "nodetide.strings" (list .Values.podLabels) | fromYaml -}}
  {{- if and (hasKey $selector $key) (ne (get $selector $key) $value) -}}
    {{- fail (printf "podLabels.%s is in the Deployment's selector, which cannot change; set it back to %q, or delete the Deployment first" $key (get $selector $key)) -}}
  {{- end -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "nodetide.metadata" (dict "root" . "annotations" $annotations) }}
spec:
  replicas: {{ include "nodetide.text" .Values.replicaCount | default 1 | int }}
  {{- if include "nodetide.text" .Values.revisionHistoryLimit }}
  revisionHistoryLimit: {{ int .Values.revisionHistoryLimit }}
  {{- end }}
  {{- with .Values.updateStrategy }}
  strategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nodetide.strings" (list (include "nodetide.labels" . | fromYaml) .Values.podLabels $selector) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "nodetide.strings" (list .) | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "nodetide.serviceAccount" . | quote }}
      {{- range $field := list "priorityClassName" "dnsPolicy" "dnsConfig" "affinity"
        "tolerations" "topologySpreadConstraints" "securityContext" "initContainers" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- include "nodetide.strings" (list .) | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ if kindIs "map" . }}{{ quote .name }}{{ else }}{{ quote . }}{{ end }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ include "nodetide.name" . | quote }}
          image: {{ include "nodetide.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          command:
            {{- prepend $settings.args "./cluster-autoscaler" | toYaml | nindent 12 }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: SERVICE_ACCOUNT
              valueFrom:
                fieldRef: {fieldPath: spec.serviceAccountName}
            {{- if eq .Values.cloudProvider "aws" }}
            {{- include "nodetide.awsEnv" . | nindent 12 }}
            {{- end }}
            {{- range $name, $value := .Values.extraEnv | default dict }}
            - name: {{ quote $name }}
              value: {{ include "nodetide.text" $value | quote }}
            {{- end }}
            {{- range $kind, $variables := dict "configMapKeyRef" .Values.extraEnvConfigMaps "secretKeyRef" .Values.extraEnvSecrets }}
            {{- range $name, $source := $variables }}
            - name: {{ quote $name }}
              valueFrom:
                {{ $kind }}:
                  name: {{ $source.name | default (include "nodetide.fullname" $) | quote }}
                  key: {{ quote $source.key }}
            {{- end }}
            {{- end }}
          {{- if or .Values.envFromConfigMap .Values.envFromSecret }}
          envFrom:
            {{- with .Values.envFromConfigMap }}
            - configMapRef: {name: {{ quote . }}}
            {{- end }}
            {{- with .Values.envFromSecret }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - name: http
              containerPort: {{ $settings.port }}
          {{- range $probe := list "startupProbe" "livenessProbe" "readinessProbe" }}
          {{- with get $.Values $probe }}
          {{ $probe }}:
            httpGet:
              path: /health-check
              port: {{ $settings.port }}
              {{- if $settings.loopback }}
              host: {{ quote $settings.host }}
              {{- end }}
            {{- range $field, $number := pick . "initialDelaySeconds" "periodSeconds" "timeoutSeconds" "failureThreshold" }}
            {{ $field }}: {{ int $number }}
            {{- end }}
          {{- end }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- range $field, $value := dict "securityContext" .Values.containerSecurityContext "resources" .Values.resources "volumeMounts" $storage.mounts }}
          {{- with $value }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
      {{- with $storage.volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
