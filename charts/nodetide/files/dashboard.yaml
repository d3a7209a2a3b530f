# A Grafana dashboard. The chart turns it into JSON.
uid: nodetide
title: Nodetide
tags: [kubernetes, autoscaling]
schemaVersion: 39
graphTooltip: 1
refresh: 30s
time: {from: now-6h, to: now}
templating:
  list:
    - {name: datasource, label: Data source, type: datasource, query: prometheus}
    - name: namespace
      type: query
      datasource: &source {type: prometheus, uid: "${datasource}"}
      query: label_values(nodetide_stale_caches, namespace)
      refresh: 2
    - name: job
      type: query
      datasource: *source
      query: label_values(nodetide_stale_caches{namespace="$namespace"}, job)
      refresh: 2
panels:
  - id: 1
    title: Cluster healthy
    type: stat
    datasource: *source
    gridPos: {x: 0, "y": 0, w: 4, h: 4}
    fieldConfig: {defaults: {unit: bool}}
    options: {colorMode: none, graphMode: none}
    targets:
      - refId: A
        expr: min(cluster_autoscaler_cluster_safe_to_autoscale{namespace="$namespace",job="$job"})
        instant: true
  - id: 2
    title: Since the last decision
    type: stat
    datasource: *source
    gridPos: {x: 4, "y": 0, w: 4, h: 4}
    fieldConfig: {defaults: {unit: s}}
    options: {colorMode: none, graphMode: none}
    targets:
      - refId: A
        expr: time() - max(cluster_autoscaler_last_activity{namespace="$namespace",job="$job",activity="mainSuccessful"})
        instant: true
  - id: 3
    title: Stale caches
    type: stat
    datasource: *source
    gridPos: {x: 8, "y": 0, w: 4, h: 4}
    fieldConfig: {defaults: {unit: none}}
    options: {colorMode: none, graphMode: none}
    targets:
      - refId: A
        expr: max(nodetide_stale_caches{namespace="$namespace",job="$job"})
        instant: true
  - id: 4
    title: Node groups
    type: stat
    datasource: *source
    gridPos: {x: 12, "y": 0, w: 4, h: 4}
    fieldConfig: {defaults: {unit: none}}
    options: {colorMode: none, graphMode: none}
    targets:
      - refId: A
        expr: max(cluster_autoscaler_node_groups_count{namespace="$namespace",job="$job",node_group_type="autoscaled"})
        instant: true
  - id: 5
    title: Unneeded nodes
    type: stat
    datasource: *source
    gridPos: {x: 16, "y": 0, w: 4, h: 4}
    fieldConfig: {defaults: {unit: none}}
    options: {colorMode: none, graphMode: none}
    targets:
      - refId: A
        expr: max(cluster_autoscaler_unneeded_nodes_count{namespace="$namespace",job="$job"})
        instant: true
  - id: 6
    title: Removals under way
    type: stat
    datasource: *source
    gridPos: {x: 20, "y": 0, w: 4, h: 4}
    fieldConfig: {defaults: {unit: none}}
    options: {colorMode: none, graphMode: none}
    targets:
      - refId: A
        expr: max(cluster_autoscaler_pending_node_deletions{namespace="$namespace",job="$job"})
        instant: true
  - id: 7
    title: Nodes
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 4, w: 12, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: max by (state) (cluster_autoscaler_nodes_count{namespace="$namespace",job="$job"})
        legendFormat: "{{state}}"
      - refId: B
        expr: max(cluster_autoscaler_max_nodes_count{namespace="$namespace",job="$job"})
        legendFormat: "maximum of the groups"
  - id: 8
    title: Pending pods
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 4, w: 12, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: max by (type) (cluster_autoscaler_unschedulable_pods_count{namespace="$namespace",job="$job"})
        legendFormat: "{{type}}"
  - id: 9
    title: Nodes added and removed
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 12, w: 12, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: sum(increase(cluster_autoscaler_scaled_up_nodes_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "added"
      - refId: B
        expr: sum by (reason) (increase(cluster_autoscaler_scaled_down_nodes_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "removed: {{reason}}"
  - id: 10
    title: Why nodes stay
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 12, w: 12, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: max by (reason) (nodetide_kept_nodes{namespace="$namespace",job="$job"}) > 0
        legendFormat: "{{reason}}"
  - id: 11
    title: Failures
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 20, w: 12, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: sum by (reason) (increase(cluster_autoscaler_failed_scale_ups_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "scale-up: {{reason}}"
      - refId: B
        expr: sum by (type) (increase(cluster_autoscaler_errors_total{namespace="$namespace",job="$job"}[$__rate_interval])) > 0
        legendFormat: "loop: {{type}}"
  - id: 12
    title: Evictions
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 20, w: 12, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: sum by (eviction_result) (increase(cluster_autoscaler_evicted_pods_total{namespace="$namespace",job="$job"}[$__rate_interval]))
        legendFormat: "{{eviction_result}}"
  - id: 13
    title: CPU capacity
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 28, w: 12, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: max(cluster_autoscaler_cluster_cpu_current_cores{namespace="$namespace",job="$job"})
        legendFormat: "cores"
  - id: 14
    title: Memory capacity
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 28, w: 12, h: 8}
    fieldConfig: {defaults: {unit: bytes}}
    targets:
      - refId: A
        expr: max(cluster_autoscaler_cluster_memory_current_bytes{namespace="$namespace",job="$job"})
        legendFormat: "memory"
  - id: 15
    title: Group targets (with --emit-per-nodegroup-metrics)
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 36, w: 12, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: max by (node_group) (cluster_autoscaler_node_group_target_count{namespace="$namespace",job="$job"})
        legendFormat: "{{node_group}}"
  - id: 16
    title: Groups in backoff (with --emit-per-nodegroup-metrics)
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 36, w: 12, h: 8}
    fieldConfig: {defaults: {unit: none}}
    targets:
      - refId: A
        expr: max by (node_group, reason) (cluster_autoscaler_node_group_backoff_status{namespace="$namespace",job="$job"}) > 0
        legendFormat: "{{node_group}}: {{reason}}"
  - id: 17
    title: Time of each step, 99th percentile
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 44, w: 12, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: max by (function) (cluster_autoscaler_function_duration_quantile_seconds{namespace="$namespace",job="$job",quantile="0.99",function!="loopWait"})
        legendFormat: "{{function}}"
  - id: 18
    title: Nodetide's own memory
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 44, w: 12, h: 8}
    fieldConfig: {defaults: {unit: bytes}}
    targets:
      - refId: A
        expr: max by (instance) (process_resident_memory_bytes{namespace="$namespace",job="$job"})
        legendFormat: "{{instance}}"
