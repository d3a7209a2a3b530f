"""On-demand and spot prices. They are read in the background, since their services may be out of reach."""

import asyncio
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from nodetide.kube.pacing import loop_time
from nodetide.model.prices import parse_price
from nodetide.providers.aws.api import Aws, Reply
from nodetide.providers.aws.instance_types import MachineType
from nodetide.providers.polled.cloud import Misconfigured, Problem
from nodetide.providers.protocol import ProviderError

_ON_DEMAND_LASTS = 86_400.0
_SPOT_LASTS = 900.0
_FAILURE_LASTS = 900.0
_FIRST_WAIT = 5.0
_PRODUCT = {
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}


class Purchase(NamedTuple):
    """What a group's next instance may be."""

    instance_types: tuple[str, ...]
    zones: tuple[str, ...]
    spot_share: float


def purchase_of(group: Reply, machine: MachineType, labels: dict[str, str]) -> Purchase:
    share = float(machine.is_spot or labels.get("eks.amazonaws.com/capacityType") == "SPOT")
    if mix := group.get("MixedInstancesPolicy", {}).get("InstancesDistribution"):
        is_above_base = group["DesiredCapacity"] >= mix.get("OnDemandBaseCapacity", 0)
        share = is_above_base * (1 - mix.get("OnDemandPercentageAboveBaseCapacity", 100) / 100)
    return Purchase(machine.alternatives, tuple(group.get("AvailabilityZones", ())), share)


class PriceBook:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._on_demand: dict[str, float] = {}
        self._spot: dict[tuple[str, str], float] = {}
        self._due: dict[tuple[str, bool], float] = {}
        """By instance type, and whether it is the spot price: when to ask again."""
        self._problems: dict[bool, Problem] = {}
        self._reading: asyncio.Task[None] | None = None

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(self._problems.values())

    def of(self, purchase: Purchase) -> float | None:
        """AWS chooses the type and the zone, so the dearest counts."""
        types, zones, share = purchase
        on_demand = [self._on_demand[each] for each in types if each in self._on_demand]
        spot = [self._spot[each, zone] for each in types for zone in zones if (each, zone) in self._spot]
        if (share < 1 and not on_demand) or (share > 0 and not spot):
            return None
        return share * max(spot, default=0) + (1 - share) * max(on_demand, default=0)

    async def follow(self, purchases: Iterable[Purchase]) -> None:
        """Starts to read the prices that are due. Only the first time does it wait for them, briefly."""
        wanted = {
            (name, is_spot)
            for each in purchases
            for name in each.instance_types
            for is_spot, share in ((False, 1 - each.spot_share), (True, each.spot_share))
            if share and self._due.get((name, is_spot), 0) <= loop_time()
        }
        if wanted and (self._reading is None or self._reading.done()):
            wait, self._reading = 0 if self._reading else _FIRST_WAIT, asyncio.create_task(self._read(wanted))
            await asyncio.wait([self._reading], timeout=wait)

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read(self, wanted: set[tuple[str, bool]]) -> None:
        for is_spot, read, lasts in (
            (True, self._read_spot, _SPOT_LASTS),
            (False, self._read_on_demand, _ON_DEMAND_LASTS),
        ):
            if not (names := sorted(name for name, spot in wanted if spot == is_spot)):
                continue
            try:
                await read(names)
                self._problems.pop(is_spot, None)
            except ProviderError as error:
                cause = error.cause if isinstance(error, Misconfigured) else str(error)
                fix = error.fix if isinstance(error, Misconfigured) else "give them in a price list"
                kind, lasts = "spot" if is_spot else "on-demand", _FAILURE_LASTS
                self._problems[is_spot] = Problem(
                    f"{kind} prices cannot be read: {cause}", fix, is_fault=False
                )
            self._due |= {(name, is_spot): loop_time() + lasts for name in names}

    async def _read_spot(self, names: list[str]) -> None:
        history = await self._aws.pages(
            "ec2:DescribeSpotPriceHistory",
            "SpotPriceHistory",
            InstanceTypes=names,
            ProductDescriptions=["Linux/UNIX"],
            StartTime=datetime.now(UTC),
        )
        for each in sorted(history, key=lambda each: str(each.get("Timestamp"))):
            with suppress(KeyError, ValueError):
                self._spot[each["InstanceType"], each["AvailabilityZone"]] = parse_price(each["SpotPrice"])

    async def _read_on_demand(self, names: list[str]) -> None:
        for name in names:
            tenancy = "Dedicated" if ".metal" in name else "Shared"
            terms = _PRODUCT | {"regionCode": self._aws.region, "instanceType": name, "tenancy": tenancy}
            filters = [{"Type": "TERM_MATCH", "Field": key, "Value": value} for key, value in terms.items()]
            reply = await self._aws.call("pricing:GetProducts", ServiceCode="AmazonEC2", Filters=filters)
            if prices := [price for text in reply.get("PriceList", ()) for price in _hourly_prices(text)]:
                self._on_demand[name] = min(prices)


def _hourly_prices(product: str) -> Iterator[float]:
    with suppress(KeyError, ValueError):
        for term in json.loads(product)["terms"]["OnDemand"].values():
            for dimension in term["priceDimensions"].values():
                with suppress(ValueError):
                    yield from map(parse_price, dimension["pricePerUnit"].values())
