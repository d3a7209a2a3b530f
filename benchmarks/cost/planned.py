"""What one decision buys for a workload, and how long it takes. There is no API server."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks.cost.workloads import DAEMON, GPU, MOST_PODS, Workload
from benchmarks.planner import put
from nodetide.cli.flags.options import parse_run_flags
from nodetide.model.frozen import EMPTY, FrozenMap
from nodetide.model.groups import GroupListing, NodeGroup
from nodetide.model.kinds import Kind
from nodetide.model.memory import Memory
from nodetide.model.node import HOSTNAME, OWN_NAME, Node, NodeTemplate
from nodetide.model.pod import Owner, Stage
from nodetide.planning.planner import plan
from nodetide.planning.snapshot import Snapshot
from nodetide.sandbox import manifests

_UNLIMITED = "--max-nodes-per-scaleup=0", "--cores-total=0:100000000", "--memory-total=0:1000000000"


class Planned(NamedTuple):
    cost: float
    seconds: float
    lower_bound: float | None


def planned(
    workload: Workload, expander: str, *, maxima: Mapping[str, int] = EMPTY, proves: bool = False
) -> Planned:
    settings = parse_run_flags([f"--expander={expander}", *_UNLIMITED], {}).settings
    snapshot = Snapshot(settings.pods)
    put(snapshot, manifests.daemon_set("agent", **DAEMON.arguments))
    groups = []
    for name, (size, price) in workload.machines.items():
        amounts = {"cpu": size.millicores, "memory": size.mebibytes * 2**20, "pods": MOST_PODS}
        amounts = FrozenMap(amounts | ({GPU: size.gpus} if size.gpus else {}))
        template = NodeTemplate(Node("template", FrozenMap({HOSTNAME: OWN_NAME}), amounts, amounts))
        groups.append(NodeGroup(name, 0, maxima.get(name, 100_000), 0, declared=template, price=price))
    snapshot.listing = GroupListing(tuple(groups))
    for number, (size, replicas) in enumerate(workload.apps):
        app = f"app-{number}"
        _, key = put(snapshot, manifests.pod(f"{app}-0", labels={"app": app}, **size.arguments))
        first = replace(
            snapshot.pods[key], stage=Stage.UNSCHEDULABLE, owner=Owner("apps", "ReplicaSet", app, app)
        )
        for name in (f"{app}-{index}" for index in range(replicas)):
            snapshot.put(Kind.POD, f"default/{name}", replace(first, name=name, uid=name))
    started = time.process_time()
    scale_up = plan(snapshot, Memory(), settings, time.time(), proves_bound=proves).scale_up
    seconds = time.process_time() - started
    if left := sum(each.share.count for each in scale_up.waiting):
        raise RuntimeError(f"{workload.name}: {expander} leaves {left} pods waiting")
    cost = sum(workload.machines[each.group_id][1] * each.target for each in scale_up.resizes)
    return Planned(cost, seconds, scale_up.lower_bound)
