import pytest

from nodetide.model.groups import GroupOptions
from nodetide.model.node import OWN_NAME
from nodetide.providers.clusterapi.objects import Infrastructure
from tests.providers.clusterapi.builders import KEYS, V1BETA1, decoded, deployment, listed, messages, settings

CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"


def stating(**values):
    return {CAPACITY + name.replace("_", "-"): value for name, value in values.items()}


def only(documents, **options):
    (group,) = listed(documents, **options).groups
    return group


def test_annotations_override_the_infrastructure_key_by_key():
    stated = stating(cpu="1500m", memory="0", ephemeral_disk="1Ki", gpu_type="x.io/gpu", gpu_count="2")
    template = only(deployment(memory="2Ki", resources={"pods": "29"}, annotations=stated)).declared
    assert template.node.allocatable == template.node.capacity
    assert template.node.allocatable == {
        "cpu": 1500,
        "memory": 2048,
        "ephemeral-storage": 1024,
        "pods": 29,
        "x.io/gpu": 2,
    }
    assert [(pod.shape.requests, pod.policy.mirror) for pod in template.pods] == [({"cpu": 100}, True)]
    assert only(deployment()).declared.node.allocatable["pods"] == 110
    assert only(deployment(annotations=stating(maxPods="7"))).declared.node.allocatable["pods"] == 7


def test_only_labels_that_reach_nodes_are_declared():
    reaching = {"node-role.kubernetes.io/gpu": "", "a.node.cluster.x-k8s.io/b": "1"}
    staying = {"team": "x", "xnode.cluster.x-k8s.io/b": "1", "a.node-role.kubernetes.io/b": "1"}
    documents = deployment(
        architecture="",
        machine_labels={**reaching, **staying, "node-restriction.kubernetes.io/c": "template"},
        node_labels={"node-restriction.kubernetes.io/c": "annotation"},
    )
    del documents[0]["status"]["nodeInfo"]
    assert only(documents, using=settings(default_arch="arm64")).declared.node.labels == {
        **reaching,
        "node-restriction.kubernetes.io/c": "annotation",
        "kubernetes.io/arch": "arm64",
        "kubernetes.io/os": "linux",
        "kubernetes.io/hostname": OWN_NAME,
    }


def test_an_annotated_taint_replaces_the_templates_on_key_and_effect():
    documents = deployment(node_taints=["a=new:NoSchedule", "b:NoExecute"])
    documents[1]["spec"]["template"]["spec"]["taints"] = [
        {"key": key, "value": "old", "effect": "NoSchedule", "propagation": "Always"} for key in "ab"
    ]
    assert list(map(str, only(documents).declared.node.taints)) == [
        "a=new:NoSchedule",
        "b=old:NoSchedule",
        "b:NoExecute",
    ]


def test_a_taint_that_is_set_only_on_initialization_is_expected_to_go():
    documents = deployment()
    taint = {"key": "starting", "effect": "NoSchedule", "propagation": "OnInitialization"}
    documents[1]["spec"]["template"]["spec"]["taints"] = [taint]
    assert only(documents).declared.node.taints == ()


def test_a_zero_volume_limit_means_none():
    stated = stating(csi_driver=" ebs = 25 ,efs=0,ebs=0")
    assert only(deployment(annotations=stated)).declared.csi_node.limits == {"ebs": 25, "efs": None}
    assert only(deployment()).declared.csi_node is None


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        *(("taints", entry) for entry in ("k=v", "k", "k=v:Never", " k:NoSchedule")),
        *(("labels", entry) for entry in ("k", " k=v")),
        *(("csi-driver", entry) for entry in ("d", "=1", "d=-1", "d=2147483648")),
        ("gpu-count", "1"),
        ("gpu-type", "x.io/gpu"),
    ],
)
def test_a_dropped_entry_is_reported(name, entry):
    listing = listed(deployment(annotations={CAPACITY + name: entry}))
    assert listing.groups[0].declared == only(deployment()).declared
    assert f"{CAPACITY}{name}={entry!r}" in messages(listing)


