apiVersion: v1
kind: Service
metadata:
  name: {{ include "picket.name" . }}
  {{- include "picket.metadata" . | nindent 2 }}
spec:
  selector: {{- include "picket.selector" . | nindent 4 }}
  ports:
    - {name: client, port: 2379, targetPort: client}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "picket.name" . }}-nodes
  {{- include "picket.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # The others must reach a node while it starts, and while it hands its cells over.
  publishNotReadyAddresses: true
  selector: {{- include "picket.selector" . | nindent 4 }}
  ports:
    - {name: client, port: 2379, targetPort: client}
    - {name: metrics, port: 2381, targetPort: metrics}
