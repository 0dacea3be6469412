"""The compiled packages that run in the cage. Resolution is held to these releases.

A release joins the list once tests/packages/test_compiled.py passes on it. Its digest covers the
native module, so no other machine code can reach the interpreter under one of these names.
"""

from anyruntime.drivers.program.packages.lock import Release

PLATFORM = "wasm32-pyemscripten_2026_0"

ALLOWED = {
    name: Release(name=name, version=version, sha256=sha256)
    for name, version, sha256 in (
        ("jiter", "0.21.0", "JITER"),
        ("pydantic-core", "2.50.5", "CORE"),
        ("rpds-py", "2026.12.2", "RPDS"),
    )
}
