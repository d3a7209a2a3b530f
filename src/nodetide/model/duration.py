"""Durations as Go writes them. Everywhere else they are seconds."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = rf"([0-9]+\.?[0-9]*|\.[0-9]+)({'|'.join(_SECONDS)})"
_LONGEST = 2**63 / 1e9


def parse_duration(text: str) -> float:
    """Raises ValueError."""
    if not re.fullmatch(rf"[+-]?(?:0|(?:{_PART})+)", text):
        raise ValueError(f"{text!r} is not a duration such as 30s, 10m or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    if seconds > _LONGEST:
        raise ValueError(f"{text!r} is longer than the longest duration, 2562047h")
    return -seconds if text.startswith("-") else float(seconds)


def format_duration(seconds: float) -> str:
    """The result reads like `15m0s`, `1h30m0s`, `2.5s` or `250ms`."""
    millis = round(seconds * 1000)
    if millis < 0:
        return "-" + format_duration(-seconds)
    if 0 < millis < 1000:
        return f"{millis}ms"
    minutes, millis = divmod(millis, 60_000)
    hours, minutes = divmod(minutes, 60)
    return (
        (f"{hours}h" if hours else "") + (f"{minutes}m" if hours or minutes else "") + f"{millis / 1000:g}s"
    )
