apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata:
  name: training-jobs
spec:
  inputs: [policy.yaml]
  facts: ../facts.yaml
  talos: v1.12.6
  cases:
    - name: the step of a node that trains will wait
      resources:
        - apiVersion: v1
          kind: Pod
          metadata: {name: llm-worker-0, namespace: ml, labels: {training.kubeflow.org/job-name: llm}}
          spec: {nodeName: w-2}
          status: {phase: Running}
      expect: {findings: [{rule: training-jobs/training, effect: Warn, nodes: [w-2], message: ml/llm-worker-0}]}
    - name: other pods are evicted
      resources:
        - apiVersion: v1
          kind: Pod
          metadata: {name: web, namespace: shop, labels: {app: web}}
          spec: {nodeName: w-2}
          status: {phase: Running}
      expect: {verdict: Allowed, findings: []}
