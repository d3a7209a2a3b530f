"""OpenShift's Machine API: its objects, and a stand-in for its controllers."""

import asyncio
import itertools
from contextlib import asynccontextmanager, suppress

from nodetide.kube.errors import ApiError, Conflict
from nodetide.kube.resources import NODES
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import ClusterApi, install_definitions

API = ClusterApi("v1beta1", "machine.openshift.io")
NAMESPACE = "openshift-machine-api"
SIZE = {"vCPU": "4", "memoryMb": "16384", "GPU": "0"}
FAILED = {"phase": "Failed", "errorReason": "InvalidConfiguration", "errorMessage": "no such image"}


def machine_set(name="workers", replicas=0, *, stated=SIZE, **spec):
    """`stated` are its annotations, without their prefix, and `spec` is its Machines'."""
    bounds = {f"cluster-api-autoscaler-node-group-{end}-size": n for end, n in (("min", "0"), ("max", "9"))}
    labels = {API.key("cluster-api-machineset"): name}
    template = {"metadata": {"labels": labels}, "spec": {"providerSpec": {"value": {}}, **spec}}
    return manifests.manifest(
        API.machine_sets.api_version,
        "MachineSet",
        name,
        NAMESPACE,
        annotations={
            API.key(key) if "/" not in key else key: text for key, text in (bounds | stated).items()
        },
        spec={"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    )


def machine(owner, name, status=None, annotations=None):
    """It is running unless `status` says otherwise."""
    template, metadata = owner["spec"]["template"], owner["metadata"]
    made = manifests.manifest(
        owner["apiVersion"],
        "Machine",
        name,
        NAMESPACE,
        template["metadata"]["labels"],
        annotations,
        spec=template["spec"] | ({} if status else {"providerID": f"cloud:///{name}"}),
        status=status or {"phase": "Running", "nodeRef": {"name": name}},
    )
    reference = {"apiVersion": owner["apiVersion"], "kind": "MachineSet", "name": metadata["name"]}
    made["metadata"]["ownerReferences"] = [
        reference | {"uid": metadata.get("uid", "none"), "controller": True}
    ]
    return made


class Controllers:
    """Where the real one may delete either a failed Machine or a marked one, this takes the failed one."""

    def __init__(self, api):
        self.api = api
        self.failing = set()
        """The names of the sets whose new Machines fail."""
        self.deleted = []
        self._serial = itertools.count()

    @asynccontextmanager
    async def running(self):
        kinds = [
            each for each in API.definitions() if each["spec"]["names"]["kind"] in ("MachineSet", "Machine")
        ]
        with suppress(Conflict):  # They outlast a test.
            await install_definitions(self.api, kinds)
        await manifests.create(self.api, manifests.namespace(NAMESPACE))
        task = asyncio.create_task(self._run())
        yield self
        task.cancel()
        await asyncio.wait([task])

    async def add(self, wanted):
        await self.api.create(API.machine_sets.path(NAMESPACE), wanted)

    async def machines(self, name):
        params = {"labelSelector": f"{API.key('cluster-api-machineset')}={name}"}
        return (await self.api.get(API.machines.path(NAMESPACE), params))["items"]

    async def _run(self):
        while True:
            with suppress(ApiError):
                for each in (await self.api.get(API.machine_sets.path(NAMESPACE)))["items"]:
                    await self._reconcile(each)
            await asyncio.sleep(0.1)

    async def _reconcile(self, owner):
        machines, replicas = await self.machines(owner["metadata"]["name"]), owner["spec"]["replicas"]
        for _ in range(replicas - len(machines)):
            await self._create(owner)
        for each in sorted(machines, key=_will_to_stay, reverse=True)[replicas:]:
            self.deleted.append(name := each["metadata"]["name"])
            await self.api.delete(API.machines.path(NAMESPACE, name))
            await self.api.delete(NODES.path(name=name))

    async def _create(self, owner):
        fails, name = owner["metadata"]["name"] in self.failing, f"machine-{next(self._serial)}"
        made = machine(owner, name, FAILED if fails else None)
        await self.api.create(API.machines.path(NAMESPACE), made)
        if not fails:
            labels, link = made["spec"].get("metadata", {}).get("labels"), f"{NAMESPACE}/{name}"
            node = manifests.node(
                name, labels=labels, annotations={API.key("machine"): link}, provider_id=f"cloud://{name}"
            )
            await manifests.create(self.api, node)
        await self.api.patch(API.machines.path(NAMESPACE, name, "status"), {"status": made["status"]})


def _will_to_stay(each):
    is_marked = bool(each["metadata"].get("annotations", {}).get(API.key("delete-machine")))
    return "errorReason" not in each.get("status", {}), not is_marked
