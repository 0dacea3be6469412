"""Rewrites a Rust extension that was built for Emscripten, so that it links against WASI Python.

PyPI takes no WASI wheels, but both targets use the same dynamic linking and the same C API of
Python. Three things differ:

1. The name of the file, by which the builder finds it.
2. A few functions of libc and of the unwinder. Their imports are pointed at `_SUPPORT`.
3. Exceptions. Rust unwinds a panic with the old `try` and `catch` instructions, which wasmtime
   rejects. Nothing else uses them, so the handlers are cut out, and a panic ends the run.

Cutting handlers out means walking every instruction, and one wrong guess at an instruction's length
would corrupt all that follows. So whatever is not listed here is refused.
"""

import io
import math
from collections.abc import Mapping

from wasmtime import wat2wasm

from anyruntime.model.errors import UsageError

_SUPPORT = r"""
(module
  (@dylink.0 (mem-info (memory 16 2)) (needed "libc.so"))
  (import "env" "memory" (memory 1))
  (import "env" "__memory_base" (global $base i32))
  (import "GOT.mem" "_CLOCK_REALTIME" (global $realtime (mut i32)))
  (import "env" "clock_gettime" (func $clock (param i32 i32) (result i32)))
  (import "env" "PySys_WriteStderr" (func $print (param i32 i32)))
  ;; Room for two arguments of $print, and then its format.
  (data (global.get $base) "\00\00\00\00\00\00\00\00%.*s\00")

  ;; Emscripten names a clock by a number, and WASI by a pointer.
  (func (export "em_clock_gettime") (param i32 i32) (result i32)
    (call $clock (global.get $realtime) (local.get 1)))

  ;; This seeds Rust's hash maps, whose order must be the same in every build.
  (func (export "em_getentropy") (param i32 i32) (result i32)
    (memory.fill (local.get 0) (i32.const 0x5b) (local.get 1))
    (i32.const 0))

  ;; Rust writes only a panic's message, which goes to sys.stderr.
  (func (export "em_write") (param i32 i32 i32) (result i32)
    (i32.store (global.get $base) (local.get 2))
    (i32.store offset=4 (global.get $base) (local.get 1))
    (call $print (i32.add (global.get $base) (i32.const 8)) (global.get $base))
    (local.get 2))

  ;; cage/ending.py knows a panic by the name of this frame.
  (func $rust_gave_up (export "em__Unwind_RaiseException") (param i32) (result i32) unreachable)
  (func (export "em__Unwind_DeleteException") (param i32)))
"""
_SUPPORTED = (
    b"clock_gettime getentropy write _Unwind_RaiseException _Unwind_DeleteException".split()
)

_EMSCRIPTEN_ENDING, _WASI_ENDING = (
    ".cpython-314-wasm32-emscripten.so",
    ".cpython-314-wasm32-wasi.so",
)
_HEADING = b"\0asm\1\0\0\0"
_IMPORT_SECTION, _CODE_SECTION, _LAST_KNOWN_SECTION = 2, 10, 12
_FUNCTION, _TABLE, _MEMORY, _GLOBAL, _TAG = range(5)

_BLOCK, _LOOP, _IF, _TRY, _CATCH, _END, _DELEGATE, _CATCH_ALL = 2, 3, 4, 6, 7, 11, 24, 25
_BRANCH_TABLE, _PREFIX = 14, 0xFC
_FLOAT_BYTES = {0x43: 4, 0x44: 8}
# How many numbers follow each opcode, and each second opcode after _PREFIX.
_OPERANDS = {
    **dict.fromkeys((0, 1, 5, _END, 15, _CATCH_ALL, 26, 27, *range(0x45, 0xC5)), 0),
    **dict.fromkeys((_BLOCK, _LOOP, _IF, _TRY, _CATCH, 9, 12, 13, 16, _DELEGATE), 1),
    **dict.fromkeys((*range(0x20, 0x27), *range(0x3F, 0x43)), 1),
    **dict.fromkeys((17, *range(0x28, 0x3F)), 2),
}
_PREFIXED_OPERANDS = dict.fromkeys(range(8), 0) | {8: 2, 9: 1, 10: 2, 11: 1}


class _Unknown(Exception):
    """Something in a module that this rewrite was not made for."""


class _WasmReader(io.BytesIO):
    """Reads the parts that WebAssembly's binary format is made of."""

    def exactly(self, size: int) -> bytes:
        if len(content := self.read(size)) < size:
            raise _Unknown("it is cut short")
        return content

    def byte(self) -> int:
        return self.exactly(1)[0]

    def number(self) -> int:
        value = shift = 0
        while (byte := self.byte()) & 128:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()

    def sized(self) -> bytes:
        return self.exactly(self.number())


