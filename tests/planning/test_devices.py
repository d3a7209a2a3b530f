"""Decisions about pods that claim devices."""

import pytest
from msgspec.structs import replace

from nodetide import saved_state
from nodetide.model.demand import Demand, Origin
from nodetide.model.groups import ObjectRef
from nodetide.model.health import NodeClass
from nodetide.model.kinds import Kind
from nodetide.model.pod import Pod
from nodetide.report.reasons import kept_text
from nodetide.sandbox import manifests
from tests.support.devices import (
    DRIVER,
    allocated,
    ask,
    claim_template,
    claiming,
    device_claim,
    device_class,
    gpus,
    resource_slice,
)
from tests.support.world import GPU_LABEL, World, kept, refusals, removed, template, waiting

A100 = {"attributes": {"model": {"string": "A100"}}, "capacity": {"memory": {"value": "80Gi"}}}
IS_A100 = f'device.attributes["{DRIVER}"].model == "A100"'


class DeviceWorld(World):
    def __init__(self, *flags):
        super().__init__(*flags)
        self.put(device_class())

    def claimants(self, app, count=1, *asks, on="", holding=(), pool="", **options):
        """Pods with claims from a template. One that is `on` a node is `holding` these devices."""
        self.put(claim_template(app, *asks))
        keys = self.pods(app, count, on=on, spec=claiming(app), **options)
        for key in keys:
            name = key.partition("/")[2]
            claim = device_claim(name, *asks)
            claim["metadata"]["ownerReferences"] = [{"uid": name, "controller": True}]
            self.put(allocated(claim, pool or on, holding, [name], local=not pool) if on else claim)
            self.change_pod(key, generated_claims=(key,))
        return keys


@pytest.fixture
def world():
    return DeviceWorld()


class TestGrowing:
    def test_like_claims_are_one_demand_whether_generated_named_or_not_made_yet(self, world):
        world.group("plain")
        world.group("gpu", devices=4)
        world.claimants("train", 12)
        for n in range(8):
            world.put(device_claim(f"own-{n}"))
            world.pods("train", spec=claiming(claim=f"own-{n}"))
        world.pods("train", 4, spec=claiming("train"))
        assert sorted(share.count for share in world.decide().scale_up.triggers) == [4, 20]
        assert world.growth() == {"gpu": 6}
        assert world.growth(after=10) == {}

    def test_pods_that_share_a_claim_need_one_device_and_one_node(self, world):
        world.group("gpu", devices=1)
        world.put(device_claim("shared"))
        world.pods("serve", 6, cpu="1", spec=claiming(claim="shared"))
        assert world.growth() == {"gpu": 1}
        assert waiting(world.decide()) == {"NodeArriving": 4, "NoGroupHelps": 2}

    def test_free_devices_are_used_first_and_large_claims_go_before_small_ones(self, world):
        (node,) = world.group("gpu", 1, devices=4)
        world.claimants("running", on=node, holding=[0, 1, 2])
        world.claimants("small", 5, age=100)
        world.claimants("large", 4, ask(3), age=50)
        assert world.growth() == {"gpu": 5}

    def test_a_pod_whose_claim_is_allocated_already_buys_nothing_and_needs_no_second_device(self, world):
        (node,) = world.group("gpu", 1, devices=1)
        world.put(allocated(device_claim("made"), node, [0]))
        world.pods("train", spec=claiming(claim="made"))
        assert waiting(world.decide()) == {"FitsExistingNode": 1}

    def test_a_daemon_sets_claim_takes_a_device_of_every_new_node(self, world):
        world.group("gpu", devices=4)
        world.put(claim_template("agent"), manifests.daemon_set("agent", spec=claiming("agent")))
        world.put(claim_template("watch", ask("All", adminAccess=True)))
        world.put(manifests.daemon_set("monitor", spec=claiming("watch")))
        world.claimants("train", 12)
        assert world.growth() == {"gpu": 4}

    def test_a_buffer_names_a_template_and_a_generated_claim_serves_if_that_may_not_be_read(self, world):
        (node,) = world.group("gpu", 1, devices=4)
        (key,) = world.claimants("train", 1, ask(2), on=node, holding=[0, 1])
        source = ObjectRef("v1", "CapacityBuffer", "default", "spare")
        sample = Pod("spare", world.snapshot.pods[key].shape)
        world.snapshot.buffers = (Demand(sample, 5, Origin.BUFFER, source=source),)
        assert [each.target for each in world.decide().scale_up.resizes] == [3]

        world.snapshot.put(Kind.DEVICE_CLAIM_TEMPLATE, "default/train", None)
        world.snapshot.denied = frozenset([Kind.DEVICE_CLAIM_TEMPLATE])
        assert [each.target for each in world.decide().scale_up.resizes] == [3]
        world.delete_pods([key])
        assert "ResourceClaimTemplate objects may not be read" in refusals(world.decide())["gpu"][0]

    def test_refusals_have_numbers(self, world):
        world.group("none")
        world.group("few", devices=gpus(2, **A100))
        world.group("unlike", devices=gpus(4, attributes={"model": {"string": "L4"}}))
        world.group("declared", devices=4)
        world.claimants("train", 1, ask(4, IS_A100))
        needs, text = "needs 4 devices of class gpu, a new node has", "cannot allocate all claims"
        failure = f"a selector of request r0 fails on a device of {DRIVER}: no such key: model"
        assert refusals(world.decide()) == {
            "none": (text, f"{needs} no devices"),
            "few": (text, f"{needs} 2 free of 2 matching"),
            "unlike": (text, f"{needs} 0 matching among 4"),
            "declared": (f"pod cannot be judged: {failure}", ""),
        }

    def test_only_groups_with_as_many_devices_are_balanced(self):
        world = DeviceWorld("--balance-similar-node-groups", "--expander=least-nodes")
        for name, devices in {"a": 4, "b": 4, "c": 1}.items():
            world.group(name, devices=devices)
        world.claimants("train", 16)
        assert world.growth() == {"a": 2, "b": 2}


