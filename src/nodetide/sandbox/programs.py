"""Finding the Kubernetes programs: in a folder that the user names, or in the cache, filled once."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from nodetide.model.errors import UserError
from nodetide.sandbox.errors import MissingExtra

FOLDER_VARIABLE = "NODETIDE_SANDBOX_BIN"
KUBERNETES_VERSION = "1.34.3"
_CHANNEL = "conda-forge"
_OTHER_WAY = f"set {FOLDER_VARIABLE} to a folder that holds the programs"

Progress = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class _Package:
    name: str
    version: str
    programs: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def folder(self, cache: Path) -> Path:
        return cache / f"{self.name}-{self.version}"

    def is_in(self, cache: Path) -> bool:
        return all(_is_program(self.folder(cache) / program) for program in self.programs)


# These programs are self-contained, so the packages' dependencies are not fetched.
_PACKAGES = (
    _Package("etcd", "3.4.16", ("etcd",)),
    _Package(
        "kubernetes-server",
        KUBERNETES_VERSION,
        ("kube-apiserver", "kube-scheduler", "kube-controller-manager"),
    ),
    _Package("kubernetes-client", KUBERNETES_VERSION, ("kubectl",)),
    _Package("kubernetes-helm", "4.2.0", ("helm",)),
)
_PACKAGE_OF = {program: package for package in _PACKAGES for program in package.programs}
USUAL_PROGRAMS = tuple(program for program in _PACKAGE_OF if program != "helm")


def print_progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


async def find_programs(
    names: Iterable[str] = USUAL_PROGRAMS, folder: Path | None = None, progress: Progress = print_progress
) -> dict[str, Path]:
    """The path of each program. Nothing is fetched if `folder` or NODETIDE_SANDBOX_BIN names a folder."""
    if named := folder or os.environ.get(FOLDER_VARIABLE):
        return _from_folder(Path(named), list(names))
    cache = cache_folder()
    packages = {name: _PACKAGE_OF[name] for name in names}
    needed = [package for package in _PACKAGES if package in packages.values()]
    if not all(package.is_in(cache) for package in needed):
        try:
            await _fill(cache, needed, progress)
        except OSError as error:
            raise UserError(
                f"cannot write to the cache {cache}: {error.strerror}; set XDG_CACHE_HOME to another folder"
            ) from error
    return {name: package.folder(cache) / name for name, package in packages.items()}


def cache_folder() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (root if root.is_absolute() else Path.home() / ".cache") / "nodetide"


def _is_program(path: Path) -> bool:
    return os.access(path, os.X_OK) and path.is_file()


def _from_folder(folder: Path, names: Sequence[str]) -> dict[str, Path]:
    folder = folder.expanduser().absolute()
    if missing := [name for name in names if not _is_program(folder / name)]:
        raise UserError(
            f"{str(folder)!r} holds no executable {', '.join(missing)}; name a folder that does, "
            f"or name none (unset {FOLDER_VARIABLE}) to have them fetched"
        )
    return {name: folder / name for name in names}


async def _fill(cache: Path, needed: Sequence[_Package], progress: Progress) -> None:
    async with _sole_use(cache, progress):
        missing = [package for package in needed if not package.is_in(cache)]
        if not missing:
            return
        # A fixed name, so that what a killed process left is cleared by the next one.
        scratch = cache / "partial"
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            installed = await _download(missing, scratch, progress)
            for package in missing:
                _publish(package, installed, cache)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        progress(f"The programs are kept in {cache}")


@asynccontextmanager
async def _sole_use(cache: Path, progress: Progress) -> AsyncIterator[None]:
    with _lock_file(cache).open("w") as lock:
        announced = False
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not announced:
                    progress("Waiting for another process that is fetching the programs")
                    announced = True
                await asyncio.sleep(0.2)
        yield


def _lock_file(cache: Path) -> Path:
    cache.mkdir(parents=True, exist_ok=True)
    return cache / "fetch.lock"


async def _download(packages: Sequence[_Package], scratch: Path, progress: Progress) -> Path:
    """Unpack the packages under `scratch`, and return the folder of their programs."""
    try:
        import rattler
        from rattler.exceptions import GatewayError, InstallerError
    except ImportError as error:
        raise MissingExtra("py-rattler") from error

    platform = rattler.Subdir.current()
    gateway = rattler.Gateway(cache_dir=scratch / "index")
    progress(f"Fetching the sandbox's programs from {_CHANNEL}, this once")
    try:
        for number, package in enumerate(packages, 1):
            spec = f"{package.name} =={package.version}"
            found = await gateway.query([_CHANNEL], [platform], [spec], recursive=False)
            builds = [build for source in found for build in source]
            if not builds:
                raise UserError(f"{_CHANNEL} has no {package} for {platform}; {_OTHER_WAY}")
            build = max(builds, key=lambda build: build.build_number)
            progress(f"  [{number}/{len(packages)}] {package} ({(build.size or 0) / 1e6:.0f} MB)")
            await rattler.install(
                [build],
                scratch / "prefix" / package.name,
                cache_dir=scratch / "packages",
                execute_link_scripts=False,
                show_progress=False,
            )
    except (GatewayError, InstallerError) as error:
        cause = " ".join(str(error).split())
        raise UserError(
            f"cannot fetch the sandbox's programs from {_CHANNEL} ({cause}); "
            f"check the network and the free disk space, or {_OTHER_WAY}"
        ) from error
    return scratch / "prefix"


def _publish(package: _Package, installed: Path, cache: Path) -> None:
    """Each rename is atomic, so a program in the cache is always whole."""
    package.folder(cache).mkdir(exist_ok=True)
    for program in package.programs:
        source = installed / package.name / "bin" / program
        if not _is_program(source):
            raise UserError(f"the package {package} holds no {program}; {_OTHER_WAY}")
        source.resolve().replace(package.folder(cache) / program)
