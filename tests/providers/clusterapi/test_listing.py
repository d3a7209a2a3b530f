import weakref

import pytest
from msgspec.structs import replace

from nodetide.model.groups import HoldKind
from nodetide.providers.clusterapi.listing import Lister
from nodetide.sandbox.node_groups import node_group
from tests.providers.clusterapi.builders import (
    KEYS,
    MD,
    V1BETA2,
    decoded,
    deployment,
    listed,
    machine,
    machine_set,
    messages,
    node,
    nodes,
    settings,
    states,
)

PAUSED = {"conditions": [{"type": "Paused", "status": "True"}]}


def names(listing):
    return [group.id.rpartition("/")[2] for group in listing.groups]


def holds(listing):
    return {group.id.rpartition("/")[2]: group.hold and group.hold.kind for group in listing.groups}


@pytest.mark.parametrize(
    ("least", "most", "bounds"),
    [(None, None, []), (0, 0, []), (0, None, []), (None, 3, [(0, 3)]), (2, 2, [(2, 2)])],
)
def test_bounds_make_a_group(least, most, bounds):
    listing = listed(deployment(min_size=least, max_size=most))
    assert [(group.min_size, group.max_size) for group in listing.groups] == bounds


@pytest.mark.parametrize(
    ("least", "most"),
    [("1.0", 3), (" 1", 3), (-1, 3), (4, 3), (1, None), ("\u0661", 3), ("9" * 5000, 3)],
    ids=lambda value: ascii(value)[:8],
)
def test_a_malformed_bound_takes_out_one_group(least, most):
    listing = listed(deployment(min_size=least, max_size=most) + deployment("fine"))
    (problem,) = listing.problems
    assert (names(listing), problem.group_id, problem.source.name) == (["fine"], MD, "md")
    assert f"{KEYS.min_size}='{str(least)[:20]}" in problem.message


def test_an_ownerless_machine_is_found_by_expressions_and_needs_no_cluster_name():
    documents = deployment(machines="ab")
    documents[1]["spec"]["selector"] = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
    for orphan, labels in zip(documents[3:], ({"pool": "md"}, {}), strict=True):
        orphan["metadata"].update(ownerReferences=[], labels=labels)
        del orphan["spec"]["clusterName"]
    assert states(listed(documents, "ab").groups[0]) == {"a": "RUNNING"}


def test_an_object_that_does_not_parse_affects_its_own_group():
    broken, odd = deployment("broken"), deployment("odd", machines="a")
    broken[1]["spec"]["template"]["spec"]["taints"] = "none"
    odd[3]["status"] = {"nodeRef": "a"}
    listing = listed(broken + odd + deployment("fine"))
    assert holds(listing) == {"fine": None, "odd": HoldKind.SETTLING}
    assert states(listing.groups[1]) == {"a": "RUNNING"}
    assert "not scaled, as it does not parse" in messages(listing)
    assert "held, as Machine default/a does not parse" in messages(listing)


def test_a_machine_is_lost_once_it_has_failed_or_its_node_was_seen_to_go():
    documents = deployment(machines="abc")
    for each in documents[3:]:
        each["metadata"]["uid"] = each["metadata"]["name"]
    documents[5]["status"]["phase"] = "Failed"
    lister = Lister(settings("clusterName=sandbox"))
    lister.listing(decoded(documents), nodes("a"))
    for _ in range(2):
        (group,) = lister.listing(decoded(documents), nodes()).groups
        assert [each.lost for each in group.instances] == [True, False, True]


def test_a_node_that_went_before_the_first_listing_is_given_up_once_the_cache_has_caught_up():
    documents = deployment(machines="abcd")
    for each in documents[3:]:
        each["metadata"]["uid"] = each["metadata"]["name"]
    lister = Lister(settings("clusterName=sandbox"))
    lister.listing(decoded(documents[:-1]), nodes("a"))
    lister.listing(decoded(documents), nodes("a"))
    assert lister.missing_nodes() == {"b", "c"}

    lister.stop_awaiting(lister.missing_nodes())
    for _ in range(2):
        (group,) = lister.listing(decoded(documents), nodes("a", "b")).groups
        assert [each.lost for each in group.instances] == [False, False, True, False]
    assert not lister.missing_nodes()


def test_pairs_are_anded_and_flags_ored_and_a_label_on_the_deployment_alone_suffices():
    documents = [
        *deployment("one", machines="a", labels={"team": "x"}),
        *deployment("two", labels={"team": "x"}, namespace="blue"),
        *deployment("three", namespace="blue"),
    ]
    assert names(listed(documents, "a", settings("team=x,namespace=blue"))) == ["two"]
    listing = listed(documents, "a", settings("team=x", "namespace=blue"))
    assert names(listing) == ["three", "two", "one"]
    assert listing.groups[2].instances[0].node_name == "a"


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        ("clusterNamespace=default", "did you mean `namespace=`?"),
        ("cluster-name=sandbox", "did you mean `clusterName=`?"),
        ("clusterName=sandbx", "did you mean 'clusterName=sandbox'?"),
        ("teams=x", "did you mean `team=`?"),
        ("team=y", "or MachinePool"),
        ("team=x", KEYS.max_size),
    ],
)
def test_a_spec_that_finds_nothing_says_so(spec, hint):
    documents = deployment(labels={"team": "x"}, min_size=None, max_size=None)
    assert messages(listed(documents, using=settings(spec))).endswith(hint)


