"""The real helm, run on the chart."""

import asyncio
import json
import os
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "nodetide"
RELEASE = "prod"
NAMESPACE = "scaling"
FULL_NAME = "prod-clusterapi-cluster-autoscaler"
DISCOVERY = {"autoDiscovery": {"clusterName": "sandbox"}}

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Refused(Exception):
    """A program ended with an error. The message is all that it printed."""


async def run(*command, given="", environment=None):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
    )
    output, errors = await process.communicate(given.encode())
    if process.returncode:
        raise Refused((output + errors).decode())
    return output.decode()


class Manifests(list):
    def of(self, kind):
        return [each for each in self if each["kind"] == kind]

    def one(self, kind):
        (only,) = self.of(kind)
        return only

    @property
    def pod(self):
        return self.one("Deployment")["spec"]["template"]["spec"]

    @property
    def container(self):
        (only,) = self.pod["containers"]
        return only

    @property
    def flags(self):
        return self.container["command"][1:]

    def grants(self, namespace=None):
        """`verb group/resource`, with `:name` where it is held to one. Without a namespace, cluster-wide."""
        roles = self.of("Role" if namespace else "ClusterRole")
        return {
            f"{verb} {group}/{resource}{name and ':'}{name}"
            for role in roles
            if role["metadata"].get("namespace") == namespace
            for rule in role.get("rules", ())
            for verb in rule["verbs"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for name in rule.get("resourceNames", [""])
        }


class Helm:
    """Values are keyword arguments, added to DISCOVERY. It reaches only a control plane that it is given."""

    def __init__(self, program, home):
        self._program = program
        self._environment = {"HOME": str(home), "KUBECONFIG": os.devnull}

    async def __call__(self, *arguments, **values):
        command = (self._program, *arguments, f"--namespace={NAMESPACE}", "--values=-")
        return await run(*command, given=json.dumps(DISCOVERY | values), environment=self._environment)

    async def lint(self, **values):
        return await self("lint", "--strict", CHART, **values)

    async def render(self, release=RELEASE, **values):
        return _parsed(await self("template", release, CHART, **values))

    async def notes(self, **values):
        return (await self("install", "--dry-run=client", RELEASE, CHART, **values)).partition("NOTES:\n")[2]

    async def install(self, plane, *options, release=RELEASE, chart=CHART, **values):
        """Installs or upgrades."""
        options += ("--install", "--create-namespace", f"--kubeconfig={plane.kubeconfig}", "--output=yaml")
        return _parsed(
            yaml.load(await self("upgrade", release, chart, *options, **values), _LOADER)["manifest"]
        )


def _parsed(text):
    return Manifests(filter(None, yaml.load_all(text, _LOADER)))
