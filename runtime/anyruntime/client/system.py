"""Files and signals, handled as the runtime handles them."""

from anyruntime.files import read_text, read_toml, replace_file
from anyruntime.posix.processes import has_input
from anyruntime.posix.signals import on_termination
from anyruntime.suspension import suspending_safely

__all__ = [
    "has_input",
    "on_termination",
    "read_text",
    "read_toml",
    "replace_file",
    "suspending_safely",
]
