"""The errors that reach a person as one line, without a traceback, and the parts of such a line."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(Exception):
    """Something the user can fix. The message names the file, object or flag, and the fix."""


class UsageError(UserError):
    """The command line is wrong, and the process ends with status 2."""


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """Return the tail for an error message, or an empty string."""
    names = list(known)
    close = get_close_matches(word, names, n=1, cutoff=0.7)
    guesses = close or [name for name in names if len(word) > 2 and word in name]
    return f"; did you mean {prefix}{guesses[0]}?" if guesses else ""


def quoted(text: str) -> str:
    """Make a user's text safe and short enough for a message."""
    return repr(text if len(text) <= 120 else text[:117] + "...")


def first_few(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@contextmanager
def needing_extra(extra: str, feature: str = "this provider") -> Iterator[None]:
    """Turns a failed import into a UserError that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f"{feature} needs {error.name}; run: pip install 'nodetide[{extra}]'") from error
