# The one place where the version is committed.
apiVersion: talgate.dev/v1alpha1
kind: TalosUpgrade
metadata:
  name: talos
spec:
  talos:
    version: v1.12.6
