"""The priority expander's ConfigMap."""

from nodetide.doctor.evidence import Evidence
from nodetide.doctor.findings import Results, fault, note, some
from nodetide.doctor.fleet import Fleet
from nodetide.doctor.setup import Setup
from nodetide.kube.decode.priorities import CONFIG_MAP
from nodetide.providers.clusterapi.names import quoted


def check_priorities(setup: Setup, fleet: Fleet, evidence: Evidence) -> Results:
    yield from evidence.priorities.shortcomings("ConfigMap")
    if evidence.priorities.gap:
        return
    subject, home = f"ConfigMap/{setup.namespace}/{CONFIG_MAP}", ("-n", setup.namespace)
    priorities = next(iter(evidence.priorities.items.values()), None)
    edit = evidence.kubectl(*home, "edit", "configmap", CONFIG_MAP)
    if priorities is None:
        create = evidence.kubectl(
            *home, "create", "configmap", CONFIG_MAP, '--from-literal=priorities=10: [".*"]'
        )
        message = "it does not exist, so --expander=priority prefers nothing"
        yield fault(
            "NoPriorities",
            subject,
            message,
            "create it, then add a higher number for each preference",
            create,
        )
        return
    if priorities.fault:
        fix = "make it a map from whole numbers to lists of regular expressions in RE2's syntax"
        yield fault("BadPriorities", subject, f"it is ignored: {priorities.fault}", fix, edit)
        return

    ids = [each.group.id for each in fleet.members]
    if not ids:
        return
    fix = f"write patterns for ids such as {ids[0]}"
    unmatched = [each for each in ids if priorities.of(each) is None]
    idle = [
        quoted(each.pattern)
        for _, tier in priorities.tiers
        for each in tier
        if not any(map(each.search, ids))
    ]
    if unmatched == ids and not fleet.gaps:
        yield fault("UnmatchedGroups", subject, "no pattern matches any group", fix, edit)
        return
    if unmatched:
        yield note(
            "UnmatchedGroups", subject, f"no pattern matches {some(unmatched)}: a last resort", fix, edit
        )
    if idle and not fleet.gaps:
        yield note("IdlePatterns", subject, f"no group is matched by {some(idle)}", fix, edit)
