# Nodes reboot only at night, and no more than three in one night. The period is shorter than a day, so that the whole
# of the next night's window is free again.
# Change: `max`, and the window.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: three-reboots-a-night
spec:
  windows:
    - {name: night, match: step.reboots, start: "0 2 * * *", duration: 4h, timezone: Europe/Berlin}
  limits:
    - {name: nightly, match: step.reboots, max: 3, per: 20h}
