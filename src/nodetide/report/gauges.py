"""The metrics that describe the latest Plan. They are worked out when scraped, so none can go stale."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client.core import GaugeMetricFamily

from nodetide.model.health import GroupHealth, NodeClass
from nodetide.model.plan import Plan
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.quotas import UNREAD
from nodetide.model.reasons import KeepReason
from nodetide.model.settings import GIB, Bounds, Settings, TemplateSettings
from nodetide.model.taints import HARD_TAINT, PASSING_TAINTS
from nodetide.report.cost import cost_of
from nodetide.report.documents import RequestVerdict
from nodetide.report.requests import request_statuses

PREFIX = "cluster_autoscaler_"

_IGNORE_PREFIX = "ignore-taint.cluster-autoscaler.kubernetes.io/"
_STARTUP_PREFIX = "startup-taint.cluster-autoscaler.kubernetes.io/"
_STATUS_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
# The reasons that dashboards made for the Cluster Autoscaler know.
_UNREMOVABLE = (
    KeepReason.ANNOTATION,
    KeepReason.BEING_DELETED,
    KeepReason.BLOCKED_BY_POD,
    KeepReason.MIN_SIZE,
    KeepReason.NO_PLACE,
    KeepReason.NOT_AUTOSCALED,
    KeepReason.NOT_UNDERUTILIZED,
    KeepReason.NOT_UNNEEDED_LONG_ENOUGH,
    KeepReason.NOT_UNREADY_LONG_ENOUGH,
    KeepReason.ON_COMPLETION,
    KeepReason.RESOURCE_MINIMUM,
    KeepReason.RESTING,
    KeepReason.UNREADABLE,
    KeepReason.UNREADY_DISABLED,
)

Gauges = Iterator[GaugeMetricFamily]


def limit_gauges(settings: Settings) -> Gauges:
    def directions(bounds: Bounds, unit: int) -> dict[str, float]:
        return {"minimum": bounds.minimum * unit, "maximum": bounds.maximum * unit}

    limits = settings.limits
    yield _by("direction", "cpu_limits_cores", "The bounds of --cores-total.", directions(limits.cores, 1))
    yield _by(
        "direction",
        "memory_limits_bytes",
        "The bounds of --memory-total.",
        directions(limits.memory_gib, GIB),
    )


def plan_gauges(plan: Plan, settings: Settings) -> Gauges:
    yield _one("cluster_safe_to_autoscale", "1 while the cluster is healthy enough.", not plan.health.fault)
    yield GaugeMetricFamily("nodetide_stale_caches", "Caches that cannot be believed.", len(plan.stale))
    yield from _node_gauges(plan, settings)
    yield from _scale_up_gauges(plan, settings)
    yield from _scale_down_gauges(plan)
    yield from _cost_gauges(plan)
    if settings.limits.quotas:
        yield from _quota_gauges(plan)
    if settings.requests.enabled:
        yield _request_gauge(plan)


def _node_gauges(plan: Plan, settings: Settings) -> Gauges:
    counts, classes = plan.health.counts, plan.health.node_classes
    states = {
        "ready": counts.ready,
        "unready": counts.unready,
        "notStarted": counts.not_started,
        "suspended": counts.suspended,
        "unregistered": counts.unregistered,
        "longUnregistered": counts.long_unregistered,
    }
    yield _by("state", "nodes_count", "Nodes, and machines without one, by state.", states)
    tainted = [node for node in plan.nodes.values() if node.taints]
    leaving = {node.name for node in tainted if node.taint(HARD_TAINT)}
    if counts.being_deleted:
        leaving.update(name for name, found in classes.items() if found is NodeClass.BEING_DELETED)
    staying = [node.capacity for name, node in plan.nodes.items() if name not in leaving]
    cores = sum(capacity.get(CPU, 0) for capacity in staying) / 1000
    yield _one("cluster_cpu_current_cores", "CPU capacity of the nodes that are not leaving.", cores)
    memory = sum(capacity.get(MEMORY, 0) for capacity in staying)
    yield _one("cluster_memory_current_bytes", "Memory capacity of the nodes that are not leaving.", memory)
    types: Counter[str] = Counter()
    for key, count in Counter(taint.key for node in tainted for taint in node.taints).items():
        types[_taint_type(key, settings.templates)] += count
    yield _by("type", "node_taints_count", "Taints on nodes, by type.", types)


def _taint_type(key: str, settings: TemplateSettings) -> str:
    if key in PASSING_TAINTS:
        return key
    if key.startswith(_IGNORE_PREFIX):
        return _IGNORE_PREFIX
    if key in settings.startup_taints or key.startswith((_STARTUP_PREFIX, *settings.startup_taint_prefixes)):
        return "startup-taint"
    return "status-taint" if key in settings.status_taints or key.startswith(_STATUS_PREFIX) else "other"


def _scale_up_gauges(plan: Plan, settings: Settings) -> Gauges:
    groups = plan.health.groups
    kinds = {"autoscaled": len(groups), "autoprovisioned": 0}
    yield _by("node_group_type", "node_groups_count", "Node groups.", kinds)
    room = sum(health.group.max_size for health in groups.values())
    most = min(room, settings.limits.max_nodes or room)
    yield _one("max_nodes_count", "The sum of the groups' maxima, at most --max-nodes-total.", most)
    pods = {"unschedulable": plan.unschedulable_pods, "scheduler_unprocessed": plan.untried_pods}
    yield _by("type", "unschedulable_pods_count", "Pending pods, before any is set aside.", pods)
    skipped = {"filter-out-pod-list-processor": 0}
    yield _by("requestor", "skipped_pods_count", "Always 0: no pod is skipped for lack of time.", skipped)
    yield _one("overflowing_controllers_count", "Always 0: a controller may have any number of shapes.", 0)


def _scale_down_gauges(plan: Plan) -> Gauges:
    scale_down = plan.scale_down
    yield _one("scale_down_in_cooldown", "1 while removals wait out a delay.", scale_down.in_cooldown)
    yield _one("unneeded_nodes_count", "Nodes that the cluster could do without.", len(scale_down.unneeded))
    yield _one("max_node_skip_eval_duration_seconds", "Always 0: each decision examines every node.", 0)
    kept = Counter(each.reason for each in scale_down.kept.values())
    known = {reason.value: kept[reason] for reason in _UNREMOVABLE}
    yield _by("reason", "unremovable_nodes_count", "Nodes that stay, by reason.", known)
    every = {reason.value: kept[reason] for reason in KeepReason}
    yield _by("reason", "kept_nodes", "Nodes that stay, by each of Nodetide's reasons.", every, "nodetide_")


def _cost_gauges(plan: Plan) -> Gauges:
    cost = cost_of(plan)
    unit = "relative" if cost.relative else "price"
    yield _by("unit", "hourly_cost", "What the groups' machines cost.", {unit: cost.current}, "nodetide_")
    change = GaugeMetricFamily(
        "nodetide_hourly_cost_change",
        "What the latest decision adds, and what its unneeded nodes cost.",
        labels=("unit", "nodes"),
    )
    change.add_metric((unit, "added"), cost.added)
    change.add_metric((unit, "removable"), cost.removable)
    yield change
    yield _by("unit", "hourly_savings", "What replacing nodes would save.", {unit: cost.savings}, "nodetide_")


def group_gauges(groups: Mapping[str, GroupHealth]) -> Gauges:
    for name, meaning, values in (
        ("min_count", "minimum size", {key: each.group.min_size for key, each in groups.items()}),
        ("max_count", "maximum size", {key: each.group.max_size for key, each in groups.items()}),
        ("target_count", "target size", {key: each.group.target for key, each in groups.items()}),
        ("healthiness", "health, 1 or 0", {key: each.healthy for key, each in groups.items()}),
    ):
        yield _by("node_group", f"node_group_{name}", f"Each group's {meaning}.", values)
    backoff = GaugeMetricFamily(
        f"{PREFIX}node_group_backoff_status",
        "1 while a group is in backoff.",
        labels=["node_group", "reason"],
    )
    for key, each in groups.items():
        backoff.add_metric(
            [key, (each.backoff.code or "unknown") if each.backoff else ""], bool(each.backoff)
        )
    yield backoff


def _one(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(PREFIX + name, meaning, value)


def _by(
    label: str, name: str, meaning: str, values: Mapping[str, float], prefix: str = PREFIX
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(prefix + name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _quota_gauges(plan: Plan) -> tuple[GaugeMetricFamily, ...]:
    labels = "quota", "resource"
    limits = GaugeMetricFamily("nodetide_capacity_quota_limit", "What a CapacityQuota allows.", labels=labels)
    used = GaugeMetricFamily(
        "nodetide_capacity_quota_used", "What its nodes add up to, with those on their way.", labels=labels
    )
    for use in plan.quotas:
        for name, limit in use.quota.limits.items() if use.quota != UNREAD else ():
            unit = 1000 if name == CPU else 1
            limits.add_metric((use.quota.name, name), limit / unit)
            used.add_metric((use.quota.name, name), (use.used[name] + use.arriving[name]) / unit)
    return limits, used


def _request_gauge(plan: Plan) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(
        "nodetide_provisioning_requests", "ProvisioningRequests that have not ended.", labels=("state",)
    )
    counts = Counter(status.verdict for _, status in request_statuses(plan))
    for verdict in get_args(RequestVerdict):
        gauge.add_metric((verdict,), counts[verdict])
    return gauge
