{{/* A StatefulSet's name has room for 52 characters. */}}
{{- define "picket.name" -}}
{{- ternary .Release.Name (print .Release.Name "-picket") (contains "picket" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* Each pod has a name under this one. */}}
{{- define "picket.nodesDomain" -}}
{{ include "picket.name" . }}-nodes.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "picket.selector" -}}
app.kubernetes.io/name: picket
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "picket.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "picket.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* It is empty if commits wait for the bucket. */}}
{{- define "picket.replicated" -}}
{{- if gt (int .Values.settings.replicas) 1 }}true{{ end -}}
{{- end }}

{{- define "picket.certificateNames" -}}
{{ include "picket.name" . }}.{{ .Release.Namespace }}.svc and *.{{ include "picket.nodesDomain" . }}
{{- end }}

{{- define "picket.validate" -}}
{{- if not .Values.image }}
  {{- fail "set image to where you have pushed Picket's image, as REGISTRY/picket:VERSION" }}
{{- end }}
{{- if or (not (regexMatch "^[a-z0-9]+://." (default "" .Values.store))) (hasPrefix "mem:" .Values.store) }}
  {{- fail "set store to a bucket, as s3://bucket/prefix: with a directory, each pod would have a database of its own" }}
{{- end }}
{{- if not (or .Values.tls.secret .Values.insecure) }}
  {{- fail (printf "set tls.secret to a Secret with ca.crt, tls.key and a tls.crt for %s; or set insecure=true, and whoever can reach a pod may read and write every key" (include "picket.certificateNames" .)) }}
{{- end }}
{{- if and (include "picket.replicated" .) (not .Values.persistence.enabled) }}
  {{- fail "settings.replicas keeps the last commits on the pods' disks: set persistence.enabled=true" }}
{{- end }}
{{- range list "store" "cache-dir" "name" "listen" "advertise" "listen-metrics-urls" "cert-file" "key-file" "trusted-ca-file" "client-cert-auth" "insecure" }}
  {{- if hasKey $.Values.settings . }}
    {{- fail (printf "remove settings.%s: the chart sets that flag from its other values" .) }}
  {{- end }}
{{- end }}
{{- end }}
