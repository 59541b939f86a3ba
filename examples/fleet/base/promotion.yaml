# Every cluster gets this policy. Staging does not wait for itself.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: promotion
spec:
  follows:
    - name: staging-first
      clusters: [staging]
      soak: 3d
