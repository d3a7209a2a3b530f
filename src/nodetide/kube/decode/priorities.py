"""The priority expander's ConfigMap."""

import yaml
from msgspec import Raw
from msgspec.json import decode

from nodetide.kube.decode.wire import Identity, Wire
from nodetide.model.groups import Priorities
from nodetide.model.patterns import Pattern

CONFIG_MAP = "cluster-autoscaler-priority-expander"

_MOST_CHARACTERS = 200_000
_MOST_PATTERNS = 5000
_MOST_INSTRUCTIONS = 1_000_000
"""Over all compiled patterns. One that spells out a group's id has about 60."""
_LONGEST_FAULT = 300


class _ConfigMap(Wire):
    metadata: Identity
    data: dict[str, str] | None = None


def decode_priorities(raw: Raw) -> Priorities:
    found = decode(raw, type=_ConfigMap)
    text, uid = (found.data or {}).get("priorities", ""), found.metadata.uid
    try:
        return Priorities(_tiers(text), uid=uid)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())[:_LONGEST_FAULT]
        return Priorities(fault=f'key "priorities": {cause}', uid=uid)


def _tiers(text: str) -> tuple[tuple[int, tuple[Pattern, ...]], ...]:
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(f"it has over {_MOST_CHARACTERS:,} characters; use fewer, wider patterns")
    listed = yaml.load(text, yaml.BaseLoader)  # Every scalar stays a string.
    if not isinstance(listed, dict) or not listed:
        raise ValueError("it is not a map from a number to a list of patterns")
    tiers, patterns, instructions = [], 0, 0
    for number, sources in listed.items():
        if sources != "" and not (isinstance(sources, list) and all(isinstance(s, str) for s in sources)):
            raise ValueError("each number needs a list of patterns")
        tier = []
        for source in sources:
            tier.append(_compile(source))
            patterns, instructions = patterns + 1, instructions + tier[-1].size
            if patterns > _MOST_PATTERNS or instructions > _MOST_INSTRUCTIONS:
                raise ValueError("its patterns are too many or too large; use fewer, simpler ones")
        tiers.append((int(number), tuple(tier)))
    return tuple(tiers)


def _compile(source: str) -> Pattern:
    try:
        return Pattern(source)
    except ValueError as error:
        raise ValueError(f"pattern {source[:80]!r}: {error}") from error
