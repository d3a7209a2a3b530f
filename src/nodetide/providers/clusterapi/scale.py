"""Writes to a group's `/scale`, by whichever verb the role grants.

Upstream wrote it with `update` until 1.33 and with `patch` since, and a role may grant only one of them.
"""

import re

from nodetide.kube.client import MERGE_PATCH, ApiClient, Json, Params
from nodetide.kube.codec import version_of
from nodetide.kube.errors import Forbidden
from nodetide.kube.resources import Resource
from nodetide.providers.clusterapi.names import FIELD_MANAGER

_FENCE_MANAGER = f"{FIELD_MANAGER}-fence-"
_APPLY_PATCH = "application/apply-patch+yaml"
# The server words an authoriser's refusal so. A refusal by admission would meet the other verb as well.
_VERB_DENIED = re.compile(r"\bcannot (patch|update) resource\b")


class ScaleWriter:
    """Each write holds only if the group is still at the resource version in `metadata`."""

    def __init__(self, client: ApiClient) -> None:
        self._client = client
        self._by_update: set[tuple[str, str]] = set()
        """The kinds and namespaces for which `update` is tried first."""

    async def write(self, resource: Resource, metadata: Json, replicas: int, params: Params) -> str:
        """Return the group's new resource version."""
        return await self._send(
            resource, metadata, replicas, {"fieldManager": FIELD_MANAGER, **params}, MERGE_PATCH
        )

    async def fence(self, resource: Resource, group: Json, replicas: int) -> str:
        """Move the group's resource version, so that no lowering still on its way can land.

        A write that changes nothing is not stored, so the count gains a new field manager. The server
        drops that manager when the count next changes. Returns the new version, or an empty string where the
        role allows no such write.
        """
        metadata = group["metadata"]
        version = metadata["resourceVersion"]
        manager = _FENCE_MANAGER + version
        try:
            moved = await self._send(resource, metadata, replicas, {"fieldManager": manager}, _APPLY_PATCH)
        except Forbidden:
            return str(version)  # A lowering would be refused as well.
        if moved != version:
            return moved
        # An update of `/scale` cannot add a manager. Upstream's roles also grant one of the group itself.
        path = resource.path(metadata["namespace"], metadata["name"])
        try:
            reply = await self._client.request(
                "PUT", path, params={"fieldManager": FIELD_MANAGER}, body=_with_manager(group, manager)
            )
        except Forbidden:
            return ""
        moved = version_of(reply)
        return moved if moved != version else ""

    async def _send(
        self, resource: Resource, metadata: Json, replicas: int, params: Params, patch_type: str
    ) -> str:
        path = resource.path(metadata["namespace"], metadata["name"], "scale")
        body = {
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "metadata": {key: metadata[key] for key in ("name", "namespace", "resourceVersion")},
            "spec": {"replicas": replicas},
        }
        scope = (resource.kind, metadata["namespace"])
        for method in ("PUT", "PATCH") if scope in self._by_update else ("PATCH", "PUT"):
            headers = {"Content-Type": patch_type} if method == "PATCH" else None
            try:
                reply = await self._client.request(method, path, params=params, body=body, headers=headers)
            except Forbidden as error:
                if not _VERB_DENIED.search(str(error)):
                    raise
                denial = error
            else:
                (self._by_update.add if method == "PUT" else self._by_update.discard)(scope)
                return version_of(reply)
        raise Forbidden(_VERB_DENIED.sub("cannot patch or update resource", str(denial)), denial.status)


def _with_manager(group: Json, manager: str) -> Json:
    entry = {
        "manager": manager,
        "operation": "Update",
        "apiVersion": group["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:spec": {"f:replicas": {}}},
    }
    entries = group["metadata"].get("managedFields", ())
    others = [each for each in entries if not each.get("manager", "").startswith(_FENCE_MANAGER)]
    return {**group, "metadata": {**group["metadata"], "managedFields": [*others, entry]}}