@pytest.mark.parametrize(
    ("name", "value"), [("cpu", "four"), ("memory", "-1"), ("maxPods", "1.5"), ("cpu", "\x1b[0m")]
)
@pytest.mark.parametrize("machines", ["", "a"])
def test_a_malformed_capacity_leaves_the_group_listed_without_a_template(name, value, machines):
    listing = listed(deployment(machines=machines, annotations={CAPACITY + name: value}), machines)
    (group,), (problem,) = listing.groups, listing.problems
    assert group.declared is None
    assert f"{CAPACITY}{name}={value!r}" in problem.message == group.undeclared


def test_an_empty_group_of_unknown_size_names_the_fix():
    listing = listed(deployment(memory=""))
    assert listing.groups[0].declared is None
    assert messages(listing).endswith(f"annotate the group with {CAPACITY}memory")


@pytest.mark.parametrize("field", ["name", "kind", "apiVersion"])
def test_annotations_serve_where_the_reference_is_incomplete(field):
    documents = deployment(capi=V1BETA1, annotations=stating(cpu="1", memory="1Gi"))
    del documents[1]["spec"]["template"]["spec"]["infrastructureRef"][field]
    listing = listed(documents)
    assert listing.groups[0].declared.node.allocatable["cpu"] == 1000
    assert messages(listing).endswith(field)


def test_one_bad_entry_in_the_infrastructure_status_spoils_no_other():
    listing = listed(deployment(cpu=8, resources={"x.io/fpga": ["many"]}))
    assert listing.groups[0].declared.node.allocatable["cpu"] == 8000
    assert "x.io/fpga" in messages(listing)


def test_the_definition_follows_what_shapes_a_node_and_nothing_else():
    base = only(deployment()).definition
    assert only(deployment(machines="ab", min_size=1, max_size=3, labels={"a": "b"})).definition == base
    upgraded = deployment()
    upgraded[1]["spec"]["template"]["spec"]["version"] = "v1.35.0"
    changed = [
        upgraded,
        deployment(cpu="8"),
        deployment(architecture="arm64"),
        deployment(machine_labels={"a": "b"}),
        deployment(node_taints=["a:NoSchedule"]),
        deployment(annotations=stating(dra_driver="gpu.example.com")),
    ]
    assert len({base, *(only(documents).definition for documents in changed)}) == 7


def test_the_definition_is_unknown_while_the_server_fails_to_give_the_template():
    documents = deployment(annotations=stating(cpu="1", memory="1Gi"))
    failing = dict.fromkeys(decoded(documents).infrastructure, Infrastructure(error="HTTP 500", known=False))
    group = only(documents, infrastructure=failing)
    assert (group.definition, group.declared.node.allocatable["cpu"]) == ("", 1000)


def test_options_that_do_not_parse_are_left_to_their_flags():
    options = {
        "scaledownutilizationthreshold": "0.25",
        "scaledownunneededtime": "1M30S",
        "maxnodestartuptime": "",
        "scaledowngpuutilizationthreshold": "nan",
        "maxnodeprovisiontime": "15",
        "scaledowntime": "1m",
    }
    listing = listed(deployment(annotations={KEYS.options + name: text for name, text in options.items()}))
    assert listing.groups[0].options == GroupOptions(utilization_threshold=0.25, unneeded_time=90)
    assert len(listing.problems) == 3


def test_a_dra_driver_declares_one_pool_of_gpus_and_no_resource():
    node = only(deployment(annotations=stating(dra_driver="gpu.example.com", gpu_count="2"))).declared.node
    (pool,) = node.slices
    assert (pool.driver, [device.name for device in pool.devices]) == ("gpu.example.com", ["gpu-0", "gpu-1"])
    assert pool.devices[0].traits.attributes["gpu.example.com/type"].value == "gpu"
    assert node.allocatable.keys() == {"cpu", "memory", "pods"}


@pytest.mark.parametrize(
    ("count", "cause", "declared"),
    [("", "ignored without", True), ("two", "whole number", False), ("2000000000", "at most 1024", False)],
)
def test_a_dra_driver_without_a_usable_count_is_reported_once(count, cause, declared):
    listing = listed(deployment(annotations=stating(dra_driver="gpu.example.com", gpu_count=count)))
    assert [problem.message.count(cause) for problem in listing.problems] == [1]
    assert (listing.groups[0].declared is not None) == declared
