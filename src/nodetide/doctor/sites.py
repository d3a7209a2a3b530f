"""Reaching one cluster, and asking it who the autoscaler is and what it may do."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

import msgspec
from yarl import URL

from nodetide.doctor.findings import Finding, Role, fault, note
from nodetide.doctor.kubectl import Kubectl
from nodetide.kube.access import Credentials
from nodetide.kube.client import ApiClient, Json
from nodetide.kube.connection import ConnectionSettings
from nodetide.kube.credentials import Clusters
from nodetide.kube.discovery import Discovery
from nodetide.kube.errors import ApiError, Forbidden, NotFound, Unauthorized, Unreachable
from nodetide.kube.resources import Resource
from nodetide.model.errors import UserError
from nodetide.offline.live import FIRST_REPLY_WITHIN, connect

_IDENTITY = Resource("authentication.k8s.io/v1", "selfsubjectreviews", "SelfSubjectReview")
_ACCESS = Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview")
_ACCOUNTS = Resource("v1", "serviceaccounts", "ServiceAccount")
_ANONYMOUS = "system:anonymous"
_REVIEWS_AT_ONCE = 8
_FLAGS = {"Workload": "--kubeconfig or --context", "Management": "--cloud-config or --management-context"}


@dataclass(frozen=True, slots=True)
class Address:
    credentials: Credentials | UserError
    """Or why there are none."""
    kubectl: Kubectl = field(default_factory=Kubectl)
    user: str = ""
    """Whose permissions to check, if not the caller's."""


class _User(msgspec.Struct):
    username: str = ""


class _Verdict(msgspec.Struct, rename="camel"):
    allowed: bool = False
    user_info: _User = msgspec.field(default_factory=_User)


class _Review(msgspec.Struct):
    status: _Verdict


class Reviewer:
    """Holds the only client that may POST, and sends nothing but reviews, which a server does not store."""

    def __init__(self, client: ApiClient, user: str) -> None:
        self.user = user
        self._client = client
        self._headers = {"Impersonate-User": user} if user else {}
        self._turns = asyncio.Semaphore(_REVIEWS_AT_ONCE)
        self._silence: Unreachable | None = None

    async def identify(self) -> None:
        """Raises ApiError."""
        with suppress(NotFound):  # Before Kubernetes 1.28.
            self.user = (await self._review(_IDENTITY, {})).user_info.username

    async def allows(self, attributes: Json) -> bool:
        """Raises ApiError."""
        return (await self._review(_ACCESS, {"spec": {"resourceAttributes": attributes}})).allowed

    async def _review(self, resource: Resource, body: Json) -> _Verdict:
        async with self._turns:
            if self._silence:  # Or each of a hundred reviews would wait out its own time.
                raise self._silence
            try:
                reply = await self._client.request(
                    "POST", resource.path(), body=body, headers=self._headers, timeout=FIRST_REPLY_WITHIN
                )
            except Unreachable as error:
                self._silence = error
                raise
        try:
            return msgspec.json.decode(reply, type=_Review).status
        except msgspec.DecodeError as error:
            raise Unreachable(f"the reply is not a {resource.kind}: {error}") from error


@dataclass(frozen=True, slots=True)
class Site:
    """A cluster that answers. Objects are read as the caller, whoever is being reviewed."""

    server: str
    client: ApiClient
    discovery: Discovery
    kubectl: Kubectl
    reviewer: Reviewer | None
    """None where the server refuses to review."""


def service_account(user: str) -> tuple[str, str] | None:
    """Its namespace and name."""
    match user.split(":"):
        case ["system", "serviceaccount", namespace, name] if namespace and name:
            return namespace, name
    return None


@asynccontextmanager
async def visit(address: Address, role: Role) -> AsyncIterator[tuple[Site | None, list[Finding]]]:
    """Gives up within seconds."""
    credentials, subject = address.credentials, f"{role.lower()} cluster"
    choose = f"choose a cluster and a user with {_FLAGS[role]}"
    if isinstance(credentials, UserError):
        yield None, [fault("NoCredentials", subject, str(credentials), choose)]
        return
    async with AsyncExitStack() as stack:
        try:
            # The rate limit of a pasted argument list is meant for a process that runs for months.
            reading = connect(Clusters(credentials, credentials), ConnectionSettings())
            client = (await stack.enter_async_context(reading)).workload
            server = str(URL((await credentials.current()).server).origin())
        except (UserError, Unauthorized) as error:
            cause = error.__cause__ or error
            if isinstance(cause, Unauthorized):
                reason, message, fix = "LoginRefused", f"cannot log in: {cause}", "renew the credentials"
            else:
                reason, message, fix = "Unreachable", str(cause), "check the address, the network and the CA"
            found = fault(reason, subject, message, f"{fix}, or {choose}", address.kubectl("version"))
            site, findings = None, [found]
        else:
            reviewer = Reviewer(await stack.enter_async_context(ApiClient(credentials)), address.user)
            refusal = await _identify(reviewer, address, subject)
            findings = [refusal] if refusal else await _account(client, address)
            site = Site(server, client, Discovery(client), address.kubectl, None if refusal else reviewer)
        yield site, findings


async def _identify(reviewer: Reviewer, address: Address, subject: str) -> Finding | None:
    try:
        await reviewer.identify()
    except Forbidden as error:
        if _ANONYMOUS in str(error) and address.user != _ANONYMOUS:
            message = "the server takes the caller for anonymous"
            return fault("LoginRefused", subject, message, "give the kubeconfig's user credentials")
        if address.user:
            fix = "use credentials that may impersonate it, or its own credentials without --as"
            return fault("CannotImpersonate", subject, str(error), fix)
    except ApiError:
        pass  # The name only serves the wording. If access reviews fail too, that is reported.
    return None


async def _account(client: ApiClient, address: Address) -> list[Finding]:
    """A server reviews any name, so a slip in one would look like a hundred missing permissions."""
    if account := service_account(address.user):
        try:
            await client.request("GET", _ACCOUNTS.path(*account), attempts=1)
        except NotFound:
            listing = address.kubectl("-n", account[0], "get", "serviceaccounts")
            message = "this ServiceAccount does not exist"
            return [note("NoSuchAccount", address.user, message, "check its name, or create it", listing)]
        except ApiError:
            pass
    return []
