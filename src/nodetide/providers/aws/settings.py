"""Which groups to scale, and where AWS answers."""

import configparser
import re
from collections.abc import Iterable
from dataclasses import dataclass

from nodetide.kube.files.sources import read_sources
from nodetide.model.errors import UserError, quoted
from nodetide.model.settings import Bounds

_NODES = re.compile(r"([0-9]{1,9}):([0-9]{1,9}):(.+)")
_SERVICES = ("autoscaling", "ec2", "eks", "pricing")


@dataclass(frozen=True, slots=True)
class Selection:
    named: dict[str, Bounds]
    tags: dict[str, str]
    """A group must have all of them. An empty value stands for any."""
    is_merged: bool = False
    """The tags come from several flags."""

    def matches(self, tags: dict[str, str]) -> bool:
        return bool(self.tags) and all(
            key in tags and value in ("", tags[key]) for key, value in self.tags.items()
        )


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str
    signing_region: str


def parse_selection(nodes: Iterable[str], discovery: Iterable[str]) -> Selection:
    """Raises UserError."""
    named, tags, specs = {}, dict[str, str](), list(discovery)
    for text in nodes:
        match = _NODES.fullmatch(text)
        if not match or int(match[1]) > int(match[2]):
            raise UserError(f"bad value {text!r} for --nodes: use MIN:MAX:NAME, with MIN no greater than MAX")
        named[match[3]] = Bounds(int(match[1]), int(match[2]))
    for text in specs:
        pairs = [each.partition("=") for each in text.removeprefix("asg:tag=").split(",")]
        if not text.startswith("asg:tag=") or not all(key for key, _, _ in pairs):
            raise UserError(f"bad value {text!r} for --node-group-auto-discovery: use asg:tag=KEY,KEY=VALUE")
        tags |= {key: value for key, _, value in pairs}
    return Selection(named, tags, len(specs) > 1)


def read_endpoints(path: str, region: str) -> dict[str, Endpoint]:
    """Returns the overrides of --cloud-config that hold in this region, by service. Raises UserError."""
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        for _, text in read_sources([path] if path else []):
            parser.read_string("\n".join(map(str.strip, text.decode().splitlines())), path)
    except configparser.Error as error:
        raise UserError(f"{path}: it is not an INI file: {' '.join(str(error).split())[:200]}") from error
    found: dict[tuple[str, str], Endpoint] = {}
    for name in (each for each in parser.sections() if each.lower().startswith("serviceoverride")):
        values = {
            key: parser[name].get(key, "").strip('"') for key in ("Service", "Region", "URL", "SigningRegion")
        }
        if missing := [key for key, value in values.items() if not value]:
            raise UserError(f"{path}: [{name}] has no {missing[0]}; set it")
        for key in ("Service", "Region"):  # A slip here would send calls to the public endpoint.
            if not re.fullmatch(r"[a-z0-9]+([-.][a-z0-9]+)*", values[key]):
                fix = "write its id, as in ec2 or eu-west-1"
                raise UserError(f"{path}: the {key} of [{name}] is {quoted(values[key])}; {fix}")
        if not values["URL"].startswith(("https://", "http://")):
            raise UserError(f"{path}: the URL of [{name}] has no scheme; begin it with https://")
        if (where := (values["Service"], values["Region"])) in found:
            raise UserError(f"{path}: [{name}] repeats {where[0]} in {where[1]}; remove one of the two")
        found[where] = Endpoint(values["URL"], values["SigningRegion"])
    return {service: found[service, region] for service in _SERVICES if (service, region) in found}
