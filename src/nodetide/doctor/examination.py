"""Running every check, whatever becomes of the others."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from itertools import chain

from nodetide.doctor.annotations import check_annotations
from nodetide.doctor.apis import check_apis
from nodetide.doctor.capacity import check_capacity
from nodetide.doctor.devices import check_devices
from nodetide.doctor.discovery import check_discovery
from nodetide.doctor.evidence import Evidence, read_evidence
from nodetide.doctor.findings import (
    VERSION,
    Check,
    CheckResult,
    Connection,
    Diagnosis,
    Finding,
    Role,
    Severity,
    Unchecked,
    fault,
)
from nodetide.doctor.fleet import Fleet, read_fleet
from nodetide.doctor.from_zero import check_from_zero
from nodetide.doctor.groups import check_groups
from nodetide.doctor.needs import management_needs, workload_needs
from nodetide.doctor.permissions import check_permissions, usage_of
from nodetide.doctor.priorities import check_priorities
from nodetide.doctor.reading import Lookout
from nodetide.doctor.setup import Setup
from nodetide.doctor.sites import Address, Site, visit
from nodetide.model.kinds import Kind

_WORKLOAD, _MANAGEMENT = "the workload cluster", "the management cluster"


async def examine(
    setup: Setup, workload: Address, management: Address | None, progress: Callable[[str], None]
) -> Diagnosis:
    """Without `management`, the workload cluster manages itself."""
    async with AsyncExitStack() as stack:
        progress("Connecting")
        visits = [visit(workload, "Workload"), *([visit(management, "Management")] if management else [])]
        arrivals = await asyncio.gather(*map(stack.enter_async_context, visits))
        here, there = arrivals[0][0], arrivals[-1][0]
        connection = [finding for _, findings in arrivals for finding in findings]

        evidence = Evidence.lacking(f"{_WORKLOAD} was not reached")
        fleet = Fleet(gaps=[f"{_MANAGEMENT if management else _WORKLOAD} was not reached"])
        if here:
            evidence = await read_evidence(lookout := Lookout(here, progress), setup)
            connection += lookout.failures
        if there:
            lookout = Lookout(there, progress)
            fleet = await read_fleet(lookout, setup.cluster_api, evidence.lists[Kind.NODE])
            connection += lookout.failures

        progress("Reviewing permissions")
        usage = usage_of(setup, fleet, evidence)
        ours, theirs = workload_needs(setup, usage), management_needs(setup, usage)
        if management:
            permissions = await check_permissions(here, ours, setup, _WORKLOAD, apart=True)
            permissions += await check_permissions(there, theirs, setup, _MANAGEMENT, apart=True)
        else:  # The workload cluster's own need for Events covers the groups'.
            theirs = [need for need in theirs if need.resource.group]
            permissions = await check_permissions(here, ours + theirs, setup, _WORKLOAD, apart=False)

    unreached = [] if here else [Unchecked(f"{_WORKLOAD} was not reached")]
    checks: dict[Check, Iterable[Finding | Unchecked]] = {
        Check.CONNECTION: connection,
        Check.PERMISSIONS: chain(permissions, map(Unchecked, fleet.gaps)),
        Check.APIS: chain(check_apis(setup, fleet, evidence), unreached),
        Check.DISCOVERY: check_discovery(setup.cluster_api, fleet),
        Check.GROUPS: check_groups(setup, fleet),
        Check.FROM_ZERO: check_from_zero(setup, fleet, evidence),
        Check.PRIORITIES: check_priorities(setup, fleet, evidence),
        Check.ANNOTATIONS: check_annotations(evidence),
        Check.DEVICES: check_devices(evidence),
        Check.CAPACITY: chain(check_capacity(setup, evidence, time.time()), unreached),
    }
    if not setup.uses_priorities:
        del checks[Check.PRIORITIES]
    if here and not evidence.uses_devices:
        del checks[Check.DEVICES]
    results = [conclude(name, found) for name, found in checks.items()]
    severities = [finding.severity for result in results for finding in result.findings]
    roles: list[list[Role]] = [["Workload"], ["Management"]] if management else [["Workload", "Management"]]
    return Diagnosis(
        version=VERSION,
        faults=severities.count(Severity.FAULT),
        notes=severities.count(Severity.NOTE),
        namespace=setup.namespace,
        clusters=[_connection(site, each) for (site, _), each in zip(arrivals, roles, strict=True) if site],
        groups=sorted(member.group.id for member in fleet.members),
        checks=results,
    )


def conclude(name: Check, results: Iterable[Finding | Unchecked]) -> CheckResult:
    """Runs the check, which is a generator. If it breaks, what it found until then is kept."""
    found: dict[Finding | Unchecked, None] = {}
    try:
        for each in results:
            found[each] = None
    except Exception as error:
        message = f"the check broke off: {type(error).__name__}: {error}"
        found[fault("CheckBroke", "nodetide doctor", message, "report this as a bug in Nodetide")] = None
    findings = sorted((each for each in found if isinstance(each, Finding)), key=lambda each: each.severity)
    unchecked = [each.why for each in found if isinstance(each, Unchecked)]
    if any(each.severity is Severity.FAULT for each in findings):
        return CheckResult(name, "Failed", findings, unchecked)
    return CheckResult(name, "Incomplete" if unchecked else "Passed", findings, unchecked)


def _connection(site: Site, roles: list[Role]) -> Connection:
    return Connection(roles, site.server, site.reviewer.user if site.reviewer else "")
