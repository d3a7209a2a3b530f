import socket

import pytest

from conformance.network import require_loopback_only
from nodetide.model.errors import UserError


def test_the_manager_is_refused_where_another_interface_is_up(monkeypatch):
    # Whatever this machine has, every interface reads as up, and none is changed.
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    monkeypatch.setattr("fcntl.ioctl", lambda handle, code, request: request[:16] + b"\1\1" + request[18:])
    with pytest.raises(UserError, match="would use eth0; run this inside `unshare -rn`"):
        require_loopback_only()
