"""Mistakes on the command line."""

from collections.abc import Iterable
from difflib import get_close_matches

from nodetide.model.errors import UserError


class UsageError(UserError):
    """Ends the process with status 2."""


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """The tail for an error message, or an empty string."""
    names = list(known)
    close = get_close_matches(word, names, n=1, cutoff=0.7)
    guesses = close or [name for name in names if len(word) > 2 and word in name]
    return f"; did you mean {prefix}{guesses[0]}?" if guesses else ""
