"""CapacityBuffers, and a custom kind with a scale subresource for them to follow."""

from nodetide.capacity.buffers.objects import BUFFERS, POD_TEMPLATES
from nodetide.kube.resources import Resource
from nodetide.sandbox import manifests
from tests.support.batch import definition
from tests.support.waiting import eventually

CONTROLLER = "--capacity-buffer-controller-enabled"
INJECTION = "--capacity-buffer-pod-injection-enabled"
WIDGETS = Resource("example.com/v1", "widgets", "Widget")


def buffer_definition(source="own"):
    return definition("capacitybuffers", source)


def widget_definition():
    scale = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    }
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}, "scale": scale},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    names = {"kind": WIDGETS.kind, "plural": WIDGETS.plural}
    spec = {"group": WIDGETS.group, "scope": "Namespaced", "names": names, "versions": [version]}
    return manifests.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", str(WIDGETS), spec=spec)


def widget(name, replicas, selector=None):
    status = {"replicas": replicas, "selector": f"app={name}" if selector is None else selector}
    fields = {"spec": {"replicas": replicas}, "status": status}
    return manifests.manifest(WIDGETS.api_version, WIDGETS.kind, name, "default", **fields)


async def scale_widget(api, name, replicas):
    await api.patch(WIDGETS.path("default", name, "status"), {"status": {"replicas": replicas}})


def buffer(name, **spec):
    return manifests.manifest(BUFFERS.api_version, BUFFERS.kind, name, "default", spec=spec)


def following(name, resource, target, **spec):
    return buffer(
        name, scalableRef={"apiGroup": resource.group, "kind": resource.kind, "name": target}, **spec
    )


def pod_template(name, **template):
    return manifests.manifest(
        "v1", "PodTemplate", name, "default", template=manifests.pod_template(**template)
    )


def fixed(name, replicas, **template):
    """A template and a buffer of so many of its pods."""
    return pod_template(name, **template), buffer(name, podTemplateRef={"name": name}, replicas=replicas)


def grant(user, name, *rules):
    """Each rule is an API group, its resources and the verbs, the last two separated by spaces."""
    rbac = "rbac.authorization.k8s.io"
    listed = [
        {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
        for group, resources, verbs in rules
    ]
    subjects = [{"apiGroup": rbac, "kind": "User", "name": user}]
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": name}
    return (
        manifests.manifest(f"{rbac}/v1", "ClusterRole", name, rules=listed),
        manifests.manifest(f"{rbac}/v1", "ClusterRoleBinding", name, subjects=subjects, roleRef=role),
    )


class BufferProbe:
    """Reads and changes the buffers of the default namespace."""

    def __init__(self, api):
        self._api = api

    async def status(self, name):
        return (await self._api.get(BUFFERS.path("default", name))).get("status", {})

    async def managed(self, name):
        return await self._api.get(POD_TEMPLATES.path("default", f"capacitybuffer-{name}-pod-template"))

    async def change(self, name, **spec):
        await self._api.patch(BUFFERS.path("default", name), {"spec": spec})

    async def set_status(self, name, **status):
        await self._api.patch(BUFFERS.path("default", name, "status"), {"status": status})

    async def delete(self, name):
        await self._api.delete(BUFFERS.path("default", name))

    async def reaches(self, name, replicas):
        async def count():
            return (await self.status(name)).get("replicas")

        await eventually(count, equals=replicas)

    async def condition(self, name, kind, status, containing=""):
        """Wait for it, and return it."""

        async def found():
            conditions = (await self.status(name)).get("conditions", ())
            matching = [each for each in conditions if (each["type"], each["status"]) == (kind, status)]
            assert matching, conditions
            assert containing in matching[0]["message"], matching
            return matching[0]

        return await eventually(found)

    async def not_ready(self, name, cause):
        return await self.condition(name, "ReadyForProvisioning", "False", cause)
