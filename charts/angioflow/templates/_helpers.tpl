{{/* Takes a component's name. */}}
{{- define "angioflow.selector" -}}
app.kubernetes.io/name: angioflow
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "angioflow.labels" -}}
app.kubernetes.io/name: angioflow
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "angioflow.metadata" -}}
name: {{ last . }}
namespace: {{ (first .).Release.Namespace }}
labels:
  {{- include "angioflow.labels" (first .) | nindent 2 }}
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "angioflow.image" -}}
{{- $images := (first .).Values.images -}}
{{ $images.registry }}/angioflow-{{ last . }}
{{- with get $images.digests (last .) }}@{{ . }}{{ else }}:{{ $images.tag | default (first .).Chart.AppVersion }}{{ end }}
{{- end }}

{{- define "angioflow.endpoint" -}}
{{- if eq (empty .Values.s3.endpoint) (not .Values.s3.bundled.enabled) }}
{{- fail "Set either s3.endpoint, or s3.bundled.enabled=true for a trial." }}
{{- end }}
{{- .Values.s3.endpoint | default "http://angioflow-s3:9000" }}
{{- end }}

{{/* What every pod of the chart's own has in its spec. */}}
{{- define "angioflow.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
enableServiceLinks: false
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
imagePullSecrets: {{ include "angioflow.pullSecrets" . }}
{{- end }}

{{- define "angioflow.pullSecrets" -}}
[{{ range $index, $name := .Values.images.pullSecrets }}{{ if $index }}, {{ end }}{"name": {{ quote $name }}}{{ end }}]
{{- end }}

{{- define "angioflow.container" -}}
imagePullPolicy: {{ .Values.images.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container of the tools image that reaches the bucket. Its pod needs angioflow.volumes. */}}
{{- define "angioflow.client" -}}
image: {{ include "angioflow.image" (list . "tools") }}
{{ include "angioflow.container" . }}
envFrom:
  - configMapRef: {name: angioflow}
env:
  {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ quote $.Values.secrets.s3 }}, key: {{ . }}}
  {{- end }}
volumeMounts:
  - {name: scratch, mountPath: /tmp}
  {{- if .Values.s3.caConfigMap }}
  - {name: ca, mountPath: /etc/s3}
  {{- end }}
{{- end }}

{{- define "angioflow.volumes" -}}
automountServiceAccountToken: false
volumes:
  - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
  {{- with .Values.s3.caConfigMap }}
  - {name: ca, configMap: {name: {{ quote . }}}}
  {{- end }}
{{- end }}
