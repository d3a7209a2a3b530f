# The chart replaces RELEASE with the label matchers that pick out one release's series.
# Only the leader exports these metrics, so each rule aggregates over the pods.

- alert: NodetideNoLeader
  expr: absent(cluster_autoscaler_last_activity{RELEASE,activity="main"})
  for: 10m
  labels: {severity: critical}
  annotations:
    summary: No replica is leading, so nothing is scaled.
    description: Check that a pod runs and is scraped, and that it can list nodes and pods and take the Lease.

- alert: NodetideNotDeciding
  expr: time() - max(cluster_autoscaler_last_activity{RELEASE,activity="mainSuccessful"}) > 300
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: The leader has stopped finishing decisions.
    description: Look for "loop failed" in its log.

- alert: NodetideClusterUnhealthy
  expr: min(cluster_autoscaler_cluster_safe_to_autoscale{RELEASE}) == 0
  for: 15m
  labels: {severity: critical}
  annotations:
    summary: Scaling has stopped because too few nodes are ready.
    description: The status ConfigMap has the counts for each group.

- alert: NodetideStaleCaches
  expr: max(nodetide_stale_caches{RELEASE}) > 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: A watch is down, so no node is removed.
    description: The message in the status ConfigMap names the resource.

- alert: NodetideNoNodeGroups
  expr: max(cluster_autoscaler_node_groups_count{RELEASE,node_group_type="autoscaled"}) == 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: No node group was found.
    description: Check autoDiscovery, and the groups' max-size annotation.

- alert: NodetidePodsUnschedulable
  expr: max(cluster_autoscaler_unschedulable_pods_count{RELEASE,type="unschedulable"}) > 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: There have been unschedulable pods for 30 minutes.
    description: Their NotTriggerScaleUp Events say why no group can help.

- alert: NodetideScaleUpFailing
  expr: sum by (reason) (increase(cluster_autoscaler_failed_scale_ups_total{RELEASE}[30m])) > 0
  labels: {severity: warning}
  annotations:
    summary: A scale-up failed in the last 30 minutes.
    description: The Events of the status ConfigMap name the group and the cause.

- alert: NodetideMachinesUnregistered
  expr: max(cluster_autoscaler_nodes_count{RELEASE,state="longUnregistered"}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Machines that never became nodes are still there.
    description: Check their bootstrap. A group at its minimum size keeps such machines.

- alert: NodetideEvictionsFailing
  expr: sum(increase(cluster_autoscaler_evicted_pods_total{RELEASE,eviction_result="failed"}[1h])) > 3
  labels: {severity: warning}
  annotations:
    summary: Drains keep being called off.
    description: ScaleDownFailed Events name the pods. Look for a disruption budget or a webhook that refuses.

- alert: NodetideNearNodeLimit
  expr: >-
    sum(cluster_autoscaler_nodes_count{RELEASE,state=~"ready|unready|notStarted|unregistered"})
    - sum(nodetide_kept_nodes{RELEASE,reason="NotAutoscaled"})
    > 0.9 * (sum(cluster_autoscaler_max_nodes_count{RELEASE}) > 0)
  for: 30m
  labels: {severity: info}
  annotations:
    summary: The groups are above 90% of their combined maximum.
    description: Raise their max-size annotations, or --max-nodes-total.
