"""Reaching one cluster, reading lists that may fail one by one, and asking what the autoscaler may do."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

import msgspec
from msgspec import Raw
from yarl import URL

from nodetide.doctor.findings import Finding, Kubectl, Results, Role, Unchecked, fault, note
from nodetide.kube.access import ConnectionSettings, Credentials
from nodetide.kube.client import ApiClient, Json, Params
from nodetide.kube.codec import key_of
from nodetide.kube.errors import ApiError, Forbidden, NotFound, Unauthorized, Unreachable
from nodetide.kube.resources import Resource
from nodetide.model.errors import UserError
from nodetide.offline.reader import FIRST_REPLY_WITHIN, ClusterReader, FailFast, Progress, connect

T = TypeVar("T")

_IDENTITY = Resource("authentication.k8s.io/v1", "selfsubjectreviews", "SelfSubjectReview")
_ACCESS = Resource("authorization.k8s.io/v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview")
_ACCOUNTS = Resource("v1", "serviceaccounts", "ServiceAccount")
_ANONYMOUS = "system:anonymous"
_REVIEWS_AT_ONCE = 8
_FLAGS = {"Workload": "--kubeconfig or --context", "Management": "--cloud-config or --management-context"}


@dataclass(frozen=True, slots=True)
class Endpoint:
    credentials: Credentials | UserError
    """An error says why there are none."""
    kubectl: Kubectl = field(default_factory=Kubectl)
    user: str = ""
    """This user's permissions are checked in place of the caller's."""


class _User(msgspec.Struct):
    username: str = ""


class _Verdict(msgspec.Struct, rename="camel"):
    allowed: bool = False
    user_info: _User = msgspec.field(default_factory=_User)


class _Review(msgspec.Struct):
    status: _Verdict


class Reviewer:
    """It holds the only client that may POST, and sends only reviews, which a server does not store."""

    def __init__(self, client: ApiClient, user: str) -> None:
        self.user = user
        self._client = client
        self._headers = {"Impersonate-User": user} if user else {}
        self._turns = asyncio.Semaphore(_REVIEWS_AT_ONCE)
        self._fail_fast = FailFast()

    async def identify(self) -> None:
        """Raises ApiError."""
        with suppress(NotFound):  # Before Kubernetes 1.28.
            self.user = (await self._review(_IDENTITY, {})).user_info.username

    async def allows(self, attributes: Json) -> bool:
        """Raises ApiError."""
        return (await self._review(_ACCESS, {"spec": {"resourceAttributes": attributes}})).allowed

    async def _review(self, resource: Resource, body: Json) -> _Verdict:
        async with self._turns:
            with self._fail_fast.request():
                reply = await self._client.request(
                    "POST", resource.path(), body=body, headers=self._headers, timeout=FIRST_REPLY_WITHIN
                )
        try:
            return msgspec.json.decode(reply, type=_Review).status
        except msgspec.DecodeError as error:
            raise Unreachable(f"the reply is not a {resource.kind}: {error}") from error


@dataclass(slots=True)
class Listed(Generic[T]):
    items: dict[str, T] = field(default_factory=dict)
    """The key is `namespace/name`, or the name."""
    malformed: dict[str, str] = field(default_factory=dict)
    gap: str = ""
    """It says why there may be more."""
    served: bool = True

    def shortcomings(self, kind: str) -> Results:
        if self.gap:
            yield Unchecked(self.gap)
        for key, cause in self.malformed.items():
            yield fault("Malformed", f"{kind}/{key}", f"it cannot be read: {cause}", "correct the object")


class CheckedCluster(ClusterReader):
    """Objects are read as the caller, whoever is being reviewed."""

    def __init__(
        self, client: ApiClient, progress: Progress, server: str, kubectl: Kubectl, reviewer: Reviewer | None
    ) -> None:
        super().__init__(client, progress)
        self.server = server
        self.kubectl = kubectl
        self.reviewer = reviewer
        """It is None where the server refuses to review."""
        self.faults: dict[ApiError, Finding] = {}

    def optional(self) -> Self:
        """Return a reader for what the autoscaler itself does not read, whose failures are no faults."""
        other = copy.copy(self)
        other.faults, other._fail_fast = {}, FailFast(self._fail_fast.error)
        return other

    async def read(
        self,
        resource: Resource,
        decode: Callable[[Raw], T],
        namespace: str = "",
        params: Params | None = None,
    ) -> Listed[T]:
        listed: Listed[T] = Listed()
        try:
            async for raw in self.objects(resource, namespace, params):
                try:
                    listed.items[key_of(raw)] = decode(raw)
                except ValueError as error:
                    listed.malformed[key_of(raw)] = str(error)
        except NotFound:
            listed.served = False
        except ApiError as error:
            listed.gap = self.failed(error, resource, namespace)
        return listed

    def failed(self, error: ApiError, source: Resource | str, namespace: str = "") -> str:
        """Word the gap that a failed read of a resource, or of an API group's discovery, leaves.

        A refusal is left to the check of permissions, and any other failure is a fault.
        """
        if isinstance(source, str):
            what = f"the API group {source}"
        else:
            what = f"{source} in {namespace}" if namespace else str(source)
        if isinstance(error, Forbidden):
            return f"the caller may not read {what}"
        fix = "run doctor again; if that lasts, check the API server and its conversion webhooks"
        self.faults.setdefault(error, fault("CannotRead", what, str(error), fix))
        return f"{what} could not be read"


def service_account(user: str) -> tuple[str, str] | None:
    """Return its namespace and name."""
    match user.split(":"):
        case ["system", "serviceaccount", namespace, name] if namespace and name:
            return namespace, name
    return None


@asynccontextmanager
async def reach(
    endpoint: Endpoint, role: Role, progress: Progress
) -> AsyncIterator[tuple[CheckedCluster | None, list[Finding]]]:
    """It gives up within seconds."""
    credentials, subject = endpoint.credentials, f"{role.lower()} cluster"
    choose = f"choose a cluster and a user with {_FLAGS[role]}"
    if isinstance(credentials, UserError):
        yield None, [fault("NoCredentials", subject, str(credentials), choose)]
        return
    async with AsyncExitStack() as stack:
        try:
            # The rate limit of a pasted argument list is meant for a process that runs for months.
            client = await stack.enter_async_context(connect(credentials, ConnectionSettings()))
            server = str(URL((await credentials.current()).server).origin())
        except (UserError, Unauthorized) as error:
            cause = error.__cause__ or error
            if isinstance(cause, Unauthorized):
                reason, message, fix = "LoginRefused", f"cannot log in: {cause}", "renew the credentials"
            else:
                reason, message, fix = "Unreachable", str(cause), "check the address, the network and the CA"
            found = fault(reason, subject, message, f"{fix}, or {choose}", endpoint.kubectl("version"))
            cluster, findings = None, [found]
        else:
            reviewer = Reviewer(await stack.enter_async_context(ApiClient(credentials)), endpoint.user)
            refusal = await _identify(reviewer, endpoint, subject)
            findings = [refusal] if refusal else await _account(client, endpoint)
            cluster = CheckedCluster(
                client, progress, server, endpoint.kubectl, None if refusal else reviewer
            )
        yield cluster, findings


async def _identify(reviewer: Reviewer, endpoint: Endpoint, subject: str) -> Finding | None:
    try:
        await reviewer.identify()
    except Forbidden as error:
        if _ANONYMOUS in str(error) and endpoint.user != _ANONYMOUS:
            message = "the server takes the caller for anonymous"
            return fault("LoginRefused", subject, message, "give the kubeconfig's user credentials")
        if endpoint.user:
            fix = "use credentials that may impersonate it, or its own credentials without --as"
            return fault("CannotImpersonate", subject, str(error), fix)
    except ApiError:
        pass  # The name only serves the wording. If access reviews fail too, that is reported.
    return None


async def _account(client: ApiClient, endpoint: Endpoint) -> list[Finding]:
    """A server reviews any name, so a slip in one would look like a hundred missing permissions."""
    if account := service_account(endpoint.user):
        try:
            await client.request("GET", _ACCOUNTS.path(*account), attempts=1)
        except NotFound:
            listing = endpoint.kubectl("-n", account[0], "get", "serviceaccounts")
            message = "this ServiceAccount does not exist"
            return [note("NoSuchAccount", endpoint.user, message, "check its name, or create it", listing)]
        except ApiError:
            pass
    return []
