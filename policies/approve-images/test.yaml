apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata:
  name: approve-images
spec:
  inputs: [policy.yaml]
  facts:
    nodes:
      - {name: w-1, talos: v1.12.6, kubelet: v1.34.3, schematic: "", bootedAt: "2026-02-01T00:00:00Z"}
  now: "2026-03-04T12:00:00Z"
  talos: v1.12.6
  cases:
    - name: a new schematic waits, though its version is approved
      schematic: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
      approved: v1.12.6
      expect:
        verdict: Waiting
        findings: [{rule: approve-images/approval, effect: Wait, message: v1.12.6/schematic-bbbbbbbbbbbb}]
    - name: an approved schematic goes
      schematic: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
      approved: v1.12.6/schematic-bbbbbbbbbbbb
      expect: {verdict: Allowed, goals: {w-1: [Image]}, findings: []}
    - name: a rolling reboot needs no approval
      rebootAfter: "2026-03-01T00:00:00Z"
      expect: {verdict: Allowed, goals: {w-1: [Reboot]}, findings: []}
    - name: a schematic that comes with a version waits too
      talos: v1.12.7
      schematic: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
      facts: &factory
        nodes:
          - name: w-1
            talos: v1.12.6
            kubelet: v1.34.3
            schematic: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
            installImage: factory.talos.dev/metal-installer/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa:v1.12.6
      expect: {verdict: Waiting, findings: [{rule: approve-images/approval, effect: Wait}]}
    - name: a version alone needs no approval
      talos: v1.12.7
      facts: *factory
      expect: {verdict: Allowed, findings: []}
