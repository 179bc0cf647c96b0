groups:
  - name: vicino
    rules:
      - alert: VicinoRecallUnderTarget
        expr: vicino_live_recall_at_target_high < vicino_target_recall
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Live recall of {{ $labels.dataset }} stays under its target"
      - alert: VicinoRecallLow
        expr: vicino_live_recall_high < 0.9 and vicino_live_recall_queries >= 100 unless vicino_target_recall
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Live recall of {{ $labels.dataset }} is under 0.9; raise ef_search, or set target_recall"
      - alert: VicinoQueriesDrifted
        expr: vicino_effort_factor >= 4
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.dataset }} takes {{ $value }} times the calibrated effort to hold its target"
      - alert: VicinoSlowQueries
        expr: >-
          histogram_quantile(0.99, sum by (dataset, le) (
            rate(vicino_request_seconds_bucket{operation=~"neighbors|classify|regress|recommend"}[5m])
          )) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the queries on {{ $labels.dataset }} take more than 100 ms"
      - alert: VicinoServerErrors
        expr: sum by (instance) (rate(vicino_http_errors_total{status=~"5.."}[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is failing or shedding requests"
      - alert: VicinoStoreDown
        expr: vicino_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its store, so writes fail"
      - alert: VicinoBuildFailed
        expr: vicino_status{status="failed"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The index of {{ $labels.dataset }} could not be built"
