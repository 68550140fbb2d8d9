# What the pods of every stage share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would read as WEIR_ settings
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: config, configMap: {name: weir}}
      containers:
        - name: weir
          image: weir
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - secretRef: {name: weir}
          volumeMounts:
            - {name: config, mountPath: /etc/weir}
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
