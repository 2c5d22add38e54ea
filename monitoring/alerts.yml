groups:
  - name: exact-negotiator
    rules:
      - alert: NegotiatorDown
        # Leased claims end while no negotiator runs, so this is more urgent than under stock.
        expr: absent(negotiator_healthy == 1)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The negotiator does not answer, or finishes no cycle" }
      - alert: GroupStarved
        expr: >
          rate(negotiator_group_used_core_seconds_total[1h]) < 0.5 * rate(negotiator_group_entitled_core_seconds_total[1h])
          and negotiator_group_waiting_jobs > 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "Group {{ $labels.group }} holds less than half of its entitlement" }
      - alert: RefillsAreSlow
        expr: rate(negotiator_refill_delay_seconds_sum[15m]) / rate(negotiator_refill_delay_seconds_count[15m]) > 15
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "A freed core waits more than 15 s for its next match" }
      - alert: ReservationsCostMuch
        expr: >
          rate(negotiator_idle_core_seconds_total{cause="reserved"}[6h]) / ignoring(cause) negotiator_pool_weight > 0.05
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "More than 5% of the pool stands idle for wide jobs" }
      - alert: ScheddFails
        expr: negotiator_failed_schedds > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "The negotiator cannot talk to a schedd; its log names which" }
