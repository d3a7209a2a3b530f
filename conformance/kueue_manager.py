"""Kueue's real manager, for batch Jobs alone."""

import base64
import os
from contextlib import asynccontextmanager
from pathlib import Path

import yaml

from conformance.builds import KUEUE
from conformance.installation import redirect
from conformance.network import require_loopback_only
from nodetide.sandbox import manifests
from nodetide.sandbox.cluster_api import install_definitions
from nodetide.sandbox.control_plane import ADMIN, LOOPBACK
from nodetide.sandbox.processes import Workspace

API = "kueue.x-k8s.io/v1beta2"
_PORT = 9543 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_WEBHOOKS = ("-batch-v1-job", "-workload", "-clusterqueue", "-resourceflavor")
_UNSHARE = Path("/usr/bin/unshare")
# Kueue reads the certificate for its metrics from one fixed folder, so it gets an /etc of its own.
_WITH_CERTIFICATE = (
    "mount -t tmpfs none /etc && mkdir -p /etc/kueue/metrics && "
    'ln -s "$0" /etc/kueue/metrics/certs && exec "$@"'
)


@asynccontextmanager
async def running_kueue(plane, api):
    """Yields a function that raises if the manager has ended. Its webhooks take a moment to answer."""
    require_loopback_only()
    KUEUE.require_built()
    await install_definitions(api, _definitions())
    workspace = Workspace()
    try:
        (path := workspace.folder / "kueue.yaml").write_text(yaml.dump(_configuration(plane)))
        flags = [f"--kubeconfig={plane.kubeconfig_for(ADMIN)}", f"--config={path}"]
        command = [str(KUEUE.path), *flags, "--feature-gates=VisibilityOnDemand=false"]
        workspace.start(_UNSHARE, ["--mount", "sh", "-c", _WITH_CERTIFICATE, str(plane.folder), *command])
        await manifests.create(api, *_webhook_configurations(plane))
        yield lambda: workspace.check(_UNSHARE.name)
    finally:
        workspace.close()


def _configuration(plane):
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": LOOPBACK, "port": _PORT, "certDir": str(plane.folder)},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["batch/job"]},
    }


def _definitions():
    """With one version, none needs a conversion webhook."""
    found = [
        yaml.safe_load(path.read_text()) for path in (KUEUE.source / "config/components/crd/bases").iterdir()
    ]
    for spec in (each["spec"] for each in found):
        spec["versions"] = [version for version in spec["versions"] if version["storage"]]
    return found


def _webhook_configurations(plane):
    authority = base64.b64encode((plane.folder / "ca.crt").read_bytes()).decode()
    found = list(yaml.safe_load_all((KUEUE.source / "config/components/webhook/manifests.yaml").read_text()))
    for each in found:
        each["metadata"]["name"] = "kueue"
        each["webhooks"] = [
            hook for hook in each["webhooks"] if hook["clientConfig"]["service"]["path"].endswith(_WEBHOOKS)
        ]
        for hook in each["webhooks"]:
            redirect(hook, f"https://{LOOPBACK}:{_PORT}", authority)
    return found
