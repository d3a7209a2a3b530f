"""Checks of the objects that steer scaling: buffers, quotas, requests, DeviceClasses and priorities."""

import re
from difflib import get_close_matches
from typing import Any

from nodetide.capacity.buffers.objects import BUFFERS, POD_TEMPLATES, Buffer
from nodetide.capacity.buffers.status import READY
from nodetide.capacity.quotas.objects import VERSIONS as QUOTAS
from nodetide.capacity.quotas.objects import quota_of
from nodetide.capacity.records import find
from nodetide.capacity.requests.lifecycle import TEMPLATE_GRACE, assess
from nodetide.capacity.requests.objects import ATOMIC, CHECK_CAPACITY, FAILED
from nodetide.capacity.requests.objects import VERSIONS as REQUESTS
from nodetide.doctor.connection import Listed
from nodetide.doctor.findings import Results, fault, note
from nodetide.doctor.provider import ProviderReport
from nodetide.doctor.workload import Setup, ShapeSource, WorkloadState
from nodetide.fit.devices.selection import select
from nodetide.kube.decode.priorities import CONFIG_MAP
from nodetide.kube.resources import Resource
from nodetide.model.devices import Traits
from nodetide.model.errors import first_few, quoted
from nodetide.model.kinds import Kind
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.quotas import NODES, InvalidQuota
from nodetide.model.settings import RequestSettings

_MALFORMED = ("FailedToCreatePods", "FailedToBookCapacity")
_RESOURCE_QUOTA_PREFIX = re.compile(r"^(requests\.|limits\.|count/)")
_STRINGS = re.compile(r"""["']([\w.-]+)["']""")
_ON_ANY_DEVICE = re.compile("Syntax error|No matching overloads found|No value with name")


def check_capacity(setup: Setup, state: WorkloadState, gpu_label: str, now: float) -> Results:
    if not setup.buffers.injection:
        flags = "--capacity-buffer-controller-enabled and --capacity-buffer-pod-injection-enabled"
        yield from _switched_off(BUFFERS, state.buffers, flags)
    if setup.uses_buffers:
        yield from _buffers(state)
    if setup.settings.limits.quotas:
        yield from _quotas(state, gpu_label)
    else:
        yield from _switched_off(QUOTAS[0], state.quotas, "--capacity-quotas-enabled")
    if setup.settings.requests.enabled:
        yield from _requests(state, setup.settings.requests, now)
    else:
        yield from _switched_off(REQUESTS[0], state.requests, "--enable-provisioning-requests")


def _switched_off(resource: Resource, listed: Listed[Any], flags: str) -> Results:
    if listed.items:
        message = f"the cluster has {len(listed.items)}, and with these flags they have no effect"
        yield note("SwitchedOff", str(resource), message, f"set {flags}")


def _quotas(state: WorkloadState, gpu_label: str) -> Results:
    yield from state.quotas.shortcomings(QUOTAS[0].kind)
    for name, found in state.quotas.items.items():
        subject, edit = f"{QUOTAS[0].kind}/{name}", state.kubectl("edit", str(QUOTAS[0]), name)
        if isinstance(quota := quota_of(found), InvalidQuota):
            yield fault("Malformed", subject, f"it limits nothing: {quota.why}", "correct it", edit)
            continue
        for key in quota.limits:
            if fix := _fix_for_uncounted(key, state, gpu_label):
                yield fault("UncountedKey", subject, f"its limit on {key} counts nothing", fix, edit)


def _fix_for_uncounted(key: str, state: WorkloadState, gpu_label: str) -> str:
    """That no node has a key proves nothing, since its group may be at zero."""
    bare = _RESOURCE_QUOTA_PREFIX.sub("", key)
    meant = get_close_matches(bare.lower(), (NODES, CPU, MEMORY), n=1, cutoff=0.8) or [bare]
    if meant[0] != key:
        return f"write {meant[0]}"
    with_devices = {each.node_name for each in state.lists[Kind.DEVICE_SLICE].items.values()}
    of_type = [node for node in state.lists[Kind.NODE].items.values() if node.labels.get(gpu_label) == key]
    if any(node.name in with_devices for node in of_type) and not any(node.gpu_resource for node in of_type):
        return f"select the label {gpu_label} and limit nodes, since devices from DRA are not counted"
    return ""


