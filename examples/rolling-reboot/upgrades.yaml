# `talgate reboot` prints the last line.
apiVersion: talgate.dev/v1alpha1
kind: TalosUpgrade
metadata:
  name: talos
spec:
  talos:
    version: v1.12.6
    rebootAfter: "2026-03-04T00:00:00Z"
