# docs/integrations.md says how to use these.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [redis.yaml, api.yaml, worker.yaml]
labels:
  - pairs: {app.kubernetes.io/name: tricklefit}
    includeSelectors: true
images:
  # Set newName to where you pushed the image of the Dockerfile.
  - {name: tricklefit, newName: tricklefit, newTag: 0.1.0}
patches:
  - path: pod.yaml
    target: {kind: Deployment}
