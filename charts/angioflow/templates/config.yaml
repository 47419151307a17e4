apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "angioflow.metadata" (list . "") | nindent 2 }}
data:
  AWS_ENDPOINT_URL: {{ include "angioflow.endpoint" . | quote }}
  {{- with .Values.s3.region }}
  AWS_REGION: {{ quote . }}
  {{- end }}
  {{- if .Values.s3.caConfigMap }}
  AWS_CA_BUNDLE: /etc/s3/ca.crt
  {{- end }}
  ANGIOFLOW_LEAST_UPLOADS: {{ .Values.leastUploads | int | quote }}
  {{- range $part := list "workspace" "inbox" "scans" "lsaTraining" "lsaScans" "private" }}
  {{- $place := get $.Values.s3 $part }}
  ANGIOFLOW_{{ snakecase $part | upper }}: {{ hasPrefix "s3://" $place | ternary $place (printf "s3://%s/%s" $.Values.s3.bucket $place) | quote }}
  {{- end }}
