"""The CapacityQuotas that a what-if is held to, and the ProvisioningRequests that it answers."""

from collections.abc import Iterator

from nodetide.capacity.buffers.objects import POD_TEMPLATES, read_template
from nodetide.capacity.quotas.objects import QUOTAS, quota_of
from nodetide.capacity.requests.consumers import Consumers
from nodetide.capacity.requests.lifecycle import assess
from nodetide.capacity.requests.objects import FAILED, REQUESTS
from nodetide.kube.decode.wire import seconds
from nodetide.model.errors import UserError
from nodetide.model.quotas import InvalidQuota, Quota
from nodetide.model.requests import Request
from nodetide.model.settings import RequestSettings
from nodetide.offline.draft import Draft
from nodetide.offline.inventory import Layers


def quotas_in(layers: Layers, *, of_cluster: bool, of_files: bool) -> Iterator[Quota]:
    """The two switches are the flag as it applies to the quotas of each. Raises UserError."""
    for found, each in layers.each(QUOTAS.kind):
        quota = quota_of(each)
        if not (of_cluster if found.served else of_files):
            layers.warn("CapacityQuotas limit nothing without --capacity-quotas-enabled")
        elif not isinstance(quota, InvalidQuota):
            yield quota
        elif found.uid:
            layers.warn(f"CapacityQuota {found.key} limits nothing: {quota.why}")
        else:
            raise UserError(f"{found.source}: CapacityQuota {found.key}: {quota.why}")


def requests_in(
    draft: Draft, settings: RequestSettings, now: float, *, of_files: bool
) -> tuple[Request, ...]:
    """Oldest first, so those of manifests come last. `of_files` is the flag as it applies to those.

    Raises UserError.
    """
    layers, consumers = draft.layers, Consumers()
    if not layers.every(REQUESTS.kind):
        return ()
    templates = {found.key: each.template for found, each in layers.each(POD_TEMPLATES.kind, read_template)}
    for pod in draft.pods.values():
        consumers.pod_changed(None, pod)

    live: list[tuple[float, str, Request]] = []
    for found, each in layers.each(REQUESTS.kind):
        if not (settings.enabled if found.served else of_files):
            layers.warn("ProvisioningRequests get no room without --enable-provisioning-requests")
            continue
        standing = assess(each, templates.get, consumers.of(found.key), settings, now)
        if standing.request:
            live.append((seconds(each.metadata.creation_timestamp) or now, found.key, standing.request))
        elif standing.ending and standing.ending.type == FAILED:
            layers.warn(f"ProvisioningRequest {found.key} fails. {standing.ending.message}")
        elif not (found.uid or each.is_for(settings.instance)):
            layers.warn(
                f"ProvisioningRequest {found.key} is of a class or instance that another controller serves"
            )
    return tuple(request for *_, request in sorted(live))
