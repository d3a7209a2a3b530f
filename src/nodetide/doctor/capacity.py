"""The custom objects that ask for capacity or limit it."""

import re
from difflib import get_close_matches
from typing import Any

from nodetide.capacity.buffers.objects import BUFFERS, POD_TEMPLATES, Buffer
from nodetide.capacity.buffers.status import READY
from nodetide.capacity.conditions import find
from nodetide.capacity.quotas.objects import VERSIONS as QUOTAS
from nodetide.capacity.quotas.objects import quota_of
from nodetide.capacity.requests.lifecycle import TEMPLATE_GRACE, assess
from nodetide.capacity.requests.objects import ATOMIC, CHECK_CAPACITY, FAILED
from nodetide.capacity.requests.objects import VERSIONS as REQUESTS
from nodetide.doctor.evidence import Evidence, Shape
from nodetide.doctor.findings import Results, fault, note
from nodetide.doctor.reading import Listed
from nodetide.doctor.setup import Setup
from nodetide.kube.resources import Resource
from nodetide.model.kinds import Kind
from nodetide.model.quantity import CPU, MEMORY
from nodetide.model.quotas import NODES, InvalidQuota
from nodetide.model.settings import RequestSettings
from nodetide.providers.clusterapi.names import GPU_LABEL, quoted

_MALFORMED = ("FailedToCreatePods", "FailedToBookCapacity")
_RESOURCE_QUOTA_PREFIX = re.compile(r"^(requests\.|limits\.|count/)")


def check_capacity(setup: Setup, evidence: Evidence, now: float) -> Results:
    if not setup.buffers.injection:
        flags = "--capacity-buffer-controller-enabled and --capacity-buffer-pod-injection-enabled"
        yield from _switched_off(BUFFERS, evidence.buffers, flags)
    if setup.uses_buffers:
        yield from _buffers(evidence)
    if setup.settings.limits.quotas:
        yield from _quotas(evidence)
    else:
        yield from _switched_off(QUOTAS[0], evidence.quotas, "--capacity-quotas-enabled")
    if setup.settings.requests.enabled:
        yield from _requests(evidence, setup.settings.requests, now)
    else:
        yield from _switched_off(REQUESTS[0], evidence.requests, "--enable-provisioning-requests")


def _switched_off(resource: Resource, listed: Listed[Any], flags: str) -> Results:
    if listed.items:
        message = f"the cluster has {len(listed.items)}, and with these flags they have no effect"
        yield note("SwitchedOff", str(resource), message, f"set {flags}")


def _quotas(evidence: Evidence) -> Results:
    yield from evidence.quotas.shortcomings(QUOTAS[0].kind)
    for name, found in evidence.quotas.items.items():
        subject, edit = f"{QUOTAS[0].kind}/{name}", evidence.kubectl("edit", str(QUOTAS[0]), name)
        if isinstance(quota := quota_of(found), InvalidQuota):
            yield fault("Malformed", subject, f"it limits nothing: {quota.why}", "correct it", edit)
            continue
        for key in quota.limits:
            if fix := _fix_for_uncounted(key, evidence):
                yield fault("UncountedKey", subject, f"its limit on {key} counts nothing", fix, edit)


def _fix_for_uncounted(key: str, evidence: Evidence) -> str:
    """That no node has a key proves nothing, since its group may be at zero."""
    bare = _RESOURCE_QUOTA_PREFIX.sub("", key)
    meant = get_close_matches(bare.lower(), (NODES, CPU, MEMORY), n=1, cutoff=0.8) or [bare]
    if meant[0] != key:
        return f"write {meant[0]}"
    with_devices = {each.node_name for each in evidence.lists[Kind.DEVICE_SLICE].items.values()}
    of_type = [node for node in evidence.lists[Kind.NODE].items.values() if node.labels.get(GPU_LABEL) == key]
    if any(node.name in with_devices for node in of_type) and not any(node.gpu_resource for node in of_type):
        return f"select the label {GPU_LABEL} and limit nodes, since devices from DRA are not counted"
    return ""


def _requests(evidence: Evidence, settings: RequestSettings, now: float) -> Results:
    yield from evidence.requests.shortcomings(REQUESTS[0].kind)
    yield from evidence.pod_templates.shortcomings(POD_TEMPLATES.kind)
    templates = {key: each.template for key, each in evidence.pod_templates.items.items()}
    fix = "correct its PodTemplates, then delete it and create it again, as its spec cannot change"
    for key, found in evidence.requests.items.items():
        subject, stated = f"{REQUESTS[0].kind}/{key}", found.spec.provisioning_class_name
        meant = get_close_matches(stated, (ATOMIC, CHECK_CAPACITY), n=1, cutoff=0.9)
        if meant and not (stated.endswith((ATOMIC, CHECK_CAPACITY)) or found.status.conditions):
            message = f"nothing answers the class {quoted(stated)}; did you mean {meant[0]}?"
            yield fault("UnknownClass", subject, message, "delete it, and create it again with that class")
        lookup = None if evidence.pod_templates.gap else templates.get
        # Its templates are no longer on their way by the time that a person asks.
        ending = assess(found, lookup, {}, settings, now + TEMPLATE_GRACE).ending
        failure = ending or find(found.status.conditions, FAILED)
        if failure and failure.reason in _MALFORMED and failure.status == "True":
            # One that has been told so is over, and stays only to be read.
            yield (fault if ending else note)("Malformed", subject, failure.message, fix)


def _buffers(evidence: Evidence) -> Results:
    yield from evidence.buffers.shortcomings(BUFFERS.kind)
    for key, buffer in evidence.buffers.items.items():
        if buffer.is_ours and (cause := _why_not_ready(buffer, evidence.shapes.get(key))):
            edit = evidence.kubectl.on("edit", buffer.reference)
            fix = "correct the buffer, or what it refers to"
            yield fault("BufferNotReady", f"{BUFFERS.kind}/{key}", f"it holds no room: {cause}", fix, edit)


def _why_not_ready(buffer: Buffer, shape: Shape | None) -> str:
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
