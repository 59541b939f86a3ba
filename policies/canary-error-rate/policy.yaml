# The canaries go before the other workers. If over 1% of requests fail before they have soaked for an hour, the run halts.
# Change: the label, the query, the threshold and `soak`. Use it in place of `canary`. With no requests the rate is
# unknown, and that time is not soaked.
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata:
  name: canary-error-rate
spec:
  queries:
    - as: errors
      promql: (sum(rate(http_requests_total{code=~"5.."}[5m])) or vector(0)) / sum(rate(http_requests_total[5m]))
  stages:
    - name: control-plane
      match: node.role == "ControlPlane"
    - name: canaries
      match: '"example.com/canary" in node.labels'
      soak: 1h
      require: queries.errors.all(s, s.value <= 0.01)
      otherwise: Halt
