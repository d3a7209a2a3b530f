"""Small hand-built Plans, and a clock that moves only when told."""

from nodetide.model.demand import Demand, Share
from nodetide.model.frozen import FrozenMap
from nodetide.model.groups import NodeGroup
from nodetide.model.health import GroupHealth, Health, NodeClass, NodeCounts
from nodetide.model.memory import Memory
from nodetide.model.node import Node, NodeTemplate
from nodetide.model.plan import Plan, Removal, RemovalKind, Repairs, ScaleDown, ScaleUp, Waiting
from nodetide.model.pod import Pod, PodShape
from nodetide.model.reasons import Cause, Refusal, RefusalReason, WaitReason

GROUP = "MachineDeployment/default/small"


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def node(name="n1", labels=(), resources=(), **fields):
    amounts = FrozenMap({"cpu": 4000, "memory": 2**30, **dict(resources)})
    return Node(name, FrozenMap(labels), amounts, amounts, uid=f"uid-{name}", **fields)


def pod(name="web", **fields):
    return Pod(name, PodShape(), uid=f"uid-{name}", **fields)


def share(*pods, **fields):
    return Share(Demand(pods[0], len(pods), pods=pods, **fields), 0, len(pods))


def unhelped(*pods):
    refusals = (
        Refusal(Cause(RefusalReason.MAX_GROUP_SIZE), ("c",)),
        Refusal(Cause(RefusalReason.INSUFFICIENT_RESOURCE, "cpu"), ("a", "b")),
    )
    return Waiting(share(*pods), WaitReason.NO_GROUP_HELPS, refusals)


def group(name=GROUP, *, healthy=True, arriving=0, backoff=None, template=None):
    counts = NodeCounts(ready=1)
    return GroupHealth(
        NodeGroup(name, 1, 10, 2), counts, healthy, arriving, backoff, NodeTemplate(template or node())
    )


def removal(name="n1", pods=(), **fields):
    return Removal(
        node(name),
        GROUP,
        f"m-{name}",
        RemovalKind.UNDERUTILIZED if pods else RemovalKind.EMPTY,
        pods=pods,
        **fields,
    )


def plan(*, nodes=None, groups=None, counts=None, fault="", up=None, down=None, time=5000.0, **fields):
    by_name = {each.name: each for each in ([node()] if nodes is None else nodes)}
    health = Health(
        counts or NodeCounts(ready=len(by_name)),
        fault,
        {each.group.id: each for each in ([group()] if groups is None else groups)},
        dict.fromkeys(by_name, NodeClass.READY),
        dict.fromkeys(by_name, GROUP),
    )
    return Plan(time, health, Repairs(), up or ScaleUp(), down or ScaleDown(), Memory(), by_name, **fields)
