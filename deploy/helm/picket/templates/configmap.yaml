apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "picket.name" . }}
  {{- include "picket.metadata" . | nindent 2 }}
data:
  picket.yaml: |
    {{- toYaml .Values.settings | nindent 4 }}
