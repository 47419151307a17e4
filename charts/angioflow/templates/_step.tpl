{{/* Lays the values over one generated container template, in place. Takes (list $ TEMPLATE). */}}
{{- define "angioflow.adaptStep" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $step := last . }}
{{- $container := $step.container }}
{{- $labels := $step.metadata.labels }}
{{- $_ := merge $labels (include "angioflow.selector" (list $root "step") | fromYaml) $values.podLabels }}
{{- range $field, $value := dict "affinity" $values.affinity "priorityClassName" $values.priorityClassName }}
  {{- if $value }}
    {{- $_ = set $step $field $value }}
  {{- end }}
{{- end }}
{{- with $values.podAnnotations }}
  {{- $_ = set $step.metadata "annotations" . }}
{{- end }}

{{- $_ = set $container "image" (include "angioflow.image" (list $root (get $labels "angioflow/image"))) }}
{{- $_ = set $container "imagePullPolicy" $values.images.pullPolicy }}
{{- range list "all" $step.name }}
  {{- $_ = mergeOverwrite $container.resources (get $values.resources . | default dict | deepCopy) }}
{{- end }}

{{- $environment := list }}
{{- range $container.env }}
  {{- if .valueFrom }}
    {{- $_ = set .valueFrom.secretKeyRef "name" $values.secrets.s3 }}
  {{- else if and (eq .name "ANGIOFLOW_DEVICE") (not $values.gpu.enabled) }}
    {{- $_ = set . "value" "cpu" }}
  {{- end }}
  {{- if or $values.secrets.s3 (not .valueFrom) }}
    {{- $environment = append $environment . }}
  {{- end }}
{{- end }}
{{- $scratch := get $values.scratch (get $labels "angioflow/scratch") }}
{{- /* A folder on the node shows the node's free space, and the pod is evicted past its limit. */}}
{{- $environment = append $environment (dict "name" "ANGIOFLOW_SCRATCH_SIZE" "value" $scratch.size) }}
{{- $_ = set $container "env" (concat $environment $values.extraEnv) }}

{{- range $step.volumes }}
  {{- if eq .name "key" }}
    {{- $_ = set .secret "secretName" $values.secrets.idKey }}
  {{- else if eq .name "shm" }}
    {{- $_ = set .emptyDir "sizeLimit" $values.gpu.sharedMemory }}
  {{- else if $scratch.storageClassName }}
    {{- $claim := dict "accessModes" (list "ReadWriteOnce") "storageClassName" $scratch.storageClassName "resources" (dict "requests" (dict "storage" $scratch.size)) }}
    {{- $_ = set (unset . "emptyDir") "ephemeral" (dict "volumeClaimTemplate" (dict "spec" $claim)) }}
  {{- else }}
    {{- $_ = set . "emptyDir" (dict "sizeLimit" $scratch.size) }}
  {{- end }}
{{- end }}
{{- $_ = set $step "volumes" (concat $step.volumes $values.extraVolumes) }}
{{- $_ = set $container "volumeMounts" (concat $container.volumeMounts $values.extraVolumeMounts) }}
{{- with $values.s3.caConfigMap }}
  {{- $_ = set $step "volumes" (append $step.volumes (dict "name" "ca" "configMap" (dict "name" .))) }}
  {{- $_ = set $container "volumeMounts" (append $container.volumeMounts (dict "name" "ca" "mountPath" "/etc/s3")) }}
{{- end }}

{{- $_ = unset $container.resources.limits "nvidia.com/gpu" }}
{{- if and (hasKey $labels "angioflow/gpu") $values.gpu.enabled }}
  {{- $_ = set $container.resources.limits $values.gpu.resource "1" }}
  {{- $_ = set $step "tolerations" $values.gpu.tolerations }}
  {{- if kindIs "map" $values.gpu.nodeSelector }}
    {{- $_ = set $step "nodeSelector" $values.gpu.nodeSelector }}
  {{- end }}
  {{- with $values.gpu.runtimeClassName }}
    {{- $_ = set $step "podSpecPatch" (set (fromJson $step.podSpecPatch) "runtimeClassName" . | toJson) }}
  {{- end }}
{{- else }}
  {{- $_ = unset $labels "angioflow/gpu" }}
  {{- $_ = set $step "nodeSelector" $values.nodeSelector }}
  {{- $_ = set $step "tolerations" $values.tolerations }}
{{- end }}
{{- end }}
