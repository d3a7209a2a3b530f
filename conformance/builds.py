"""Programs built from published Go modules: `python -m conformance.builds` puts them in the user's cache."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nodetide.model.errors import UserError
from nodetide.sandbox.programs import USUAL_PROGRAMS, cache_folder, find_programs, print_progress


@dataclass(frozen=True)
class GoProgram:
    """`pins` is the folder of the go.mod that names the module's version.

    Go picks one version of each library per go.mod, so a program of another project needs its own.
    """

    name: str
    module: str
    package: str
    pins: Path

    @cached_property
    def version(self) -> str:
        required = json.loads(self._go("mod", "edit", "-json"))["Require"]
        return next(str(each["Version"]) for each in required if each["Path"] == self.module)

    @cached_property
    def source(self) -> Path:
        """The module's folder in Go's cache. It is fetched and checked against go.sum if it is absent."""
        return Path(json.loads(self._go("mod", "download", "-json", self.module))["Dir"])

    @property
    def path(self) -> Path:
        return cache_folder() / f"{self.module.rpartition('/')[2]}-{self.version}" / self.name

    def build(self) -> None:
        if not self.path.exists():
            print_progress(f"Building {self.name} {self.version}, this once. It takes up to half an hour.")
            # The rename keeps an interrupted build from passing for a finished one.
            partial = self.path.with_name(f"partial-{os.getpid()}")
            # Kubernetes' programs choose their default features by this version.
            stamp = f"-ldflags=-s -w -X k8s.io/component-base/version.gitVersion={self.version}"
            flags = [stamp] if self.module == "k8s.io/kubernetes" else []
            self._go("build", "-trimpath", *flags, "-o", str(partial), f"{self.module}/{self.package}")
            partial.replace(self.path)
        print_progress(f"{self.name} is {self.path}, built from {self.source}")

    def require_built(self) -> None:
        if not self.path.exists():
            raise UserError(f"{self.path} is missing; `python -m conformance.builds` builds it")

    def _go(self, *arguments: str) -> str:
        if not shutil.which("go"):
            raise UserError(f"building {self.name} needs Go, and there is no `go` on the PATH")
        environment = {**os.environ, "CGO_ENABLED": "0", "GOWORK": "off"}
        done = subprocess.run(
            ["go", *arguments], cwd=self.pins, env=environment, stdout=subprocess.PIPE, text=True
        )
        if done.returncode:
            raise UserError(f"`go {' '.join(arguments)}` failed in {self.pins} {done.stdout}".strip())
        return done.stdout


_HERE = Path(__file__).parent
CLUSTER_API = GoProgram("cluster-api-manager", "sigs.k8s.io/cluster-api", "core", _HERE)
KUEUE = GoProgram("kueue", "sigs.k8s.io/kueue", "cmd/kueue", _HERE / "kueue")
KUBERNETES = tuple(
    GoProgram(name, "k8s.io/kubernetes", f"cmd/{name}", _HERE / "kubernetes")
    for name in ("kube-scheduler", "kube-apiserver", "kube-controller-manager")
)
PROGRAMS = {"cluster-api": (CLUSTER_API,), "kueue": (KUEUE,), "kubernetes": KUBERNETES}


def build(projects: list[str]) -> None:
    for project in projects:
        for program in PROGRAMS[project]:
            program.build()
    # The tests have no network, so all else that they run is fetched now too.
    fetched = asyncio.run(find_programs([*USUAL_PROGRAMS, "helm"]))
    if "kubernetes" in projects:  # NODETIDE_SANDBOX_BIN names one folder for all programs.
        folder = KUBERNETES[0].path.parent
        for name, path in fetched.items():
            if not (folder / name).exists():
                (folder / name).symlink_to(path)
        print(folder)


if __name__ == "__main__":
    try:
        build(sys.argv[1:] or list(PROGRAMS))
    except UserError as error:
        sys.exit(f"error: {error}")
