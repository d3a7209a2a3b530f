"""Protobuf and JSON give equal values. The real API server writes both."""

import asyncio
import math
import random
import weakref
from contextlib import asynccontextmanager

import msgspec
import pytest
from msgspec import inspect

from nodetide.control.view import codec_for
from nodetide.kube import resources
from nodetide.kube.client import JSON
from nodetide.kube.decode.readers import DEPLOYMENTS, READERS
from nodetide.kube.errors import Forbidden
from nodetide.kube.informer import Informer
from nodetide.kube.protobuf import framing, pods
from nodetide.kube.protobuf import kinds_pb2 as kinds
from nodetide.model.kinds import Kind
from nodetide.sandbox import manifests
from tests.offline.test_redaction import ONLY_PRESENCE, PARSED_LATER, STRUCTS
from tests.referee.generate import generate
from tests.referee.scheduler import install
from tests.support import devices
from tests.support.long_runs import long_after
from tests.support.waiting import eventually

WATCHED = READERS | {Kind.DEPLOYMENT: DEPLOYMENTS}
PODS = codec_for(READERS[Kind.POD], framing.MEDIA_TYPE)
OURS = "cluster-autoscaler.kubernetes.io/"


def near_siblings(dice, count):
    """Pods of one template, most of which differ from the rest in a single thing."""

    def owned_by(kind, **fields):
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": "web-5d4", "uid": "u", "controller": True}
        return "metadata", {"ownerReferences": [owner | fields]}

    def on(node):
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}

    spread = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    scratch = {"volumeClaimTemplate": {"spec": manifests.claim("x", "disk")["spec"]}}
    for number in range(count):
        node, token = dice.choice("ab"), {"name": f"kube-api-access-{number:05}", "projected": {}}
        sized = {"name": "main", "allocatedResources": {"cpu": dice.choice("23")}, "resources": {}}
        infeasible = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
        differences = [
            ("metadata", {"labels": {"app": dice.choice(["web", ""]), "hash": dice.choice("xy")}}),
            ("metadata", {"annotations": {"example.com/ip": str(number)}}),
            ("metadata", {"annotations": {f"{OURS}safe-to-evict": dice.choice(["true", "false"])}}),
            ("metadata", {"annotations": {"karpenter.sh/do-not-disrupt": "2h"}}),
            ("metadata", {"annotations": {"nodetide.io/released": "5d4"}}),
            owned_by("ReplicaSet", controller=dice.random() < 0.5),
            owned_by("DaemonSet", controller=dice.random() < 0.7),
            ("spec", {"affinity": {"nodeAffinity": on(node)}}),
            ("spec", {"topologySpreadConstraints": [spread | {"matchLabelKeys": ["hash"]}]}),
            ("spec", {"volumes": [token, {"name": dice.choice("pq"), "emptyDir": {}}]}),
            ("spec", {"volumes": [token, {"name": "scratch", "ephemeral": scratch}]}),
            ("spec", {"nodeName": "", "schedulingGates": [{"name": "quota"}] * dice.randrange(2)}),
            ("status", {"phase": dice.choice(["Pending", "Running", "Failed"])}),
            ("status", {"conditions": [{"type": "Ready", "status": dice.choice(["True", "False"])}]}),
            ("status", {"containerStatuses": [sized], "conditions": [infeasible] * dice.randrange(2)}),
        ]
        pod = manifests.pod(f"near-{number}", node_name=node, cpu="4")
        pod["spec"]["volumes"] = [token]
        pod["status"] = {"phase": "Running", "startTime": f"2026-05-04T10:00:{number % 60:02}Z"}
        for part, change in dice.sample(differences, dice.randrange(4)):
            pod[part] |= change
        yield pod


