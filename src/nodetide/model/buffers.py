"""A CapacityBuffer as operators see it, whether or not it comes to any demand."""

from nodetide.model.frozen import Value


class BufferState(Value, frozen=True):
    key: str
    follows: str
    """The template or workload that gives its pods their shape."""
    replicas: int | None
    """It is None until a controller has resolved the buffer."""
    trouble: str = ""
    """Why it holds less room than it asks for."""