def test_instance_states():
    documents = deployment(machines="r", replicas=7)
    owner, failed = documents[2], {"failureReason": "CreateError", "failureMessage": "no quota"}
    documents += [
        machine(owner, "new", registered=False),
        machine(owner, "joining", registered=False, provider_id="test://joining", status=failed),
        machine(owner, "failed", registered=False, provider_id="test://failed", status=failed),
        machine(owner, "ailing", registered=False, status={"deprecated": {"v1beta1": failed}}),
        machine(owner, "ailing2", registered=False, status={**failed, "v1beta2": {"conditions": []}}),
        machine(owner, "lost", status=failed),
        machine(owner, "going", deletionTimestamp="2030-01-01T00:00:00Z"),
    ]
    (group,) = listed(documents, ["r", "joining", "going"]).groups
    assert [(one.state.name, one.node_name, one.error) for one in group.instances] == [
        ("RUNNING", "r", ""),
        ("CREATING", "", ""),
        ("RUNNING", "joining", ""),
        ("FAILED", "", "CreateError: no quota"),
        ("CREATING", "", "CreateError: no quota"),
        ("CREATING", "", "CreateError: no quota"),
        ("RUNNING", "", ""),
        ("DELETING", "going", ""),
    ]
    assert group.hold is None


@pytest.mark.parametrize(
    ("present", "node_name"),
    [
        ([node("other", "test://a")], "other"),
        ([node("a", "")], "a"),
        ([node("other", "", machine="a", cluster_namespace="default")], "other"),
        ([node("a", "test://zone/a")], ""),
        ([node("other", "test://b", machine="a", cluster_namespace="default")], ""),
        ([node("a"), node("twin", "test://a")], ""),
        ([node("a", cluster_name="other")], ""),
    ],
)
def test_names_match_only_where_provider_ids_do_not_contradict(present, node_name):
    assert listed(deployment(machines="a"), present).groups[0].instances[0].node_name == node_name


def test_two_machines_that_claim_one_node_both_stay():
    documents = deployment(machines="a", replicas=2)
    listing = listed([*documents, machine(documents[2], "b", registered=False, provider_id="test://a")], "a")
    assert [(one.state.name, one.node_name) for one in listing.groups[0].instances] == [("RUNNING", "")] * 2
    assert "used twice" in messages(listing)


def test_a_machine_is_found_by_its_labels_until_its_set_is_known():
    infrastructure, group, _, member = deployment(machines="a")
    control_plane = machine({**group, "kind": "KubeadmControlPlane"}, "cp")
    assert states(listed([infrastructure, group, member, control_plane]).groups[0]) == {"a": "RUNNING"}


@pytest.mark.parametrize(
    ("index", "part", "change", "kind"),
    [
        (1, "metadata", {"deletionTimestamp": "2030-01-01T00:00:00Z"}, HoldKind.PAUSED),
        (1, "status", PAUSED, HoldKind.PAUSED),
        (1, "status", {"v1beta2": PAUSED}, HoldKind.PAUSED),
        (2, "status", PAUSED, HoldKind.PAUSED),
        (1, "spec", {"replicas": None}, HoldKind.PAUSED),
        (1, "spec", {"paused": True}, HoldKind.ROLLOUT),
        (1, "spec", {"replicas": 3}, HoldKind.SETTLING),
        (1, "spec", {"replicas": 1}, HoldKind.SETTLING),
        (
            3,
            "metadata",
            {"annotations": {KEYS.delete_machine: "x", "nodetide.io/removal": "{"}},
            HoldKind.SETTLING,
        ),
        (1, "status", {"conditions": [{"type": "Paused", "status": "False"}]}, None),
    ],
)
def test_holds(index, part, change, kind):
    documents = deployment(machines="ab")
    documents[index].setdefault(part, {}).update(change)
    assert holds(listed(documents, "ab")) == {"md": kind}


@pytest.mark.parametrize(("marked", "replicas", "first"), [([4], 2, "b"), ([3, 4], 2, "ab"), ([4], 3, "")])
def test_a_machine_that_someone_else_marked_may_go_if_nothing_else_is_unsettled(marked, replicas, first):
    documents = deployment(machines="ab", replicas=replicas)
    for index in marked:
        documents[index]["metadata"]["annotations"] = {KEYS.delete_machine: "yes"}
    assert listed(documents, "ab").groups[0].hold.first_to_go == {f"default/{each}" for each in first}


@pytest.mark.parametrize(
    ("marked", "replicas", "named"),
    [(1, 3, "default/a;"), (2, 3, "default/a, default/b;"), (2, 2, "default/a, default/b;"), (2, 1, "")],
)
def test_others_marks_are_one_problem_unless_the_count_was_lowered_for_them(marked, replicas, named):
    documents = deployment(machines="abc", replicas=replicas)
    for each in documents[3 : 3 + marked]:
        each["metadata"]["annotations"] = {KEYS.delete_machine: "yes"}
    problems = listed(documents, "abc").problems
    assert [f"{named} remove the annotation" in each.message for each in problems] == [True] * bool(named)


