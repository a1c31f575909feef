{{- $policy := include "flyball.policy" . | fromYaml }}
{{- $gateway := pick ($policy.gateway | default dict) "timeouts" "proxy_protocol" }}
{{- $fixed := list .Values.secrets $gateway (pick $policy "store" "max_keys" "max_connections") }}
{{- $hasData := false }}
{{- range .Values.volumeMounts }}
  {{- $hasData = or $hasData (eq (clean .mountPath) "/data") }}
{{- end }}
{{- range list "gateway" "api" "envoy" }}
  {{- $fixed = append $fixed (hasKey (get $policy . | default dict) "tls") }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "flyball.name" . }}
  labels: {{- include "flyball.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "flyball.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "flyball.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # This covers only what needs a restart. Running pods reload the rest.
        checksum/settings: {{ toJson $fixed | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "flyball.selector" . | nindent 14 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: flyball
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/flyball/flyball.yaml, --log-format, json]
          envFrom:
            - secretRef: {name: {{ include "flyball.secret" . | quote }}}
          {{- with .Values.env }}
          env:
            {{- range $name, $value := . }}
            - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
            {{- end }}
          {{- end }}
          ports:
            {{- range $name, $port := include "flyball.ports" . | fromYaml }}
            {{- if hasKey $policy $name }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/flyball, readOnly: true}
            {{- if not $hasData }}
            # The root is read-only, and a container that stops while Redis is away saves its charges here.
            - {name: flyball-data, mountPath: /data}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: policy
          configMap:
            name: {{ include "flyball.name" . }}
            items:
              - {key: flyball.yaml, path: flyball.yaml}
              {{- range $path, $_ := .Values.files }}
              - {key: {{ include "flyball.fileKey" $path | quote }}, path: {{ quote $path }}}
              {{- end }}
        {{- if not $hasData }}
        - {name: flyball-data, emptyDir: {}}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
