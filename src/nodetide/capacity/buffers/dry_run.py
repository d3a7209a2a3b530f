"""Asking the API server what a pod template would become, without creating a pod."""

import re

import structlog

from nodetide.capacity.buffers.objects import NotReady
from nodetide.capacity.buffers.templates import resolved_locally, template_of
from nodetide.kube.client import ApiClient, Json
from nodetide.kube.errors import ApiError, Forbidden
from nodetide.kube.resources import PODS

log = structlog.get_logger()

# Admission names the pod and RBAC cannot, since it answers before the request is read.
_REFUSED_BY_RBAC = "pods is forbidden: User "
_VERDICTS = (400, 403, 404, 413, 422)
_GENERATED_NAME = re.compile(r"fake-pod-[a-z0-9]*")


def is_verdict(error: ApiError) -> bool:
    """Whether the server refused this request, and did not just fail to serve it."""
    return error.status in _VERDICTS


class DryRun:
    def __init__(self, client: ApiClient, *, enabled: bool) -> None:
        self._client = client
        self._enabled = enabled
        self._warned = False

    async def resolve(self, namespace: str, source: Json) -> Json:
        """The template with defaults, LimitRanges, priority and webhooks applied.

        Raises NotReady, or an ApiError that may pass.
        """
        if not self._enabled:
            return resolved_locally(source)
        pod = template_of(source)
        pod["metadata"]["generateName"] = "fake-pod-"
        try:
            return template_of(await self._client.create(PODS.path(namespace), pod, {"dryRun": "All"}))
        except ApiError as error:
            if isinstance(error, Forbidden) and str(error).startswith(_REFUSED_BY_RBAC):
                self._warn_once()
                return resolved_locally(source)
            if is_verdict(error):
                cause = _without_random_name(str(error))
                raise NotReady(f"a dry run of its pod was refused: {cause}", retry=True) from error
            raise

    def _warn_once(self) -> None:
        if not self._warned:
            log.warning(
                "buffers' pod templates are resolved without LimitRanges, priorities and webhooks; "
                "grant create on pods, or set --capacity-buffer-pod-dry-run-enabled=false"
            )
        self._warned = True


def _without_random_name(message: str) -> str:
    """Or each retry would give a new message, and so a new status."""
    return _GENERATED_NAME.sub("fake-pod", message)