class TestNewNodes:
    @pytest.mark.parametrize("labels", [{}, {GPU_LABEL: "a100"}])
    def test_a_node_is_arriving_until_its_driver_has_published_a_whole_pool(self, world, labels):
        world.group("gpu", devices=2, labels=labels, real=template(labels=labels))
        world.claimants("train", 2)
        assert world.growth() == {"gpu": 1}
        (node,) = world.boot()
        for published in (resource_slice(node, 0), resource_slice(node, 1, slices=2)):
            assert world.growth(after=200) == {}
            world.put(published)
            decided = world.decide(after=200)
            assert waiting(decided) == {"NodeArriving": 2}
            assert decided.health.node_classes[node] is NodeClass.NOT_STARTED
        world.put(resource_slice(node, gpus(1, 1), name="second", slices=2))
        decided = world.decide(after=10)
        assert waiting(decided) == {"FitsExistingNode": 2}
        assert decided.health.node_classes[node] is NodeClass.READY

    def test_a_driver_that_never_publishes_costs_one_node(self, world):
        world.group("gpu", devices=1, real=template())
        world.claimants("train")
        assert world.growth() == {"gpu": 1}
        world.boot()
        world.decide(after=10)
        decided = world.decide(after=1000)
        assert (decided.scale_up.resizes, waiting(decided)) == ((), {"NoGroupHelps": 1})
        assert f"device driver {DRIVER} publishes 0 devices, not 1" in decided.problems[0].message

    def test_devices_are_learned_from_a_node_and_outlast_it_and_a_restart(self, world):
        (node,) = world.group(
            "gpu",
            1,
            declares=False,
            devices=gpus(2, **A100)
            + gpus(1, 2, taints=[{"key": "hot", "effect": "NoSchedule"}], bindsToNode=True, **A100),
        )
        world.put(allocated(device_claim("lingering"), node, [0]))
        world.decide()
        world.remove("gpu", node)
        world.decide(after=10)
        before = world.memory.learned_templates
        world.memory, _ = saved_state.unpack(saved_state.envelope(saved_state.pack(world.memory), world.now))
        assert world.memory.learned_templates == before
        world.claimants("train", 6, ask(1, IS_A100))
        assert world.growth() == {"gpu": 3}

    def test_a_driver_that_restarts_takes_nothing_from_the_template(self, world):
        (node,) = world.group("gpu", 1, devices=2, real=template(devices=gpus(2, **A100)))
        world.decide()
        world.snapshot.put(Kind.DEVICE_SLICE, node, None)
        world.claimants("train", 2, ask(1, IS_A100))
        assert world.growth(after=10) == {"gpu": 2}

    def test_an_edit_of_the_declared_count_applies_while_old_nodes_stay(self, world):
        (node,) = world.group("gpu", 1, devices=1)
        world.claimants("running", on=node, holding=[0])
        world.decide()
        group = world.groups["gpu"]
        group.declared, group.definition = template(devices=4), "second"
        world.claimants("train", 8)
        assert world.growth(after=10) == {"gpu": 3}


