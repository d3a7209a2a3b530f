"""Resizes and removals on a real API server, by a user who has upstream's verbs and no more."""

import asyncio

import pytest

from nodetide.kube.errors import Conflict, Unreachable
from nodetide.model.groups import HoldKind
from nodetide.providers.clusterapi import retraction
from nodetide.providers.protocol import Outdated, ProviderError
from tests.providers.clusterapi.builders import KEYS, MD, machine, machine_set, node, states
from tests.support.cluster_definitions import STRICTEST_FLAVOURS, on_flavours
from tests.support.waiting import eventually

A, B, C = "default/a", "default/b", "default/c"
POOL = "MachinePool/default/md"


class Crash(Exception):
    """As when the leadership guard refuses a write."""


async def crash(send):
    raise Crash


async def lose_reply(send):
    await send()
    raise Unreachable("the reply was lost")


async def crash_after_marking(rig, *ids):
    provider = await rig.start()
    rig.client.intercept("PATCH", "/scale", crash)
    with pytest.raises(Crash):
        await provider.remove(MD, ids)


def marked(group):
    return [instance.id for instance in group.instances if instance.marked]


@on_flavours(*STRICTEST_FLAVOURS)
async def test_own_writes_show_in_the_listing_at_once(rig):
    await rig.add_group(machines="abc")
    await rig.add_group("empty")
    provider = await rig.start()
    await provider.resize("MachineDeployment/default/empty", 0, 3)
    assert rig.group("MachineDeployment/default/empty").target == 3

    await provider.remove(MD, [B])
    group = rig.group()
    assert (group.target, group.hold, marked(group)) == (2, None, [])
    assert states(group) == {"a": "RUNNING", "b": "DELETING", "c": "RUNNING"}
    assert group.instances[1].node_name == "b"
    assert await rig.state() == (2, "b")


@pytest.mark.parametrize("kind", ["MachineSet", "MachinePool"])
@on_flavours(*STRICTEST_FLAVOURS)
async def test_sets_and_pools_shrink_to_zero_and_grow(rig, kind):
    await rig.add_group(machines="a", kind=kind)
    provider = await rig.start()
    await provider.remove(f"{kind}/default/md", [A])
    assert await rig.state(kind) == (0, "a")
    await rig.delete_machine("a")
    await provider.resize(f"{kind}/default/md", 0, 2)
    assert await rig.state(kind) == (2, "")


