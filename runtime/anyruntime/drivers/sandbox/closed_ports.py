"""Hearing of each connection that a sandbox makes to a port where nothing listens.

Its client only learns that the connection was refused, so we tell the user how to lend the port.
"""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

_NETWORK_OF_SOCKET, _OWNER_OF_NAMESPACE = 0x894C, 0xB701
_ATTACH_FILTER = 26
# A packet filter that keeps only the answer to a connection at a closed port.
_ONLY_REFUSALS = (
    (0xB1, 0, 0, 0),  # Skip the IP header.
    (0x50, 0, 0, 13),  # TCP's flags
    (0x15, 0, 3, 0x14),  # are "reset" and "acknowledge",
    (0x40, 0, 0, 4),  # and its sequence number
    (0x15, 0, 1, 0),  # is zero.
    (0x06, 0, 0, 128),  # Keep it.
    (0x06, 0, 0, 0),  # Drop it.
)


def watch_refusals(inside: socket.socket) -> socket.socket | None:
    """Open a socket that gets each refusal in the network of `inside`, if the kernel lets us."""
    ours, theirs = socket.socketpair()
    with ours, suppress(OSError, subprocess.SubprocessError):
        with theirs:
            # Only a process with a single thread may enter a user namespace, so a child does.
            subprocess.run(["true"], preexec_fn=partial(_make_inside, inside, theirs))
        for number in socket.recv_fds(ours, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]:
            return socket.socket(fileno=number)
    return None


def _make_inside(inside: socket.socket, channel: socket.socket) -> None:
    network = fcntl.ioctl(inside, _NETWORK_OF_SOCKET)
    for namespace in (fcntl.ioctl(network, _OWNER_OF_NAMESPACE), network):
        if ctypes.CDLL(None).setns(namespace, 0):
            os._exit(1)
    watching = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *op) for op in _ONLY_REFUSALS))
    program = struct.pack("HP", len(_ONLY_REFUSALS), ctypes.addressof(code))
    watching.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, program)
    socket.send_fds(channel, [b"."], [watching.fileno()])
    os._exit(0)


def refused_address(packet: bytes) -> tuple[str, int]:
    start_of_tcp = (packet[0] & 0x0F) * 4
    return socket.inet_ntoa(packet[12:16]), int.from_bytes(packet[start_of_tcp : start_of_tcp + 2])


def host_listens_on(port: int) -> bool:
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            rows = map(str.split, Path("/proc/net", table).read_text().splitlines()[1:])
            listening = "0A"
            if any(row[3] == listening and row[1].endswith(f":{port:04X}") for row in rows):
                return True
    return False
