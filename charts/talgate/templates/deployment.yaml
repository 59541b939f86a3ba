{{- $prometheus := .Values.prometheus }}
{{- if or (ne (empty $prometheus.username) (empty $prometheus.passwordSecret)) (and $prometheus.username $prometheus.tokenSecret) }}
{{- fail "prometheus takes either tokenSecret, or both username and passwordSecret" }}
{{- end }}
{{- $prometheusFiles := dict "token" $prometheus.tokenSecret "password" $prometheus.passwordSecret "ca.crt" $prometheus.caSecret }}
{{- $hasPrometheusFiles := and $prometheus.url (values $prometheusFiles | compact) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "talgate.metadata" (list . "talgate") }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "talgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "talgate.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: talgate
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ include "talgate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            {{- if .Values.observe }}
            - --observe
            {{- end }}
            - --metrics-address={{ .Values.listenAddress }}:{{ .Values.metrics.port }}
            {{- if .Values.webhook.enabled }}
            - --webhook-address={{ .Values.listenAddress }}:{{ .Values.webhook.port }}
            {{- end }}
            {{- with .Values.alertmanagerUrl }}
            - {{ printf "--alertmanager-url=%s" . | quote }}
            {{- end }}
            {{- if $prometheus.url }}
            - {{ printf "--prometheus-url=%s" $prometheus.url | quote }}
            {{- range $key, $secret := $prometheusFiles }}
            {{- if $secret }}
            - --prometheus-{{ trimSuffix ".crt" $key }}-file=/var/run/secrets/prometheus/{{ $key }}
            {{- end }}
            {{- end }}
            {{- with $prometheus.username }}
            - {{ printf "--prometheus-username=%s" . | quote }}
            {{- end }}
            {{- with $prometheus.tenant }}
            - {{ printf "--prometheus-tenant=%s" . | quote }}
            {{- with $prometheus.tenantHeader }}
            - --prometheus-tenant-header={{ . }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- with .Values.clusterName }}
            - --cluster-name={{ . }}
            {{- end }}
            {{- if .Values.peers.kubeconfigSecret }}
            - --peers-kubeconfig=/var/run/secrets/peers/kubeconfig
            {{- end }}
            {{- with .Values.notifySecret }}
            - --notify-secret={{ . }}
            {{- end }}
            - {{ printf "--log=%s" .Values.log | quote }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Never with subPath, which would hide each renewal of this six-hour certificate.
            - {name: talos, mountPath: /var/run/secrets/talos.dev, readOnly: true}
            {{- if $hasPrometheusFiles }}
            - {name: prometheus, mountPath: /var/run/secrets/prometheus, readOnly: true}
            {{- end }}
            {{- if .Values.peers.kubeconfigSecret }}
            - {name: peers, mountPath: /var/run/secrets/peers, readOnly: true}
            {{- end }}
      volumes:
        {{- with .Values.peers.kubeconfigSecret }}
        # Optional, so that a missing Secret holds only what follows another cluster.
        - {name: peers, secret: {secretName: {{ quote . }}, optional: true, defaultMode: 288}}
        {{- end }}
        {{- if $hasPrometheusFiles }}
        - name: prometheus
          projected:
            defaultMode: 288 # 0440
            # Optional, so that a missing Secret holds only what reads a query.
            sources:
              {{- range $key, $secret := $prometheusFiles }}
              {{- if $secret }}
              - secret: {name: {{ quote $secret }}, optional: true, items: [{key: {{ $key }}, path: {{ $key }}}]}
              {{- end }}
              {{- end }}
        {{- end }}
        - name: talos
          secret:
            secretName: {{ .Values.talos.existingSecret | default "talgate-talos" | quote }}
            # So that the pod starts without it, and says what is missing.
            optional: true
            defaultMode: 288 # 0440
      # With no time limit: on a single node, this pod is what lifts the cordon after the reboot.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
        {{- with .Values.extraTolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: talgate.dev/upgrading, operator: DoesNotExist}]
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "talgate.selector" . | nindent 20 }}
        {{- end }}
