"""The guest's one host function."""

import ctypes
from collections.abc import Callable

from wasmtime.component import Linker

from anyruntime.drivers.program.cage import c_api

MAX_REQUEST_BYTES = 64 * 2**20
# A larger reply is first announced as "#<size>", and the guest sends "#" once it has made room.
LARGEST_UNANNOUNCED_REPLY = 16384


class Crossing:
    """Defines `door` in a linker. Must outlive every call into the guest."""

    def __init__(self, linker: Linker, door: Callable[[str], str]) -> None:
        self.closed = False
        self.fault: BaseException | None = None
        """What `door` raised (Ctrl-C, say). An exception cannot pass through the guest."""
        self._door = door
        self._announced = b""
        self._callback = c_api.define(linker, b"door", self._cross)

    def _cross(
        self, data: int, store: int, kind: int, argument: int, count: int, result: int, results: int
    ) -> int:
        try:
            request = c_api.StringValue.from_address(argument)
            if request.size > MAX_REQUEST_BYTES:
                return c_api.trap(b"a request was larger than 64 MiB")
            if not self.closed:
                reply = self._answer(ctypes.string_at(request.data, request.size))
                if reply != b"!":
                    c_api.put_string(result, reply)
                    return 0
        except BaseException as fault:
            self.fault = fault
        self.closed = True
        return c_api.trap(b"the door is closed")

    def _answer(self, request: bytes) -> bytes:
        if request == b"#" and self._announced:
            reply, self._announced = self._announced, b""
            return reply
        reply = self._door(request.decode()).encode()
        if len(reply) <= LARGEST_UNANNOUNCED_REPLY:
            return reply
        self._announced = reply
        return b"#%d" % len(reply)
