"""No write is made twice, whatever becomes of its reply or its sender."""

import weakref
from contextlib import AsyncExitStack

import grpc
import pytest

from nodetide.kube.lease import LeadershipLost
from nodetide.model.groups import InstanceState
from nodetide.model.node import Node
from nodetide.providers import optional
from nodetide.providers.polled.cloud import Group, Template
from nodetide.providers.polled.listing import Membership
from nodetide.providers.protocol import Outdated, ProviderError, Unavailable
from tests.support.grpc_server import ServedGroup

RAISE, DELETE = "NodeGroupIncreaseSize", "NodeGroupDeleteNodes"


class Journal:
    text, broken = "", False

    async def read(self):
        return self.text

    async def write(self, text):
        if self.broken:
            raise Unavailable("the API server is down")
        self.text = text


@pytest.fixture
async def leader(grpc_server, connect):
    """Gives a new leader each time. All share one journal, and a clock that stands still."""

    async def new(**options):
        provider = await stack.enter_async_context(connect(*grpc_server.flags, **options))
        provider._clock = provider._writes._clock = lambda: new.now
        provider.keep_journal(new.journal)
        assert await provider.confirm()
        provider.listing(nodes_of(grpc_server))
        return provider

    new.journal, new.now = Journal(), 1000.0
    grpc_server.groups["g"] = ServedGroup()
    grpc_server.grow("g", 2)
    async with AsyncExitStack() as stack:
        yield new


def nodes_of(server):
    return {each: Node(each, uid=each, provider_id=each) for each in server.groups["g"].machines}


def group_of(provider):
    (group,) = provider.listing().groups
    return group


@pytest.mark.parametrize("new_leader", [False, True])
async def test_a_raise_that_applies_late_counts_meanwhile_and_is_not_repeated(
    grpc_server, leader, new_leader
):
    provider, apply = await leader(), grpc_server.apply_late(RAISE)
    with pytest.raises(Unavailable):
        await provider.resize("g", 2, 5)
    provider = await leader() if new_leader else provider
    assert group_of(provider).target == 5
    for current in (2, 5):
        with pytest.raises(Unavailable, match="may still apply"):
            await provider.resize("g", current, 6)

    apply()
    await provider.resize("g", 5, 6)
    assert grpc_server.writes == [("g", 3), ("g", 1)]


async def test_a_raise_that_never_applies_is_given_up_and_may_then_be_made_again(grpc_server, leader):
    provider = await leader()
    grpc_server.apply_late(RAISE)
    with pytest.raises(Unavailable):
        await provider.resize("g", 2, 3)
    leader.now += 61
    assert (await provider.confirm(), group_of(provider).target) == (True, 2)
    await provider.resize("g", 2, 3)
    assert grpc_server.writes == [("g", 1)]


async def test_a_machine_whose_deletion_may_yet_apply_is_not_given_back_to_the_scheduler(grpc_server, leader):
    provider, apply = await leader(), grpc_server.apply_late(DELETE)
    doomed, other = grpc_server.groups["g"].machines
    with pytest.raises(Unavailable):
        await provider.remove("g", [doomed])
    successor = await leader()
    assert not await optional.unmark(successor, "g", doomed)
    apply()
    await successor.remove("g", [doomed])
    assert (grpc_server.groups["g"].target, grpc_server.groups["g"].machines) == (1, [other])


async def test_a_machine_that_is_still_listed_after_its_deletion_is_not_deleted_again(grpc_server, leader):
    provider, served = await leader(), grpc_server.groups["g"]
    machines = list(served.machines)

    async def slowly(handle, context):
        reply, served.machines = handle(), machines
        return reply

    grpc_server.faults[DELETE].append(slowly)
    await provider.remove("g", machines[:1])
    leader.now += 600
    await provider.remove("g", machines[:1])
    await provider.resize("g", 1, 2)
    assert grpc_server.writes == [("g", machines[:1]), ("g", 1)]


async def test_a_refused_write_holds_up_no_later_one(grpc_server, leader):
    provider = await leader()
    grpc_server.fail(RAISE, grpc.StatusCode.UNKNOWN, "out of quota")
    with pytest.raises(ProviderError, match="out of quota") as raised:
        await provider.resize("g", 2, 3)
    assert (isinstance(raised.value, Unavailable), group_of(provider).target) == (False, 2)
    await provider.resize("g", 2, 3)


async def test_nothing_is_sent_unless_it_was_recorded_and_the_lease_is_held(grpc_server, leader):
    def deposed():
        raise LeadershipLost

    with pytest.raises(LeadershipLost):
        await (await leader(before_write=deposed)).resize("g", 2, 3)
    leader.now += 61
    provider, leader.journal.broken = await leader(), True
    with pytest.raises(Unavailable, match="API server is down"):
        await provider.resize("g", 2, 3)
    assert (grpc_server.writes, group_of(provider).target) == ([], 2)


async def test_only_machines_that_do_not_exist_are_taken_off_the_target(grpc_server, leader):
    provider, grpc_server.groups["g"].makes_machines = await leader(), False
    await provider.resize("g", 2, 4)
    with pytest.raises(Outdated, match="would choose"):
        await provider.resize("g", 4, 1)
    await provider.resize("g", 4, 2)
    assert grpc_server.writes == [("g", 2), ("g", -2)]


async def test_a_machine_whose_node_has_gone_is_never_taken_for_unregistered(grpc_server, leader):
    provider = await leader()
    provider.listing({})
    assert {each.state for each in group_of(provider).instances} == {InstanceState.RUNNING}
    with pytest.raises(Outdated):
        await provider.remove("g", grpc_server.groups["g"].machines, unregistered=True)


def test_a_template_is_read_once_and_let_go_with_its_group():
    membership, template = Membership(), Template(capacity={"cpu": "4", "memory": "8Gi"})

    def labels(group_id):
        (group,) = membership.groups([Group(group_id, 0, 5, 0, template=template)], {})
        return group.declared.node.labels

    first = weakref.ref(labels("gone"))
    assert labels("gone") is first()
    labels("new")
    assert first() is None
