"""Windows, budgets by group, do-not-disrupt, and pods that are replaced before they are evicted."""

import pytest
from msgspec.structs import replace

from nodetide.model.disruption import DO_NOT_DISRUPT, MAX_DISRUPTED, WINDOWS
from nodetide.model.groups import GroupOptions, disruption_options
from nodetide.model.kinds import Kind
from nodetide.model.node import ZONE
from nodetide.model.pod import REPLACE_BEFORE_EVICT, Stage
from nodetide.model.workloads import Deployment
from nodetide.providers.aws.tags import Declared
from nodetide.providers.clusterapi.annotations import read_options
from nodetide.providers.clusterapi.names import Keys
from nodetide.report.reasons import kept_text
from nodetide.sandbox import manifests
from tests.support.world import START, World, apart, kept, removed, spread

NIGHTS = "Mon-Sun 22:00-06:00 UTC"
"""The virtual clock starts on a Friday, at 08:00."""


def underused(count, *flags, **stated):
    world = World("--max-drain-parallelism=10", *flags)
    options, _ = disruption_options(
        {{"windows": WINDOWS, "most": MAX_DISRUPTED}[key]: text for key, text in stated.items()}
    )
    nodes = world.group("md", count, options=GroupOptions(**options))
    world.node("unmanaged")
    world.pods("api", on=nodes)
    return world, nodes


@pytest.mark.flags("disruption-windows")
@pytest.mark.parametrize(
    ("flags", "stated"),
    [
        ([f"--disruption-windows={NIGHTS}"], {}),
        (["--disruption-windows=Fri 00:00-24:00 UTC"], {"windows": NIGHTS}),
    ],
)
def test_a_drain_waits_for_the_window_and_an_empty_node_does_not(flags, stated):
    world, (busy, empty) = underused(2, *flags, **stated)
    world.delete_pods(key for key, pod in world.snapshot.pods.items() if pod.node_name == empty)
    decided = world.once_due()

    assert removed(decided) == [empty]
    waiting = decided.scale_down.kept[busy]
    assert kept_text(waiting) == "the next disruption window of md opens Fri 2027-01-15 22:00 UTC"
    assert waiting.until == decided.valid_until == START + 14 * 3600
    assert busy in removed(world.decide(after=waiting.until - world.now))


@pytest.mark.flags("max-disrupted")
@pytest.mark.parametrize(
    ("flags", "stated", "at_once"),
    [
        ([], {}, 6),
        (["--max-disrupted=2"], {}, 2),
        (["--max-disrupted=2"], {"most": "40%"}, 3),
        ([], {"most": "0"}, 0),
    ],
)
def test_only_so_many_nodes_of_a_group_go_at_once(flags, stated, at_once):
    world, nodes = underused(6, *flags, **stated)
    decided = world.once_due()
    assert len(removed(decided)) == at_once
    assert [kept(decided)[name] for name in nodes if name not in removed(decided)] == [
        "MaxDisruptedReached"
    ] * (6 - at_once)

    world.snapshot.removing = {each.node.name: each for each in decided.scale_down.removals}
    assert removed(world.decide(after=10)) == []


def test_a_node_that_someone_else_deletes_counts():
    world, nodes = underused(3, most="1")
    world.change_node(nodes[0], deleting=True)
    assert removed(world.once_due()) == []


@pytest.mark.parametrize("stated", [{"windows": "at night"}, {"most": "some"}])
def test_a_value_that_does_not_parse_holds_that_groups_drains_alone(stated):
    world, (busy, empty) = underused(2, **stated)
    world.delete_pods(key for key, pod in world.snapshot.pods.items() if pod.node_name == empty)
    (other,) = world.group("other", 1)
    world.pods("web", on=other)
    decided = world.once_due()
    assert (removed(decided), kept(decided)[busy]) == ([empty, other], "InvalidDisruptionSetting")
    assert repr(*stated.values()) in kept_text(decided.scale_down.kept[busy])


def test_annotations_and_tags_are_read_alike_and_a_bad_one_is_reported():
    stated, declared = {WINDOWS: NIGHTS, MAX_DISRUPTED: "1.5"}, Declared()
    options, (complaint,) = read_options(stated, Keys("cluster.x-k8s.io"))
    declared.add_tags(stated)
    assert (options, len(options.windows), len(declared.problems)) == (declared.options, 1, 1)
    assert complaint.startswith(f"annotation {MAX_DISRUPTED}='1.5': no node is drained; use a count")


@pytest.mark.parametrize(
    "pod",
    [
        {},
        {"owner": "DaemonSet"},
        {"spec": {"priority": -100}},
        {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}},
    ],
    ids=str,
)
def test_do_not_disrupt_on_any_pod_keeps_its_node(pod):
    world, (node,) = underused(1)
    world.pods(
        "precious", on=node, **pod | {"annotations": {DO_NOT_DISRUPT: "true", **pod.get("annotations", {})}}
    )
    assert kept(world.once_due())[node] == "DoNotDisruptAnnotation"


