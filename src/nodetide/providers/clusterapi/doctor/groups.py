"""Each matched group's annotations, size and state. The provider finds the faults, and this adds fixes."""

from nodetide.doctor.annotations import meant_key
from nodetide.doctor.findings import Finding, Kubectl, Results, Unchecked, fault, note
from nodetide.doctor.workload import Setup
from nodetide.model.groups import HoldKind
from nodetide.providers.clusterapi.annotations import (
    CAPACITY_NAMES,
    blamed_key,
    known_keys,
    parse_count,
    read_bounds,
    read_options,
)
from nodetide.providers.clusterapi.decoding import BEING_DELETED
from nodetide.providers.clusterapi.doctor.state import AnnotatedScalable, ManagementState, ScaledGroup
from nodetide.providers.clusterapi.names import CAPACITY, Keys
from nodetide.providers.clusterapi.objects import Scalable
from nodetide.providers.clusterapi.template import declare

_RESUME = ("--type=merge", "-p", '{"spec":{"paused":false}}')


def check_groups(setup: Setup, state: ManagementState) -> Results:
    yield from map(Unchecked, state.gaps)
    keys, kubectl = Keys(state.settings.group), state.kubectl
    by_id = {each.group.id: each for each in state.groups}
    problems: dict[str, list[str]] = {}
    for problem in state.listing.problems:
        problems.setdefault(problem.group_id, []).append(problem.message)
    for candidate in state.matched:
        group = candidate.scalable
        yield from _stray_keys(candidate, keys, kubectl)
        yield from _bounds(candidate, keys, kubectl)
        said = []
        if scaled := by_id.get(group.id):
            yield from _values(scaled, state.settings.default_arch, keys, kubectl)
            yield from _size(scaled, setup, keys, kubectl)
            yield from _hold(scaled, candidate, keys, kubectl)
            yield from _owner(scaled, state)
            said = [scaled.group.undeclared, scaled.infrastructure.error]
        for message in problems.get(group.id, ()):
            if message not in said and not blamed_key(message):
                look = kubectl.on("get", group.ref, "-o", "yaml")
                yield fault("GroupProblem", group.id, message, "correct the object or its Machines", look)


def _stray_keys(candidate: AnnotatedScalable, keys: Keys, kubectl: Kubectl) -> Results:
    group, known = candidate.scalable, known_keys(keys)
    for key, value in candidate.annotations.items():
        meant = meant_key(key, known)
        if meant and meant not in candidate.annotations:
            message = f"the annotation {key} is ignored; did you mean {meant}?"
            rename = kubectl.annotate(group.ref, {key: None, meant: value})
            yield fault("MisspeltKey", group.id, message, "rename it", rename)
        elif key.startswith((CAPACITY, keys.options)) and key not in known:
            prefix = CAPACITY if key.startswith(CAPACITY) else keys.options
            names = ", ".join(each.removeprefix(prefix) for each in known if each.startswith(prefix))
            message = f"the annotation {key} is ignored; that prefix takes {names}"
            yield fault(
                "UnknownKey", group.id, message, "remove it", kubectl.annotate(group.ref, {key: None})
            )
    for place, strays in (
        ("a label", group.labels),
        ("in spec.template.metadata", candidate.template_annotations),
    ):
        for key in known:
            if key in strays and key not in candidate.annotations:
                move = kubectl.annotate(group.ref, {key: strays[key]})
                message = f"{key} is ignored, as it is {place}"
                yield fault("MisplacedKey", group.id, message, "make it the group's own annotation", move)


def _bounds(candidate: AnnotatedScalable, keys: Keys, kubectl: Kubectl) -> Results:
    group, both = candidate.scalable, (keys.min_size, keys.max_size)
    stated = [key for key in both if key in group.annotations]
    strays = {
        *group.labels,
        *candidate.template_annotations,
        *(meant_key(key, both) for key in candidate.annotations),
    }
    explained = any(key in strays and key not in stated for key in both)  # It has been reported as a stray.
    try:
        bounds = read_bounds(group.annotations, keys)
    except ValueError as error:
        if stated != [keys.min_size] or not explained:
            command = kubectl.annotate(group.ref, _bounds_to_set(group, keys))
            fix = "give it two whole numbers, the minimum no greater than the maximum"
            yield fault("BadBounds", group.id, f"not scaled: {error}", fix, command)
        return
    if explained:
        return
    if stated == [keys.min_size]:
        command = kubectl.annotate(group.ref, {keys.max_size: "MAXIMUM"})
        yield fault(
            "BadBounds", group.id, "not scaled: it has a minimum size and no maximum", "add one", command
        )
    elif bounds and stated == [keys.max_size]:
        message = "it has a maximum size and no minimum, so it may shrink to 0"
        command = kubectl.annotate(group.ref, {keys.min_size: "0"})
        yield note("NoMinimum", group.id, message, "state the minimum", command)


