"""Kubernetes quantities, and the units in which resources are counted."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache

from nodetide.model.frozen import FrozenMap

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
EPHEMERAL_STORAGE = "ephemeral-storage"
GPU_RESOURCES = (
    "nvidia.com/gpu",
    "amd.com/gpu",
    "habana.ai/gaudi",
    "gpu.intel.com/xe",
    "microsoft.com/directx",
)

Resources = FrozenMap[str, int]
"""Amounts by resource name, as the scheduler counts them: millicores for CPU, whole units otherwise."""

_LARGEST = 2**63 - 1
_SYNTAX = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?")
_SCALES: dict[str, Fraction] = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num kMGTPE", start=-3)},
    **{f"{prefix}i": Fraction(1024**power) for power, prefix in enumerate("KMGTPE", start=1)},
}

Quantity = str | int | float
"""A quantity as an object spells it. YAML turns an unquoted one into a number."""


@lru_cache(maxsize=4096)
def parse_quantity(text: Quantity) -> Fraction:
    """Returns the exact value. Raises ValueError."""
    match = _SYNTAX.fullmatch(str(text).strip()) if len(str(text)) < 100 else None
    if not match:
        raise ValueError(f"{text!r} is not a quantity such as 500m, 2 or 16Gi")
    number, exponent, suffix = match.groups()
    return Fraction(number) * (Fraction(10) ** int(exponent) if exponent else _SCALES[suffix or " "])


@lru_cache(maxsize=4096)
def to_milli(text: Quantity) -> int:
    """Returns thousandths, rounded up, which is all the precision that the API server keeps."""
    return math.ceil(parse_quantity(text) * 1000)


@lru_cache(maxsize=4096)
def to_nano(text: Quantity) -> int:
    return math.ceil(parse_quantity(text) * 10**9)


def from_milli(amounts: Mapping[str, int]) -> Resources:
    """Round once, after all sums, as the scheduler does. Zero amounts are left out."""
    return FrozenMap(
        (name, min(milli if name == CPU else -(-milli // 1000), _LARGEST))
        for name, milli in sorted(amounts.items())
        if milli > 0
    )


def parse_resources(quantities: Mapping[str, Quantity]) -> Resources:
    """Raises ValueError."""
    return from_milli({name: to_milli(text) for name, text in quantities.items()})


def add_resources(parts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total


def format_amount(resource: str, amount: int) -> str:
    """Writes an amount for people, such as `3.4` cores or `1.5Gi`."""
    if resource == CPU:
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith("hugepages-"):
        for suffix in ("Ti", "Gi", "Mi", "Ki"):
            if abs(amount) >= _SCALES[suffix]:
                return f"{amount / int(_SCALES[suffix]):.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)
