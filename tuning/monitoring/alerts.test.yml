# For each rule, the instances named "sick" must alert, and those named "well" must not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rondo",instance="sick"}', values: 0x30}
      - {series: 'up{job="rondo",instance="well"}', values: 1x30}
    alert_rule_test:
      - alertname: RondoDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, job: rondo, severity: critical}
            exp_annotations:
              summary: sick does not answer scrapes.

  - interval: 1m
    input_series:
      - {series: 'rondo_shards_answering{instance="sick"}', values: 0x30}
      - {series: 'rondo_shards_answering{instance="well"}', values: 1x19 0 1x10}
    alert_rule_test:
      - alertname: RondoShardsStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: sick runs no commands. Look for a script that needs SCRIPT KILL.

  - interval: 1m
    input_series:
      - {series: 'rondo_ready{instance="sick"}', values: 0x30}
      - {series: 'rondo_ready{instance="well"}', values: 1x14 0x15}
    alert_rule_test:
      - alertname: RondoNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: sick is not ready. Its /ready page says why.

  - interval: 1m
    input_series:
      - {series: 'redis_start_time_seconds{instance="sick"}', values: 5x14 900x15}
      - {series: 'redis_start_time_seconds{instance="well"}', values: 5x30}
    alert_rule_test:
      - alertname: RondoRestarted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: info}
            exp_annotations:
              summary: sick has restarted.

  - interval: 1m
    input_series:
      - {series: 'rondo_shard_busy_seconds_total{instance="sick",shard="1"}', values: 0+55x30}
      - {series: 'rondo_shard_busy_seconds_total{instance="well",shard="1"}', values: 0+30x30}
    alert_rule_test:
      - alertname: RondoShardSaturated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, shard: "1", severity: warning}
            exp_annotations:
              summary: Shard 1 of sick is busy. If the others are idle, look for a hot key.

  - interval: 1m
    input_series:
      - {series: 'rondo_shard_stalled_seconds_total{instance="sick",shard="0"}', values: 0+6x30}
      - {series: 'rondo_shard_stalled_seconds_total{instance="well",shard="0"}', values: 0+1x30}
    alert_rule_test:
      - alertname: RondoStalling
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, shard: "0", severity: warning}
            exp_annotations:
              summary: Shard 0 of sick stalls. Look at SLOWLOG and LATENCY DOCTOR.

  - interval: 1m
    input_series:
      - {series: 'rondo_slow_commands_total{instance="sick"}', values: 0+120x30}
      - {series: 'rondo_slow_commands_total{instance="well"}', values: 0+10x30}
    alert_rule_test:
      - alertname: RondoSlowCommands
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: sick logs more than one slow command a second.

  - interval: 1m
    input_series:
      - {series: 'redis_connected_clients{instance="sick"}', values: 95x30}
      - {series: 'redis_config_maxclients{instance="sick"}', values: 100x30}
      - {series: 'redis_connected_clients{instance="well"}', values: 80x30}
      - {series: 'redis_config_maxclients{instance="well"}', values: 100x30}
    alert_rule_test:
      - alertname: RondoClientsNearLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: sick has over 90% of maxclients.

  - interval: 1m
    input_series:
      - {series: 'redis_rejected_connections_total{instance="sick"}', values: 0+1x30}
      - {series: 'redis_rejected_connections_total{instance="well"}', values: 7x30}
    alert_rule_test:
      - alertname: RondoRejectsConnections
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: sick turns connections away.

  - interval: 1m
    input_series:
      - {series: 'redis_evicted_clients_total{instance="sick"}', values: 0+1x30}
      - {series: 'redis_evicted_clients_total{instance="well"}', values: 7x30}
    alert_rule_test:
      - alertname: RondoEvictsClients
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: sick disconnects clients for the size of their buffers.

  - interval: 1m
    input_series:
      - {series: 'redis_memory_used_bytes{instance="sick"}', values: 105x30}
      - {series: 'redis_mem_not_counted_for_eviction_bytes{instance="sick"}', values: 10x30}
      - {series: 'redis_memory_max_bytes{instance="sick"}', values: 100x30}
      - {series: 'redis_instance_info{instance="sick",maxmemory_policy="noeviction"}', values: 1x30}
      - {series: 'redis_memory_used_bytes{instance="well1"}', values: 95x30}
      - {series: 'redis_mem_not_counted_for_eviction_bytes{instance="well1"}', values: 10x30}
      - {series: 'redis_memory_max_bytes{instance="well1"}', values: 100x30}
      - {series: 'redis_instance_info{instance="well1",maxmemory_policy="noeviction"}', values: 1x30}
      - {series: 'redis_memory_used_bytes{instance="well2"}', values: 105x30}
      - {series: 'redis_mem_not_counted_for_eviction_bytes{instance="well2"}', values: 10x30}
      - {series: 'redis_memory_max_bytes{instance="well2"}', values: 0x30}
      - {series: 'redis_instance_info{instance="well2",maxmemory_policy="noeviction"}', values: 1x30}
      - {series: 'redis_memory_used_bytes{instance="well3"}', values: 105x30}
      - {series: 'redis_mem_not_counted_for_eviction_bytes{instance="well3"}', values: 10x30}
      - {series: 'redis_memory_max_bytes{instance="well3"}', values: 100x30}
      - {series: 'redis_instance_info{instance="well3",maxmemory_policy="allkeys-lru"}', values: 1x30}
    alert_rule_test:
      - alertname: RondoMemoryNearLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: sick has over 90% of maxmemory, and evicts nothing.

  - interval: 1m
    input_series:
      - {series: 'redis_errors_total{instance="sick1",err="OOM"}', values: 0+1x30}
      - {series: 'redis_errors_total{instance="sick2",err="OOM"}', values: _x18 3x12}
      - {series: 'up{instance="sick2"}', values: 1x30}
      - {series: 'redis_errors_total{instance="well",err="OOM"}', values: 3x30}
      - {series: 'redis_errors_total{instance="well",err="ERR"}', values: 0+9x30}
      - {series: 'up{instance="well"}', values: 1x30}
    alert_rule_test:
      - alertname: RondoRefusesWrites
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick1, err: OOM, severity: critical}
            exp_annotations:
              summary: sick1 answers writes with OOM.
          - exp_labels: {instance: sick2, err: OOM, severity: critical}
            exp_annotations:
              summary: sick2 answers writes with OOM.

  - interval: 1m
    input_series:
      - {series: 'rondo_curve_hit_ratio{instance="sick",size="1.000"}', values: 0.6x90}
      - {series: 'rondo_curve_hit_ratio{instance="sick",size="2.000"}', values: 0.8x90}
      - {series: 'rondo_curve_hit_ratio{instance="well",size="1.000"}', values: 0.6x90}
      - {series: 'rondo_curve_hit_ratio{instance="well",size="2.000"}', values: 0.65x90}
    alert_rule_test:
      - alertname: RondoMoreMemoryWouldHelp
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: sick, severity: info}
            exp_annotations:
              summary: sick would gain over 10 points of hit rate from twice the memory.

  - interval: 1m
    input_series:
      - {series: 'rondo_refused_lease_fills_total{instance="sick"}', values: 0+9x30}
      - {series: 'rondo_lease_fills_total{instance="sick"}', values: 0+1x30}
      - {series: 'rondo_refused_lease_fills_total{instance="well"}', values: 0+1x30}
      - {series: 'rondo_lease_fills_total{instance="well"}', values: 0+9x30}
    alert_rule_test:
      - alertname: RondoLeaseFillsRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: sick refuses most fills. Their leases may be shorter than their builds.

  - interval: 1m
    input_series:
      - {series: 'redis_rdb_last_bgsave_status{instance="sick"}', values: 0x30}
      - {series: 'redis_rdb_last_bgsave_status{instance="well"}', values: 1x30}
    alert_rule_test:
      - alertname: RondoSaveFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: sick could not write its snapshot.

  - interval: 1m
    input_series:
      - {series: 'redis_aof_last_write_status{instance="sick"}', values: 0x30}
      - {series: 'redis_aof_last_write_status{instance="well"}', values: 1x30}
    alert_rule_test:
      - alertname: RondoAofWriteFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: sick cannot write its append-only file.

  - interval: 1m
    input_series:
      - {series: 'redis_aof_last_bgrewrite_status{instance="sick"}', values: 0x30}
      - {series: 'redis_aof_last_bgrewrite_status{instance="well"}', values: 1x30}
    alert_rule_test:
      - alertname: RondoAofRewriteFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: sick could not rewrite its append-only file.

  - interval: 1m
    input_series:
      - {series: 'redis_master_link_up{instance="sick",master_host="m"}', values: 0x30}
      - {series: 'redis_master_link_up{instance="well",master_host="m"}', values: 1x19 0 1x10}
    alert_rule_test:
      - alertname: RondoReplicaLinkDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, master_host: m, severity: critical}
            exp_annotations:
              summary: sick has no link to its master, m.

  - interval: 1m
    input_series:
      - {series: 'redis_connected_slave_lag_seconds{instance="sick",slave_ip="r",slave_state="online"}', values: 30x30}
      - {series: 'redis_connected_slave_lag_seconds{instance="well1",slave_ip="r",slave_state="online"}', values: 1x30}
      - {series: 'redis_connected_slave_lag_seconds{instance="well2",slave_ip="r",slave_state="send_bulk"}', values: 30x30}
    alert_rule_test:
      - alertname: RondoReplicaLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, slave_ip: r, slave_state: online, severity: warning}
            exp_annotations:
              summary: sick has not heard from its replica r for over 10 seconds.

  - interval: 1m
    input_series:
      - {series: 'redis_master_repl_offset{instance="sick"}', values: 900000000x30}
      - {series: 'redis_connected_slave_offset_bytes{instance="sick",slave_ip="r",slave_state="online"}', values: 700000000x30}
      - {series: 'redis_master_repl_offset{instance="well"}', values: 900000000x30}
      - {series: 'redis_connected_slave_offset_bytes{instance="well",slave_ip="r",slave_state="online"}', values: 890000000x30}
    alert_rule_test:
      - alertname: RondoReplicaBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, slave_ip: r, slave_state: online, severity: warning}
            exp_annotations:
              summary: The replica r is over 100 MB behind sick.

  - interval: 1m
    input_series:
      - {series: 'redis_connected_slaves{instance="sick"}', values: 2x9 1x20}
      - {series: 'redis_connected_slaves{instance="well"}', values: 2x9 1 2x20}
    alert_rule_test:
      - alertname: RondoReplicaLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: warning}
            exp_annotations:
              summary: sick has fewer replicas than within the last hour.

  - interval: 1m
    input_series:
      - {series: 'redis_cluster_state{instance="sick"}', values: 0x30}
      - {series: 'redis_cluster_state{instance="well"}', values: 1x30}
    alert_rule_test:
      - alertname: RondoClusterDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: sick finds the cluster down.

  - interval: 1m
    input_series:
      - {series: 'redis_cluster_slots_fail{instance="sick"}', values: 5461x30}
      - {series: 'redis_cluster_slots_fail{instance="well"}', values: 0x30}
    alert_rule_test:
      - alertname: RondoClusterSlotsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: sick, severity: critical}
            exp_annotations:
              summary: sick knows of slots whose master has failed.
