# Nodes reboot at weekends, but from the 13th one fix goes at any time. Other versions keep to the window.
# Change: the window, and the waiver's `version` and `from`. The waiver can as well name a window of another policy.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: fix-deadline
spec:
  windows:
    - name: weekend
      match: step.reboots && step.goal == "Version"
      start: "0 2 * * SAT,SUN"
      duration: 4h
      timezone: Europe/Berlin
    # A waiver of a version would also cover later reboots at that version.
    - {name: other-reboots, match: step.goal != "Version", start: "0 2 * * SAT,SUN", duration: 4h, timezone: Europe/Berlin}
  waivers:
    - {rule: fix-deadline/weekend, reason: The fix is due., version: v1.12.6, from: "2027-01-13T00:00:00+01:00"}
