"""`nodetide doctor`."""

import asyncio
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from nodetide.cli.arguments import (
    CONTEXT,
    MANAGEMENT_CONTEXT,
    OUTPUT,
    Arguments,
    Option,
    help_text,
    parse_arguments,
)
from nodetide.cli.diagnosis import as_text
from nodetide.cli.sources import clusters_of
from nodetide.cli.terminal import FORMATS, progress, show
from nodetide.doctor.connection import Endpoint
from nodetide.doctor.diagnosis import diagnose
from nodetide.doctor.findings import Kubectl
from nodetide.doctor.workload import Setup
from nodetide.kube.access import Credentials
from nodetide.kube.credentials import find_management
from nodetide.model.errors import UsageError, UserError

_AS = Option("as", "USER", "Check this user's permissions, such as system:serviceaccount:NAMESPACE:NAME.")
_MANAGEMENT_AS = Option(
    "management-as", "USER", "The user in the management cluster, if not that of --as. Empty for the caller."
)
_HOME = Option("n", "NAME", "The autoscaler's namespace, as --namespace gives it. By default kube-system.")
_OPTIONS = (_AS, _MANAGEMENT_AS, _HOME, OUTPUT, CONTEXT, MANAGEMENT_CONTEXT)

_ABOUT = """Check credentials, permissions, CRDs, discovery, annotations and scaling from zero.
Each finding comes with its fix. The exit status is 1 if there is a fault. Nothing is changed.

  nodetide doctor                                      The cluster, with your own permissions
  nodetide doctor --expander=priority --dry-run        What these flags would need
  nodetide doctor -n NS --as=system:serviceaccount:NS:NAME
                                                       The autoscaler's own permissions"""


def main(argv: Sequence[str]) -> int:
    arguments = parse_arguments(argv, _OPTIONS)
    if arguments is None:
        print(help_text("nodetide doctor [FLAG]...", _ABOUT, _OPTIONS))
        return 0
    output = arguments.choice(OUTPUT, FORMATS)
    for option in (_AS, _MANAGEMENT_AS):
        if not arguments.value(option).isprintable():
            raise UsageError(f"bad value {arguments.value(option)!r} for --{option.name}: it is not a name")
    with progress() as update:
        provider = arguments.run.provider.doctor()
        diagnosis = asyncio.run(diagnose(setup_of(arguments), provider, *_endpoints(arguments), update))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    show(diagnosis, output, partial(as_text, diagnosis, width, everything=output == "wide"))
    return 1 if diagnosis.faults else 0


def setup_of(arguments: Arguments) -> Setup:
    run = arguments.run
    acts = not run.loop.dry_run
    return Setup(
        run.settings,
        run.buffers,
        namespace=arguments.value(_HOME) or run.loop.namespace,
        lease=run.election.name if acts and run.election.enabled else "",
        status=run.report.status_name if acts and run.report.write_status else "",
        dry_run=not acts,
        price_config_map=run.loop.price_config_map,
    )


def _endpoints(arguments: Arguments) -> tuple[Endpoint, Endpoint | None]:
    """Each cluster's credentials are looked for apart, so that a fault in one leaves the other checked."""
    connection, user = arguments.run.connection, arguments.value(_AS)
    context, management_context = arguments.value(CONTEXT), arguments.value(MANAGEMENT_CONTEXT)
    alone = replace(connection, management_kubeconfig="", management_apart=False)
    of_workload = Arguments([], replace(arguments.run, connection=alone), {CONTEXT.name: [context]})
    workload = Endpoint(
        _or_error(lambda: clusters_of(of_workload).workload), _kubectl(connection.kubeconfig, context), user
    )
    manager = arguments.value(_MANAGEMENT_AS) if _MANAGEMENT_AS.name in arguments.given else user
    if not (management_context or connection.management_kubeconfig or connection.management_apart):
        return workload, None if manager == user else replace(workload, user=manager)
    kubeconfig = connection.management_kubeconfig or (connection.kubeconfig if management_context else "")
    credentials = _or_error(partial(find_management, connection, management_context))
    return workload, Endpoint(credentials, _kubectl(kubeconfig, management_context), manager)


def _or_error(find: Callable[[], Credentials]) -> Credentials | UserError:
    try:
        return find()
    except UserError as error:
        return error


def _kubectl(kubeconfig: str, context: str) -> Kubectl:
    flags = {"kubeconfig": kubeconfig and Path(kubeconfig).absolute(), "context": context}
    return Kubectl(tuple(f"--{name}={value}" for name, value in flags.items() if value))
