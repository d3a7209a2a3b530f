"""The AWS provider as the registry offers it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing
from functools import partial

from nodetide.model.errors import needing_extra
from nodetide.model.groups import GroupKeys
from nodetide.providers.aws.settings import Selection, parse_selection
from nodetide.providers.aws.tags import PREFIX
from nodetide.providers.polled.cloud import Cloud
from nodetide.providers.polled.plugin import PolledPlugin
from nodetide.providers.registry import Plugin, ProviderFlags

_KEYS = GroupKeys(
    min_size="MinSize",
    max_size="MaxSize",
    membership="tag its Auto Scaling group for --node-group-auto-discovery, or name it in --nodes",
    labels=f"the tags under {PREFIX}",
    max_pods=f"the tag {PREFIX}resources/pods",
    per_group_labels=(
        "alpha.eksctl.io/instance-id",
        "alpha.eksctl.io/nodegroup-name",
        "eks.amazonaws.com/nodegroup",
        "k8s.amazonaws.com/eniConfig",
        "lifecycle",
        "nodegroup-name",
        "topology.ebs.csi.aws.com/zone",
        "topology.k8s.aws/zone-id",
    ),
)


def configure(flags: ProviderFlags, environ: Mapping[str, str]) -> Plugin:
    selection = parse_selection(flags.nodes, flags.discovery)
    by_price = not {"cheapest", "price"}.isdisjoint(flags.settings.scale_up.expanders)
    return PolledPlugin("aws", partial(_open, selection, flags.cloud_config, environ, by_price), _KEYS)


@asynccontextmanager
async def _open(
    selection: Selection, cloud_config: str, environ: Mapping[str, str], by_price: bool
) -> AsyncIterator[Cloud]:
    """Existing roles may not read prices, so they are read only for an expander that goes by them."""
    with needing_extra("aws"):
        from nodetide.providers.aws.api import Aws
        from nodetide.providers.aws.cloud import AwsCloud
        from nodetide.providers.aws.prices import PriceBook
    with closing(Aws(cloud_config, environ)) as aws, closing(PriceBook(aws)) as prices:
        yield AwsCloud(aws, selection, prices if by_price else None)
