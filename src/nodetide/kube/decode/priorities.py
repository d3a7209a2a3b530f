"""The priority expander's ConfigMap."""

import re

import yaml
from msgspec import Raw
from msgspec.json import decode

from nodetide.kube.decode.wire import Identity, Wire
from nodetide.model.priorities import Priorities

CONFIG_MAP = "cluster-autoscaler-priority-expander"

_POSIX_CLASSES = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:word:]": r"\w",
    "[:xdigit:]": "0-9A-Fa-f",
}


class _ConfigMap(Wire):
    metadata: Identity
    data: dict[str, str] | None = None


def decode_priorities(raw: Raw) -> Priorities:
    found = decode(raw, type=_ConfigMap)
    text, uid = (found.data or {}).get("priorities", ""), found.metadata.uid
    try:
        tiers = yaml.load(text, yaml.BaseLoader)  # Every scalar stays a string.
        if not isinstance(tiers, dict) or not tiers:
            raise ValueError("it is not a map from a number to a list of patterns")
        return Priorities(
            tuple((int(number), _compile(patterns)) for number, patterns in tiers.items()), uid=uid
        )
    except (yaml.YAMLError, ValueError, re.error, RecursionError) as error:
        return Priorities(fault=f'key "priorities": {" ".join(str(error).split())}', uid=uid)


def _compile(patterns: object) -> tuple[re.Pattern[str], ...]:
    if patterns == "":
        return ()
    if not isinstance(patterns, list) or not all(isinstance(pattern, str) for pattern in patterns):
        raise ValueError("each number needs a list of patterns")
    return tuple(re.compile(_from_re2(pattern)) for pattern in patterns)


def _from_re2(pattern: str) -> str:
    """Respell what RE2 has and Python writes otherwise."""
    for name, members in _POSIX_CLASSES.items():
        pattern = pattern.replace(name, members)
    pattern = re.sub(r"\\Q(.*?)(?:\\E|$)", lambda quoted: re.escape(quoted[1]), pattern)
    return re.sub(r"\\(.)", lambda escape: r"\Z" if escape[1] == "z" else escape[0], pattern)
