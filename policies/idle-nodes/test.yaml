apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata:
  name: idle-nodes
spec:
  inputs: [policy.yaml]
  facts: ../facts.yaml
  talos: v1.12.6
  cases:
    - name: the step of a busy node will wait
      resources:
        - apiVersion: v1
          kind: Pod
          metadata: {name: build, namespace: ci, labels: {example.com/long-running: "true"}}
          spec: {nodeName: w-1}
          status: {phase: Running}
      expect: {findings: [{rule: idle-nodes/idle, effect: Warn, nodes: [w-1]}]}
    - name: a pod that has ended holds nothing
      resources:
        - apiVersion: v1
          kind: Pod
          metadata: {name: build, namespace: ci, labels: {example.com/long-running: "true"}}
          spec: {nodeName: w-1}
          status: {phase: Succeeded}
      expect: {verdict: Allowed, findings: []}
    - name: facts without pods leave it to the cluster
      expect: {verdict: Allowed, findings: [{rule: idle-nodes/idle, effect: Deferred}]}
