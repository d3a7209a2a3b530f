"""Cluster API objects as plain JSON, for tests with and without a server."""

import json

from nodetide.model.frozen import FrozenMap
from nodetide.model.node import Node
from nodetide.providers.clusterapi.decoding import decode_infrastructure, decode_machine, decode_scalable
from nodetide.providers.clusterapi.listing import Lister, Objects
from nodetide.providers.clusterapi.names import Keys
from nodetide.providers.clusterapi.settings import ClusterApiSettings, parse_discovery_spec
from nodetide.sandbox.cluster_api import ClusterApi
from nodetide.sandbox.node_groups import node_group

V1BETA1, V1BETA2 = ClusterApi("v1beta1"), ClusterApi("v1beta2")
KEYS = Keys("cluster.x-k8s.io")
REVISION = "machinedeployment.clusters.x-k8s.io/revision"
MD = "MachineDeployment/default/md"


def settings(*specs, **options):
    return ClusterApiSettings(tuple(parse_discovery_spec(f"clusterapi:{spec}") for spec in specs), **options)


def owned_by(owner):
    metadata = owner["metadata"]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"]}
    return [{**reference, "uid": metadata.get("uid", "none"), "controller": True}]


def machine_set(deployment, revision=1, replicas=None):
    spec = json.loads(json.dumps(deployment["spec"]))
    return {
        "apiVersion": deployment["apiVersion"],
        "kind": "MachineSet",
        "metadata": {
            "name": f"{deployment['metadata']['name']}-set{revision}",
            "namespace": deployment["metadata"]["namespace"],
            "labels": spec["template"]["metadata"]["labels"],
            "annotations": {**deployment["metadata"].get("annotations", {}), REVISION: str(revision)},
            "ownerReferences": owned_by(deployment),
        },
        "spec": spec if replicas is None else {**spec, "replicas": replicas},
    }


def machine(owner, name, *, registered=True, provider_id=None, status=None, **metadata):
    template = owner["spec"]["template"]
    if provider_id is None:
        provider_id = f"test://{name}" if registered else ""
    return {
        "apiVersion": owner["apiVersion"],
        "kind": "Machine",
        "metadata": {
            "name": name,
            "namespace": owner["metadata"]["namespace"],
            "labels": template["metadata"]["labels"],
            "ownerReferences": owned_by(owner),
            "finalizers": ["machine.cluster.x-k8s.io/test"],
            **metadata,
        },
        "spec": {**template["spec"], **({"providerID": provider_id} if provider_id else {})},
        "status": {**({"nodeRef": {"name": name}} if registered else {}), **(status or {})},
    }


def deployment(name="md", machines="", capi=V1BETA2, **options):
    """The infrastructure template, the deployment, its set, and a running Machine for each letter."""
    infrastructure, group = node_group(capi, name, **{"replicas": len(machines), **options})
    owned = machine_set(group)
    return [infrastructure, group, owned, *(machine(owned, letter) for letter in machines)]


def node(name, provider_id=None, **annotations):
    return Node(
        name,
        provider_id=f"test://{name}" if provider_id is None else provider_id,
        annotations=FrozenMap({getattr(KEYS, key): value for key, value in annotations.items()}),
    )


def nodes(*items):
    return {(one := node(item) if isinstance(item, str) else item).name: one for item in items}


def decoded(documents, keys=KEYS, **fields):
    scalables, machines, templates = [], [], {}
    for document in documents:
        raw = json.dumps(document).encode()
        if document["kind"] == "Machine":
            machines.append(decode_machine(raw, keys))
        elif document["kind"].startswith("Machine"):
            scalables.append(decode_scalable(raw, keys))
        else:
            templates[document["metadata"]["name"]] = decode_infrastructure(raw)
    refs = [ref for one in scalables if not isinstance(ref := one.template.infrastructure, str)]
    infrastructure = {ref: templates[ref.name] for ref in refs if ref.name in templates}
    return Objects(scalables, machines, **{"infrastructure": infrastructure, **fields})


def listed(documents, present=(), using=None, **fields):
    using = using or settings("clusterName=sandbox")
    return Lister(using).listing(decoded(documents, Keys(using.group), **fields), nodes(*present))


def states(group):
    return {instance.id.rpartition("/")[2]: instance.state.name for instance in group.instances}


def messages(listing):
    return "\n".join(problem.message for problem in listing.problems)
