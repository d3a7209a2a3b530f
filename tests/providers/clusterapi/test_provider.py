"""Discovery and watches on a real API server."""

import asyncio

import pytest

from nodetide.kube.errors import ApiError
from nodetide.kube.resources import EVENTS, Resource
from nodetide.model.errors import UserError
from nodetide.model.groups import HoldKind
from nodetide.providers.clusterapi.provider import ClusterApiProvider
from nodetide.providers.protocol import Outdated
from nodetide.sandbox.cluster_api import DEFINITIONS, ClusterApi, definition, install_definitions
from nodetide.sandbox.control_plane import AUTOSCALER
from nodetide.sandbox.node_groups import node_group
from tests.providers.clusterapi.builders import KEYS, MD, machine, messages, node, settings, states
from tests.providers.clusterapi.rig import wait_until_watchable
from tests.support.cluster_definitions import OWN_FLAVOURS, Flavour, on_flavours
from tests.support.waiting import consistently, eventually

CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
SIZE = {f"{CAPACITY}cpu": "2", f"{CAPACITY}memory": "1Gi"}
METAL = Resource("metal.example.com/v1alpha1", "chassis", "Chassis")


def cpu(group):
    return group.declared and group.declared.node.allocatable["cpu"]


async def add_metal_group(rig, name="md", **options):
    _, group = node_group(rig.capi, name, **options)
    group["spec"]["template"]["spec"]["infrastructureRef"] = rig.capi.reference(METAL, "default", "big")
    await rig.create(group)


async def install_metal(api):
    await install_definitions(api, [definition(METAL)])
    await wait_until_watchable(api, METAL)
    template = {"metadata": {"name": "big"}, "status": {"capacity": {"cpu": "64", "memory": "1Ti"}}}
    await api.create(METAL.path("default"), {"apiVersion": METAL.api_version, "kind": METAL.kind, **template})


@on_flavours(quick=OWN_FLAVOURS)
async def test_the_listing_follows_the_cluster(rig):
    owner = await rig.add_group(machines="a", replicas=2, architecture="arm64")
    provider = await rig.start()
    first = rig.group()
    assert (cpu(first), first.declared.node.labels["kubernetes.io/arch"]) == (4000, "arm64")
    assert (provider.stale(), rig.listing().problems) == ([], ())

    failure = {"failureMessage": "out of quota"}
    status = failure if rig.capi.version == "v1beta1" else {"deprecated": {"v1beta1": failure}}
    await rig.create(machine(owner, "b", registered=False, status=status))
    assert await provider.confirm()
    state = "FAILED" if rig.capi.version == "v1beta1" else "CREATING"
    assert states(rig.group()) == {"a": "RUNNING", "b": state}
    assert rig.group().definition == first.definition

    await rig.patch("SandboxMachineTemplate", "md", status={"capacity": {"cpu": "8"}})
    await eventually(lambda: cpu(rig.group()), equals=8000)
    changed = rig.group().definition
    await rig.start()
    assert rig.group().definition == changed != first.definition


@on_flavours(Flavour(ClusterApi(group="machines.example.com")))
async def test_another_api_group_changes_the_keys(rig):
    await rig.add_group(machines="ab")
    await (await rig.start()).remove(MD, ["default/a"])
    assert await rig.state() == (1, "a")


async def test_only_changes_that_matter_wake_the_loop(rig):
    await rig.add_group(machines="a")
    provider = await rig.start()
    before = rig.changes
    await rig.patch("Machine", "a", "status", status={"lastUpdated": "2030-01-01T00:00:00Z"})
    await rig.patch("MachineDeployment", "md", "status", status={"phase": "Running"})
    await rig.add_group("theirs", machines="x", cluster_name="other")
    assert await provider.confirm()
    assert rig.changes == before
    await rig.set_replicas(2)
    await eventually(lambda: rig.changes > before)


async def test_listing_a_hundred_groups_sends_no_request(rig):
    for start in range(0, 100, 20):
        await asyncio.gather(*(rig.add_group(f"md{index}") for index in range(start, start + 20)))
    await rig.api.delete(DEFINITIONS.path(name=str(rig.capi.machine_pools)))

    async def pools_are_gone():
        return "machinepools" not in str(await rig.api.get(f"/apis/{rig.capi.machines.api_version}"))

    await eventually(pools_are_gone)
    async with rig.plane.connect(AUTOSCALER) as client:
        provider = ClusterApiProvider(client, settings())
        running = asyncio.create_task(provider.run(lambda: None))

        def requests():
            return [entry.verb for entry in rig.plane.audit.entries() if entry.user == AUTOSCALER]

        async def idle_loop():
            listing = provider.listing({})
            await provider.warn(listing)
            return [cpu(group) for group in listing.groups], requests()

        async def stays_quiet():
            await consistently(idle_loop, equals=([4000] * 100, requests()), seconds=2)
            return True

        await provider.synced()
        await eventually(stays_quiet)
        assert requests().count("watch") >= 4
        running.cancel()


async def test_every_named_namespace_is_watched_and_no_other(rig):
    for namespace in ("blue", "green", "red"):
        await rig.add_group(namespace=namespace)
    await rig.start("namespace=blue", "namespace=green", user=await rig.grant(["blue", "green"]))
    listing = rig.listing()
    assert [(group.id.split("/")[1], cpu(group)) for group in listing.groups] == [
        ("blue", 4000),
        ("green", 4000),
    ]
    assert not listing.problems


