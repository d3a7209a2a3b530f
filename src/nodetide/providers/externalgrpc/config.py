"""The --cloud-config file of the external gRPC provider."""

import re
from dataclasses import dataclass

import msgspec

from nodetide.kube.files.objects import documents
from nodetide.kube.files.sources import read_sources
from nodetide.model.duration import parse_duration
from nodetide.model.errors import UserError, did_you_mean

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[-\w.]+):[0-9]{1,5}")
_KEYS = ("address", "cert", "key", "cacert", "grpc_timeout")


@dataclass(frozen=True, slots=True)
class GrpcConfig:
    address: str
    cert: str = ""
    key: str = ""
    cacert: str = ""
    timeout: float = 5.0


def read_config(path: str) -> GrpcConfig:
    """Raises UserError."""
    if not path:
        raise UserError("--cloud-provider=externalgrpc needs --cloud-config, a YAML file with an address")
    try:
        found = [raw for _, text in read_sources([path]) for _, raw in documents(text)]
        return _config(msgspec.json.decode(found[0], type=dict[str, object]) if len(found) == 1 else {})
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from error


def _config(written: dict[str, object]) -> GrpcConfig:
    for name in written.keys() - _KEYS:
        # Others are passed over, as upstream does, but a slip in one of these could turn TLS off.
        if hint := did_you_mean(name.lower(), _KEYS):
            raise ValueError(f"{name} is not a key{hint}")
    address, cert, key, cacert, timeout = (str(written.get(name) or "").strip() for name in _KEYS)
    if not _ADDRESS.fullmatch(address):
        raise ValueError(f"address is {address!r}; set it to host:port, such as provider.kube-system:8086")
    if (cert or key) and not (cert and key and cacert):
        raise ValueError("mutual TLS needs all of cert, key and cacert; set the missing ones")
    try:
        seconds = parse_duration(timeout or "5s")
    except ValueError:
        seconds = 0
    if seconds <= 0:
        raise ValueError(f"grpc_timeout is {timeout!r}; set it to a duration with its unit, such as 5s")
    return GrpcConfig(address, cert, key, cacert, seconds)
