apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: home
spec:
  windows:
    - name: weekend
      match: step.reboots
      start: "0 2 * * SAT,SUN"
      duration: 4h
      timezone: ${TIMEZONE}
