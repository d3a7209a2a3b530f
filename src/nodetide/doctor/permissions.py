"""Putting each needed permission to the server, and writing the role that would grant the rest."""

import asyncio
import copy
import hashlib
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from nodetide.doctor.connection import CheckedCluster, Reviewer, service_account
from nodetide.doctor.findings import Finding, Unchecked, fault, note
from nodetide.doctor.needs import Permission
from nodetide.doctor.workload import Setup
from nodetide.kube.client import Json
from nodetide.kube.errors import ApiError

_RBAC = "rbac.authorization.k8s.io"


async def check_permissions(
    cluster: CheckedCluster | None, needs: Sequence[Permission], setup: Setup, name: str, *, apart: bool
) -> list[Finding | Unchecked]:
    """`apart` says that there are two clusters, so that each finding must name its own."""
    if cluster is None or cluster.reviewer is None:
        return [Unchecked(f"{name} gives no access reviews" if cluster else f"{name} was not reached")]
    reviewer = cluster.reviewer
    replies = await asyncio.gather(*(_lacking(reviewer, need) for need in needs))
    results: list[Finding | Unchecked] = []
    if error := next((each for each in replies if isinstance(each, ApiError)), None):
        fix = "run doctor again; the caller must be allowed to create selfsubjectaccessreviews"
        results.append(fault("CannotReview", name, f"permissions could not be reviewed: {error}", fix))
    lacking = [each for each in replies if isinstance(each, Permission) and each.verbs]
    # A note adds nothing to a fault that the same grant mends.
    faults = [each.attributes(verb) for each in lacking if not each.optional for verb in each.verbs]
    lacking = [each for each in lacking if not each.optional or each.attributes(each.verbs[0]) not in faults]
    for optional in (False, True):
        batch = [need for need in lacking if need.optional is optional]
        if not batch:
            continue
        command = cluster.kubectl.apply(_roles(batch, reviewer.user or "USER"))
        what = "that" if len(batch) == 1 else "these"
        fix = f"as an administrator, grant {what} to {reviewer.user or 'the autoscaler'}"
        fix += ", if you wish" if optional else _namespace_hint(batch, reviewer.user, setup)
        results += [
            (note if optional else fault)(
                "MissingPermission",
                "/".join(filter(None, (str(need.resource), need.subresource))),
                _message(need, name if apart else ""),
                fix,
                command,
            )
            for need in batch
        ]
    return results


async def _lacking(reviewer: Reviewer, need: Permission) -> Permission | ApiError:
    try:
        verbs = [verb for verb in need.verbs if not await reviewer.allows(need.attributes(verb))]
    except ApiError as error:
        return error
    if verbs and need.instead:
        other = await _lacking(reviewer, need.instead)
        if isinstance(other, ApiError) or not other.verbs:
            return other
    return replace(need, verbs=tuple(verbs))


def _message(need: Permission, cluster: str) -> str:
    words = (
        f"may not {' or '.join(need.verbs)}",
        need.name,
        need.namespace and f"in namespace {need.namespace}",
        cluster and f"in {cluster}",
    )
    return f"{' '.join(filter(None, words))}, so {need.without}"


def _namespace_hint(lacking: list[Permission], user: str, setup: Setup) -> str:
    home = (service_account(user) or (setup.namespace,))[0]
    if home == setup.namespace or not any(need.name for need in lacking):
        return ""
    return f"; but if it runs with --namespace={home}, first give doctor that flag too"


def _roles(needs: list[Permission], user: str) -> list[Json]:
    account = service_account(user)
    subject = (
        {"kind": "ServiceAccount", "namespace": account[0], "name": account[1]}
        if account
        else {"kind": "User", "name": user}
    )
    objects: list[Json] = []
    for namespace in sorted({need.namespace for need in needs}):
        rules = _rules([need for need in needs if need.namespace == namespace])
        # Named after what it grants, so that a later fix never replaces an earlier one.
        content = msgspec.json.encode([user, rules], order="sorted")
        name = f"nodetide-{hashlib.sha256(content).hexdigest()[:8]}"
        kind = "Role" if namespace else "ClusterRole"
        metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
        role = {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata}
        binding = {"roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name}, "subjects": [subject]}
        # Copies keep YAML from writing anchors.
        objects += [role | {"rules": rules}, copy.deepcopy(role | {"kind": f"{kind}Binding"} | binding)]
    return objects


def _rules(needs: list[Permission]) -> list[Json]:
    alike: dict[tuple[str, tuple[str, ...], str], list[str]] = {}
    for need in needs:
        alike.setdefault((need.resource.group, need.verbs, need.name), []).append(need.path)
    return [
        {"apiGroups": [group], "resources": paths, "verbs": list(verbs)}
        | ({"resourceNames": [name]} if name else {})
        for (group, verbs, name), paths in alike.items()
    ]
