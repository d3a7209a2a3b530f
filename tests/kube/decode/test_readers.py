import msgspec
import pytest

from nodetide.kube.decode.readers import READERS
from nodetide.model.kinds import Kind
from tests.fit.building import node, pod, snapshot, verdict
from tests.referee.dice import BETA_ZONE, ZONE, expression


def raw(**body):
    return msgspec.Raw(msgspec.json.encode({"metadata": {"name": "x"}} | body))


def read(kind, **body):
    return READERS[kind].decode(raw(**body))


def stand_in(kind, **body):
    with pytest.raises(ValueError) as refusal:  # noqa: PT011 (the contract is any ValueError)
        read(kind, **body)
    return READERS[kind].stand_in(raw(**body), str(refusal.value))


def test_an_unreadable_pod_fills_its_node_and_fits_nowhere():
    found = snapshot(node("a"), node("b"), pod("it"))
    broken = {"containers": [{"resources": {"requests": {"cpu": "lots"}}}]}
    found.put(Kind.POD, "default/bound", stand_in(Kind.POD, spec=broken | {"nodeName": "a"}))
    found.put(Kind.POD, "default/x", stand_in(Kind.POD, spec=broken))
    assert verdict(found).fits == ["b"]
    assert "could not be read: 'lots' is not a quantity" in verdict(found, "x").refused["b"]


def test_an_unreadable_node_takes_no_pod():
    found, unreadable = snapshot(pod("it")), stand_in(Kind.NODE, spec={"taints": "none"})
    found.put(Kind.NODE, "x", unreadable)
    assert "taints" in unreadable.unreadable
    assert list(verdict(found).refused) == ["x"]


def test_an_unreadable_budget_covers_its_namespace_and_allows_nothing():
    selector = {"matchExpressions": [expression("app", "Resembles", "web")]}
    budget = stand_in(Kind.DISRUPTION_BUDGET, spec={"selector": selector})
    assert (budget.key, budget.selector, budget.allowed) == ("default/x", (), 0)


@pytest.mark.parametrize(("observed", "allowed"), [(2, 3), (1, 0)])
def test_a_budget_whose_status_lags_allows_nothing(observed, allowed):
    status = {"observedGeneration": observed, "disruptionsAllowed": 3}
    assert read(Kind.DISRUPTION_BUDGET, metadata={"generation": 2}, status=status).allowed == allowed


@pytest.mark.parametrize(
    ("holding", "taints", "ready"),
    [
        (["Ready"], [], True),
        (["Ready", "MemoryPressure"], [], True),
        ([], [], False),
        (["Ready", "NetworkUnavailable"], [], False),
        (["Ready"], [{"key": "node.kubernetes.io/not-ready"}], False),
    ],
)
def test_readiness(holding, taints, ready):
    conditions = [{"type": kind, "status": "True"} for kind in holding]
    assert read(Kind.NODE, spec={"taints": taints}, status={"conditions": conditions}).ready is ready


@pytest.mark.parametrize(
    ("kind", "spec", "status", "replicas"),
    [
        (Kind.REPLICA_SET, {}, {}, 1),
        (Kind.STATEFUL_SET, {"replicas": 0}, {}, 0),
        (Kind.JOB, {}, {}, 1),
        (Kind.JOB, {"parallelism": 5, "completions": 10}, {"succeeded": 8}, 2),
        (Kind.JOB, {"parallelism": 5}, {"succeeded": 1}, 0),
        (Kind.JOB, {"suspend": True}, {}, 0),
        (Kind.JOB, {}, {"conditions": [{"type": "Failed", "status": "True"}]}, 0),
    ],
)
def test_replicas_wanted(kind, spec, status, replicas):
    assert read(kind, spec=spec, status=status).replicas == replicas


def test_a_daemon_set_gives_the_pod_that_it_would_make():
    template = {
        "metadata": {"labels": {"app": "logs"}},
        "spec": {"containers": [{"resources": {"limits": {"cpu": 1}}}]},
    }
    daemon = read(
        Kind.DAEMON_SET, metadata={"name": "logs", "namespace": "ops"}, spec={"template": template}
    ).daemon
    assert (daemon.key, daemon.labels, daemon.shape.requests) == ("ops/logs", {"app": "logs"}, {"cpu": 1000})
    assert (daemon.owner.api_group, daemon.policy.daemon) == ("apps", True)


@pytest.mark.parametrize(
    ("labels", "terms", "migrated"),
    [
        ({}, None, [[]]),
        ({BETA_ZONE: "a"}, None, [["topology.gke.io/zone=a"]]),
        ({ZONE: "a"}, [[expression(ZONE, "In", "b")]], [["topology.gke.io/zone=b"]]),
        ({ZONE: "a"}, [[]], [["topology.gke.io/zone=a"]]),
        ({BETA_ZONE: "a"}, [[expression(ZONE, "DoesNotExist")]], [[f"{ZONE} DoesNotExist"]]),
    ],
)
def test_the_zone_of_a_migrated_volume(labels, terms, migrated):
    required = terms and {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}
    spec = {"gcePersistentDisk": {"pdName": "d"}, "nodeAffinity": {"required": required}}
    volume = read(Kind.VOLUME, metadata={"name": "v", "labels": labels}, spec=spec)
    assert [list(map(str, term)) for term in volume.migrated_node_selector] == migrated


def test_priorities():
    text = "10:\n- .*\n50:\n- spot-[[:digit:]]+\\z\n- '\\Qa.b\\E'\n"
    priorities = read(Kind.PRIORITIES, data={"priorities": text})
    assert [priorities.of(group) for group in ("md/spot-12", "spot-1x", "a.b", "axb")] == [50, 10, 50, 10]


@pytest.mark.parametrize("text", ["", "high: [a]", "10: a", "10: ['(']", "10: [a"])
def test_invalid_priorities_say_so(text):
    assert read(Kind.PRIORITIES, data={"priorities": text}).fault.startswith('key "priorities": ')
