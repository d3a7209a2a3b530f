"""The `status` key of the status ConfigMap, in the Cluster Autoscaler's layout."""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import yaml

from nodetide.model.health import GroupHealth, NodeCounts
from nodetide.model.plan import Plan
from nodetide.report.text import printable, rfc3339, truncated

_CLUSTER = ""
_NOW = "__now__"
_MOST_MESSAGE_BYTES = 16_384
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


@dataclass(frozen=True, slots=True)
class _Transition:
    status: str
    since: float


@dataclass(frozen=True, slots=True)
class AutoscalerStatus:
    """One loop's status. It is cheap to make, as only those that are written get rendered."""

    time: float
    plan: Plan | None = None
    conditions: dict[tuple[str, str], _Transition] = field(default_factory=dict)
    """Each key is a group id and a section."""
    candidates: Counter[str] = field(default_factory=Counter)

    def after(self, plan: Plan, now: float) -> "AutoscalerStatus":
        if plan is self.plan:
            return AutoscalerStatus(now, plan, self.conditions, self.candidates)
        health, unneeded = plan.health, plan.scale_down.unneeded
        candidates = Counter(health.group_of_node.get(name, _CLUSTER) for name in unneeded)
        candidates[_CLUSTER] = len(unneeded)
        growing = any(group.growing for group in health.groups.values())
        scopes = [(_CLUSTER, not health.fault, "InProgress" if growing else "NoActivity")]
        scopes += [(key, group.healthy, _scale_up_status(group)) for key, group in health.groups.items()]
        conditions = {}
        for scope, healthy, scale_up in scopes:
            for section, status in (
                ("health", "Healthy" if healthy else "Unhealthy"),
                ("scaleUp", scale_up),
                ("scaleDown", "CandidatesPresent" if candidates[scope] else "NoCandidates"),
            ):
                earlier = self.conditions.get((scope, section))
                unchanged = earlier if earlier and earlier.status == status else None
                conditions[scope, section] = unchanged or _Transition(status, now)
        return AutoscalerStatus(now, plan, conditions, candidates)

    @property
    def stamp(self) -> str:
        """Returns the time as Go prints it."""
        precise = datetime.fromtimestamp(self.time, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
        return f"{precise.rstrip('0').rstrip('.')} +0000 UTC"

    def render(self, most_bytes: int) -> str:
        if self.plan is None:
            return _dump({"time": self.stamp, "autoscalerStatus": "Initializing"})
        health, messages = self.plan.health, _messages(self.plan)
        head = {"autoscalerStatus": "Running", "clusterWide": self._scope(_CLUSTER, health.counts)}
        groups = [self._group(health.groups[key]) for key in sorted(health.groups)]
        text = self._dated(head | _present(message=_joined(messages), nodeGroups=groups))
        if len(text.encode()) > most_bytes:
            messages.insert(0, "nodeGroups is left out: it would not fit")
            text = self._dated(head | {"message": _joined(messages)})
        return text

    def _dated(self, document: dict[str, Any]) -> str:
        """Writing YAML is slow, and from one loop to the next mostly just the times change."""
        probed = f"lastProbeTime: '{rfc3339(self.time)}'"
        undated = _yaml_of(json.dumps(document))
        return undated.replace(f"lastProbeTime: {_NOW}", probed) + _dump({"time": self.stamp})

    def _group(self, health: GroupHealth) -> dict[str, Any]:
        group, backoff = health.group, health.backoff
        entry = self._scope(group.id, health.counts)
        entry["health"] |= {
            "cloudProviderTarget": group.target,
            "minSize": group.min_size,
            "maxSize": group.max_size,
        }
        entry["scaleUp"]["backoffInfo"] = (
            _present(
                errorCode=printable(backoff.code), errorMessage=truncated(printable(backoff.message), 500)
            )
            if backoff
            else {}
        )
        return {"name": group.id, **entry}

    def _scope(self, scope: str, counts: NodeCounts) -> dict[str, Any]:
        def section(name: str, **details: object) -> dict[str, Any]:
            condition = self.conditions[scope, name]
            times = {"lastProbeTime": _NOW, "lastTransitionTime": rfc3339(condition.since)}
            return {"status": condition.status, **times, **details}

        return {
            "health": section("health", nodeCounts=_node_counts(counts)),
            "scaleUp": section("scaleUp"),
            "scaleDown": section("scaleDown", **_present(candidates=self.candidates[scope])),
        }


def _scale_up_status(group: GroupHealth) -> str:
    if group.growing:
        return "InProgress"
    if not group.healthy:
        return "Unhealthy"
    return "Backoff" if group.backoff else "NoActivity"


def _node_counts(counts: NodeCounts) -> dict[str, Any]:
    return {
        "registered": {
            "total": counts.registered,
            "ready": counts.ready,
            "notStarted": counts.not_started,
            "suspended": counts.suspended,
            "unready": {"total": counts.unready, "resourceUnready": counts.resource_unready},
            **_present(beingDeleted=counts.being_deleted),
        },
        "unregistered": counts.unregistered,
        "longUnregistered": counts.long_unregistered,
    }


def _messages(plan: Plan) -> list[str]:
    messages = [plan.health.fault] if plan.health.fault else []
    if plan.stale:
        messages.append(f"no node is removed while these caches are stale: {', '.join(plan.stale)}")
    for problem in plan.problems:
        named = problem.group_id in problem.message
        messages.append(problem.message if named else f"{problem.group_id}: {problem.message}")
    return messages


def _joined(messages: list[str]) -> str:
    return truncated("\n".join(map(printable, messages)), _MOST_MESSAGE_BYTES)


def _present(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


@lru_cache(maxsize=2)
def _yaml_of(document: str) -> str:
    return _dump(json.loads(document))


def _dump(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=_DUMPER, allow_unicode=True, width=2**20)
