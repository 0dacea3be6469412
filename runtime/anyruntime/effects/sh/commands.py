"""What a rule sees of a command line, whether a program or a wrapped agent runs it."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from anyruntime.effects.sh.scripts import Program, Script, read_script
from anyruntime.effects.sh.words import Word
from anyruntime.effects.workspace import locate
from anyruntime.effects.worktrees import names_with_worktree
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import CommandFacts, Facts, Flag

_MOST_FOLDERS = 8
_MOST_FILES = 1000

# No option of these writes a file or runs another program. The first open no file either.
_TAKE_TEXT = frozenset({"basename", "dirname", "echo", "printf", "seq", "tr", "uname", "whoami"})
_ONLY_LOOK = _TAKE_TEXT | frozenset(
    {"cat", "cd", "cmp", "column", "comm", "cut", "du", "false", "head", "ls", "nl", "od", "paste"}
    | {"pwd", "readlink", "realpath", "sleep", "stat", "tac", "tail", "test", "true", "wc", "which"}
)
# These do nothing but run the program that they are given, which is judged by itself.
_ONLY_PASS_ON = frozenset({"env", "nice", "time", "timeout", "xargs"})
_SEARCHING = (
    "(after-|before-)?context|colou?r|count|fixed-strings|ignore-case|invert-match|line-number"
    "|files-with(out-match|-matches)|max-count|(no|with)-filename|only-matching|word-regexp"
)
# The options with which each of these only looks. They are listed, and not the others, because
# Claude Code puts other programs in the place of grep and find.
_LOOK_WITH = {
    "diff": r"-[BNUbiqruwy\d]+|--(brief|recursive|unified(=\d+)?)",
    "find": (
        r"-(i?(name|path|regex|wholename)|(max|min)depth|[acm](min|time)|newer|size|type|perm"
        r"|empty|not|a|and|o|or|path|print0?|printf|prune|ls|\d+[ckMG]?)"
    ),
    "grep": (
        r"-[ABCEFGHILPabcehilmnoqrsvwx\d]+"
        rf"|--({_SEARCHING}|exclude(-dir)?|extended-regexp|include|recursive)(=.*)?"
    ),
    "jq": r"-[CMSacejnrs]+|--(arg|argjson|compact-output|raw-output|slurp|sort-keys)",
    "rg": (
        r"-[ABCFHIMNPSTUaceghilmnoqstuvwx\d]+|-t\w+"
        rf"|--({_SEARCHING}|files|glob|hidden|json|max-(columns|depth)|multiline|no-heading"
        r"|no-ignore|pcre2|smart-case|sort|type)(=.*)?"
    ),
    "sed": r"-[Enr]+",
    "sort": r"-[Vbdfghnrsu]*([kt].*)?",
    "tree": r"-[FILadf\d]+|--(dirsfirst|gitignore)",
    "uniq": r"-[cdiu]+",
}
# Seds disagree on whether a slash in brackets ends a pattern.
_SED_PATTERN = r"/([^/\\\[\n]|\\.|\[\^?[^^/\\\[\]\n][^/\\\[\]\n]*\])*/"
_SED_PLACE = rf"(\d+|\$|{_SED_PATTERN})"
_SED_STEP = rf"({_SED_PLACE}(,({_SED_PLACE}|\+\d+))?)?([dpq=]|s{_SED_PATTERN}([^/\\\n]|\\.)*/[gp]*)"
_SED_THAT_PRINTS = re.compile(rf"{_SED_STEP}(; ?{_SED_STEP})*")
_SETS_A_VARIABLE = re.compile(r"%[^a-zA-Z]*[hjlLtz]*n")


def describe_line(environment: Environment, declared: Facts, line: str, cwd: Path) -> Facts:
    """Add to `declared` the line's words, or else one part for each program that it runs."""
    facts = _Describer(environment, declared.action).script(read_script(line), [cwd])
    return replace(
        declared,
        flags=facts.flags,
        parsed=facts.parsed,
        target=("argv",),
        also=facts.also,
        parts=facts.parts,
        command=replace(facts.command or CommandFacts(), line=line),
        hint=facts.hint,
    )


def beyond_its_text(facts: Facts) -> Facts:
    """For a command whose text is not all that it does. An ask or a deny still holds."""
    return replace(facts, parsed=False, command=facts.command and replace(facts.command, line=""))


def paths_of(word: Word, folder: Path) -> Iterator[Path]:
    """The files that a word names now, as far as that can be told."""
    text = os.path.expanduser(word.text) if word.kind == "pattern" else word.text
    yield folder / text
    if word.kind == "pattern":
        yield from (
            folder / name for name in islice(glob.iglob(text, root_dir=folder), _MOST_FILES)
        )


