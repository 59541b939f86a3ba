apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata:
  name: wait-after-merge
spec:
  inputs: [policy.yaml]
  facts: ../facts.yaml
  talos: v1.12.6
  now: 2026-03-04T12:00:00Z
  cases:
    - name: a target that is merged now waits for three days
      expect: {verdict: Waiting, start: 2026-03-07T12:00:00Z, findings: [{rule: wait-after-merge/three-days}]}
    - name: the days count from the merge
      requestedAt: 2026-03-02T09:00:00Z
      expect: {start: 2026-03-05T09:00:00Z}
    - name: after them nothing waits
      requestedAt: 2026-03-01T12:00:00Z
      expect: {verdict: Allowed, findings: []}
