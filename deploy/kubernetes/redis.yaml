# One durable Redis, as in docker-compose.yml.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tricklefit-redis
spec:
  serviceName: tricklefit-redis
  selector:
    matchLabels: {app.kubernetes.io/component: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/component: redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8
          # A power cut can leave zeros after the last line of the log, and Redis would refuse to start.
          command:
            - sh
            - -c
            - |
              log=appendonlydir/$$(tail -n 1 appendonlydir/appendonly.aof.manifest 2>/dev/null | cut -d ' ' -f 2)
              if [ -f "$$log" ] && [ "$$(tail -c 1 "$$log" | od -An -tx1)" = " 00" ]; then
                truncate -s "-$$(tail -n 1 "$$log" | wc -c)" "$$log"
              fi
              exec docker-entrypoint.sh "$$@"
            - sh
          args: [
            redis-server,
            --appendonly, "yes",
            --appendfsync, always,
            --maxmemory-policy, noeviction,
            --save, "",
            --auto-aof-rewrite-min-size, 256mb,
            --rdbcompression, "no",
            --maxmemory, 2gb,
          ]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            # While it loads its data, Redis answers with an error, and redis-cli exits with 0 all the same.
            exec: {command: [sh, -c, "redis-cli ping | grep -q PONG"]}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            # Above maxmemory, for the fork that rewrites the log.
            requests: {cpu: 500m, memory: 3Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: tricklefit-redis
spec:
  clusterIP: None
  selector: {app.kubernetes.io/component: redis}
  ports:
    - {name: redis, port: 6379}
---
# Redis has no password, so only Tricklefit's own pods may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tricklefit-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tricklefit}
      ports:
        - port: 6379
