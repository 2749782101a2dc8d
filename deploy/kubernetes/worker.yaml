apiVersion: apps/v1
kind: Deployment
metadata:
  name: tricklefit-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: tricklefit
          args: [worker]
          # No liveness probe: the check also fails while Redis is away, which a restart would not mend.
          readinessProbe:
            exec: {command: [tricklefit, worker, --check]}
            periodSeconds: 15
            timeoutSeconds: 15
