# Prometheus alert rules. SluiceDown expects the scrape job to be called "sluice".
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: up{job="sluice"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See journalctl -u sluiced."
      - alert: SluiceRestarting
        expr: resets(sluice_uptime_seconds[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. See journalctl -u sluiced."
      - alert: SluiceNotListening
        expr: sluice_listening == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not listen on {{ $labels.transport }}. Run sluicectl doctor."
      - alert: SluiceDataServerDown
        expr: sluice_data_server_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Data server {{ $labels.data_server }} is down. sluicectl data-servers gives the cause."
      - alert: SluiceDataServerFull
        expr: sluice_data_server_available_bytes < 0.05 * sluice_data_server_size_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Data server {{ $labels.data_server }} has under 5% free."
      - alert: SluiceRepairsPending
        expr: sluice_data_server_files_to_repair > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Files on data server {{ $labels.data_server }} have waited an hour for repair."
      - alert: SluiceReceiverNotReady
        expr: increase(sluice_fabric_events_total{event=~"rnr_sent|rnr_received"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A Send found no Receive on {{ $labels.device }} ({{ $labels.event }}). Run sluicectl doctor."
      - alert: SluicePacketLoss
        expr: rate(sluice_fabric_events_total{event=~"out_of_sequence|sequence_nak|ack_timeout"}[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} is losing packets ({{ $labels.event }}). Run sluicectl doctor."
      - alert: SluiceCallbacksStuck
        expr: min_over_time(sluice_callbacks_queued[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Callbacks are queued and not clearing. sluicectl connections shows for whom."
      - alert: SluiceSlow
        expr: histogram_quantile(0.99, rate(sluice_compound_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One call in a hundred takes over a second on {{ $labels.instance }}. Look at its disks."