def _requests(state: WorkloadState, settings: RequestSettings, now: float) -> Results:
    yield from state.requests.shortcomings(REQUESTS[0].kind)
    yield from state.pod_templates.shortcomings(POD_TEMPLATES.kind)
    templates = {key: each.template for key, each in state.pod_templates.items.items()}
    fix = "correct its PodTemplates, then delete it and create it again, as its spec cannot change"
    for key, found in state.requests.items.items():
        subject, stated = f"{REQUESTS[0].kind}/{key}", found.spec.provisioning_class_name
        meant = get_close_matches(stated, (ATOMIC, CHECK_CAPACITY), n=1, cutoff=0.9)
        if meant and not (stated.endswith((ATOMIC, CHECK_CAPACITY)) or found.status.conditions):
            message = f"nothing answers the class {quoted(stated)}; did you mean {meant[0]}?"
            yield fault("UnknownClass", subject, message, "delete it, and create it again with that class")
        lookup = None if state.pod_templates.gap else templates.get
        # Its templates are no longer on their way by the time that a person asks.
        ending = assess(found, lookup, {}, settings, now + TEMPLATE_GRACE).ending
        failure = ending or find(found.status.conditions, FAILED)
        if failure and failure.reason in _MALFORMED and failure.status == "True":
            # One that has been told so is over, and stays only to be read.
            yield (fault if ending else note)("Malformed", subject, failure.message, fix)


def _buffers(state: WorkloadState) -> Results:
    yield from state.buffers.shortcomings(BUFFERS.kind)
    for key, buffer in state.buffers.items.items():
        if buffer.is_ours and (cause := _why_not_ready(buffer, state.shapes.get(key))):
            edit = state.kubectl.on("edit", buffer.reference)
            fix = "correct the buffer, or what it refers to"
            yield fault("BufferNotReady", f"{BUFFERS.kind}/{key}", f"it holds no room: {cause}", fix, edit)


def _why_not_ready(buffer: Buffer, shape: ShapeSource | None) -> str:
    target, named = buffer.spec.scalable_ref, buffer.spec.pod_template_ref
    if target and shape and shape.resource is None:
        return f"the cluster has no kind {target.full_kind}"
    if shape and shape.exists is False:
        return f"{target} was not found" if target else f'PodTemplate "{named and named.name}" was not found'
    if not (target or named):
        return "it has neither podTemplateRef nor scalableRef"
    ready = find(buffer.status.conditions, READY)
    is_current = ready and ready.observed_generation in (None, 0, buffer.metadata.generation)
    return ready.message if ready and is_current and ready.status == "False" else ""


def check_devices(state: WorkloadState) -> Results:
    classes, slices = state.lists[Kind.DEVICE_CLASS], state.lists[Kind.DEVICE_SLICE]
    yield from classes.shortcomings(Kind.DEVICE_CLASS)
    yield from slices.shortcomings(Kind.DEVICE_SLICE)
    published = {device.traits: None for each in slices.items.values() for device in each.devices}
    for name, found in classes.items.items():
        if failure := selector_failure(found.selectors, list(published)):
            yield fault(
                "BadSelector",
                f"{Kind.DEVICE_CLASS}/{name}",
                f"{failure}, so a pod that claims from it cannot be judged",
                "test device.driver first and guard attributes with has(); the URL, IP, CIDR and format "
                "libraries are not available",
                state.kubectl("edit", "deviceclass", name),
            )


def selector_failure(selectors: tuple[str, ...], published: list[Traits]) -> str:
    for traits in published:
        if isinstance(answer := select(selectors, traits), str):
            return f"its selectors fail on a device of {traits.driver}: {answer}"
    for selector in selectors:
        # What follows a test of the driver is evaluated only for that driver, which is among the strings.
        for driver in ("", *_STRINGS.findall(selector)):
            answer = select((selector,), Traits(driver))
            if isinstance(answer, str) and _ON_ANY_DEVICE.search(answer):
                return f"its selector {quoted(selector)} cannot be evaluated: {answer}"
    return ""


def check_priorities(setup: Setup, provider: ProviderReport, state: WorkloadState) -> Results:
    yield from state.priorities.shortcomings("ConfigMap")
    if state.priorities.gap:
        return
    subject, home = f"ConfigMap/{setup.namespace}/{CONFIG_MAP}", ("-n", setup.namespace)
    priorities = next(iter(state.priorities.items.values()), None)
    edit = state.kubectl(*home, "edit", "configmap", CONFIG_MAP)
    if priorities is None:
        create = state.kubectl(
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

    ids = [each.group.id for each in provider.groups]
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
    if unmatched == ids and not provider.gaps:
        yield fault("UnmatchedGroups", subject, "no pattern matches any group", fix, edit)
        return
    if unmatched:
        yield note(
            "UnmatchedGroups", subject, f"no pattern matches {first_few(unmatched)}: a last resort", fix, edit
        )
    if idle and not provider.gaps:
        yield note("IdlePatterns", subject, f"no group is matched by {first_few(idle)}", fix, edit)
