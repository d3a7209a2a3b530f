"""The planner alone, with no API server: `python -m benchmarks.planner`."""

import argparse
import gc
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from benchmarks import scenario
from benchmarks.processes import resident_mebibytes
from nodetide.cli.main import ALLOCATIONS_PER_COLLECTION
from nodetide.kube.client import Json
from nodetide.kube.codec import key_of
from nodetide.kube.decode.readers import READERS
from nodetide.model.groups import GroupListing, Instance, NodeGroup
from nodetide.model.kinds import Kind
from nodetide.model.memory import Memory
from nodetide.model.plan import ScaleDown
from nodetide.model.pod import Stage
from nodetide.model.settings import BalanceSettings, Bounds, LimitSettings, ScaleUpSettings, Settings
from nodetide.planning.planner import plan
from nodetide.planning.snapshot import Snapshot
from nodetide.sandbox import manifests

_UNBOUNDED = Bounds(0, 10**9)  # The default limits would let 50,000 nodes grow by none.
SETTINGS = Settings(
    balance=BalanceSettings(enabled=True),
    scale_up=ScaleUpSettings(max_nodes_per_scale_up=0),
    limits=LimitSettings(cores=_UNBOUNDED, memory_gib=_UNBOUNDED),
)


@dataclass(frozen=True)
class Case:
    """Sizes are for 5,010 nodes, and scale with `--nodes`."""

    pods: int = 0
    apps: Callable[[int], int] = lambda pods: 100
    kind: str = "ReplicaSet"
    light: float = 0.2
    apart: float = 0.0
    pools: int = 10
    scale_down: bool = False
    rules: Callable[[str], Json] | None = None
    """Given these, every node is underused and every app has them."""


CASES = {
    "scan": Case(scale_down=True),
    "one-pod": Case(pods=1),
    "burst": Case(pods=50_000),
    "shrink": Case(light=0.6, scale_down=True),
    "all-different": Case(pods=10_000, apps=lambda pods: pods),
    "ownerless": Case(pods=10_000, kind=""),
    "indexed-jobs": Case(pods=10_000, kind="Job"),
    "stateful-sets": Case(pods=10_000, kind="StatefulSet"),
    "small-sets": Case(pods=10_000, apps=lambda pods: pods // 3, kind="StatefulSet"),
    "many-groups": Case(pods=10_000, apps=lambda pods: 1000, pools=167),
    "anti-affinity": Case(pods=10_000, apart=0.5, scale_down=True),
    "shrink-zones": Case(scale_down=True, pools=1, rules=scenario.spread_over_zones),
    "shrink-apart": Case(scale_down=True, pools=1, rules=scenario.keep_apart),
    "shrink-hosts": Case(scale_down=True, pools=1, rules=scenario.spread_over_hosts),
}


def build(case: Case, nodes: int) -> Snapshot:
    snapshot = Snapshot(SETTINGS.pods)
    cluster = scenario.groups(nodes, min(case.pools, nodes // len(scenario.ZONES)))
    listed = []
    put(snapshot, manifests.storage_class("disk"))
    for group in cluster:
        for name in group.node_names():
            put(snapshot, manifests.node(name, capacity=scenario.CAPACITY, labels=group.labels))
            put(snapshot, manifests.csi_node(name, {manifests.CSI_DRIVER: 25}))
        instances = tuple(Instance(name, node_name=name) for name in group.node_names())
        listed.append(NodeGroup(group.name, 0, 1_000_000, group.size, instances))
    snapshot.listing = GroupListing(tuple(listed))
    if case.rules:
        _add(snapshot, scenario.underused(cluster, case.rules))
    else:
        _add(snapshot, scenario.running(cluster, light=case.light, apart=case.apart))
    if pods := case.pods and max(case.pods * nodes // 5010, 1):
        _add(snapshot, scenario.burst(cluster, pods, apps=case.apps(pods), kind=case.kind))
    return snapshot


def _add(snapshot: Snapshot, apps: Iterable[scenario.App]) -> None:
    for app in apps:
        if app.kind:
            put(snapshot, app.controller())
        # Decoding is not what is measured here, so siblings that are all alike are copies of the first.
        first = READERS[Kind.POD].read(_raw(app.pod(0, app.name)))
        for index, node in enumerate(app.nodes):
            pod = (
                first
                if app.kind in ("ReplicaSet", "")
                else READERS[Kind.POD].read(_raw(app.pod(index, app.name)))
            )
            name, stage = app.pod_name(index), Stage.READY if node else Stage.UNSCHEDULABLE
            snapshot.put(
                Kind.POD,
                f"default/{name}",
                replace(pod, name=name, uid=f"{name:>36}", node_name=node, stage=stage),
            )
            if pod.volumes:
                put(snapshot, manifests.claim(name, "disk"))


def _raw(manifest: Json) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(manifest))


def put(snapshot: Snapshot, manifest: Json) -> tuple[Kind, str]:
    kind, raw = Kind(manifest["kind"]), _raw(manifest)
    snapshot.put(kind, key := key_of(raw), READERS[kind].read(raw))
    return kind, key


def measure(name: str, nodes: int) -> str:
    """The first decision is timed, with nothing warmed up, and then one more."""
    case, before = CASES[name], resident_mebibytes()
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    snapshot = build(case, nodes)
    earlier = None if case.scale_down else ScaleDown()
    seconds = []
    for _ in range(2):
        started = time.process_time()
        decided = plan(snapshot, Memory(), SETTINGS, time.time() + 3600, earlier=earlier)
        seconds.append(time.process_time() - started)
    added = sum(resize.target - resize.current for resize in decided.scale_up.resizes)
    return (
        f"{name:<14} {len(snapshot.nodes):>6} nodes {len(snapshot.unbound):>6} pending: "
        f"{seconds[0]:6.2f} s, again {seconds[1]:6.2f} s; {resident_mebibytes() - before:5.0f} MiB; "
        f"{added} added, {len(decided.scale_down.unneeded)} unneeded"
    )


def flood(nodes: int, waves: int) -> int:
    """Returns the nodes added for the `burst` case, if a decision falls after each of so many parts of it."""
    snapshot, memory, now = build(Case(), nodes), Memory(), time.time() + 3600
    apps = list(scenario.burst(scenario.groups(nodes), CASES["burst"].pods * nodes // 5010))
    for wave in range(waves):
        _add(snapshot, apps[len(apps) * wave // waves : len(apps) * (wave + 1) // waves])
        decided = plan(snapshot, memory, SETTINGS, now + 2 * wave, earlier=ScaleDown())
        memory, targets = decided.memory, {each.group_id: each.target for each in decided.scale_up.resizes}
        groups = (replace(each, target=targets.get(each.id, each.target)) for each in snapshot.listing.groups)
        snapshot.listing = GroupListing(tuple(groups))
    return sum(each.target for each in snapshot.listing.groups) - len(snapshot.nodes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--nodes", type=int, default=5010)
    parser.add_argument("--waves", type=int, default=0, help="instead, count the nodes for a burst in waves")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if options.waves:
        print(f"{flood(options.nodes, options.waves)} nodes in waves, {flood(options.nodes, 1)} at once")
        return
    # A process for each case, so that its memory is its own.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in options.cases or CASES:
            print(pool.submit(measure, name, options.nodes).result(), flush=True)


if __name__ == "__main__":
    main()
