# Each alert has an entry under its name in docs/operate/runbook.md.
groups:
  - name: talgate
    rules:
      - alert: TalgateUpgradeFailed
        expr: max by (kind, upgrade, reason) (talgate_upgrade_status{reason=~"Failed|HookFailed"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }}/{{ $labels.upgrade }} is stopped by a failure."
          description: Nothing starts until a person retries. Run `talgate status` for the cause.
      - alert: TalgateRunFailed
        expr: |-
          max(talgate_run_failures) > 0
          unless on () talgate_upgrade_status{reason=~"Failed|HookFailed"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The run is stopped by a failure that no upgrade reports.
          description: Its upgrade may be deleted, and a node down or cordoned. Run `talgate status` for the cause.
      - alert: TalgateUpgradeStalled
        expr: |-
          max by (kind, upgrade) (talgate_upgrade_stalled) == 1
          unless on (kind, upgrade) talgate_upgrade_status{reason=~"Failed|HookFailed"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }}/{{ $labels.upgrade }} cannot go on until a person acts."
          description: Run `talgate status` for the cause.
      - alert: TalgateUpgradeUnknown
        expr: max by (kind, upgrade) (talgate_upgrade_status{reason="Unknown"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The state of {{ $labels.kind }}/{{ $labels.upgrade }} has been unknown for 30 minutes."
          description: A fact or a rule cannot be read, so nothing starts. Run `talgate status` for the cause.
      - alert: TalgateStepStuck
        expr: time() - min by (kind, upgrade) (talgate_upgrade_oldest_step_timestamp_seconds) > 2 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A step of {{ $labels.kind }}/{{ $labels.upgrade }} has been in flight for over two hours."
          description: Run `talgate status` for what it is waiting for.
      - alert: TalgateHookFailed
        expr: sum(increase(talgate_hooks_total{result="failed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A hook has failed within the last hour.
          description: A failed post hook stops nothing, and may have left a flag such as Ceph's noout set.
      - alert: TalgateCredentialExpiring
        # Talos renews its six-hour certificate an hour ahead. One that has not changed for longer is renewed by hand.
        expr: |-
          min(talgate_credential_expiry_timestamp_seconds) - time() < 30 * 60
          or
          (min(talgate_credential_expiry_timestamp_seconds) == min(talgate_credential_expiry_timestamp_seconds offset 7h))
            - time() < 14 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: talgate's Talos certificate is about to expire, or has.
          description: Without it no upgrade is planned or carried out.
      - alert: TalgateNotDeciding
        expr: absent(talgate_last_decision_timestamp_seconds > time() - 300)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No talgate controller is making decisions.
          description: The statuses of the upgrades are out of date, and nothing is carried out.
      - alert: TalgateSilenceFailing
        expr: max(talgate_silences_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An upgrade is running without its silence.
          description: Run `talgate status` for the cause.
      - alert: TalgateNotificationsFailing
        expr: sum(increase(talgate_notifications_total{result="failed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A notification was lost within the last hour.
          description: The controller's log has the cause.
