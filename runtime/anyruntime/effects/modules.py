"""Finding a program's source: its entry file, `use()` specs and sibling imports."""

import hashlib
import re
import tokenize
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from anyruntime.call import Call, Context, Upkeep
from anyruntime.effects import declared
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts
from anyruntime.model.values import Object

BUNDLED = Path(__file__).parent.parent / "guest" / "programs"

SPEC = re.compile(r"(?:(?P<alias>[\w.-]+):)?(?P<name>\w[\w.-]*@v\d+)")
_SIBLING = re.compile(r"\./(?P<path>(?:\w[\w.-]*/)*\w+)")
_BUNDLED_ALIAS = "anyconsole"


class Resolve(msgspec.Struct):
    """A module to find, and the one that asks for it."""

    spec: str
    frm: str | None = None


class ModuleFile(msgspec.Struct):
    """A module's file, and the names that it goes by."""

    object_id: str
    """Starts with `alias:` when the module is not from the working folder."""
    file: Path
    shown_as: str


class _Repository(NamedTuple):
    """A place to look for modules."""

    alias: str | None
    root: Path
    within: str = ""
    """A folder program's own folder, with its slash."""


def locate(environment: Environment, spec: str, frm: str | None = None) -> ModuleFile:
    options = environment.options
    if frm is None and spec == options.program and options.entry:
        return ModuleFile(spec, Path(options.entry), spec)
    if match := _SIBLING.fullmatch(spec):
        name, stem, endings = spec, match["path"], [".py", "/__init__.py", "/"]
        folders = _sibling_folders(environment, frm)
    elif match := SPEC.fullmatch(spec):
        name, stem, endings = match["name"], match["name"], [".py", "/program.py"]
        folders = _repositories(environment, match["alias"] or _alias_in(frm))
    else:
        raise EffectError("KeyError", f"{spec[:80]!r} is not a spec: write [alias:]name@v1")
    for alias, root, within in folders:
        for ending in endings:
            file = root / (within + stem + ending)
            if _is_module(file, is_folder=ending == "/"):
                # Two folder programs may each have a sibling of this name.
                name = name.replace("./", f"./{within}", 1)
                shown_as = within + stem + ("/__init__.py" if ending == "/" else ending)
                return ModuleFile(f"{alias}:{name}" if alias else name, file, shown_as)
    searched = ", ".join(str(each.root / each.within) for each in folders if each.root != BUNDLED)
    raise EffectError("KeyError", f"no module {spec} in {searched or 'the bundled programs'}")


def _alias_in(object_id: str | None) -> str | None:
    match = re.fullmatch(r"([\w.-]+):(?:\./.*|.*@v\d+)", object_id or "")
    return match[1] if match else None


def _beside_entry(environment: Environment) -> Path:
    entry = environment.options.entry
    return Path(entry).parent if entry else environment.workspace


def _repositories(environment: Environment, alias: str | None) -> list[_Repository]:
    if alias:
        return [_Repository(alias, _folder_of(environment, alias))]
    working = Path(environment.options.programs or _beside_entry(environment))
    return [_Repository(None, working), _Repository(_BUNDLED_ALIAS, BUNDLED)]


def _sibling_folders(environment: Environment, frm: str | None) -> list[_Repository]:
    repository = _repositories(environment, _alias_in(frm))[0]
    caller = SPEC.fullmatch(frm or "")
    own_folder = [repository._replace(within=f"{caller['name']}/")] if caller else []
    beside_entry = [] if repository.alias else [_Repository(None, _beside_entry(environment))]
    return list(dict.fromkeys([*own_folder, *beside_entry, repository]))


def _folder_of(environment: Environment, alias: str) -> Path:
    if alias in environment.config.aliases:
        return environment.places.config / Path(environment.config.aliases[alias]).expanduser()
    if alias == _BUNDLED_ALIAS:
        return BUNDLED
    raise EffectError("KeyError", f"no alias {alias}; add it under [aliases] in config.toml")


def _is_module(file: Path, *, is_folder: bool) -> bool:
    try:
        real = file.resolve()
        # A link named like a module must not make any other kind of file readable.
        return real.is_dir() if is_folder else real.is_file() and real.suffix == ".py"
    except (OSError, RuntimeError):
        return False


def read_source(file: Path) -> str:
    if file.is_dir():
        return ""
    try:
        if file.stat().st_size > limits.SOURCE_BYTES:
            raise ValueError(f"it is over {limits.SOURCE_BYTES // limits.MIB} MiB")
        with tokenize.open(file) as source:
            # A coding comment can name a codec that makes lone surrogates.
            return source.read().encode().decode()
    except OSError as error:
        raise EffectError("KeyError", f"cannot read {file}: {error.strerror}") from None
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise EffectError("ValueError", f"cannot read {file}: {error}; save it as UTF-8") from None
    except ValueError as error:
        raise EffectError("ValueError", f"cannot read {file}: {error}") from None


@declared
class ResolveModule(Upkeep[Resolve]):
    name = "module.resolve"
    payload = Resolve
    mockable = False
    is_source = True

    def describe(self, environment: Environment, payload: Resolve) -> Facts:
        return replace(self.facts, exempt=payload == Resolve(environment.options.program))

    def run(self, call: Call[Resolve], context: Context) -> Object:
        found = locate(context.environment, call.payload.spec, call.payload.frm)
        source, loaded = read_source(found.file), context.shared(_loaded_modules)
        cache = "hit" if found.object_id in loaded else "miss"
        loaded.add(found.object_id)
        return {
            "spaceId": "local",
            "objectId": found.object_id,
            "marker": 0,
            "sourceHash": "sha256:" + hashlib.sha256(source.encode()).hexdigest(),
            "source": source,
            "cache": cache,
            "path": found.shown_as,
        }


def _loaded_modules(context: Context) -> set[str]:
    return set()
