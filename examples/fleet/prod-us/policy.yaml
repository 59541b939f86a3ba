apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: us
spec:
  windows:
    - name: nights
      start: "0 2 * * MON-THU"
      duration: 3h
      timezone: America/New_York
  follows:
    - name: europe-first
      clusters: [prod-eu]
      soak: 1d
