"""How many soft taints one decision may change."""

import time

import pytest

from nodetide.cli.flags.options import parse_run_flags
from nodetide.control.taints import NodeTaints, SoftTaints
from nodetide.kube.resources import NODES
from nodetide.model.node import Node
from nodetide.model.taints import PREFER_NO_SCHEDULE, SOFT_TAINT, Taint
from nodetide.sandbox import manifests
from tests.support.world import World


def soft_taints(taints, *flags):
    return SoftTaints(taints, parse_run_flags(flags, {}).soft_taints)


@pytest.mark.flags("max-bulk-soft-taint-count")
@pytest.mark.parametrize(("count", "added"), [(10, 4), (3, 2), (0, 0)])
def test_taking_off_comes_first_and_others_taints_are_left(count, added):
    world = World()
    busy, *_ = world.group("md", 5)
    world.pods("web", on=busy, cpu="3")
    world.node("unmanaged")
    for name in (busy, "unmanaged"):
        world.change_node(name, taints=(Taint(SOFT_TAINT, "1", PREFER_NO_SCHEDULE),))

    changes = soft_taints(None, f"--max-bulk-soft-taint-count={count}").changes(world.decide())

    assert [since for _, since in changes] == [None] + [world.now] * added
    assert changes[0][0].name == busy


@pytest.mark.flags("max-bulk-soft-taint-time")
@pytest.mark.parametrize(("limit", "tainted"), [("1h", 3), ("0s", 1)])
async def test_writing_stops_when_the_time_is_up(api, limit, tainted):
    created = await manifests.create(api, *map(manifests.node, "abc"))
    nodes = [Node(each["metadata"]["name"], uid=each["metadata"]["uid"]) for each in created]

    await soft_taints(NodeTaints(api, time.time), f"--max-bulk-soft-taint-time={limit}").apply(
        [(n, 7.0) for n in nodes]
    )

    found = [
        taint for node in (await api.get(NODES.path()))["items"] for taint in node["spec"].get("taints", ())
    ]
    assert found == [{"key": SOFT_TAINT, "value": "7", "effect": PREFER_NO_SCHEDULE}] * tainted
