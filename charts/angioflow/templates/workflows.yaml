{{- /* The generated file is read as data, never as a template, so Argo's own braces pass through. */}}
{{- $defaults := dict "settle-minutes" (toString .Values.settleMinutes) "min-changed" (toString .Values.retrain.minChanged) "upload" "" }}
{{- range .Files.Get "files/workflows.yaml" | splitList "\n---\n" }}
  {{- $object := fromYaml . }}
  {{- $spec := $object.spec }}
  {{- $_ := merge $object.metadata (include "angioflow.metadata" (list $ $object.metadata.name) | fromYaml) }}
  {{- if eq $object.kind "CronWorkflow" }}
    {{- $_ = set $spec "schedules" (list $.Values.retrain.schedule) }}
    {{- $_ = set $spec "timezone" $.Values.retrain.timezone }}
    {{- $_ = set $spec "suspend" (not $.Values.retrain.enabled) }}
  {{- else if $spec.entrypoint }}
    {{- $_ = set $spec "parallelism" $.Values.parallelism }}
    {{- $_ = set $spec "imagePullSecrets" (include "angioflow.pullSecrets" $ | fromJsonArray) }}
    {{- $_ = set $defaults "settings" (hasPrefix "angioflow-lsa-" $object.metadata.name | ternary $.Values.lsaSettings $.Values.settings | toJson) }}
    {{- range $spec.arguments.parameters }}
      {{- $_ = set . "value" (get $defaults .name) }}
    {{- end }}
  {{- else }}
    {{- range $spec.templates }}
      {{- $_ = include "angioflow.adaptStep" (list $ .) }}
    {{- end }}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
