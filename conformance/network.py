"""Cluster API's webhook server listens on every interface, so loopback must be the only one."""

import fcntl
import socket
import struct

from nodetide.model.errors import UserError

_LOOPBACK = "lo"
# From <linux/sockios.h> and <net/if.h>. The request is a `struct ifreq`.
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 0x1
_REQUEST = struct.Struct("16sH22x")


def require_loopback_only() -> None:
    """Also brings loopback up, since a new namespace has it down."""
    with socket.socket() as handle:
        # Some kernels put tunnel devices in every namespace. Those stay down.
        up = [name for _, name in socket.if_nameindex() if _flags(handle, name) & _UP]
        if others := [name for name in up if name != _LOOPBACK]:
            raise UserError(
                f"the programs that this starts would use {', '.join(others)}; "
                "run this inside `unshare -rn`, as `make conformance` does"
            )
        if not up:
            fcntl.ioctl(
                handle, _SET_FLAGS, _REQUEST.pack(_LOOPBACK.encode(), _flags(handle, _LOOPBACK) | _UP)
            )


def _flags(handle: socket.socket, name: str) -> int:
    return int(_REQUEST.unpack(fcntl.ioctl(handle, _GET_FLAGS, _REQUEST.pack(name.encode(), 0)))[1])
