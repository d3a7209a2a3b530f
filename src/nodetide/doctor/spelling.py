"""Telling a misspelt key from one that belongs to another program."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher

_CLOSE = 0.8
_CLOSE_WITHIN_OUR_PREFIX = 0.65
_TELLING_LENGTH = 12


def meant_key(key: str, known: Collection[str]) -> str:
    """The known key that was probably meant, or an empty string.

    Prefix and name are compared apart, since a long prefix makes any two keys look alike.
    """
    if key in known:
        return ""
    prefix, _, name = key.rpartition("/")
    scores = {}
    for candidate in known:
        their_prefix, _, their_name = candidate.rpartition("/")
        by_name = _likeness(name, their_name)
        if prefix == their_prefix and "autoscaler" in prefix:
            close = by_name >= _CLOSE_WITHIN_OUR_PREFIX
        else:
            is_telling = len(their_name) >= _TELLING_LENGTH and (by_name == 1 or "autoscaler" in name)
            close = by_name >= _CLOSE and (is_telling or _likeness(prefix, their_prefix) >= _CLOSE)
        if close:
            scores[candidate] = by_name
    return max(scores, key=scores.__getitem__, default="")


def _likeness(one: str, other: str) -> float:
    one, other = (re.sub(r"[-_.]", "", each.lower()) for each in (one, other))
    return SequenceMatcher(None, one, other).ratio()
