apiVersion: apps/v1
kind: Deployment
metadata:
  name: tricklefit-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      containers:
        - name: tricklefit
          args: [api, --host, 0.0.0.0]
          env:
            - name: TRICKLEFIT_API_KEY
              valueFrom:
                secretKeyRef: {name: tricklefit, key: api-key}
          ports:
            - {name: http, containerPort: 8000}
          # Ten minutes, since the kernels compile again on another kind of CPU than the image was built on.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # Not /readyz: predictions go on without Redis, and its outage would take every pod out of the Service.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests still arrive for a moment after a pod is told to stop.
            preStop:
              exec: {command: [sleep, "5"]}
---
apiVersion: v1
kind: Service
metadata:
  name: tricklefit
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8000, targetPort: http}