def test_a_group_whose_machines_may_not_be_read_is_held_alone():
    documents = deployment() + deployment("fine", namespace="blue")
    listing = listed(documents, unreadable={("Machine", "default"): "no permission"})
    assert (holds(listing), messages(listing)) == ({"fine": None, "md": HoldKind.PAUSED}, "no permission")


def test_a_rollout_holds_the_group_until_the_old_set_is_empty():
    infrastructure, group, old, *running = deployment(machines="abc")
    group["spec"]["template"]["spec"]["version"] = "v1.35.0"
    assert all(one.outdated for one in listed([infrastructure, group, old, *running]).groups[0].instances)

    new = machine_set(group, revision=10, replicas=1)
    (rolling,) = listed([infrastructure, group, new, old, *running, machine(new, "d")]).groups
    assert rolling.hold.kind is HoldKind.ROLLOUT
    assert [one.outdated for one in rolling.instances] == [True, True, True, False]

    done = [infrastructure, group, new, old, *(machine(new, name) for name in "def")]
    old["spec"]["replicas"], old["status"] = 0, {"replicas": 1}
    assert holds(listed(done)) == {"md": HoldKind.ROLLOUT}
    old["status"] = {"replicas": 0}
    assert holds(listed(done)) == {"md": None}


def test_a_pool_counts_each_machine_once_with_or_without_an_object():
    infrastructure, pool = node_group(V1BETA2, "pool", kind="MachinePool", replicas=3)
    pool["spec"]["providerIDList"] = ["test://a", "test://b", "test://c"]
    (group,) = listed([infrastructure, pool, machine(pool, "a")], "ab").groups
    assert (states(group), group.hold) == ({"a": "RUNNING", "b": "RUNNING", "c": "CREATING"}, None)
    assert holds(listed([infrastructure, pool], "ab")) == {"pool": HoldKind.NO_VICTIM_CHOICE}


def test_a_cluster_whose_nodes_are_elsewhere_is_foreign_unless_a_spec_names_it():
    documents = deployment(machines="x")
    listing = listed(documents, using=settings())
    assert holds(listing) == {"md": HoldKind.FOREIGN}
    assert "add clusterName=" in messages(listing)
    assert holds(listed(documents)) == {"md": None}
    named = node("cp", cluster_name="sandbox", cluster_namespace="default")
    assert holds(listed(documents, [named], settings())) == {"md": None}


def test_an_empty_group_is_judged_by_its_control_plane_or_by_our_own_name():
    documents = deployment()
    with_control_plane = [*documents, machine({**documents[1], "kind": "KubeadmControlPlane"}, "cp")]
    assert holds(listed(documents, "a", settings())) == {"md": None}
    assert holds(listed(with_control_plane, ["cp"], settings())) == {"md": None}
    assert holds(listed(with_control_plane, "a", settings())) == {"md": HoldKind.FOREIGN}
    assert holds(listed(documents, [node("a", cluster_name="other")], settings())) == {"md": HoldKind.FOREIGN}


def test_a_first_node_gets_time_to_appear_and_a_match_is_remembered():
    lister, grown = Lister(settings()), decoded(deployment(machines="a"))
    lister.listing(decoded(deployment()), {}, now=0)
    assert holds(lister.listing(grown, {}, now=100)) == {"md": None}
    assert lister.ownership.next_verdict(100) == 130
    assert holds(lister.listing(grown, {}, now=129)) == {"md": None}
    assert holds(lister.listing(grown, {}, now=130)) == {"md": HoldKind.FOREIGN}
    assert holds(lister.listing(grown, nodes("a"), now=131)) == {"md": None}
    assert holds(lister.listing(grown, {}, now=999)) == {"md": None}


def test_only_a_changed_group_is_built_again():
    lister = Lister(settings("clusterName=sandbox"))
    objects = decoded(deployment("one", machines="a") + deployment("two", machines="b"))
    before, after = lister.listing(objects, nodes("a")), lister.listing(objects, nodes("a", "b"))
    assert after.groups[0] is before.groups[0]
    assert after.groups[1].instances[0].node_name == "b"


def test_a_listing_is_reused_until_what_ties_a_node_to_its_machine_changes():
    lister, objects = Lister(settings("clusterName=sandbox")), decoded(deployment(machines="a"))
    first = lister.listing(objects, nodes("a"))
    assert lister.listing(objects, {"a": replace(node("a"), cordoned=True)}) is first
    (group,) = lister.listing(objects, {"b": node("b", "test://a")}).groups
    assert [each.node_name for each in group.instances] == ["b"]


def test_nothing_is_held_of_a_group_that_has_gone():
    lister = Lister(settings("clusterName=sandbox"))
    labels = weakref.ref(lister.listing(decoded(deployment("gone")), {}).groups[0].declared.node.labels)
    assert labels()
    lister.listing(decoded(deployment("new")), {})
    assert labels() is None
