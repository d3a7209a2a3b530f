"""Finding promtool. conda-forge's Prometheus leaves it out, so it comes from PATH, or apt without root."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

# Debian 13 and Ubuntu 24.04 have a package for it alone. Before that it came with the server.
_PACKAGES = ("promtool", "prometheus")


def find_promtool():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nodetide" / "promtool"
    if found := shutil.which("promtool") or shutil.which("promtool", path=cache):
        return Path(found)
    if not shutil.which("apt-get"):
        pytest.fail("promtool is not on PATH; install it from a Prometheus release", pytrace=False)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        return _unpack(Path(scratch)).replace(cache / "promtool")


def _unpack(scratch):
    def run(*command):
        return subprocess.run(command, cwd=scratch, capture_output=True, text=True)

    # Package lists of its own, as the system's may be missing and only root can fetch those.
    (scratch / "lists" / "partial").mkdir(parents=True)
    apt = ("apt-get", "-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}")
    attempts = [run(*apt, "update")]
    for package in _PACKAGES:
        attempts.append(run(*apt, "download", package))
        for archive in scratch.glob("*.deb"):
            run("dpkg-deb", "--extract", archive, "files").check_returncode()
            return scratch / "files" / "usr" / "bin" / "promtool"
    errors = "".join(attempt.stderr for attempt in attempts)
    pytest.fail(f"promtool is not on PATH, and apt could not fetch it:\n{errors}", pytrace=False)
