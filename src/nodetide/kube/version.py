"""Asks an API server which version of Kubernetes it behaves as."""

from nodetide.kube.client import ApiClient
from nodetide.kube.errors import ApiError
from nodetide.model.versions import parse_minor


async def server_minor(client: ApiClient) -> int:
    """Returns 0 if the server does not tell. One that emulates an older release counts as that release."""
    try:
        found = await client.get("/version")
        emulated = found.get("emulationMinor")
        return parse_minor(f"1.{emulated}" if emulated else str(found.get("gitVersion")))
    except (ApiError, ValueError):
        return 0
