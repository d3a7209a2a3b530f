import msgspec
import pytest

from nodetide.kube.decode.pods import decode_pod
from nodetide.model.pod import EvictionPolicy, HostPort, SafeToEvict, Stage

PREFIX = "cluster-autoscaler.kubernetes.io/"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pod(status=None, metadata=None, **spec):
    body = {"metadata": {"name": "web"} | (metadata or {}), "spec": spec, "status": status}
    return decode_pod(msgspec.Raw(msgspec.json.encode(body)))


def container(cpu, **more):
    return {"name": "main", "resources": {"requests": {"cpu": cpu}}} | more


def test_a_manifest_gets_the_servers_defaults():
    resources = {"limits": {"cpu": 2, "memory": "1Ki"}, "requests": {"cpu": 1}}
    found = pod(hostNetwork=True, containers=[{"resources": resources, "ports": [{"containerPort": 53}]}])
    assert (found.key, found.shape.scheduler) == ("default/web", "default-scheduler")
    assert found.shape.requests == {"cpu": 1000, "memory": 1024}
    assert found.shape.host_ports == (HostPort(53, "TCP", "0.0.0.0"),)
    assert pod(priorityClassName="system-node-critical").shape.priority == 2_000_001_000


def test_an_init_container_runs_beside_the_sidecars_before_it():
    sidecar = container(1, restartPolicy="Always")
    found = pod(
        containers=[container(1)], initContainers=[sidecar, container(4), sidecar], overhead={"cpu": "10m"}
    )
    assert found.shape.requests == {"cpu": 5010}


@pytest.mark.parametrize(("reason", "millicores"), [("Deferred", 3000), ("Infeasible", 2000)])
def test_a_resize_holds_the_larger_amount_unless_it_was_turned_down(reason, millicores):
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        "containerStatuses": [container(1, allocatedResources={"cpu": 2})],
    }
    assert pod(status, nodeName="a", containers=[container(3)]).shape.requests == {"cpu": millicores}


def test_label_keys_are_applied_to_affinity_only_where_the_server_has_not():
    term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["hash"]}

    def selector(**metadata):
        found = pod(metadata=metadata, affinity={"podAffinity": {REQUIRED: [term]}})
        return list(map(str, found.shape.affinity[0].pods.selector))

    assert selector(labels={"hash": "1"}) == ["hash=1"]
    assert selector(labels={"hash": "2"}) == ["hash=2"]
    assert selector(labels={"hash": "2"}, uid="admitted") == []


def test_siblings_share_one_shape_and_keep_their_own_claims():
    first, second = (
        pod(
            metadata={"name": f"db-{n}", "labels": {"index": str(n)}},
            nodeName=f"node-{n}",
            containers=[container(1)],
            volumes=[
                {"name": "data", "persistentVolumeClaim": {"claimName": f"data-{n}"}},
                {"name": "tmp", "ephemeral": {}},
            ],
        )
        for n in range(2)
    )
    assert first.shape is second.shape
    assert [volume.key for volume in second.volumes] == ["default/data-1", "default/db-1-tmp"]


@pytest.mark.parametrize(
    ("spec", "status", "stage"),
    [
        ({}, {"phase": "Pending"}, Stage.UNTRIED),
        (
            {},
            {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulerError"}]},
            Stage.UNTRIED,
        ),
        (
            {},
            {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
            Stage.UNSCHEDULABLE,
        ),
        ({"schedulingGates": [{"name": "wait"}]}, {}, Stage.GATED),
        ({"nodeName": "a"}, {"phase": "Pending"}, Stage.STARTING),
        ({"nodeName": "a"}, {"phase": "Running"}, Stage.READY),
        ({"nodeName": "a"}, {"conditions": [{"type": "Ready", "status": "False"}]}, Stage.RUNNING),
        (
            {"nodeName": "a"},
            {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
            Stage.READY,
        ),
        ({"nodeName": "a"}, {"phase": "Failed"}, Stage.FINISHED),
    ],
)
def test_stages(spec, status, stage):
    assert pod(status, **spec).stage is stage


def test_policy():
    annotations = {
        PREFIX + "safe-to-evict": "false",
        PREFIX + "safe-to-evict-local-volumes": "cache",
        PREFIX + "pod-scale-up-delay": "1m",
    }
    volumes = [
        {"name": "shm", "emptyDir": {"medium": "Memory"}},
        {"name": "cache", "emptyDir": {}},
        {"name": "logs", "hostPath": {"path": "/var/log"}},
    ]
    found = pod(metadata={"annotations": annotations}, volumes=volumes, terminationGracePeriodSeconds=0)
    assert found.policy == EvictionPolicy(
        SafeToEvict.NO, local_volume="logs", grace_seconds=0, scale_up_delay=60
    )
    mistyped = {PREFIX + "safe-to-evict": "maybe", PREFIX + "pod-scale-up-delay": "soon"}
    assert pod(metadata={"annotations": mistyped}).policy == EvictionPolicy()