def for_wasi(modules: Mapping[str, bytes]) -> dict[str, bytes]:
    """The files to put on the builder's path in place of `modules`."""
    relinked = {"emscripten_support.abi3.so": bytes(wat2wasm(_SUPPORT))}
    for path, module in modules.items():
        try:
            if not path.endswith(_EMSCRIPTEN_ENDING):
                raise _Unknown("it is no extension for Python 3.14 on Emscripten")
            relinked[path.removesuffix(_EMSCRIPTEN_ENDING) + _WASI_ENDING] = _rewrite(module)
        except _Unknown as error:
            raise UsageError(f"{path} cannot be linked into the cage: {error}.") from error
    return relinked


def _rewrite(module: bytes) -> bytes:
    reader, sections = _WasmReader(module), [_HEADING]
    if reader.read(len(_HEADING)) != _HEADING:
        raise _Unknown("it is not WebAssembly")
    while reader.tell() < len(module):
        kind, section = reader.byte(), reader.sized()
        if kind == _IMPORT_SECTION:
            section = _imports(section)
        elif kind == _CODE_SECTION:
            code = _WasmReader(section)
            section = _vector(
                [_sized(_without_handlers(code.sized())) for _ in range(code.number())]
            )
        elif kind > _LAST_KNOWN_SECTION:
            raise _Unknown(f"it has a section of kind {kind}")
        sections.append(bytes([kind]) + _sized(section))
    return b"".join(sections)


def _imports(section: bytes) -> bytes:
    """Drops the exception tag, and renames what `_SUPPORT` defines."""
    reader, kept = _WasmReader(section), []
    for _ in range(reader.number()):
        module, name = reader.sized(), reader.sized()
        start, kind = reader.tell(), reader.byte()
        if kind > _TAG or (kind == _TAG and name != b"__cpp_exception"):
            raise _Unknown(f"it imports {name!r}, of kind {kind}")
        reader.skip_numbers({_FUNCTION: 1, _TABLE: 1, _MEMORY: 0, _GLOBAL: 2, _TAG: 2}[kind])
        if kind in (_TABLE, _MEMORY):
            has_maximum = reader.number() & 1
            reader.skip_numbers(1 + has_maximum)
        if kind != _TAG:
            name = b"em_" + name if name in _SUPPORTED else name
            kept.append(_sized(module) + _sized(name) + section[start : reader.tell()])
    return _vector(kept)


def _without_handlers(body: bytes) -> bytes:
    """`try` becomes `block`, `delegate` becomes `end`, and catch arms go. Every label holds."""
    reader = _WasmReader(body)
    reader.skip_numbers(2 * reader.number())  # The locals.
    kept = bytearray(body[: reader.tell()])
    depth, handler_depth = 0, math.inf
    while (start := reader.tell()) < len(body):
        opcode = _instruction(reader)
        if opcode in (_BLOCK, _LOOP, _IF, _TRY):
            depth += 1
        elif opcode in (_CATCH, _CATCH_ALL):
            handler_depth = min(handler_depth, depth)
        elif opcode in (_END, _DELEGATE):
            handler_depth = math.inf if handler_depth == depth else handler_depth
            depth -= 1
        if handler_depth < math.inf:
            continue
        if opcode == _DELEGATE:
            kept.append(_END)
        else:
            kept.append(_BLOCK if opcode == _TRY else opcode)
            kept += body[start + 1 : reader.tell()]
    return bytes(kept)


def _instruction(reader: _WasmReader) -> int:
    """Reads past one instruction, and gives its opcode."""
    opcode = reader.byte()
    if opcode in _FLOAT_BYTES:
        reader.exactly(_FLOAT_BYTES[opcode])
    elif opcode == _BRANCH_TABLE:
        reader.skip_numbers(reader.number() + 1)
    else:
        table, key = (
            (_PREFIXED_OPERANDS, reader.number()) if opcode == _PREFIX else (_OPERANDS, opcode)
        )
        if key not in table:
            raise _Unknown(f"it has the instruction {opcode:#x}")
        reader.skip_numbers(table[key])
    return opcode


def _number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _number(value >> 7)


def _sized(content: bytes) -> bytes:
    return _number(len(content)) + content


def _vector(items: list[bytes]) -> bytes:
    return _number(len(items)) + b"".join(items)
