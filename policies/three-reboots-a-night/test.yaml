apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata:
  name: three-reboots-a-night
spec:
  inputs: [policy.yaml]
  facts: ../facts.yaml
  now: 2026-03-04T12:00:00Z
  cases:
    - name: seven nodes take three nights
      talos: v1.12.6
      expect:
        start: 2026-03-05T02:00:00+01:00
        end: 2026-03-07T02:10:00+01:00
        findings:
          - {rule: three-reboots-a-night/night}
          - {rule: three-reboots-a-night/nightly, effect: Wait, nodes: [w-1, w-2, w-3, w-4]}
    - name: steps that reboot nothing are not limited
      kubernetes: v1.33.13
      expect: {verdict: Allowed, findings: []}