class _Describer:
    def __init__(self, environment: Environment, action: str) -> None:
        self._environment, self._action = environment, action
        self._workspace = os.path.realpath(environment.workspace)

    def script(self, script: Script, folders: list[Path]) -> Facts:
        folders = self._after_moves(script, folders)
        also = list(self._files(script, folders))
        parts = []
        for program in script.programs:
            facts = self._program(program, folders)
            # A change of folder within the workspace needs no allow.
            if program in script.moves and len(script.moves) < len(script.programs):
                also.append(replace(facts, for_rules_on=("argv",)))
            else:
                parts.append(facts)
        if script.is_simple and len(parts) == 1:
            facts = parts[0]
        else:
            facts = Facts(self._action, True, self._action, parts=tuple(parts), also=tuple(also))
        command = facts.command or CommandFacts()
        if script.is_opaque:
            command = replace(command, known_words=0)
        if why := script.unexplained or (None if parts else "it runs no program"):
            hint = f"No rule on its programs can allow it, because {why}."
            return replace(facts, parsed=False, command=command, hint=hint)
        return replace(facts, command=command)

    def _program(self, program: Program, folders: list[Path]) -> Facts:
        words = program.words
        known = next((at for at, word in enumerate(words) if word.kind != "literal"), None)
        read_only = self._only_looks(program, folders)
        inner = (self.script(program.inner, folders),) if program.inner else ()
        return Facts(
            self._action,
            True,
            self._action,
            {"argv": Flag([word.text for word in words])},
            parts=inner,
            command=CommandFacts("", known, read_only, inner_at=program.inner_at),
            hint=inner[0].hint if inner else "",
        )

    def _after_moves(self, script: Script, folders: list[Path]) -> list[Path]:
        """Each folder in which some part may run, since a `cd` can fail or be skipped."""
        for move in script.moves:
            word = move.words[1] if len(move.words) == 2 else Word("", "unknown")
            is_home = word.text.startswith("~/") and not re.search(r"[*?[]", word.text)
            is_searched = os.environ.get("CDPATH") and not word.text.startswith(("/", "~", "."))
            if (word.kind != "literal" and not is_home) or word.text[:1] == "-" or is_searched:
                script.cannot_explain("we cannot tell where its `cd` leads")
                continue
            asked = [next(paths_of(word, folder)) for folder in folders]
            # Bash drops `..` before it follows links, and falls back to the other order.
            reached = [Path(os.path.normpath(path)) for path in asked]
            if not all(map(self._is_inside, (*asked, *reached))):
                script.cannot_explain("its `cd` may lead outside the workspace")
            is_certain = script.begins_with_move and move is script.moves[0]
            if is_certain and all(os.access(f"{path}/.", os.X_OK) for path in asked):
                folders = []
            folders = list(dict.fromkeys([*folders, *reached]))
            if len(folders) > _MOST_FOLDERS:
                script.cannot_explain("it changes folder too often")
                return folders[:_MOST_FOLDERS]
        return folders

    def _files(self, script: Script, folders: list[Path]) -> Iterator[Facts]:
        """Each file of a redirection, so that an ask or a deny of it holds."""
        for action, words in (("fs.read", script.reads), ("fs.write", script.writes)):
            for word in dict.fromkeys(words[:_MOST_FILES]):
                paths = [next(paths_of(word, folder)) for folder in folders]
                if word.kind != "literal" or not all(map(self._is_inside, paths)):
                    script.cannot_explain(f"{word.text[:80]} may lie outside the workspace")
                for path in paths:
                    with suppress(EffectError):
                        found = locate(self._environment, str(path))
                        flags, mutates = {"path": Flag(found.name)}, action == "fs.write"
                        names = names_with_worktree(found)
                        yield Facts(action, mutates, action, flags, for_rules_on=(), file=names)
        if len(script.reads) > _MOST_FILES:
            script.cannot_explain("it opens too many files")

    def _only_looks(self, program: Program, folders: list[Path]) -> bool:
        (name, kind, _), *arguments = program.words
        if kind != "literal":
            return False
        if name in _ONLY_PASS_ON:
            return program.inner is not None
        if name not in _ONLY_LOOK and not _has_only_looking_options(name, arguments):
            return False
        if name == "printf" and any(_SETS_A_VARIABLE.search(word.text) for word in arguments[:2]):
            return False
        if name in _TAKE_TEXT:
            arguments = [word for word in arguments if word.kind != "literal"]
        elif name == "cut":
            arguments = [word for word in arguments if word.text not in ("/", "-d/")]
        return all(self._stays_inside(word, folders) for word in arguments)

    def _stays_inside(self, word: Word, folders: list[Path]) -> bool:
        """A word that names no file, such as a pattern to search for, does."""
        if word.kind == "unknown":
            return bool(re.fullmatch(r"[\w :=]*\$\?[\w :=]*", word.text))
        # Bash reads these otherwise than Python's glob does, and `.*` may match `..`.
        if word.kind == "pattern" and re.search(r"\[|(^|/)\.\.?[*?]|^~[^/]", word.text):
            return False
        if word.text.startswith("-") and "/" in word.text:
            option, _, value = word.text.partition("=")
            if "/" in option:
                return False
            word = Word(value, word.kind)
        paths = [path for folder in folders for path in paths_of(word, folder)]
        outside = (path for path in paths if not self._is_inside(path) and str(path) != os.devnull)
        return len(paths) <= _MOST_FILES and not any(map(os.path.lexists, outside))

    def _is_inside(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._workspace)


def _has_only_looking_options(name: str, arguments: list[Word]) -> bool:
    # A file's name could turn into an option.
    if name not in _LOOK_WITH or any(_may_become_an_option(word) for word in arguments):
        return False
    options = [word.text for word in arguments if word.text.startswith("-") and word.text != "-"]
    operands = [word for word in arguments if word.text not in options]
    if not all(re.fullmatch(f"--|{_LOOK_WITH[name]}", option) for option in options):
        return False
    if name == "sed":
        is_literal = bool(operands) and operands[0].kind == "literal" and "--" not in options
        return is_literal and bool(_SED_THAT_PRINTS.fullmatch(operands[0].text))
    if name == "uniq":  # It writes to its second operand.
        return [word.kind for word in operands] in ([], ["literal"]) and "--" not in options
    return name != "jq" or not any(re.search(r"(?i)\benv\b", word.text) for word in operands)


def _may_become_an_option(word: Word) -> bool:
    return word.kind == "unknown" or (
        word.kind == "pattern" and bool(re.match(r"(-[^=]*)?[*?[]", word.text))
    )
