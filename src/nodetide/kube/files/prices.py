"""The price list, from a file or a ConfigMap. docs/cost.md has the format."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw

from nodetide.kube.files import limits
from nodetide.kube.files.objects import documents
from nodetide.kube.files.sources import read_sources
from nodetide.model.errors import UserError, quoted
from nodetide.model.prices import ON_DEMAND, SPOT, Offering, PriceList, parse_price

KEY = "prices"
VERSION = 1

_MOST_BYTES = 8 * 2**20
_MOST_FAULTS = 10
_CAPACITY_TYPES = {"": "", "spot": SPOT, "ondemand": ON_DEMAND}


class _Entry(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    instance_type: str | int
    hourly: float | str
    zone: str | int | None = None
    capacity_type: str | None = None


class _Document(msgspec.Struct):
    prices: list[Raw] | None = None
    version: float | str = VERSION
    data: dict[str, str] | None = None
    """A ConfigMap has the list in here."""


def read_price_file(path: str) -> str:
    """Raises UserError."""
    return "\n---\n".join(text.decode() for _, text in read_sources([path]))


def text_in_config_map(raw: Raw) -> str:
    return (msgspec.json.decode(raw, type=_Document).data or {}).get(KEY, "")


def parse_price_list(text: str, source: str) -> PriceList:
    """A bad entry is left out, with a fault. Raises UserError where the whole cannot be read."""
    prices, faults, disputed = dict[Offering, float](), list[str](), set[Offering]()
    try:
        entries = list(_entries(text))
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{source}: {limits.TOO_DEEP if isinstance(error, RecursionError) else error}"
        ) from error
    if not entries:
        raise UserError(f"{source}: it has no prices; list them under `{KEY}`")
    for number, raw in enumerate(entries, start=1):
        try:
            offering, price = _priced(msgspec.json.decode(raw, type=_Entry))
            if prices.setdefault(offering, price) != price:
                disputed.add(offering)
                raise ValueError(f"{quoted(offering.instance_type)} has another price already; remove one")
        except ValueError as error:
            faults.append(f"{source}: price {number} is ignored: {error}")
    if len(faults) > _MOST_FAULTS:
        faults[_MOST_FAULTS:] = [f"{source}: {len(faults) - _MOST_FAULTS:,} more prices are ignored"]
    return PriceList({key: price for key, price in prices.items() if key not in disputed}, tuple(faults))


def _entries(text: str) -> Iterator[Raw]:
    if len(text) > _MOST_BYTES:
        raise ValueError(f"it is larger than {_MOST_BYTES // 2**20} MiB; list only the types that you use")
    for _, raw in documents(text.encode()):
        found = msgspec.json.decode(raw, type=_Document | list[Raw] | None) or []
        if isinstance(found, list):
            yield from found
        elif found.version not in (VERSION, str(VERSION)):
            raise ValueError(
                f"it has version {found.version}, and this release reads {VERSION}; upgrade Nodetide"
            )
        else:
            yield from _entries(found.data.get(KEY, "")) if found.data else found.prices or ()


def _priced(entry: _Entry) -> tuple[Offering, float]:
    capacity_type = (entry.capacity_type or "").strip().lower().replace("-", "").replace("_", "")
    if capacity_type not in _CAPACITY_TYPES:
        raise ValueError(f"capacityType is {quoted(str(entry.capacity_type))}; use {ON_DEMAND} or {SPOT}")
    if not (instance_type := str(entry.instance_type).strip()):
        raise ValueError("instanceType is empty; give the value of the nodes' instance-type label")
    try:
        price = parse_price(str(entry.hourly))
    except ValueError as error:
        raise ValueError(f"hourly is {quoted(str(entry.hourly))}; {error}") from None
    zone = "" if entry.zone is None else str(entry.zone).strip()
    return Offering(instance_type, zone, _CAPACITY_TYPES[capacity_type]), price
