# Alerts for Prometheus. RondoDown expects the servers in a job named "rondo".
# After a change, run: promtool test rules alerts.test.yml
groups:
  - name: rondo
    rules:
      - alert: RondoDown
        expr: up{job="rondo"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: RondoShardsStuck
        expr: rondo_shards_answering == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} runs no commands. Look for a script that needs SCRIPT KILL."

      - alert: RondoNotReady
        expr: rondo_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /ready page says why."

      - alert: RondoRestarted
        expr: changes(redis_start_time_seconds[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has restarted."

      - alert: RondoShardSaturated
        expr: rate(rondo_shard_busy_seconds_total[5m]) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} is busy. If the others are idle, look for a hot key."

      - alert: RondoStalling
        expr: rate(rondo_shard_stalled_seconds_total[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} stalls. Look at SLOWLOG and LATENCY DOCTOR."

      - alert: RondoSlowCommands
        expr: rate(rondo_slow_commands_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} logs more than one slow command a second."

      - alert: RondoClientsNearLimit
        expr: redis_connected_clients / redis_config_maxclients > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has over 90% of maxclients."

      - alert: RondoRejectsConnections
        expr: increase(redis_rejected_connections_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} turns connections away."

      - alert: RondoEvictsClients
        expr: increase(redis_evicted_clients_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} disconnects clients for the size of their buffers."

      # A cache that evicts is meant to be full.
      - alert: RondoMemoryNearLimit
        expr: |
          (redis_memory_used_bytes - redis_mem_not_counted_for_eviction_bytes) / (redis_memory_max_bytes > 0) > 0.9
          and on (job, instance) redis_instance_info{maxmemory_policy="noeviction"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has over 90% of maxmemory, and evicts nothing."

      # A code has no series before its first error, which increase() alone would miss.
      - alert: RondoRefusesWrites
        expr: |
          redis_errors_total{err=~"OOM|MISCONF|NOREPLICAS"} > 0
          and (
            increase(redis_errors_total[5m]) > 0
            or (redis_errors_total unless redis_errors_total offset 5m) and on (job, instance) up offset 5m == 1
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers writes with {{ $labels.err }}."

      - alert: RondoMoreMemoryWouldHelp
        expr: rondo_curve_hit_ratio{size="2.000"} - ignoring (size) rondo_curve_hit_ratio{size="1.000"} > 0.1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} would gain over 10 points of hit rate from twice the memory."

      - alert: RondoLeaseFillsRefused
        expr: rate(rondo_refused_lease_fills_total[5m]) > rate(rondo_lease_fills_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses most fills. Their leases may be shorter than their builds."

      - alert: RondoSaveFailed
        expr: redis_rdb_last_bgsave_status == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not write its snapshot."

      - alert: RondoAofWriteFailed
        expr: redis_aof_last_write_status == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its append-only file."

      - alert: RondoAofRewriteFailed
        expr: redis_aof_last_bgrewrite_status == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not rewrite its append-only file."

      - alert: RondoReplicaLinkDown
        expr: redis_master_link_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no link to its master, {{ $labels.master_host }}."

      - alert: RondoReplicaLagging
        expr: redis_connected_slave_lag_seconds{slave_state="online"} > 10
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not heard from its replica {{ $labels.slave_ip }} for over 10 seconds."

      - alert: RondoReplicaBehind
        expr: |
          redis_master_repl_offset
          - on (job, instance) group_right redis_connected_slave_offset_bytes{slave_state="online"} > 100e6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.slave_ip }} is over 100 MB behind {{ $labels.instance }}."

      - alert: RondoReplicaLost
        expr: redis_connected_slaves < max_over_time(redis_connected_slaves[1h])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has fewer replicas than within the last hour."

      - alert: RondoClusterDown
        expr: redis_cluster_state == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} finds the cluster down."

      - alert: RondoClusterSlotsFailing
        expr: redis_cluster_slots_fail > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} knows of slots whose master has failed."
