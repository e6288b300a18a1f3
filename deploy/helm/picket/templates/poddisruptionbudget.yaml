apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "picket.name" . }}
  {{- include "picket.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "picket.selector" . | nindent 6 }}
