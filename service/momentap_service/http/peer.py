"""Which user owns the other end of a loopback connection. Linux tells, through sock_diag(7)."""

import socket
import sys
from collections.abc import Sequence
from ipaddress import ip_address
from struct import Struct
from typing import Any

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_ALL_STATES, _NO_COOKIE = 0xFFFFFFFF, b"\xff" * 8
_HEADER = Struct("=IHHII")
"""nlmsghdr: length, type, flags, sequence and sender."""
_QUERY = Struct("=BB2xI4s16s16s4x8s")
"""inet_diag_req_v2: family, protocol, states, both ports, both addresses and a cookie."""
_ANSWER = Struct("=4x4s56xII")
"""inet_diag_msg: both ports, the user and the inode."""


def owner(client: Sequence[Any], server: Sequence[Any]) -> int | None:
    """The user id of the socket that is connected from `client` to `server`, or None if none is open."""
    if sys.platform != "linux":
        return None
    source, target = (ip_address(end[0]).packed for end in (client, server))
    family = socket.AF_INET if len(source) == 4 else socket.AF_INET6
    ports = client[1].to_bytes(2) + server[1].to_bytes(2)
    query = _QUERY.pack(family, socket.IPPROTO_TCP, _ALL_STATES, ports, source, target, _NO_COOKIE)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0) + query)
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    found, user, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    # A closed socket has no inode, and is shown as root's. For one that is gone, a listener on its port is shown.
    return int(user) if inode and found == ports else None


def owners_are_known() -> bool:
    """Whether this system tells: some sandboxes and emulations of Linux do not."""
    try:
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_connection(listener.getsockname()) as client,
        ):
            return owner(client.getsockname(), client.getpeername()) is not None
    except OSError:
        return False
