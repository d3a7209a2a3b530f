"""Waiting on conditions."""

import asyncio
import inspect
import time

from nodetide.kube.errors import NotFound

TIMEOUT = 45.0
_ANYTHING_TRUE = object()


async def eventually(condition, *, equals=_ANYTHING_TRUE, timeout=None):
    """Call `condition`, plain or async, until it returns something true (or `equals`); return that.

    A failed `assert` or a NotFound inside it counts as "not yet".
    """
    __tracebackhide__ = True
    timeout = TIMEOUT if timeout is None else timeout
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        try:
            value = await _call(condition)
            if _holds(value, equals):
                return value
            last, cause = _mismatch(value, equals), None
        except (AssertionError, NotFound) as error:
            last, cause = f"raised {type(error).__name__}: {error}", error
        if time.monotonic() > deadline:
            raise AssertionError(f"after {timeout:g} s, {_describe(condition)}\nstill {last}") from cause
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.25)


async def consistently(condition, *, equals=_ANYTHING_TRUE, seconds=1.0):
    """Fail as soon as `condition` stops holding. For showing that something does not happen."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        value = await _call(condition)
        if not _holds(value, equals):
            raise AssertionError(f"{_describe(condition)}\n{_mismatch(value, equals)}")
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(0.1)


async def _call(condition):
    value = condition()
    return await value if inspect.isawaitable(value) else value


def _holds(value, expected):
    return bool(value) if expected is _ANYTHING_TRUE else value == expected


def _mismatch(value, expected):
    return f"returned {value!r:.2000}" + ("" if expected is _ANYTHING_TRUE else f", not {expected!r:.2000}")


def _describe(condition):
    try:
        return f"`{inspect.getsource(condition).strip()}`"
    except (OSError, TypeError):
        return repr(condition)
