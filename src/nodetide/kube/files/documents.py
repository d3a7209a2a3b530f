"""From a file's text to its documents, each as JSON."""

import re
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from nodetide.kube.files import limits
from nodetide.kube.files.yaml_documents import yaml_documents

_STARTS_AS_JSON = re.compile(rb'\s*(?:\[\s*)?(?:\{\s*["}]|\])')
_PASTING_SLIPS = (
    (re.compile(rb"\s*```"), "a Markdown fence; remove the lines with ```"),
    (re.compile(rb"\s*(?:\{\s*)?/[/*]"), "JSON has no comments; remove them"),
)
_BYTE_OFFSET = re.compile(r" \(byte (\d+)\)")
_split = msgspec.json.Decoder(Raw).decode_lines  # Any white space between values will do, and none.


def documents(text: bytes) -> Iterator[tuple[str, Raw]]:
    """Each with words that tell where it is. Raises ValueError."""
    for pattern, cause in _PASTING_SLIPS:
        if slip := pattern.match(text):
            line = text.count(b"\n", 0, slip.end()) + 1
            raise ValueError(f"line {line}: {cause}")
    if _STARTS_AS_JSON.match(text):
        try:
            values = _split(text)
        except RecursionError:
            raise ValueError(limits.TOO_DEEP) from None
        except msgspec.DecodeError as error:
            # YAML is not tried on all broken JSON: it would read a missing value as null.
            if b"\n---" not in text:
                raise ValueError(_located(text, str(error))) from error
        else:
            yield from ((f"document {number}", value) for number, value in enumerate(values, start=1))
            return
    yield from ((f"document at line {line}", value) for line, value in yaml_documents(text))


def _located(text: bytes, cause: str) -> str:
    if offset := _BYTE_OFFSET.search(cause):
        end, cause = int(offset[1]), cause.replace(offset[0], "")
    else:
        end, cause = len(text.rstrip()), "the JSON stops short; was the file cut off?"
    line = text.count(b"\n", 0, end) + 1
    return f"line {line}: {cause}"