def _bounds_to_set(group: Scalable, keys: Keys) -> dict[str, str]:
    """Return those that are malformed, or else the maximum."""
    malformed = {}
    for key, placeholder in ((keys.min_size, "MINIMUM"), (keys.max_size, "MAXIMUM")):
        try:
            parse_count(group.annotations.get(key, "0"))
        except ValueError:
            malformed[key] = placeholder
    return malformed or {keys.max_size: "MAXIMUM"}


def _values(scaled: ScaledGroup, default_arch: str, keys: Keys, kubectl: Kubectl) -> Results:
    group, known = scaled.scalable, known_keys(keys)
    declaration = declare(group, scaled.infrastructure, default_arch)
    for message in (*read_options(group.annotations, keys)[1], *declaration.complaints):
        if (key := blamed_key(message)) not in known:
            continue
        # A complaint that ends in another key is about the lack of that one.
        lacking = [CAPACITY + name for name in CAPACITY_NAMES if message.endswith(CAPACITY + name)]
        command = kubectl.annotate(group.ref, dict.fromkeys(lacking or [key], "VALUE"))
        yield fault("BadValue", group.id, message, "add that" if lacking else "correct the value", command)


def _size(scaled: ScaledGroup, setup: Setup, keys: Keys, kubectl: Kubectl) -> Results:
    group, ref = scaled.group, scaled.scalable.ref
    if group.target > group.max_size:
        message = f"it has {group.target} replicas, above its maximum of {group.max_size}, so it cannot grow"
        fix = "raise the maximum, or wait until enough of its nodes are unneeded"
        command = kubectl.annotate(ref, {keys.max_size: str(group.target)})
        yield fault("SizeOutOfBounds", group.id, message, fix, command)
    elif group.target < group.min_size and not setup.settings.scale_up.enforce_min_size:
        message = (
            f"it has {group.target} replicas, below its minimum of {group.min_size}, and only pods raise it"
        )
        command = kubectl.on("scale", ref, f"--replicas={group.min_size}")
        yield fault(
            "SizeOutOfBounds", group.id, message, "raise it, or set --enforce-node-group-min-size", command
        )


def _hold(scaled: ScaledGroup, candidate: AnnotatedScalable, keys: Keys, kubectl: Kubectl) -> list[Finding]:
    """A rollout and a change under way pass by themselves."""
    hold, group = scaled.group.hold, scaled.scalable
    if hold is None or group.halted == BEING_DELETED:
        return []
    if hold.kind is HoldKind.PAUSED:
        message = f"it neither grows nor shrinks: {hold.detail}"
        if pauses := {key: None for key in keys.paused if key in candidate.annotations}:
            fix, command = "resume it, once what paused it is over", kubectl.annotate(group.ref, pauses)
        else:
            fix, command = "see what holds it or its Cluster", kubectl.on("describe", group.ref)
        return [fault("Paused", group.id, message, fix, command)]
    if group.rollouts_paused:
        resume = kubectl.on("patch", group.ref, *_RESUME)
        return [note("Paused", group.id, f"it grows but does not shrink: {hold.detail}", "resume it", resume)]
    if hold.kind is HoldKind.NO_VICTIM_CHOICE:
        fix = "use an infrastructure provider with MachinePool Machines, or a MachineDeployment"
        return [note("CannotShrink", group.id, hold.detail, fix)]
    return []


def _owner(scaled: ScaledGroup, state: ManagementState) -> Results:
    """The loop reads no Cluster, so it learns of these only from their effects."""
    group = scaled.scalable
    owner = state.clusters.get("/".join(group.cluster))
    if owner is None:
        return
    if owner.spec.paused and not scaled.group.frozen:
        resume = state.kubectl.on("patch", owner.ref, *_RESUME)
        message = "its Cluster is paused, so Cluster API acts on no change of size"
        yield fault("Paused", group.id, message, "resume that, once what paused it is over", resume)
    if owner.fixes_size_of(group):
        message = "its Cluster's topology states its replicas, so Cluster API undoes every change of size"
        fix = "remove replicas from its entry under spec.topology.workers"
        yield fault("FixedByTopology", group.id, message, fix, state.kubectl.on("edit", owner.ref))
