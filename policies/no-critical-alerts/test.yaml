apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata:
  name: no-critical-alerts
spec:
  inputs: [policy.yaml]
  facts: ../facts.yaml
  talos: v1.12.6
  cases:
    - name: no alert holds nothing
      queries:
        - promql: ALERTS{alertstate="firing", severity="critical", alertname!~"Talgate.*"}
          samples: []
      expect: {verdict: Allowed, findings: []}
    - name: an alert holds
      queries:
        - promql: ALERTS{alertstate="firing", severity="critical", alertname!~"Talgate.*"}
          samples: [{labels: {alertname: KubeAPIErrorBudgetBurn, severity: critical}, value: 1}]
      expect: {verdict: Waiting, findings: [{rule: no-critical-alerts/quiet, effect: Wait}]}
    - name: a Prometheus that does not answer is not quiet
      queries:
        - promql: ALERTS{alertstate="firing", severity="critical", alertname!~"Talgate.*"}
          unknown: connection refused
      expect: {verdict: Unknown}
