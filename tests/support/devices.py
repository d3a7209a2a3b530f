"""Manifests for dynamic resource allocation."""

from nodetide.sandbox.cluster_api import CAPACITY_PREFIX
from nodetide.sandbox.manifests import NAMESPACE, manifest

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"


def declaring(count):
    """A group's annotations."""
    return {f"{CAPACITY_PREFIX}dra-driver": DRIVER, f"{CAPACITY_PREFIX}gpu-count": str(count)}


def device_class(name="gpu", selector=f'device.driver == "{DRIVER}"'):
    return manifest(API, "DeviceClass", name, spec={"selectors": [{"cel": {"expression": selector}}]})


def gpus(count, first=0, **fields):
    return [{"name": f"gpu-{n}", **fields} for n in range(first, first + count)]


def resource_slice(node, devices, *, name="", pool="", generation=1, slices=1, driver=DRIVER, **where):
    """`devices` is a list or a number. Without a node, `where` says which nodes reach them."""
    spec = {
        "driver": driver,
        "pool": {"name": pool or node, "generation": generation, "resourceSliceCount": slices},
        "devices": gpus(devices) if isinstance(devices, int) else devices,
    }
    return manifest(API, "ResourceSlice", name or pool or node, spec=spec | (where or {"nodeName": node}))


def ask(count=1, selector="", **fields):
    """`count` is a number or "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    selectors = {"selectors": [{"cel": {"expression": selector}}]} if selector else {}
    return {"deviceClassName": "gpu"} | amount | selectors | fields


def _spec(asks, constraints):
    """A list among the asks is one request with alternatives."""
    requests = [
        {"name": f"r{n}", "firstAvailable": [{"name": f"s{m}"} | one for m, one in enumerate(each)]}
        if isinstance(each, list)
        else {"name": f"r{n}", "exactly": each}
        for n, each in enumerate(asks or [ask()])
    ]
    return {"devices": {"requests": requests, "constraints": list(constraints)}}


def claim_template(name, *asks, constraints=()):
    return manifest(API, "ResourceClaimTemplate", name, NAMESPACE, spec={"spec": _spec(asks, constraints)})


def device_claim(name, *asks, constraints=()):
    return manifest(API, "ResourceClaim", name, NAMESPACE, spec=_spec(asks, constraints))


def allocated(claim, pool, numbers, consumers=(), *, local=True):
    """The claim, holding these devices of a pool that is named after its node if it is `local`."""
    results = [{"request": "r0", "driver": DRIVER, "pool": pool, "device": f"gpu-{n}"} for n in numbers]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pool]}]}
    where = {"nodeSelector": {"nodeSelectorTerms": [term]}} if local else {}
    reserved = [{"resource": "pods", "name": name, "uid": name} for name in consumers]
    return claim | {
        "status": {"allocation": {"devices": {"results": results}} | where, "reservedFor": reserved}
    }


def claiming(template="", *, claim=""):
    """A pod spec's `resourceClaims`."""
    source = {"resourceClaimName": claim} if claim else {"resourceClaimTemplateName": template}
    return {"resourceClaims": [{"name": "gpu"} | source]}