@pytest.mark.parametrize(("value", "goes_after"), [("1h", 3600), ("false", 0), ("0s", 0)])
def test_a_duration_protects_a_pod_for_that_long_after_it_started(value, goes_after):
    world, (node,) = underused(1, "--scale-down-unneeded-time=0s")
    annotations = {DO_NOT_DISRUPT: value, "cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    pod = manifests.pod("batch", node_name=node, annotations=annotations)
    world.put(pod | {"status": {"phase": "Running", "startTime": "2027-01-15T08:00:00Z"}})
    assert bool(removed(world.decide(after=goes_after - 1))) is not bool(goes_after)
    assert removed(world.decide(after=1)) == [node]


def test_do_not_disrupt_on_a_node_keeps_it_even_if_empty():
    world = World()
    (name,) = world.group("md", 1)
    node = manifests.node(name)
    node["metadata"]["annotations"] = {DO_NOT_DISRUPT: "true"}
    world.put(node)
    assert kept(world.once_due()) == {name: "DoNotDisruptAnnotation"}


def single_replica(world, node, deployment=Deployment(), **looks):  # noqa: B008 (it is immutable)
    labels = {"app": "web", "pod-template-hash": "abc"}
    (key,) = world.pods(
        "web-abc", on=node, labels=labels, annotations={REPLACE_BEFORE_EVICT: "true"}, **looks
    )
    world.snapshot.put(Kind.DEPLOYMENT, "default/web", deployment)
    return key


@pytest.mark.parametrize(("healthy", "goes"), [(1, True), (0, False)])
def test_a_pod_that_is_replaced_first_needs_no_disruption_of_its_budget(healthy, goes):
    world, (node,) = underused(1)
    single_replica(world, node)
    world.budget("web", 0, healthy=healthy, wanted=1)
    assert bool(removed(world.once_due())) is goes


@pytest.mark.parametrize(
    ("looks", "why"),
    [
        ({"deployment": Deployment(recreates=True)}, "strategy is Recreate"),
        ({"deployment": None}, "belongs to no Deployment"),
        ({"owner": "StatefulSet"}, "belongs to no Deployment"),
        ({"claims": ["ReadWriteOnce"]}, "volume default/ReadWriteOnce has a single writer"),
        ({"claims": ["ReadOnlyMany.ReadWriteOnce"]}, "has a single writer"),
        (
            {"claims": ["ReadWriteMany", "ReadWriteOncePod"]},
            "volume default/ReadWriteOncePod has a single writer",
        ),
        (
            {"spec": {"volumes": [{"name": "v", "awsElasticBlockStore": {"volumeID": "vol-1"}}]}},
            "vol-1 has a single writer",
        ),
        ({"spec": {"priority": -100}}, "it is expendable"),
    ],
    ids=str,
)
def test_a_pod_that_must_not_run_twice_keeps_its_node(looks, why):
    world, (node,) = underused(1)
    for mode in looks.get("claims", ()):
        world.put(
            manifests.manifest(
                "v1", "PersistentVolumeClaim", mode, "default", spec={"accessModes": mode.split(".")}
            )
        )
    single_replica(world, node, **looks)
    decided = world.once_due()
    assert kept(decided)[node] == "CannotReplaceBeforeEviction"
    assert why in kept_text(decided.scale_down.kept[node])


def test_without_the_right_to_read_deployments_it_keeps_its_node():
    world, (node,) = underused(1)
    single_replica(world, node)
    world.snapshot.denied = frozenset({Kind.DEPLOYMENT})
    assert "Deployments may not be read" in kept_text(world.once_due().scale_down.kept[node])


@pytest.mark.parametrize(
    "rule", [apart("web", ZONE), spread("web", ZONE, minDomains=2)], ids=["apart", "spread"]
)
def test_its_replacement_must_fit_while_it_still_runs(rule):
    world = World()
    (node,) = world.group("md", 1, labels={ZONE: "a"})
    world.group("fixed", 1, min_size=1, labels={ZONE: "a"})
    key = single_replica(world, node, spec=rule)
    assert kept(world.once_due())[node] == "NoPlaceToMovePods"

    world.change_pod(key, policy=replace(world.snapshot.pods[key].policy, replace_first=False))
    assert removed(world.once_due()) == [node]


def test_a_released_pod_that_the_scheduler_refused_is_forgotten_once_it_has_gone():
    world = World()
    (key,) = world.pods("web")
    world.change_pod(key, policy=replace(world.snapshot.pods[key].policy, released=True), stage=Stage.UNTRIED)
    world.change_pod(key, stage=Stage.UNSCHEDULABLE)
    world.delete_pods([key])
    assert world.decide().repairs.released == ()


def test_a_released_pod_is_given_back_unless_a_drain_is_replacing_it():
    world, (node,) = underused(1)
    key = single_replica(world, node)
    (removal,) = world.once_due().scale_down.removals
    world.change_pod(key, policy=replace(world.snapshot.pods[key].policy, released=True))
    decided = world.decide()
    assert ([pod.key for pod in decided.repairs.released], removed(decided)) == ([key], [])

    world.snapshot.removing = {node: removal}
    assert world.decide().repairs.released == ()
