"""Writes to `/scale` under roles that grant `update` and not `patch`, as upstream's did before 1.33."""

import pytest

from nodetide.kube.errors import Conflict, Unreachable
from nodetide.providers.protocol import ProviderError
from tests.providers.clusterapi.builders import MD
from tests.support.cluster_definitions import STRICTEST_FLAVOURS, on_flavours
from tests.support.waiting import eventually

A, B = "default/a", "default/b"
BEFORE_1_33 = {"on_scale": ["get", "update"], "on_groups": ["get", "update"]}


async def scale_managers(rig):
    entries = (await rig.api.get(rig.path("MachineDeployment", "md")))["metadata"]["managedFields"]
    return [each["manager"] for each in entries if each.get("subresource") == "scale"]


async def delay_lowering(rig):
    """Leaves B marked, and returns the lowering that is still on its way."""
    delayed = []

    async def delay(send):
        delayed.append(send)
        raise Unreachable("timed out")

    rig.client.intercept("PUT", "/scale", delay, times=3)
    with pytest.raises(ProviderError, match="timed out"):
        await rig.provider.remove(MD, [B])
    assert await rig.state() == (3, "b")
    return delayed[-1]


@pytest.mark.parametrize(
    ("verb", "kind"),
    [
        ("patch", "MachineDeployment"),
        *(("update", f"Machine{each}") for each in ("Deployment", "Set", "Pool")),
    ],
)
async def test_either_verb_alone_rehearses_lowers_to_zero_and_raises(rig, kind, verb):
    await rig.add_group(machines="a", kind=kind)
    provider, group = await rig.start(user=await rig.grant(on_scale=[verb])), f"{kind}/default/md"
    await provider.rehearse_removal(group, A)
    await provider.rehearse(group, 3)
    assert await rig.state(kind) == (1, "")

    await provider.remove(group, [A])
    assert await rig.state(kind) == (0, "a")
    await rig.delete_machine("a")
    await provider.resize(group, 0, 2)
    assert await rig.state(kind) == (2, "")


async def test_the_verb_that_worked_is_tried_first_and_the_other_when_the_role_changes(rig):
    await rig.add_group()
    provider = await rig.start(user=await rig.grant(on_scale=["update"]))
    rig.plane.audit.clear()
    await provider.resize(MD, 0, 1)
    assert await scale_managers(rig) == ["nodetide"]
    await provider.resize(MD, 1, 2)

    def writes():
        seen = [(each.verb, each.status) for each in rig.plane.audit.entries() if each.subresource == "scale"]
        assert seen == [("patch", 403), ("update", 200), ("update", 200)]
        return True

    await eventually(writes)

    roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles"
    for role in (await rig.api.get(roles))["items"]:
        for rule in role["rules"]:
            if rule["verbs"] == ["update"]:
                rule["verbs"] = ["patch"]
        await rig.api.update(f"{roles}/{role['metadata']['name']}", role)

    async def patched():
        await provider.rehearse(MD, 3)
        return any((each.verb, each.status) == ("patch", 200) for each in scale_entries())

    def scale_entries():
        return [each for each in rig.plane.audit.entries() if each.subresource == "scale"]

    await eventually(patched)


async def test_a_rehearsal_names_both_verbs_where_neither_is_granted(rig):
    await rig.add_group(machines="ab")
    provider = await rig.start(user=await rig.grant(on_scale=["get"], on_groups=["update"]))
    with pytest.raises(ProviderError, match='cannot patch or update resource "machinedeployments/scale"'):
        await provider.rehearse_removal(MD, A)


@on_flavours(*STRICTEST_FLAVOURS)
async def test_an_update_that_arrives_after_the_machine_was_unmarked_is_refused(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start(user=await rig.grant(**BEFORE_1_33))
    before = await rig.api.get(rig.path("MachineDeployment", "md"))
    for _ in range(2):
        lowering = await delay_lowering(rig)
        assert await provider.unmark(MD, B)
        with pytest.raises(Conflict):
            await lowering()
        assert await rig.state() == (3, "")

    after = await rig.api.get(rig.path("MachineDeployment", "md"))
    assert after["spec"] == before["spec"]
    assert after["metadata"]["annotations"] == before["metadata"]["annotations"]
    await provider.remove(MD, [B])
    assert await rig.state() == (2, "b")


async def test_where_no_fence_is_allowed_the_mark_stays_until_the_group_changes(rig):
    await rig.add_group(machines="abc")
    provider = await rig.start(user=await rig.grant(on_scale=["update"]))
    # The first updates of `/scale` rewrite the managed fields, which would be a fence by accident.
    await provider.resize(MD, 3, 4)
    await provider.resize(MD, 4, 3)
    lowering = await delay_lowering(rig)
    for _ in range(2):
        with pytest.raises(ProviderError, match="grant patch on machinedeployments/scale, or update on"):
            await provider.unmark(MD, B)
        assert await rig.state() == (3, "b")

    await rig.patch("MachineDeployment", "md", metadata={"labels": {"changed": "yes"}})
    assert await provider.unmark(MD, B)
    with pytest.raises(Conflict):
        await lowering()
    assert await rig.state() == (3, "")
