apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "picket.name" . }}
  {{- include "picket.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
