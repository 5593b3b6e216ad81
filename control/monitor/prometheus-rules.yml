# Alert rules for a Prometheus job called "strait". The thresholds are those of `strait status --check`.
groups:
  - name: strait
    rules:
      - alert: StraitManagerDown
        expr: up{job="strait"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The Manager on {{ $labels.instance }} does not answer"
      - alert: StraitGroupAbended
        expr: max_over_time(strait_group_state{state="ABENDED"}[1m]) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has abended; strait status gives the cause and the remedy"
      - alert: StraitGroupRetrying
        expr: strait_group_state{state="RETRYING"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} cannot reach its database, link or disk"
      - alert: StraitLagHigh
        expr: strait_end_to_end_lag_seconds > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The target is {{ $value | humanizeDuration }} behind"
      - alert: StraitLagCritical
        expr: strait_end_to_end_lag_seconds > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The target is {{ $value | humanizeDuration }} behind"
      - alert: StraitSourceHoldsWal
        expr: strait_source_held_bytes > 10 * 2^30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The source keeps {{ $value | humanize1024 }}B of WAL for {{ $labels.group }}"
      - alert: StraitDiskLow
        expr: strait_disk_free_bytes < 2^30
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The trails' disk has {{ $value | humanize1024 }}B free"
      - alert: StraitDiskFilling
        expr: predict_linear(strait_disk_free_bytes[30m], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "At this rate the trails' disk is full within four hours"
      - alert: StraitRowsDiscarded
        expr: increase(strait_table_discards_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has discarded changes to {{ $labels.target }}"
