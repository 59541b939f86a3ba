apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata:
  name: canary-error-rate
spec:
  inputs: [policy.yaml]
  facts: ../facts.yaml
  talos: v1.12.6
  now: 2026-03-04T12:00:00Z
  nodes: {w-3: {labels: {example.com/canary: "true"}}}
  cases:
    - name: a low error rate is assumed to last through the soak
      queries:
        - promql: (sum(rate(http_requests_total{code=~"5.."}[5m])) or vector(0)) / sum(rate(http_requests_total[5m]))
          samples: [{value: 0.002}]
      expect:
        order: [cp-1, cp-2, cp-3, w-3, w-1, w-2, w-4]
        end: 2026-03-04T14:10:00Z
        findings: [{rule: canary-error-rate/canaries, effect: Deferred, nodes: [w-3]}]
    - name: a high one fails the stage's require
      queries:
        - promql: (sum(rate(http_requests_total{code=~"5.."}[5m])) or vector(0)) / sum(rate(http_requests_total[5m]))
          samples: [{value: 0.25}]
      expect:
        findings: [{rule: canary-error-rate/canaries, effect: Deferred, message: On these facts it is false}]
