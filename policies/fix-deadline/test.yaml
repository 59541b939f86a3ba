apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata:
  name: fix-deadline
spec:
  inputs: [policy.yaml]
  facts: ../facts.yaml
  talos: v1.12.6
  now: 2027-01-11T12:00:00Z # a Monday
  cases:
    - name: the fix goes on the 13th, and not on Saturday
      expect: {verdict: Waiting, start: 2027-01-13T00:00:00+01:00}
    - name: a weekend before the 13th is used as ever
      now: 2027-01-06T12:00:00Z
      expect: {start: 2027-01-09T02:00:00+01:00, findings: [{rule: fix-deadline/weekend, effect: Wait}]}
    - name: after the 13th it goes at once
      now: 2027-01-14T12:00:00Z
      expect: {verdict: Allowed, findings: [{rule: fix-deadline/weekend, effect: Warn}]}
    - name: another version waits for Saturday
      talos: v1.12.7
      expect: {start: 2027-01-16T02:00:00+01:00}
    - name: a later reboot at that version waits for Saturday
      now: 2027-01-14T12:00:00Z
      rebootAfter: "2027-01-14T00:00:00Z"
      facts:
        nodes: [{name: w-1, talos: v1.12.6, kubelet: v1.34.3, bootedAt: "2027-01-13T00:00:00Z"}]
      expect: {start: 2027-01-16T02:00:00+01:00}
