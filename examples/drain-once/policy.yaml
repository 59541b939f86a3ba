# Each worker takes Talos and its kubelet under one cordon.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: drains
spec:
  drainOnce: true
