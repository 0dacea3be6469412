"""How this run was started. The kernel fills it in before any other part boots."""

import posixpath
from dataclasses import dataclass, field


@dataclass
class Launch:
    """What the run's header says, and where its files are."""

    edition: int = 1
    """Its rules of loading. A run keeps them for life, so that its records go on matching."""
    cwd: str = "/workspace"
    home: str = "/home/user"
    """Made up, like `cwd`, for a run that has no files: it learns nothing of the machine."""
    program_file: str | None = None
    has_files: bool = False
    module_names: dict[str, str] = field(default_factory=dict)
    """What spans call a module, where that is not its `__name__`."""

    @property
    def is_like_python(self) -> bool:
        """False for a run that release 0.1.0 began, where what is missing must stay missing."""
        return self.edition >= 2

    def locate(self, object_id: str, path: str) -> str:
        """A module's `__file__`: absolute for the program and its siblings, in a run with files."""
        is_local = object_id.startswith("./") or path == object_id
        if not (self.is_like_python and self.program_file and is_local):
            return path
        return posixpath.join(posixpath.dirname(self.program_file), path)


launch = Launch()
