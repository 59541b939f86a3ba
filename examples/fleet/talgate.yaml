# Three clusters on one base. This file is never applied to a cluster.
apiVersion: talgate.dev/v1alpha1
kind: Fleet
metadata:
  name: shop
spec:
  clusters:
    - name: staging
      paths: [base]
      facts: facts/staging.yaml
      context: admin@staging
    - name: prod-eu
      group: production
      paths: [base, prod-eu]
      facts: facts/prod-eu.yaml
      context: admin@prod-eu
    - name: prod-us
      group: production
      paths: [base, prod-us]
      facts: facts/prod-us.yaml
      context: admin@prod-us