def with_claims_of_their_own(dice, count):
    scratch = {"volumeClaimTemplate": {"spec": manifests.claim("x", "disk")["spec"]}}
    for number in range(count):
        pod = manifests.pod(f"own-{number}", node_name="a")
        owner = {
            "apiVersion": "apps/v1",
            "kind": dice.choice(["StatefulSet", "Job"]),
            "name": "db",
            "uid": "u",
        }
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        pod["spec"]["volumes"] = [
            {"name": "data", "persistentVolumeClaim": {"claimName": f"data-{dice.choice([0, number])}"}},
            {"name": "old", "gcePersistentDisk": {"pdName": "old", "readOnly": True}},
            {"name": "scratch", "ephemeral": scratch},
            {"name": "log", "persistentVolumeClaim": {"claimName": f"log-{dice.choice([0, number])}"}},
        ][: dice.choice([0, 4, 4])]
        pod["spec"]["resourceClaims"] = [
            {"name": name, "resourceClaimTemplateName": "train"} for name in "xy"
        ]
        made = [
            {"name": name} | dice.choice([{}, {"resourceClaimName": f"{name}-{number}"}]) for name in "xy"
        ]
        yield pod | {"status": {"phase": "Running", "resourceClaimStatuses": dice.sample(made, number % 3)}}


def other_kinds():
    template = manifests.pod_template(labels={"app": "web"})
    job = {"template": template | {"spec": template["spec"] | {"restartPolicy": "Never"}}, "completions": 3}
    plain = {"selector": {"app": "web"}, "template": template, "replicas": 0}
    ordered = manifests.stateful_set("db", 2)
    ordered["spec"]["ordinals"] = {"start": 3}
    return [
        manifests.deployment("web", 2, node_name="a") | {"kind": "ReplicaSet"},
        manifests.deployment("web", 0),
        manifests.daemon_set("agent", tolerate=["pool"]),
        manifests.disruption_budget("web", min_available=1),
        ordered,
        devices.claim_template("train"),
        manifests.manifest("batch/v1", "Job", "train", "default", spec=job | {"parallelism": 5}),
        manifests.manifest("v1", "ReplicationController", "old", "default", spec=plain),
        manifests.manifest("v1", "ConfigMap", "tiers", "default", data={"priorities": "1: [a]"}),
    ]


@asynccontextmanager
async def watching(api, wire, **options):
    informers = {
        kind: Informer(api, reader.resource, codec_for(reader, wire), page_size=100, **options)
        for kind, reader in WATCHED.items()
    }
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(each.run()) for each in informers.values()]
        await asyncio.gather(*(each.tried.wait() for each in informers.values()))
        yield lambda: {
            (kind, key): item for kind, each in informers.items() for key, item in each.items.items()
        }
        for task in running:
            task.cancel()


@pytest.mark.parametrize("seed", long_after(1, range(6)))
async def test_lists_and_watches_give_the_values_that_json_gives(api, seed):
    objects = generate(seed, nodes=12, pending=80, claiming=30) + other_kinds()
    async with watching(api, framing.MEDIA_TYPE) as watched:
        dice = random.Random(seed)
        await install(api, [*objects, *near_siblings(dice, 250), *with_claims_of_their_own(dice, 60)])
        await api.delete(resources.PODS.path("default", "own-0"), {"gracePeriodSeconds": 0})
        for number in range(0, 250, 25):
            await api.delete(resources.PODS.path("default", f"near-{number}"))

        async with watching(api, JSON) as as_json, watching(api, framing.MEDIA_TYPE) as paged:
            expected = as_json()
            assert {kind for kind, _ in expected} >= WATCHED.keys() - {Kind.DEVICE_TAINT_RULE}
            assert {(Kind.POD, f"default/own-{number}") for number in range(1, 60)} <= expected.keys()
            assert paged() == expected
        await eventually(watched, equals=expected)
        async with watching(api, framing.MEDIA_TYPE, from_cache=True) as streamed:
            await eventually(streamed, equals=expected)


@pytest.mark.parametrize(("source", "is_shared"), [("projected", True), ("emptyDir", False)])
async def test_only_the_token_volume_may_differ_in_name_between_siblings(api, monkeypatch, source, is_shared):
    siblings = [manifests.pod(name) for name in ("aaaaa", "bbbbb")]
    for pod in siblings:
        pod["spec"]["volumes"] = [{"name": f"kube-api-access-{pod['metadata']['name']}", source: {}}]
    await install(api, siblings)
    listed = await api.request("GET", resources.PODS.path(), headers={"Accept": framing.MEDIA_TYPE})
    monkeypatch.setattr(pods, "_prototypes", pods._Prototypes())
    first, second = map(PODS.decode, PODS.page(listed).items)
    assert (len(pods._prototypes) == 1, first.policy == second.policy) == (is_shared, is_shared)


