# What the API's pods and the workers' have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The cache of compiled kernels is used only if it is writable, and a volume over the image's own would
        # hide it. With a copy, a pod is ready in seconds rather than after compiling.
        - name: kernels
          image: tricklefit
          command: [cp, -R, /home/tricklefit/cache/., /cache]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
      containers:
        - name: tricklefit
          image: tricklefit
          env:
            - {name: TRICKLEFIT_REDIS_URL, value: "redis://tricklefit-redis:6379"}
            - {name: TRICKLEFIT_CACHE_DIR, value: /cache}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            # For bodies that do not fit in memory.
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
