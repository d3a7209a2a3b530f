"""Learning whether a write would be refused, without making it."""

import re
from collections.abc import Awaitable
from typing import Protocol

from nodetide.kube.client import DRY_RUN, Params
from nodetide.kube.errors import ApiError, Conflict, TooManyRequests, Unreachable

_BLAMES_DRY_RUN = re.compile(r"\b(support|allow|permit|accept)s? dry[- ]?runs?\b", re.IGNORECASE)


class Write(Protocol):
    def __call__(self, params: Params, *, changed: bool) -> Awaitable[None]:
        """Send the write, on condition that the object is as last read. Unless `changed`, it is a no-op."""


async def rehearse(write: Write) -> None:
    """Raise the ApiError that the write would meet.

    A refused dry run proves little, as admission may refuse every dry run. Two no-ops tell the cases apart:
    they pass through authorisation and admission, and leave the object's content as it is.
    """
    refusal = await _refusal(write(DRY_RUN, changed=True))
    if refusal is None or _BLAMES_DRY_RUN.search(str(refusal)):
        return
    if await _refusal(write(DRY_RUN, changed=False)) is None:
        raise refusal
    await write({}, changed=False)


async def _refusal(request: Awaitable[None]) -> ApiError | None:
    try:
        await request
    except (Conflict, TooManyRequests, Unreachable):
        raise
    except ApiError as error:
        return error
    return None
