{{- include "picket.validate" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "picket.name" . }}
  {{- include "picket.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.nodes }}
  serviceName: {{ include "picket.name" . }}-nodes
  # No node is the first, and one that cannot start must not hold back the rest. Updates still go one at a time.
  podManagementPolicy: Parallel
  # Before the next pod stops, a new one's address gets through DNS caches, and it is given its cells.
  minReadySeconds: 30
  selector:
    matchLabels: {{- include "picket.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "picket.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # Settings are read at the start, so a change must replace the pods.
        checksum/settings: {{ toYaml .Values.settings | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "picket.name" . }}
      enableServiceLinks: false
      # A stop hands the cells over, and gives a slow bucket about a minute.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else if include "picket.replicated" . }}
        # Two replicas on one machine would fail together.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "picket.selector" . | nindent 18 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "picket.selector" . | nindent 20 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "picket.selector" . | nindent 14 }}
      containers:
        - name: picket
          image: {{ .Values.image | quote }}
          args:
            - serve
            - --config=/etc/picket/settings/picket.yaml
            - --name=$(POD_NAME)
            - --listen=0.0.0.0:2379
            - --advertise=$(POD_NAME).{{ include "picket.nodesDomain" . }}:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            {{- if .Values.tls.secret }}
            - --cert-file=/etc/picket/tls/tls.crt
            - --key-file=/etc/picket/tls/tls.key
            {{- if .Values.tls.clientCertificates }}
            - --trusted-ca-file=/etc/picket/tls/ca.crt
            - --client-cert-auth
            {{- end }}
            {{- end }}
            {{- if .Values.insecure }}
            - --insecure
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # As variables, these also serve the commands that kubectl exec runs.
            - {name: PICKET_STORE, value: {{ .Values.store | quote }}}
            - {name: PICKET_CACHE_DIR, value: /var/lib/picket/cache}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: metrics, containerPort: 2381}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          # A restart cures neither the bucket nor another node, so this asks about neither.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # The Service stops sending new clients before the node starts to refuse them.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/picket}
            - {name: tmp, mountPath: /tmp}
            - {name: settings, mountPath: /etc/picket/settings, readOnly: true}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /etc/picket/tls, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: settings
          configMap: {name: {{ include "picket.name" . }}}
        {{- with .Values.tls.secret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- if not .Values.persistence.enabled }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.persistence.size | quote }}}
  {{- end }}
