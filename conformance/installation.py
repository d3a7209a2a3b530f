"""The CRDs and webhook configurations that Cluster API publishes, pointed at a manager on loopback."""

import copy
import functools

import yaml

from conformance.builds import CLUSTER_API
from nodetide.kube.client import Json

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def definitions(url: str, authority: str) -> list[Json]:
    """`authority` is the base64 of the certificate that signed the manager's."""
    (listing,) = _read("crd/kustomization.yaml")
    patches = [_read(f"crd/{patch['path']}")[0] for patch in listing["patches"]]
    conversions = {patch["metadata"]["name"]: patch["spec"]["conversion"] for patch in patches}
    found = [_read(f"crd/{path}")[0] for path in listing["resources"]]
    for each in found:
        if conversion := conversions.get(each["metadata"]["name"]):
            redirect(conversion["webhook"], url, authority)
            each["spec"]["conversion"] = conversion
    return found


def webhook_configurations(url: str, authority: str) -> list[Json]:
    configurations = _read("webhook/manifests.yaml")
    for each in configurations:
        for webhook in each["webhooks"]:
            redirect(webhook, url, authority)
    return configurations


def redirect(webhook: Json, url: str, authority: str) -> None:
    webhook["clientConfig"] = {"url": url + webhook["clientConfig"]["service"]["path"], "caBundle": authority}


def _read(path: str) -> list[Json]:
    return copy.deepcopy(_parsed(path))


@functools.cache
def _parsed(path: str) -> list[Json]:
    return list(yaml.load_all((CLUSTER_API.source / "core" / "config" / path).read_text(), _LOADER))
