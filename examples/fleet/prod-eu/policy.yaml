apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: eu
spec:
  windows:
    - name: nights
      start: "0 2 * * MON-THU"
      duration: 3h
      timezone: Europe/Berlin
