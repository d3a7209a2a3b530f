"""Calls to the server, over a channel that is opened anew when its certificates change."""

import asyncio
import time
from pathlib import Path
from typing import TypeVar

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from google.protobuf.message import DecodeError, Message

from nodetide.model.errors import quoted
from nodetide.providers.externalgrpc.config import GrpcConfig
from nodetide.providers.polled.cloud import Misconfigured
from nodetide.providers.protocol import ProviderError, Unavailable

M = TypeVar("M", bound=Message)

SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"

_CALLS_AT_ONCE = 8
_OPTIONS = (
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_reconnect_backoff_ms", 5000),
    ("grpc.max_receive_message_length", 64 * 2**20),
)
_NO_ANSWER = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.INTERNAL,
)


class Unimplemented(ProviderError):
    """The server lacks an optional call."""


class Channel:
    def __init__(self, config: GrpcConfig) -> None:
        """Raises Misconfigured."""
        self._config = config
        self._pems = self._read_pems()
        self._channel = self._open_with(self._pems)
        self._retired: list[grpc.aio.Channel] = []
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def renew(self) -> None:
        """Half of a renewal may be on disk, so files that do not fit together leave the old ones in use."""
        try:
            pems = self._read_pems()
        except Misconfigured:
            pems = self._pems
        if pems != self._pems:
            await self._close_retired()
            self._retired.append(self._channel)  # A write may be in flight on it.
            self._pems, self._channel = pems, self._open_with(pems)

    async def close(self) -> None:
        self._retired.append(self._channel)
        await self._close_retired()

    async def call(self, method: str, request: Message, reply: type[M]) -> M:
        """Raises ProviderError."""
        try:
            async with self._calls:
                send: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
                    f"/{SERVICE}/{method}"
                )
                return reply.FromString(await send(request.SerializeToString(), timeout=self._config.timeout))
        except DecodeError as error:
            raise Unavailable(f"the reply to {method} is garbled") from error
        except grpc.aio.AioRpcError as error:
            raise self._failure(method, error) from error

    def _failure(self, method: str, error: grpc.aio.AioRpcError) -> ProviderError:
        code, details = error.code(), error.details() or ""
        # Servers that began as copies of upstream's example say it in words.
        if code is grpc.StatusCode.UNIMPLEMENTED or details.lower().endswith("not implemented"):
            return Unimplemented(f"the server does not implement {method}")
        if code not in _NO_ANSWER:
            return ProviderError(f"the server refused {method}: {quoted(details)}")
        if code is grpc.StatusCode.UNAVAILABLE and (expired := self._expired()):
            details = expired
        return Unavailable(f"{self._config.address} did not answer {method}: {code.name}: {quoted(details)}")

    def _expired(self) -> str:
        for name in ("cert", "cacert"):
            certificates = x509.load_pem_x509_certificates(self._pems[name]) if name in self._pems else []
            if (
                certificates
                and (end := max(each.not_valid_after_utc for each in certificates)).timestamp() < time.time()
            ):
                return f"the certificate in {name} expired on {end:%Y-%m-%d}; renew it"
        return ""

    def _read_pems(self) -> dict[str, bytes]:
        paths = {name: getattr(self._config, name) for name in ("cacert", "cert", "key")}
        pems: dict[str, bytes] = {}
        for name, path in filter(lambda each: each[1], paths.items()):
            try:
                pems[name] = Path(path).read_bytes()
                if name != "key":
                    x509.load_pem_x509_certificates(pems[name])
                elif (
                    load_pem_private_key(pems[name], None).public_key()
                    != x509.load_pem_x509_certificate(pems["cert"]).public_key()
                ):
                    raise Misconfigured(f"key {path} does not belong to cert", "give the matching pair")
            except OSError as error:
                raise Misconfigured(f"{name} {path}: {error.strerror}", "mount the file there") from error
            except (ValueError, TypeError) as error:
                raise Misconfigured(f"{name} {path} cannot be read", "give it as unencrypted PEM") from error
        return pems

    def _open_with(self, pems: dict[str, bytes]) -> grpc.aio.Channel:
        if not pems:
            return grpc.aio.insecure_channel(self._config.address, _OPTIONS)
        credentials = grpc.ssl_channel_credentials(pems["cacert"], pems.get("key"), pems.get("cert"))
        return grpc.aio.secure_channel(self._config.address, credentials, _OPTIONS)

    async def _close_retired(self) -> None:
        while self._retired:
            await self._retired.pop().close(None)
