"""How this run was started, and what it cannot have. The kernel fills it in before all else."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeVar

Lack = Literal["socket", "subprocess", "files", "threads"]
"""What a program can have in the sandbox, and not in the cage."""

Error = TypeVar("Error", bound=BaseException)


@dataclass
class Launch:
    """What the run's header says, and where its files are."""

    guest_version: int = 1
    """How the guest behaves. A run keeps it for life, so that its records go on matching."""
    cwd: str = "/workspace"
    home: str = "/home/user"
    """Made up, like `cwd`, for a run that has no files: it learns nothing of the machine."""
    program_file: str | None = None
    has_files: bool = False
    umask: int = 0
    """The host's, which it takes off the mode of each new file. Only a strict run knows it."""
    variables: list[str] = field(default_factory=list)
    """The names of the environment variables that are set, and that the user has allowed."""
    module_names: dict[str, str] = field(default_factory=dict)
    """What spans call a module, where that is not its `__name__`."""

    @property
    def is_like_python(self) -> bool:
        """False for a run that release 0.1.0 began, where what is missing must stay missing."""
        return self.guest_version >= 2

    @property
    def is_strict(self) -> bool:
        """False for a run that release 0.2.0 began, which must go on differing from Python."""
        return self.guest_version >= 3

    def locate(self, object_id: str, path: str) -> str:
        """A module's `__file__`: absolute for the program and its siblings, in a run with files."""
        is_local = object_id.startswith("./") or path == object_id
        if not (self.is_like_python and self.program_file and is_local):
            return path
        return posixpath.join(posixpath.dirname(self.program_file), path)


launch = Launch()


def for_lack_of(lack: Lack, make: Callable[[str], Error], message: str) -> Error:
    """Make an error that the sandbox would not give, marked so that the host can point there."""
    # An older run may have put the message in a payload.
    error = make(f"{message} (it works with --sandbox)" if launch.is_strict else message)
    vars(error)["_cage_lacks"] = lack
    return error
