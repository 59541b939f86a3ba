apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata:
  name: vulnerable-nodes
spec:
  inputs: [policy.yaml]
  facts: ../facts.yaml
  cases:
    - name: only the nodes without the fix are named
      nodes: {cp-1: {talos: v1.12.6}, cp-2: {talos: v1.13.0}, cp-3: {talos: v1.11.6}, w-1: {talos: v1.11.5}}
      expect: {verdict: Idle, findings: [{rule: vulnerable-nodes/talos, effect: Warn, nodes: [w-1, w-2, w-3, w-4]}]}
    - name: an upgrade that brings the fix goes ahead
      talos: v1.12.6
      expect: {verdict: Allowed, findings: [{rule: vulnerable-nodes/talos, effect: Warn}]}