async def test_a_list_and_a_watch_can_arrive_in_any_chunks(api):
    await install(api, list(near_siblings(random.Random(0), 5)))
    path, headers = resources.PODS.path(), {"Accept": framing.MEDIA_TYPE}
    listed = await api.request("GET", path, headers=headers)
    events = await api.request("GET", path, params={"watch": "true", "timeoutSeconds": "1"}, headers=headers)
    whole = PODS.page(listed)
    assert len(whole.items) == 5
    for size in (1, 2, 7, 300, len(listed)):
        splitter, watched, rest = PODS.list_splitter(), [], b""
        items = [raw for start in range(0, len(listed), size) for raw in splitter.feed(listed[start:][:size])]
        assert PODS.page(splitter.rest())._replace(items=items) == whole
        for start in range(0, len(events), size):
            found, rest = PODS.events(rest + events[start:][:size])
            watched += (PODS.decode(raw) for _, raw in found)
        assert (set(watched), rest) == (set(map(PODS.decode, whole.items)), b"")

    for length in (3, 100, len(listed) // 2):
        (splitter := PODS.list_splitter()).feed(listed[:length])
        with pytest.raises(msgspec.DecodeError):
            PODS.page(splitter.rest())


@pytest.mark.parametrize(("kept_for", "is_held"), [(math.inf, True), (0, False)])
def test_the_shape_of_a_workload_that_has_gone_is_held_only_for_a_while(kept_for, is_held, monkeypatch):
    def decoded(namespace):
        pod = kinds.Pod(metadata={"name": "web", "namespace": f"{namespace}-{kept_for}"})
        return PODS.decode(msgspec.Raw(pod.SerializeToString()))

    monkeypatch.setattr(pods, "_KEPT_FOR", kept_for)
    shape = weakref.ref(decoded("gone").shape)
    decoded("new")
    assert (shape() is not None) == is_held


async def test_an_error_keeps_its_message(api):
    headers = {"Accept": framing.MEDIA_TYPE}
    with pytest.raises(Forbidden, match='User "nobody" cannot list resource "pods"'):
        await api.request("GET", resources.PODS.path(), headers=headers | {"Impersonate-User": "nobody"})


@pytest.mark.parametrize("read", [PODS.page, PODS.events])
def test_a_reply_in_json_names_the_flag(read):
    with pytest.raises(msgspec.DecodeError, match="--kube-api-content-type=application/json"):
        read(b'{"kind": "PodList"}')


def fields_read(info, schema, path):
    """Yields each field that a decoder's struct declares, and whether this message has it."""
    if isinstance(info, inspect.RawType) and not ONLY_PRESENCE.search(path):
        (later,) = (shape for end, shape in PARSED_LATER.items() if f".{path}".endswith(f".{end}"))
        info = inspect.type_info(later)
    if isinstance(info, inspect.UnionType):
        yield from fields_read(info.types[0], schema, path)
    elif isinstance(info, inspect.CollectionType):
        yield from fields_read(info.item_type, schema, path)
    elif isinstance(info, inspect.DictType):
        yield from fields_read(info.value_type, schema.fields_by_name["value"].message_type, f"{path}.*")
    elif isinstance(info, inspect.StructType) and not schema.name.endswith("Entry"):
        inline = [each.message_type for each in schema.fields if each.name.endswith("olumeSource")]
        known = {field.name: field for each in (schema, *inline) for field in each.fields}
        for field in info.fields:
            found = known.get(field.encode_name)
            yield (info.cls.__name__, field.encode_name), found is not None
            if found and found.message_type:
                yield from fields_read(field.type, found.message_type, f"{path}.{field.encode_name}")


def test_the_schema_has_every_field_that_a_decoder_declares():
    """One struct may serve several messages, such as the sources of a volume, so one of them will do."""
    found = [
        each
        for kind in READERS
        for each in fields_read(inspect.type_info(STRUCTS[kind][0]), getattr(kinds, kind).DESCRIPTOR, kind)
    ]
    missing = {field for field, _ in found} - {field for field, is_there in found if is_there}
    assert missing == {("_Device", "basic")}  # Only files have it, of a version that is not watched.
