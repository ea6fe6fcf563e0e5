{{- $temporal := .Values.temporal }}
{{- $tls := $temporal.tls }}
{{- $embedded := not $temporal.address }}
{{- $address := $temporal.address | default "127.0.0.1:7233" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "mpiflow.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $embedded }}
    type: Recreate # The old pod must let go of the database first.
    {{- else }}
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
    {{- end }}
  selector:
    matchLabels:
      {{- include "mpiflow.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "mpiflow.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "kubectl.kubernetes.io/default-container" "operator") .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "mpiflow.name" . }}
      {{- include "mpiflow.pod" . | nindent 6 }}
      {{- if $embedded }}
      initContainers:
        # A sidecar: it is up before the operator starts, and until the operator has drained.
        - name: temporal
          restartPolicy: Always
          image: {{ $temporal.embedded.image | quote }}
          args:
            - server
            - start-dev
            - --ip=127.0.0.1
            - --port=7233
            - --ui-port=8233
            - {{ print "--namespace=" $temporal.namespace | quote }}
            - --db-filename=/data/temporal.db
            - --sqlite-pragma=journal_mode=WAL
            - --sqlite-pragma=synchronous=NORMAL
            - --dynamic-config-value=frontend.enableServerVersionCheck=false
            - --log-level=warn
          env:
            - { name: HOME, value: /tmp }
            - { name: TEMPORAL_NAMESPACE, value: {{ $temporal.namespace | quote }} }
          # Commands, since the kubelet cannot reach the pod's loopback.
          startupProbe:
            exec:
              command: [temporal, workflow, count, "--address={{ $address }}"]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            exec:
              command: [temporal, operator, cluster, health, "--address={{ $address }}"]
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            {{- toYaml $temporal.embedded.resources | nindent 12 }}
          volumeMounts:
            - { name: temporal-data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
          {{- include "mpiflow.container" . | nindent 10 }}
      {{- else }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "mpiflow.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: operator
          {{- include "mpiflow.image" . | nindent 10 }}
          args:
            - --health-port=8080
            - --monitoring-port=8081
            {{- with .Values.watchNamespace }}
            - --namespace={{ . }}
            {{- end }}
            {{- with .Values.lockNamespace }}
            - --lock-namespace={{ . }}
            {{- end }}
            {{- if .Values.networkPolicy }}
            - --network-policy
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - { name: TEMPORAL_ADDRESS, value: {{ quote $address }} }
            - { name: TEMPORAL_NAMESPACE, value: {{ quote $temporal.namespace }} }
            {{- with $temporal.apiKeySecret.name }}
            - name: TEMPORAL_API_KEY
              valueFrom:
                secretKeyRef: { name: {{ quote . }}, key: {{ quote $temporal.apiKeySecret.key }} }
            {{- end }}
            {{- if or $temporal.apiKeySecret.name (compact (values $tls)) }}
            - { name: TEMPORAL_TLS, value: "true" }
            {{- end }}
            {{- with $tls.serverName }}
            - { name: TEMPORAL_TLS_SERVER_NAME, value: {{ quote . }} }
            {{- end }}
            {{- if $tls.caSecret }}
            - { name: TEMPORAL_TLS_SERVER_CA_CERT_PATH, value: /etc/temporal/ca/ca.crt }
            {{- end }}
            {{- if $tls.clientSecret }}
            - { name: TEMPORAL_TLS_CLIENT_CERT_PATH, value: /etc/temporal/client/tls.crt }
            - { name: TEMPORAL_TLS_CLIENT_KEY_PATH, value: /etc/temporal/client/tls.key }
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: health, containerPort: 8080 }
            - { name: metrics, containerPort: 8081 }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if $tls.caSecret }}
            - { name: temporal-ca, mountPath: /etc/temporal/ca, readOnly: true }
            {{- end }}
            {{- if $tls.clientSecret }}
            - { name: temporal-client, mountPath: /etc/temporal/client, readOnly: true }
            {{- end }}
          {{- include "mpiflow.container" . | nindent 10 }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- if $embedded }}
        - name: temporal-data
          {{- if $temporal.embedded.persistence.enabled }}
          persistentVolumeClaim: { claimName: {{ include "mpiflow.name" . }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- end }}
        {{- with $tls.caSecret }}
        - name: temporal-ca
          secret:
            secretName: {{ quote . }}
            items: [{ key: ca.crt, path: ca.crt }] # The Secret may hold the authority's key too.
        {{- end }}
        {{- with $tls.clientSecret }}
        - name: temporal-client
          secret:
            secretName: {{ quote . }}
        {{- end }}
