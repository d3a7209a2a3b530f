"""The CapacityQuotas that a what-if is held to."""

from collections.abc import Iterator

from nodetide.capacity.quotas.objects import QUOTAS, quota_of
from nodetide.model.errors import UserError
from nodetide.model.quotas import InvalidQuota, Quota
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