async def test_another_workload_cluster_in_the_namespace_loses_no_machine(rig):
    await rig.add_group("ours", machines="a")
    await rig.add_group(machines="x", cluster_name="other")
    rig.nodes["x"] = node("x", "test://elsewhere")
    provider = await rig.start("namespace=default")
    assert rig.group().hold.kind is HoldKind.FOREIGN
    with pytest.raises(Outdated, match="another workload cluster"):
        await provider.remove(MD, ["default/x"])
    assert await rig.state() == (1, "")


async def test_a_template_is_found_at_whichever_version_serves_its_kind(rig):
    await install_definitions(rig.api, [definition(Resource("metal.example.com/v1", "racks", "Rack"))])
    await install_metal(rig.api)
    await add_metal_group(rig)
    await rig.start(user="")
    assert cpu(rig.group()) == 64000
    known = rig.group().definition

    (old,) = definition(METAL)["spec"]["versions"]
    versions = [{**old, "served": False, "storage": False}, {**old, "name": "v1beta1"}]
    await rig.api.patch(DEFINITIONS.path(name=str(METAL)), {"spec": {"versions": versions}})
    moved = Resource("metal.example.com/v1beta1", METAL.plural, METAL.kind)

    def steady_until_moved():
        if rig.group().definition != known:
            pytest.fail("the definition changed while the watch was down")
        return any(
            entry.verb == "watch" and moved.api_version in entry.uri for entry in rig.plane.audit.entries()
        )

    await eventually(steady_until_moved)
    await rig.api.patch(moved.path("default", "big"), {"status": {"capacity": {"cpu": "32"}}})
    await eventually(lambda: cpu(rig.group()), equals=32000)


async def test_a_new_group_waits_for_its_template_alone(rig):
    await rig.add_group("old")
    await install_metal(rig.api)
    provider = await rig.start(user="")
    released = asyncio.Event()
    rig.client.before("GET", "/chassis", released.wait)
    await add_metal_group(rig, annotations=SIZE)
    group = await eventually(rig.group)
    assert (group.declared, group.definition, rig.listing().problems) == (None, "", ())
    assert (cpu(rig.group("MachineDeployment/default/old")), provider.stale()) == (4000, [])
    released.set()
    await eventually(lambda: cpu(rig.group()), equals=2000)


async def test_a_kind_that_is_installed_later_is_picked_up(rig):
    await add_metal_group(rig)
    await rig.start(user="")
    assert "serves no 'Chassis'" in rig.group().undeclared
    await install_metal(rig.api)
    await eventually(lambda: cpu(rig.group()), equals=64000)


async def test_missing_permissions_are_reported_and_the_rest_goes_on(rig):
    await rig.add_group(machines="ab", annotations=SIZE)
    await rig.add_group("bare")
    denied = ["machinepools", "machinesets", "infrastructure.cluster.x-k8s.io"]
    provider = await rig.start(user=await rig.grant(without=denied))
    for plural in ("machinepools", "machinesets", "sandboxmachinetemplates"):
        assert f"no permission to read {plural}" in messages(rig.listing())
    assert (cpu(rig.group()), rig.group().hold, provider.stale()) == (2000, None, [])
    await provider.warn(rig.listing())
    await provider.remove(MD, ["default/a"])
    assert await rig.state() == (1, "a")

    await rig.extend()
    await eventually(lambda: rig.listing().problems, equals=())
    assert cpu(rig.group("MachineDeployment/default/bare")) == 4000


async def test_a_malformed_annotation_gets_one_warning_event(rig):
    await rig.add_group(max_size="ten")
    await rig.add_group("fine")
    provider = await rig.start(user="")

    async def not_the_leader(send):
        raise RuntimeError("not the leader")

    rig.client.intercept("POST", "/events", not_the_leader)
    for _ in range(3):
        await provider.warn(rig.listing())
    (event,) = (await rig.api.get(EVENTS.path("default"), {"fieldSelector": "involvedObject.name=md"}))[
        "items"
    ]
    assert (event["type"], event["involvedObject"]["kind"]) == ("Warning", "MachineDeployment")
    assert f"{KEYS.max_size}='ten'" in event["message"]
    assert [group.id for group in rig.listing().groups] == ["MachineDeployment/default/fine"]


async def test_a_missing_api_group_or_version_is_the_users_to_fix(rig):
    for wrong, fix in (
        ({"group": "absent.example.com"}, "install Cluster API"),
        ({"version": "v9"}, "at v1beta2"),
    ):
        with pytest.raises(UserError, match=fix):
            await ClusterApiProvider(rig.api, settings(**wrong)).run(lambda: None)


async def test_an_unreachable_server_is_outlasted(rig):
    await rig.add_group()
    first = await rig.start(user="")
    rig.plane.stop_api_server()
    await eventually(first.stale)
    assert not await first.confirm()
    assert cpu(rig.group()) == 4000

    starting = asyncio.create_task(rig.start(user=""))
    with pytest.raises(ApiError):
        await rig.api.get("/apis")
    assert not starting.done()
    await rig.plane.start_api_server()
    await starting
    await eventually(first.stale, equals=[])
    await eventually(lambda: cpu(rig.group()), equals=4000)
