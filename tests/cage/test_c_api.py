"""Imports nothing of the cage, so that it can still say what an upgrade of wasmtime has moved."""

import ctypes
import importlib
import re
from importlib.util import find_spec
from pathlib import Path

from wasmtime.component import LinkerInstance

RUNTIME = Path(find_spec("anyruntime").origin).parent
C_API = RUNTIME / "drivers" / "program" / "cage" / "c_api.py"
ADVICE = f"this wasmtime has changed what {C_API.name} relies on"


def test_one_module_uses_private_names():
    private = re.compile(r"wasmtime[\w.]*\._[a-z]|from wasmtime\S* import .*\b_[a-z]|\.ptr\(\)")
    files = [*RUNTIME.rglob("*.py"), *Path(find_spec("anyconsole").origin).parent.rglob("*.py")]
    assert [file for file in files if private.search(file.read_text())] == [C_API]


def test_each_private_name_is_still_there():
    assert find_spec("wasmtime._ffi"), ADVICE
    ffi = importlib.import_module("wasmtime._ffi")
    used = set(re.findall(r"\bffi\.(\w+)", C_API.read_text()))
    assert used and not {name for name in used if not hasattr(ffi, name)}, ADVICE
    assert hasattr(ffi.dll, "wasm_byte_vec_new") and hasattr(LinkerInstance, "ptr"), ADVICE


def test_values_and_callbacks_keep_their_layout():
    ffi, word = importlib.import_module("wasmtime._ffi"), ctypes.sizeof(ctypes.c_size_t)
    value, vector = ffi.wasmtime_component_val_t, ffi.wasm_byte_vec_t
    assert (value.kind.offset, value.kind.size, value.of.offset) == (0, 1, word), ADVICE
    assert (vector.size.offset, vector.data.offset) == (0, word), ADVICE
    assert len(ffi.wasmtime_component_func_callback_t._argtypes_) == 7, ADVICE
