"""The real kube-scheduler as referee: for each pending pod, the nodes that pass its filters.

An extender on loopback is shown those nodes and refuses them all, so nothing is ever bound. The scheduler
starts only once every object exists, and fills its caches before it judges, so no verdict depends on timing.
"""

import asyncio
import copy
import json
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web

from nodetide.kube.decode.readers import READERS
from nodetide.kube.errors import Forbidden
from nodetide.kube.resources import PODS
from nodetide.kube.version import server_minor
from nodetide.model.kinds import DEVICE_KINDS, STORAGE_KINDS, Kind
from nodetide.model.versions import SERVES_TAINT_RULES
from nodetide.sandbox import manifests
from nodetide.sandbox.control_plane import LOOPBACK
from tests.referee.generate import TRAITS_ANNOTATION
from tests.referee.generate_devices import MAY_END_IN_ERROR, NEVER_QUEUED
from tests.support.waiting import eventually

_READ_BY_SCHEDULER = [Kind.NAMESPACE, Kind.NODE, Kind.POD, *sorted(STORAGE_KINDS | DEVICE_KINDS)]
_WAVES = {
    "Namespace": 0,
    "PriorityClass": 0,
    "RuntimeClass": 0,
    "Pod": 2,
    "PersistentVolumeClaim": 3,
    "ResourceClaim": 3,
}
_WRITERS = 8
_UNBOUND = {"fieldSelector": "spec.nodeName=,spec.schedulerName=default-scheduler,status.phase=Pending"}


async def install(api, objects):
    """Bring an API server that has no controllers to the state that the manifests describe."""
    pod_uids = {}

    async def write(queue):
        while queue:
            stored = await _create(api, copy.deepcopy(queue.pop()), pod_uids)
            if stored["kind"] == "Pod":
                pod_uids[key_of(stored)] = stored["metadata"]["uid"]

    for wave in range(4):
        queue = [each for each in objects if _WAVES.get(each["kind"], 1) == wave]
        async with asyncio.TaskGroup() as writers:
            for _ in range(_WRITERS):
                writers.create_task(write(queue))


async def dump(api):
    """All that the scheduler reads, as the server has it."""
    unserved = [Kind.DEVICE_TAINT_RULE] if await server_minor(api) < SERVES_TAINT_RULES else []
    resources = [READERS[kind].resource for kind in _READ_BY_SCHEDULER if kind not in unserved]
    return [
        {"apiVersion": resource.api_version, "kind": resource.kind, **item}
        for resource in resources
        for item in (await api.get(resource.path()))["items"]
    ]


async def feasible_nodes(plane, api, timeout=200):
    """By `namespace/name`, for each unbound pod of the default scheduler that it has not tried before.

    The plane must have no scheduler running, and is left with none.
    """
    listed = await api.get(PODS.path(), _UNBOUND)
    pods = [pod for pod in listed["items"] if not last_attempt(pod)]
    never_preempt = all(pod["spec"].get("preemptionPolicy") == "Never" for pod in listed["items"])
    async with _extender() as (url, shown), asyncio.timeout(timeout):
        await plane.start_scheduler(configuration(url, never_preempt))
        try:
            awaited = {key_of(pod) for pod in pods if _will_be_tried(pod)}
            await _until_tried(api, awaited, listed["metadata"]["resourceVersion"], timeout)
        finally:
            plane.stop_scheduler()
    return {key_of(pod): shown[key_of(pod)] for pod in pods}


def key_of(item):
    metadata = item["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if "namespace" in metadata else metadata["name"]


async def _create(api, wanted, pod_uids):
    metadata = wanted["metadata"]
    for owner in metadata.get("ownerReferences", ()):
        if "uid" not in owner:
            owner["uid"] = pod_uids[f"{metadata['namespace']}/{owner['name']}"]
    if terminating := metadata.pop("deletionTimestamp", None):
        metadata["finalizers"] = ["example.com/linger"]

    async def admitted():
        try:
            return await manifests.create(api, wanted)
        except Forbidden as error:  # Admission has yet to hear of a new PriorityClass.
            raise AssertionError(error) from error

    [stored] = await eventually(admitted)
    if terminating:
        await api.delete(manifests.resource_of(wanted).path(metadata.get("namespace", ""), metadata["name"]))
    return stored


async def _until_tried(api, awaited, since, timeout):
    """A pod that fits nowhere never reaches the extender, but every attempt ends in a condition."""
    watch = _UNBOUND | {"watch": "true", "resourceVersion": since}
    async with api.stream(PODS.path(), watch, timeout) as chunks:
        unfinished = b""
        while awaited:
            *lines, unfinished = (unfinished + await anext(chunks)).split(b"\n")
            for pod in (json.loads(line)["object"] for line in lines):
                if attempt := last_attempt(pod):
                    # An error is no verdict, and it drops the pod's nomination, which changes others.
                    judged = attempt["reason"] == "Unschedulable" or _traits(pod) in MAY_END_IN_ERROR
                    assert judged, f"{key_of(pod)}: {attempt['message']}"
                    awaited.discard(key_of(pod))


def _traits(pod):
    return pod["metadata"].get("annotations", {}).get(TRAITS_ANNOTATION)


def _will_be_tried(pod):
    gated = pod["spec"].get("schedulingGates") or _traits(pod) == NEVER_QUEUED
    return not gated and "deletionTimestamp" not in pod["metadata"]


def last_attempt(pod):
    for condition in pod["status"].get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition.get("reason") != "SchedulingGated":
            return condition
    return None


@asynccontextmanager
async def _extender():
    shown = defaultdict(set)

    async def refuse_all(request):
        asked = await request.json()
        # A nominated pod is asked about twice: with its own node, then with all.
        shown[key_of(asked["Pod"])].update(asked["NodeNames"])
        return web.json_response({"NodeNames": []})

    async with serving_filter(refuse_all) as url:
        yield url, shown


@asynccontextmanager
async def serving_filter(handler):
    application = web.Application()
    application.router.add_post("/filter", handler)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, LOOPBACK, 0).start()
        yield f"http://{LOOPBACK}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def configuration(url, never_preempt=False):
    """Where no pod may preempt, the plugin stays on, since newer schedulers drop nominations without it."""
    no_preemption = {"postFilter": {"disabled": [{"name": "DynamicResources" if never_preempt else "*"}]}}
    return {
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": "default-scheduler", "plugins": no_preemption}],
        "extenders": [
            {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "60s"}
        ],
        # One attempt is all that is needed of each pod.
        "podInitialBackoffSeconds": 3600,
        "podMaxBackoffSeconds": 3600,
    }
