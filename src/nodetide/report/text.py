"""Text for people: harmless whoever wrote it, and within bounds."""

import time


def printable(text: str) -> str:
    """Returns one line, with control characters and direction marks spelt out as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def truncated(text: str, most_bytes: int, ending: str = "<truncated>") -> str:
    encoded = text.encode(errors="replace")
    if len(encoded) <= most_bytes:
        return text
    return encoded[: most_bytes - len(ending)].decode(errors="ignore") + ending


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def error_text(error: BaseException | str) -> str:
    return str(error) or type(error).__name__


def rfc3339(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
