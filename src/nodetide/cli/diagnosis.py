"""What `doctor` found, for people."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from nodetide.cli.terminal import table
from nodetide.doctor.findings import Check, CheckResult, Diagnosis, Finding, Severity
from nodetide.report.text import printable

_TITLES = {
    Check.FROM_ZERO: "Scaling from zero",
    Check.ANNOTATIONS: "Node and pod annotations",
    Check.CAPACITY: "Buffers, quotas and requests",
}
_MOST_OF_A_KIND = 10
_INDENT = " " * 9


def as_text(diagnosis: Diagnosis, width: int | None, *, everything: bool) -> Iterator[str]:
    """Findings first and the summary last, where a terminal leaves it in view."""
    for check in diagnosis.checks:
        if check.findings:
            yield _title(check)
            yield from _findings(check.findings, width, everything)
    for each in diagnosis.clusters:
        user = f", as {each.user}" if each.user else ""
        yield f"{' and '.join(each.roles).capitalize()} cluster: {each.server}{user}"
    if diagnosis.clusters:
        yield ""
    yield from table([("CHECK", "RESULT"), *((_title(check), _result(check)) for check in diagnosis.checks)])
    yield ""
    found = _counts(diagnosis.faults, diagnosis.notes) or "nothing"
    caveat = " Some checks are incomplete." if any(check.unchecked for check in diagnosis.checks) else ""
    yield f"Found {found}, with {_count(len(diagnosis.groups), 'node group')} to scale.{caveat}"


def _findings(findings: list[Finding], width: int | None, everything: bool) -> Iterator[str]:
    seen: Counter[str] = Counter()
    shown = []
    for each in findings:
        seen[each.reason] += 1
        # A role is easier to trust beside all that it grants.
        if everything or seen[each.reason] <= _MOST_OF_A_KIND or each.reason == "MissingPermission":
            shown.append(each)
    for each, following in zip_longest(shown, shown[1:]):
        yield from _wrapped(f"{each.subject}: {each.message}", f"  {each.severity:<7}", width)
        if following is None or (following.fix, following.command) != (each.fix, each.command):
            yield from _wrapped(f"Fix: {each.fix}{':' if each.command else '.'}", _INDENT, width)
            # Never wrapped, so that it can be pasted.
            yield from (f"{_INDENT}  {line}" for line in each.command.split("\n") if line)
            yield ""
    if hidden := len(findings) - len(shown):
        yield from (f"  And {hidden} more like these, which -o wide shows.", "")


def _wrapped(text: str, start: str, width: int | None) -> list[str]:
    if width is None:
        return [start + text]
    wrapper = textwrap.TextWrapper(width, start, _INDENT, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(printable(text))


def _title(check: CheckResult) -> str:
    return _TITLES.get(check.name, check.name.value)


def _result(check: CheckResult) -> str:
    faults = sum(each.severity is Severity.FAULT for each in check.findings)
    found = _counts(faults, len(check.findings) - faults)
    more = f" (and {len(check.unchecked) - 1} more)" if check.unchecked[1:] else ""
    gap = f"incomplete: {check.unchecked[0]}{more}" if check.unchecked else ""
    return "; ".join(filter(None, (found, gap))) or "ok"


def _counts(faults: int, notes: int) -> str:
    return " and ".join(_count(count, noun) for count, noun in ((faults, "fault"), (notes, "note")) if count)


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
