"""Every private name of wasmtime's that we use. tests/cage/test_c_api.py checks each.

`LinkerInstance.add_func` looks up the function's type on every call and gives up the GIL a dozen
times to do it, which costs more than all the rest of a recorded effect. So the door is bound
straight to the C API.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from wasmtime import _ffi
from wasmtime.component import Linker

ffi: Any = _ffi

Callback = Callable[[int, int, int, int, int, int, int], int]
"""Takes data, store, type, arguments, their count, results and their count. Gives an error or 0."""


class StringValue(ctypes.Structure):
    """A wasmtime_component_val_t that holds a string."""

    _fields_ = (("kind", ctypes.c_uint8), ("size", ctypes.c_size_t), ("data", ctypes.c_void_p))


_STRING = ffi.WASMTIME_COMPONENT_STRING.value
_VECTOR_OFFSET = StringValue.size.offset
_CCallback = ctypes.CFUNCTYPE(ctypes.c_size_t, *[ctypes.c_void_p] * 7)
_NO_FINALIZER = ctypes.cast(0, ctypes.CFUNCTYPE(None, ctypes.c_void_p))
# PYFUNCTYPE keeps the GIL, so a busy thread elsewhere cannot stall the call.
_new_vector = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p)(
    ("wasm_byte_vec_new", ffi.dll)
)


def define(linker: Linker, name: bytes, callback: Callback) -> object:
    """Adds a host function. What this returns must outlive every call into the guest."""
    bound = _CCallback(callback)
    pointer = ctypes.cast(bound, ffi.wasmtime_component_func_callback_t)
    with linker.root() as root:
        ffi.wasmtime_component_linker_instance_add_func(
            root.ptr(), name, len(name), pointer, None, _NO_FINALIZER
        )
    return bound


def put_string(address: int, text: bytes) -> None:
    StringValue.from_address(address).kind = _STRING
    _new_vector(address + _VECTOR_OFFSET, len(text), text)


def trap(reason: bytes) -> int:
    """The error for a callback to return."""
    return ctypes.addressof(ffi.wasmtime_error_new(reason).contents)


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
        self._callback = define(linker, b"door", self._cross)

    def _cross(
        self, data: int, store: int, kind: int, argument: int, count: int, result: int, results: int
    ) -> int:
        try:
            request = StringValue.from_address(argument)
            if request.size > MAX_REQUEST_BYTES:
                return trap(b"a request was larger than 64 MiB")
            if not self.closed:
                reply = self._answer(ctypes.string_at(request.data, request.size))
                if reply != b"!":
                    put_string(result, reply)
                    return 0
        except BaseException as fault:
            self.fault = fault
        self.closed = True
        return trap(b"the door is closed")

    def _answer(self, request: bytes) -> bytes:
        if request == b"#" and self._announced:
            reply, self._announced = self._announced, b""
            return reply
        reply = self._door(request.decode()).encode()
        if len(reply) <= LARGEST_UNANNOUNCED_REPLY:
            return reply
        self._announced = reply
        return b"#%d" % len(reply)
