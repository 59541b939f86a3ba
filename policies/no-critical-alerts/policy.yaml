# No step starts while a critical alert fires. Pending alerts do not count, nor do talgate's own, which a fix must get past.
# Change: the label filters. Prometheus knows nothing of Alertmanager's silences, so leave out here what you silence there.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: no-critical-alerts
spec:
  queries:
    - as: critical
      promql: ALERTS{alertstate="firing", severity="critical", alertname!~"Talgate.*"}
      mayBeEmpty: true
  rules:
    - name: quiet
      match: step.to >= step.from # never a rollback
      require: size(queries.critical) == 0
      otherwise: Wait
      message: A critical alert is firing.
