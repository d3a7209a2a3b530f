"""Memory while apps and nodes come and go, never the same twice: `python -m benchmarks.turnover`."""

import argparse
import itertools
import time
from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from benchmarks import scenario
from benchmarks.loading import UNSCHEDULABLE
from benchmarks.planner import SETTINGS, Case, build, put
from benchmarks.processes import resident_mebibytes
from nodetide.model.groups import Instance
from nodetide.model.kinds import Kind
from nodetide.model.memory import Memory
from nodetide.planning.planner import plan
from nodetide.planning.snapshot import Snapshot
from nodetide.sandbox import manifests

_PODS_AN_APP = 10
_APPS_A_DECISION = 50
_DECISIONS_A_LIFE = 4
_Objects = list[tuple[Kind, str]]


def _app(number: int, pool: str, node: str) -> scenario.App:
    """Its size, labels, selectors and tolerations are all its own."""
    name = f"passing-{number}"
    rules = ({}, scenario.keep_apart(name), scenario.spread_over_zones(name))[number % 3]
    rules = rules | {"tolerations": [{"key": name, "operator": "Exists"}]}
    kind = ("ReplicaSet", "Job", "StatefulSet", "ReplicaSet")[number % 4]
    return scenario.App(name, pool, 1 + number % 7, 1 + number % 97, [node] * _PODS_AN_APP, rules, kind)


def _arrive(snapshot: Snapshot, app: scenario.App) -> _Objects:
    made = [put(snapshot, app.controller())]
    for index in range(len(app.nodes)):
        pod = app.pod(index, app.name)
        if app.kind == "StatefulSet":
            made.append(put(snapshot, manifests.claim(app.pod_name(index), "disk")))
        made.append(put(snapshot, pod | {"status": {"conditions": [UNSCHEDULABLE]}}))
    return made


def _add_node(snapshot: Snapshot, group: scenario.Group, name: str) -> _Objects:
    node = manifests.node(
        name, capacity=scenario.CAPACITY, labels=group.labels, taints=[f"{name}:NoSchedule"]
    )
    first, *others = snapshot.listing.groups
    instances = (*first.instances, Instance(name, node_name=name))
    instances = tuple(each for each in instances if each.id == name or each.id in snapshot.nodes)
    first = replace(first, instances=instances, target=len(instances))
    snapshot.listing = replace(snapshot.listing, groups=(first, *others))
    return [put(snapshot, node)]


def turn_over(nodes: int) -> Iterator[int]:
    """Yields the number of pod changes so far after each decision. A pod waits, is bound, and is deleted."""
    snapshot, group = build(Case(), nodes), scenario.groups(nodes)[0]
    memory, numbers, alive, changes = Memory(), itertools.count(), deque[_Objects](), 0
    for decision in itertools.count():
        fresh = list(itertools.islice(numbers, _APPS_A_DECISION))
        for number in fresh:
            _arrive(snapshot, _app(number, group.pool, ""))
        memory = plan(snapshot, memory, SETTINGS, time.time() + decision * 10).memory
        made = _add_node(snapshot, group, node := f"passing-node-{decision}")
        alive.append(made + [each for n in fresh for each in _arrive(snapshot, _app(n, group.pool, node))])
        changes += 2 * _APPS_A_DECISION * _PODS_AN_APP
        for kind, key in alive.popleft() if len(alive) > _DECISIONS_A_LIFE else ():
            snapshot.put(kind, key, None)
            changes += kind is Kind.POD
        yield changes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=210)
    parser.add_argument("--changes", type=int, default=1_000_000)
    options = parser.parse_args()
    so_far = turn_over(options.nodes)
    for tenth in range(1, 11):
        changes = next(each for each in so_far if each >= options.changes * tenth / 10)
        print(f"{changes:>9} pod changes: {resident_mebibytes():4.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
