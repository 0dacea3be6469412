"""The compiled packages that run in the cage. Resolution is held to these releases.

A release joins the list once tests/packages/test_compiled.py passes on it. Its digest covers the
native module, so no other machine code can reach the interpreter under one of these names.
"""

from anyruntime.drivers.program.packages.lock import Release

PLATFORM = "wasm32-pyemscripten_2026_0"

ALLOWED = {
    name: Release(name=name, version=version, sha256=sha256)
    for name, version, sha256 in (
        ("jiter", "0.21.0", "f4faf90b64d68823f96c0c5d4bf2c6b518464e23d465b8fcda63f1ff7fd02297"),
        (
            "pydantic-core",
            "2.50.5",
            "aabcfe7fdb4212d989813d7103215a08d84dad7d142b8f5140f47c626f8bec34",
        ),
        (
            "rpds-py",
            "2026.12.2",
            "ce939d81173266e9eb6d0c7496ba190cd47a41c06670bfaa6d6a0a023ab29bbe",
        ),
    )
}
