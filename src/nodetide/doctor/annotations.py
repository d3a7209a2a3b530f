"""Annotations on nodes and pods that are ignored, although someone relies on them."""

from collections.abc import Callable

from nodetide.doctor.evidence import Evidence
from nodetide.doctor.findings import Finding, Results, fault, some
from nodetide.doctor.spelling import meant_key
from nodetide.model.duration import parse_duration
from nodetide.model.groups import ObjectRef
from nodetide.model.kinds import Kind
from nodetide.providers.clusterapi.names import quoted

_PREFIX = "cluster-autoscaler.kubernetes.io/"

_Rule = tuple[Callable[[str], bool], str]


def _one_of(*words: str) -> _Rule:
    return words.__contains__, f"{', '.join(words[:-1])} or {words[-1]}"


def _is_duration(text: str) -> bool:
    try:
        parse_duration(text)
    except ValueError:
        return False
    return True


_SWITCH = _one_of("true", "false")
RULES: dict[Kind, dict[str, _Rule]] = {
    Kind.NODE: {f"{_PREFIX}scale-down-disabled": _SWITCH},
    Kind.POD: {
        f"{_PREFIX}safe-to-evict": _one_of("true", "false", "on-completion"),
        f"{_PREFIX}safe-to-evict-local-volumes": (lambda text: " " not in text, "a list without spaces"),
        f"{_PREFIX}enable-ds-eviction": _SWITCH,
        f"{_PREFIX}daemonset-pod": _SWITCH,
        f"{_PREFIX}pod-scale-up-delay": (_is_duration, "a duration such as 10m"),
        f"{_PREFIX}consume-provisioning-request": (bool, "a name"),
        "autoscaling.x-k8s.io/consume-provisioning-request": (bool, "a name"),
    },
}


def check_annotations(evidence: Evidence) -> Results:
    for kind in RULES:
        yield from evidence.lists[kind].shortcomings(kind)
        yield from _as_labels(kind, evidence)
    for (kind, key, value), names in sorted(evidence.annotations.items()):
        rules, other = RULES[kind], Kind.POD if kind is Kind.NODE else Kind.NODE
        changes: dict[str, str | None]
        if key in rules:
            accepts, expected = rules[key]
            if accepts(value):
                continue
            tidied = value.replace(" ", "") if "volumes" in key else value.strip().lower()
            reason, message = "BadValue", f"the annotation {key}={quoted(value)} is not {expected}"
            fix, changes = "correct it", {key: tidied if accepts(tidied) else "VALUE"}
        elif key in RULES[other]:
            reason, message = "MisplacedKey", f"the annotation {key} counts only on a {other}"
            fix, changes = f"use {next(iter(rules))} in its place", {}
        elif (meant := meant_key(key, rules)) and not _all_have(evidence, kind, meant, names):
            reason, message = "MisspeltKey", f"the annotation {key} is ignored; did you mean {meant}?"
            fix, changes = "rename it", {key: None, meant: value}
        else:
            continue
        yield _finding(evidence, kind, names, (reason, message, fix), changes)


def _as_labels(kind: Kind, evidence: Evidence) -> Results:
    holders: dict[tuple[str, str], list[str]] = {}
    for name, item in evidence.lists[kind].items.items():
        for key in RULES[kind]:
            if key in item.labels:
                holders.setdefault((key, item.labels[key]), []).append(name)
    for (key, value), names in holders.items():
        if not _all_have(evidence, kind, key, names):
            words = "MisplacedKey", f"{key} is ignored, as it is a label", "make it an annotation"
            yield _finding(evidence, kind, names, words, {key: value})


def _finding(
    evidence: Evidence,
    kind: Kind,
    names: list[str],
    words: tuple[str, str, str],
    changes: dict[str, str | None],
) -> Finding:
    """One for all the objects that share a mistake, with the command for the first."""
    reason, message, fix = words
    namespace, _, name = names[0].rpartition("/")
    ref = ObjectRef("v1", kind.value, namespace, name)
    command = evidence.kubectl.annotate(ref, changes) if changes else ""
    also = f" (also on {some(names[1:], 2)})" if names[1:] else ""
    where = ", here and in the template that the pod comes from" if kind is Kind.POD else ""
    return fault(reason, f"{kind}/{names[0]}", message + also, fix + where, command)


def _all_have(evidence: Evidence, kind: Kind, key: str, names: list[str]) -> bool:
    """Beside the right key, one like it is another program's."""
    holders = (each for found, each in evidence.annotations.items() if found[:2] == (kind, key))
    return set(names) <= {name for each in holders for name in each}
