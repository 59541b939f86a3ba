# For `promtool test rules`. Each alert is shown to fire, and to stay quiet in the nearest harmless case.
rule_files: [../../../charts/talgate/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: upgrades
    interval: 1m
    input_series:
      - {series: talgate_last_decision_timestamp_seconds, values: 0+60x200}
      - {series: 'talgate_upgrade_status{kind="TalosUpgrade", upgrade="failed", reason="HookFailed"}', values: 1+0x200}
      - {series: 'talgate_run_failures{failed="hook"}', values: 1+0x200}
      - {series: 'talgate_upgrade_stalled{kind="TalosUpgrade", upgrade="failed"}', values: 1+0x200}
      - {series: 'talgate_upgrade_status{kind="TalosUpgrade", upgrade="denied", reason="Denied"}', values: 1+0x200}
      - {series: 'talgate_upgrade_stalled{kind="TalosUpgrade", upgrade="denied"}', values: 1+0x200}
      - {series: 'talgate_upgrade_status{kind="TalosUpgrade", upgrade="blind", reason="Unknown"}', values: 1+0x200}
      - {series: 'talgate_upgrade_status{kind="TalosUpgrade", upgrade="window", reason="Waiting"}', values: 1+0x200}
      - {series: 'talgate_upgrade_stalled{kind="TalosUpgrade", upgrade="window"}', values: 0+0x200}
      - {series: 'talgate_upgrade_oldest_step_timestamp_seconds{kind="TalosUpgrade", upgrade="stuck"}', values: 0+0x200}
      - {series: 'talgate_upgrade_oldest_step_timestamp_seconds{kind="TalosUpgrade", upgrade="busy"}', values: 0+60x200}
    promql_expr_test:
      - expr: &firing count by (alertname, upgrade) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TalgateUpgradeFailed", upgrade="failed"}', value: 1}
      - expr: *firing
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="TalgateUpgradeFailed", upgrade="failed"}', value: 1}
          - {labels: '{alertname="TalgateUpgradeStalled", upgrade="denied"}', value: 1}
          - {labels: '{alertname="TalgateUpgradeUnknown", upgrade="blind"}', value: 1}
          - {labels: '{alertname="TalgateStepStuck", upgrade="stuck"}', value: 1}

  - name: a failure whose upgrade is deleted, until it is retried
    interval: 1m
    input_series:
      - {series: talgate_last_decision_timestamp_seconds, values: 0+60x60}
      - {series: 'talgate_run_failures{failed="step"}', values: 0+0x10 1+0x20 0+0x30}
      - {series: 'talgate_run_failures{failed="hook"}', values: 0+0x60}
      - {series: 'talgate_upgrade_status{kind="TalosUpgrade", upgrade="other", reason="UpToDate"}', values: 1+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="TalgateRunFailed"}', value: 1}]}
      - {expr: *firing, eval_time: 40m, exp_samples: []}

  - name: failures that stop no run, and a controller that goes away
    interval: 1m
    input_series:
      - {series: talgate_last_decision_timestamp_seconds, values: 0+60x60}
      - {series: 'talgate_hooks_total{result="failed"}', values: 0+0x10 1+0x90}
      - {series: 'talgate_hooks_total{result="done"}', values: 0+1x100}
      - {series: 'talgate_notifications_total{result="failed"}', values: 0+0x10 1+0x90}
      - {series: talgate_silences_failing, values: 0+0x10 1+0x20 0+0x70}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TalgateHookFailed"}', value: 1}
          - {labels: '{alertname="TalgateNotificationsFailing"}', value: 1}
          - {labels: '{alertname="TalgateSilenceFailing"}', value: 1}
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="TalgateNotDeciding"}', value: 1}

  - name: a six-hour certificate that Talos renews once, and then no more
    interval: 1m
    input_series:
      - {series: talgate_last_decision_timestamp_seconds, values: 0+60x660}
      - {series: talgate_credential_expiry_timestamp_seconds, values: 21600+0x300 39600+0x360}
    promql_expr_test:
      - {expr: *firing, eval_time: 5h, exp_samples: []}
      - {expr: *firing, eval_time: 10h, exp_samples: []}
      - expr: *firing
        eval_time: 10h40m
        exp_samples:
          - {labels: '{alertname="TalgateCredentialExpiring"}', value: 1}

  - name: a certificate of one's own, with 14 days and 10 hours left
    interval: 1m
    input_series:
      - {series: talgate_last_decision_timestamp_seconds, values: 0+60x660}
      - {series: talgate_credential_expiry_timestamp_seconds, values: 1245600+0x660}
    promql_expr_test:
      - {expr: *firing, eval_time: 9h, exp_samples: []}
      - expr: *firing
        eval_time: 11h
        exp_samples:
          - {labels: '{alertname="TalgateCredentialExpiring"}', value: 1}