async def test_a_raise_never_overwrites_another_writer(rig):
    await rig.add_group()
    provider = await rig.start()
    rig.client.before("PATCH", "/scale", lambda: rig.set_replicas(5))
    with pytest.raises(Outdated, match="now 5, not 0"):
        await provider.resize(MD, 0, 2)
    assert rig.group().target == 5
    assert await rig.state() == (5, "")

    outcomes = await asyncio.gather(*(provider.resize(MD, 5, 6) for _ in range(2)), return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [type(None), Outdated]


async def test_a_target_is_not_lowered_under_machines_of_an_unknown_owner(rig):
    await rig.add_group(machines="ab")
    owner = {"apiVersion": "example.com/v1", "kind": "Fleet", "name": "fleet", "uid": "1"}
    for name in "ab":
        await rig.patch("Machine", name, metadata={"ownerReferences": [owner]})
    provider = await rig.start()
    with pytest.raises(Outdated, match="would cost one of its 2 machines"):
        await provider.resize(MD, 2, 0)
    assert await rig.state() == (2, "")


async def test_a_busy_status_stops_no_write(rig):
    await rig.add_group(machines="ab")
    provider = await rig.start()
    phases = iter(range(100))

    def churn():
        return rig.patch("MachineDeployment", "md", "status", status={"phase": str(next(phases))})

    rig.client.before("PATCH", "/scale", churn, times=5)
    await provider.remove(MD, [A])
    await rig.delete_machine("a")
    rig.client.before("PATCH", "/scale", churn, times=2)
    await provider.resize(MD, 1, 4)
    assert await rig.state() == (4, "")


async def test_a_lowering_never_overwrites_another_writer(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start(patience=0.5)
    rig.client.before("PATCH", "/scale", lambda: rig.set_replicas(5))
    with pytest.raises(ProviderError, match="replicas is 5, but machines number 3"):
        await provider.remove(MD, [A])
    assert await rig.state() == (5, "a")
    assert marked(rig.group()) == [A]


async def test_a_conflict_on_the_machine_is_retried(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start()
    rig.client.before("PUT", "/b", lambda: rig.patch("Machine", "b", metadata={"annotations": {"x": "y"}}))
    await provider.remove(MD, [B])
    assert await rig.state() == (2, "b")
    assert (await rig.api.get(rig.path("Machine", "b")))["metadata"]["annotations"]["x"] == "y"


async def test_a_successor_finishes_a_removal_that_crashed_after_marking(rig):
    await rig.add_group(machines="abc")
    await crash_after_marking(rig, A, B)
    successor = await rig.start()
    assert (marked(rig.group()), rig.group().hold) == ([A, B], None)
    await successor.remove(MD, [A, B])
    assert await rig.state() == (1, "ab")


async def test_a_mark_left_by_a_crash_does_not_take_a_later_removals_place(rig):
    await rig.add_group(machines="abc")
    await crash_after_marking(rig, A)
    await (await rig.start()).remove(MD, [C])
    assert await rig.state() == (2, "c")


async def test_someone_elses_mark_is_waited_out_and_never_removed(rig):
    await rig.add_group(machines="abc")
    await rig.patch("Machine", "a", metadata={"annotations": {KEYS.delete_machine: ""}})
    provider = await rig.start(patience=0.3)
    assert rig.group().hold.kind is HoldKind.SETTLING
    with pytest.raises(ProviderError, match="default/a has a delete-machine annotation"):
        await provider.remove(MD, [C])
    assert await provider.unmark(MD, A)
    assert await rig.state() == (3, "a")

    rig.client.intercept("PATCH", "/scale", crash)
    with pytest.raises(Crash):
        await provider.remove(MD, [A])
    assert await provider.unmark(MD, A)
    assert (await rig.state(), marked(rig.group())) == ((3, "a"), [])


async def test_a_repeated_removal_lowers_once(rig):
    await rig.add_group(machines="abcde", min_size=2)
    provider = await rig.start()
    await asyncio.gather(provider.remove(MD, [A, B, C]), provider.remove(MD, [A, B, C]))
    await (await rig.start()).remove(MD, [A])
    assert await rig.state() == (2, "abc")

    for name in "abc":
        await rig.delete_machine(name)
    await rig.patch("Machine", "a", metadata={"finalizers": None})
    await provider.remove(MD, [A, B, C])
    with pytest.raises(Outdated, match="below its minimum of 2"):
        await provider.remove(MD, ["default/d"])
    assert await rig.state() == (2, "")
    await provider.remove(MD, ["default/d"], below_minimum=True)
    assert await rig.state() == (1, "d")


async def test_a_lost_reply_keeps_the_mark_and_writes_once(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start()
    rig.client.intercept("PUT", "/b", lose_reply)
    rig.client.intercept("PATCH", "/scale", lose_reply)
    await provider.remove(MD, [B])
    assert await rig.state() == (2, "b")

    await rig.delete_machine("b")
    rig.client.intercept("PATCH", "/scale", lose_reply)
    await provider.resize(MD, 2, 4)
    assert rig.group().target == 4


@on_flavours(*STRICTEST_FLAVOURS)
async def test_a_lowering_that_arrives_after_the_machine_was_unmarked_is_refused(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start()
    delayed = []

    async def delay(send):
        delayed.append(send)
        raise Unreachable("timed out")

    for _ in range(2):
        rig.client.intercept("PATCH", "/scale", delay, times=3)
        with pytest.raises(ProviderError, match="timed out"):
            await provider.remove(MD, [B])
        assert await rig.state() == (3, "b")
        assert await provider.unmark(MD, B)
        with pytest.raises(Conflict):
            await delayed[-1]()
        assert (await rig.state(), marked(rig.group())) == ((3, ""), [])

    await provider.remove(MD, [B])
    assert not await provider.unmark(MD, B)
    assert await rig.state() == (2, "b")
    managers = (await rig.api.get(rig.path("MachineDeployment", "md")))["metadata"]["managedFields"]
    assert not [entry for entry in managers if "fence" in entry["manager"]]


async def test_a_lowering_that_lands_during_sparing_keeps_its_mark(rig):
    await rig.add_group(machines="abc")
    await crash_after_marking(rig, B)
    rig.client.before("PATCH", "/scale", lambda: rig.set_replicas(2))
    assert not await rig.provider.unmark(MD, B)
    assert await rig.state() == (2, "b")


async def test_a_machine_awaiting_replacement_does_not_absorb_the_lowering(rig):
    owner = await rig.add_group(machines="abc")
    provider = await rig.start()
    await rig.delete_machine("a")
    states_meanwhile = []

    async def look():
        states_meanwhile.append(await rig.state())
        if len(states_meanwhile) == 3:
            await rig.create(machine(owner, "d"))

    rig.client.before("GET", "/machines", look, times=3)
    await provider.remove(MD, [B])
    assert states_meanwhile == [(3, "")] * 3
    assert await rig.state() == (2, "b")


async def test_a_lowering_that_another_deletion_absorbed_is_not_repeated(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start()
    rig.client.before("PATCH", "/scale", lambda: rig.delete_machine("a"))
    await provider.remove(MD, [B])
    await eventually(lambda: marked(rig.group()), equals=[B])
    with pytest.raises(ProviderError, match="another machine left instead"):
        await provider.remove(MD, [B])
    assert await rig.state() == (2, "")


async def test_a_raise_waits_until_the_removal_before_it_has_taken_effect(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start()
    await provider.remove(MD, [B])
    states_meanwhile = []

    async def look():
        states_meanwhile.append(await rig.state())
        if len(states_meanwhile) == 2:
            await rig.delete_machine("b")

    rig.client.before("GET", "/machines", look, times=2)
    await provider.resize(MD, 2, 3)
    assert states_meanwhile == [(2, "b")] * 2
    assert await rig.state() == (3, "")


async def test_a_mark_stays_while_the_set_still_has_the_lower_count(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start(patience=0.3)
    await provider.remove(MD, [B])
    await rig.patch("MachineSet", "md-set1", spec={"replicas": 2})
    await rig.set_replicas(3)
    with pytest.raises(ProviderError, match="yet to act"):
        await provider.unmark(MD, B)
    assert await rig.state() == (3, "b")
    await rig.patch("MachineSet", "md-set1", spec={"replicas": 3})
    assert await provider.unmark(MD, B)
    assert await rig.state() == (3, "")


async def test_a_pool_without_machines_shrinks_only_if_opted_in(rig):
    await rig.add_group(machines="abc", kind="MachinePool", pool_machines=False)
    provider = await rig.start()
    assert rig.group(POOL).hold.kind is HoldKind.NO_VICTIM_CHOICE
    with pytest.raises(ProviderError, match="--clusterapi-shrink-machineless-pools"):
        await provider.remove(POOL, ["test://b"])
    assert await rig.state("MachinePool") == (3, "")

    provider = await rig.start(shrink_machineless_pools=True)
    for _ in range(2):
        await provider.remove(POOL, ["test://b"])
        assert states(rig.group(POOL)) == {"a": "RUNNING", "b": "DELETING", "c": "RUNNING"}
    assert await rig.state("MachinePool") == (2, "")


async def test_a_pool_that_ignored_a_mark_is_not_shrunk_again(rig):
    await rig.add_group(machines="abc", kind="MachinePool")
    provider = await rig.start()
    await provider.remove(POOL, [B])
    await rig.delete_machine("a")
    assert await provider.unmark(POOL, B)
    assert rig.group(POOL).hold.kind is HoldKind.NO_VICTIM_CHOICE
    with pytest.raises(ProviderError, match="lost another machine"):
        await provider.remove(POOL, [B])
    assert await rig.state("MachinePool") == (2, "")


async def test_a_group_far_above_its_maximum_still_shrinks(rig):
    await rig.add_group(machines="abcd", max_size=1)
    provider = await rig.start()
    with pytest.raises(Outdated, match="above its maximum"):
        await provider.resize(MD, 4, 5)
    await provider.remove(MD, [A])
    assert await rig.state() == (3, "a")


async def test_lowering_the_target_never_costs_a_machine(rig):
    owner = await rig.add_group(machines="a", replicas=4)
    provider = await rig.start()
    rig.client.before("GET", "/machines", lambda: rig.create(machine(owner, "b", registered=False)))
    with pytest.raises(Outdated, match="would cost one of its 2 machines"):
        await provider.resize(MD, 4, 1)
    await provider.resize(MD, 4, 2)
    assert await rig.state() == (2, "")


async def test_a_machine_that_gains_a_node_is_not_removed_as_unregistered(rig):
    owner = await rig.add_group(replicas=3)
    for name in "abc":
        await rig.create(machine(owner, name, registered=False, provider_id=f"test://{name}"))
    provider = await rig.start()

    async def register_in_the_cache():
        rig.nodes["b"] = node("b")

    status = {"nodeRef": {"name": "a"}}
    rig.client.before("PUT", "/a", lambda: rig.patch("Machine", "a", "status", status=status))
    rig.client.before("PUT", "/b", register_in_the_cache)
    for instance_id in (A, B):
        with pytest.raises(Outdated, match="gained a node"):
            await provider.remove(MD, [instance_id])
        assert await rig.state() == (3, "")
    await provider.remove(MD, [C])
    assert await rig.state() == (2, "c")


async def test_a_rollout_or_pause_that_starts_after_marking_calls_the_removal_off(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start()
    rig.client.before("PATCH", "/scale", lambda: rig.patch("MachineDeployment", "md", spec={"paused": True}))
    with pytest.raises(Outdated, match="paused"):
        await provider.remove(MD, [A])
    group = await rig.patch("MachineDeployment", "md", spec={"paused": False})
    rig.client.before("PUT", "/a", lambda: rig.create(machine_set(group, revision=2, replicas=1)))
    with pytest.raises(Outdated, match="rollout"):
        await provider.remove(MD, [A])
    assert await rig.state() == (3, "")

    await provider.resize(MD, 3, 4)
    await rig.patch("MachineDeployment", "md", metadata={"annotations": {KEYS.paused[0]: ""}})
    with pytest.raises(Outdated, match="paused"):
        await provider.resize(MD, 4, 5)


async def test_no_mark_is_left_where_the_count_may_not_be_written(rig):
    await rig.add_group(machines="ab", kind="MachineSet")
    provider = await rig.start(user=await rig.grant(without=["machinesets/scale"]))
    with pytest.raises(ProviderError, match=r"MachineSet/default/md: .*machinesets/scale"):
        await provider.remove("MachineSet/default/md", [A])
    with pytest.raises(ProviderError, match=r"MachineSet/default/md: .*machinesets/scale"):
        await provider.rehearse_removal("MachineSet/default/md", A)
    assert await rig.state("MachineSet") == (2, "")


async def enforce(rig, rules):
    """Admission lets this test's user update an object only if the rule under its name holds."""
    base, name = "/apis/admissionregistration.k8s.io/v1", {"name": rig.user}
    match = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*/*"]}
    policy = {
        "matchConstraints": {"resourceRules": [match]},
        "matchConditions": [{"name": "user", "expression": f"request.userInfo.username == '{rig.user}'"}],
        "validations": [
            {"expression": f"request.name != '{key}' || {rule}", "message": "no"}
            for key, rule in rules.items()
        ],
    }
    await rig.api.create(f"{base}/validatingadmissionpolicies", {"metadata": name, "spec": policy})
    binding = {"policyName": rig.user, "validationActions": ["Deny"]}
    await rig.api.create(f"{base}/validatingadmissionpolicybindings", {"metadata": name, "spec": binding})


async def test_a_rehearsal_finds_what_admission_refuses_but_is_not_fooled_by_a_ban_on_dry_runs(rig):
    await rig.add_group(machines="ab")
    await rig.add_group("other", machines="cd")

    async def refusal(group_id, machine_id):
        try:
            await provider.rehearse_removal(group_id, machine_id)
        except ProviderError as error:
            return str(error)

    provider = await rig.start()
    rules = {
        "md": "!request.dryRun",
        "a": "!request.dryRun",
        "b": "false",
        "c": "!has(object.metadata.annotations)",
    }
    await enforce(rig, rules)

    assert "denied request" in await eventually(lambda: refusal(MD, B))
    assert "denied request" in await refusal("MachineDeployment/default/other", C)
    assert await refusal(MD, A) is None
    await provider.rehearse(MD, 5)
    assert await rig.state() == (2, "")


async def test_another_groups_machine_is_refused(rig):
    await rig.add_group(machines="a")
    await rig.add_group("other", machines="b")
    with pytest.raises(ProviderError, match="default/b is not one of its members"):
        await (await rig.start()).remove(MD, [A, B])
    assert await rig.state() == (1, "")


async def test_a_raise_whose_machines_are_never_made_is_taken_back_by_the_count_alone(rig, monkeypatch):
    monkeypatch.setattr(retraction, "_MADE_WITHIN", 0.1)
    await rig.add_group(machines="ab")
    provider = await rig.start()
    await provider.resize(MD, 2, 5)
    assert await provider.retract(MD, 2, 3, [A, B]) == 0
    assert await rig.state() == (2, "")
