"""Each group's price: its own, else the price list's, else the provider's, else an estimate."""

from collections.abc import Mapping

from nodetide.model.health import GroupHealth
from nodetide.model.node import INSTANCE_TYPE, Node
from nodetide.model.prices import WEIGHTS, Price, PriceList, Prices, PriceSource, worth
from nodetide.model.quantity import GPU_RESOURCES
from nodetide.planning.state.template_diff import device_counts

_LEAST_WEIGHT = 1e-3
_PREPAID = 0.01
"""A price under this share of a node's weight says nothing of what other nodes cost."""


def group_prices(groups: Mapping[str, GroupHealth], listed: PriceList, rates: Mapping[str, float]) -> Prices:
    """`rates` are the provider's, if it has any.

    A group without a price is taken to be as dear for its size as the dearest that has one, so that leaving
    a price out never makes a group the favourite.
    """
    known = {key: price for key, each in groups.items() if (price := _stated(each, listed))}
    weights = {key: weight_of(each.template.node) for key, each in groups.items() if each.template}
    ratios = [known[key].hourly / weight for key, weight in weights.items() if key in known]
    ratios = [each for each in ratios if each > _PREPAID] or [1.0]
    dearest, cheapest = max(ratios), min(ratios)
    estimates = {key: Price(weight * dearest, PriceSource.ESTIMATE) for key, weight in weights.items()}
    return Prices(estimates | known, {name: rate * cheapest for name, rate in WEIGHTS.items()} | dict(rates))


def faults_of(listed: PriceList, groups: Mapping[str, GroupHealth]) -> tuple[str, ...]:
    templates = [each.template for each in groups.values() if each.template] if listed.prices else []
    if templates and not any(listed.of(each.node.labels) for each in templates):
        return (
            *listed.faults,
            f"the price list matches no group; declare the label {INSTANCE_TYPE} of their nodes",
        )
    return listed.faults


def weight_of(node: Node) -> float:
    amounts = node.allocatable | node.capacity | {node.gpu_resource or GPU_RESOURCES[0]: gpus_of(node)}
    return max(worth(amounts), _LEAST_WEIGHT)


def gpus_of(node: Node) -> int:
    """Where no device plugin counts them, they are the devices of any driver with `gpu` in its name."""
    if node.gpu_resource:
        return node.allocatable[node.gpu_resource]
    return (
        sum(count for driver, count in device_counts(node).items() if "gpu" in driver) if node.slices else 0
    )


def _stated(health: GroupHealth, listed: PriceList) -> Price | None:
    group, template = health.group, health.template
    for source, hourly in (
        (PriceSource.GROUP, group.price),
        (PriceSource.LIST, listed.of(template.node.labels) if template and listed.prices else None),
        (PriceSource.PROVIDER, group.quoted_price),
    ):
        if hourly:
            return Price(hourly, source)
    return None