class TestShrinking:
    @pytest.mark.parametrize("labels", [{}, {GPU_LABEL: "a100"}])
    def test_device_use_is_utilisation(self, world, labels):
        busy, light, idle = world.group("gpu", 3, devices=4, labels=labels)
        world.claimants("large", 1, ask(3), on=busy, holding=[0, 1, 2])
        world.claimants("small", on=light, holding=[0], cpu="3")
        decided = world.once_due()
        assert removed(decided) == [light, idle]
        assert (
            kept_text(decided.scale_down.kept[busy])
            == f"75.0% of its {DRIVER} device pool is requested, above 50.0%"
        )

    @pytest.mark.parametrize(("ignored", "gone"), [("true", 1), ("false", 0)])
    def test_a_daemon_sets_devices_can_be_left_out_of_it(self, ignored, gone):
        world = DeviceWorld(f"--ignore-daemonsets-utilization={ignored}")
        (node,) = world.group("gpu", 1, devices=4)
        world.claimants("agent", 1, ask(3), on=node, holding=[0, 1, 2], owner="DaemonSet")
        assert len(removed(world.once_due())) == gone

    def test_an_expendable_pod_keeps_no_node_but_is_not_preempted_for_its_devices(self, world):
        (node,) = world.group("gpu", 1, devices=1)
        (key,) = world.claimants("filler", on=node, holding=[0])
        world.change_pod(key, shape=replace(world.snapshot.pods[key].shape, priority=-100))
        assert removed(world.once_due()) == [node]
        world.claimants("train")
        assert world.growth() == {"gpu": 2}

    def test_devices_planned_for_pending_pods_keep_their_node(self, world):
        (node,) = world.group("gpu", 1, devices=4)
        world.claimants("train", 3)
        assert kept(world.once_due()) == {node: "NotUnderutilized"}

    def test_a_free_device_is_promised_to_one_moved_pod_only(self, world):
        busy, *light = world.group("gpu", 3, devices=3)
        world.claimants("large", 1, ask(2), on=busy, holding=[0, 1])
        for node in light:
            world.change_node(node, cordoned=True)
            world.claimants(f"on-{node}", on=node, holding=[0])
        decided = world.once_due()
        assert removed(decided) == light[:1]
        assert "1 cannot allocate all claims" in kept_text(decided.scale_down.kept[light[1]])

    def test_a_shared_claim_moves_only_with_all_its_pods(self, world):
        full, light, empty = world.group("gpu", 3, devices=2)
        world.claimants("large", 1, ask(2), on=full, holding=[0, 1])
        world.change_node(empty, scale_down_disabled=True)
        names = [key.partition("/")[2] for key in world.pods("serve", 3, on=light, spec=claiming(claim="c"))]
        world.put(allocated(device_claim("c"), light, [0], names))
        assert removed(world.once_due()) == [light]

        world.put(allocated(device_claim("c"), light, [0], [*names, "another-consumer"]))
        assert "resourceclaim not available on the node" in kept_text(world.once_due().scale_down.kept[light])

    def test_a_moved_pod_gives_back_its_network_device_unless_a_pod_that_stays_shares_it(self, world):
        stays, goes = world.group("plain", 2)
        world.change_node(stays, scale_down_disabled=True)
        world.put(resource_slice("", 2, pool="net", allNodes=True))
        world.claimants("own", on=goes, holding=[0], pool="net")
        world.pods("sharing", on=[stays, goes], spec=claiming(claim="c"))
        world.put(allocated(device_claim("c"), "net", [1], local=False))
        assert removed(world.once_due()) == [goes]

        world.put(claim_template("own", ask(2)))
        assert kept(world.once_due())[goes] == "NoPlaceToMovePods"

    @pytest.mark.parametrize(
        ("asked", "fields", "why"),
        [
            (ask(1, IS_A100), {}, "no such key: model"),
            (ask(derivedAttributes=[{}]), {}, "uses derivedAttributes"),
            (ask(), {"attributes": {"links": {"ints": [1]}}}, "uses list attributes"),
        ],
    )
    def test_what_cannot_be_judged_keeps_the_node_and_buys_nothing(self, world, asked, fields, why):
        node, spare = world.group("gpu", 2, devices=gpus(4, **fields))
        world.change_node(spare, scale_down_disabled=True)
        world.claimants("train", 1, asked, on=node, holding=[0])
        world.claimants("pending", 1, asked)
        decided = world.once_due()
        assert (removed(decided), decided.scale_up.resizes) == ([], ())
        assert why in kept_text(decided.scale_down.kept[node])
        assert why in refusals(decided)["gpu"][0]
