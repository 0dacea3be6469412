"""Reading a bash line: the programs that it runs, the files that it opens, and what is left over.

tree-sitter's grammar finds the structure. It is made for editors and forgives too much, so each
word and each gap between words is checked again here. Whatever fails that makes the line opaque.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from posixpath import basename
from typing import TYPE_CHECKING, NamedTuple

from anyruntime.effects.sh.words import SUBSTITUTED, Word, may_run_code, read_word, split_words

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MOST_PROGRAMS = 200
_MOST_MARKS = 1000
"""Of `|`, `(` and `$`. The grammar's time grows with the square of their number."""
_DEEPEST = 8
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


@dataclass
class Program:
    """One simple command."""

    words: list[Word] = field(default_factory=list)
    inner: "Script | None" = None
    """What it runs in its turn, as `sudo` and `sh -c` do."""
    inner_at: int = 0
    """The index of the last word that names what it runs."""


@dataclass
class Script:
    """All that a line was found to do, however nested."""

    programs: list[Program] = field(default_factory=list)
    moves: list[Program] = field(default_factory=list)
    """Each `cd`, in order."""
    begins_with_move: bool = False
    """The first `cd` comes before all else, and the rest runs in the same shell."""
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    is_simple: bool = False
    """It is one program with literal words, and has no other syntax."""
    unexplained: str | None = None
    """Why allowing each of its programs is not enough, as a clause."""
    is_opaque: bool = False
    """It may run programs that are not among those found."""

    def cannot_explain(self, why: str, *, is_opaque: bool = False) -> None:
        self.unexplained = self.unexplained or why
        self.is_opaque |= is_opaque


def read_script(line: str, depth: int = 0) -> Script:
    script = Script()
    if argv := literal_words(line):
        script.is_simple = True
        _add_program(script, Program(argv), depth)
    else:
        _read_into(script, line, depth)
    return script


def literal_words(line: str) -> list[Word] | None:
    """The words of a line that needs no grammar."""
    words = None if _CONTROL.search(line) else split_words(line)
    if not words or any(word.kind != "literal" for word in words):
        return None
    return None if words[0].text in _KEYWORDS or "=" in words[0].text else words


# Programs that run other programs

_KEYWORDS = frozenset(
    {"!", "[[", "]]", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi"}
    | {"for", "function", "if", "in", "select", "then", "until", "while"}
)
# These built-ins run their arguments as code, if only through a subscript: `let 'a[$(…)]'`.
_EVALUATORS = frozenset(
    {".", "alias", "compgen", "declare", "enable", "eval", "fc", "hash", "jobs", "let", "mapfile"}
    | {"readarray", "source", "trap", "typeset"}
)
_SET_VARIABLES = frozenset({"export", "getopts", "local", "read", "readonly", "unset", "wait"})
_CHANGE_THE_SHELL = frozenset({"builtin", "command", "exec", "popd", "pushd", "shopt"})
_SHELLS = frozenset({"ash", "bash", "dash", "ksh", "sh", "zsh"})
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


class _Wrapper(NamedTuple):
    """The options that may come before the command, as patterns, and how many operands do."""

    alone: str = ""
    with_value: str = ""
    operands: int = 0


_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "chroot": _Wrapper(operands=1),
    "command": _Wrapper("-p"),
    "doas": _Wrapper("-n", "-u"),
    "env": _Wrapper("-i|-|--ignore-environment", "-u|--unset"),
    "exec": _Wrapper("-[cl]+", "-a"),
    "flock": _Wrapper("-[nsx]+", "-w", 1),
    "ionice": _Wrapper("-t", "-[cn]"),
    "nice": _Wrapper(r"-\d+", "-n|--adjustment"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper("-[cfw]+"),
    "stdbuf": _Wrapper("", "-[eio]"),
    "sudo": _Wrapper("-[EHn]+", "-[gu]|--user|--group"),
    "taskset": _Wrapper("-c", "", 1),
    "time": _Wrapper("-[pv]"),
    "timeout": _Wrapper("--foreground|--preserve-status|-v", "-[ks]|--kill-after|--signal", 1),
    "xargs": _Wrapper("-[0rtx]+|--null|--no-run-if-empty", "-[ILPdns]|--max-args|--max-procs"),
}
# Their options are too many to follow, or their command is a text for a shell.
_ODD_WRAPPERS = frozenset({"coproc", "fish", "parallel", "script", "strace", "su", "watch"})


def _add_program(script: Script, program: Program, depth: int) -> None:
    first, *arguments = program.words
    name, texts = basename(first.text), [word.text for word in arguments]
    if len(script.programs) >= MOST_PROGRAMS or depth > _DEEPEST:
        script.cannot_explain("it runs too many programs, or nests them too deep", is_opaque=True)
        return
    script.programs.append(program)
    is_known = all(word.kind == "literal" for word in arguments)
    if first.kind != "literal" or "=" in first.text or first.text.startswith("%"):
        script.cannot_explain("a program's name is not written out", is_opaque=True)
    elif first.text == "cd":
        script.moves.append(program)
    elif first.text in ("source", ".") and arguments and _is_a_script(arguments[0]):
        script.cannot_explain(f"`{name}` can change the shell itself")
        script.programs.append(Program(arguments))
    elif first.text in _EVALUATORS | _KEYWORDS or _takes_a_subscript(first.text, arguments):
        script.cannot_explain(f"`{name}` can run its arguments as code", is_opaque=True)
    elif first.text in _SET_VARIABLES:
        hides_code = any(re.match(r"[^=]*\[", it.text) or _may_hide_code(it) for it in arguments)
        script.cannot_explain(f"`{name}` sets a variable", is_opaque=hides_code)
    elif first.text in _CHANGE_THE_SHELL and texts[:1] != ["-v"]:
        script.cannot_explain(f"`{name}` can change the shell itself")
    if name in _WRAPPERS and (name, *texts[:1]) != ("command", "-v"):
        _unwrap(program, _WRAPPERS[name], depth + 1)
    elif name in _SHELLS:
        _unwrap_shell(program, depth + 1)
    elif name == "find" and (not is_known or any(text in _FIND_RUNS for text in texts)):
        _unwrap_find(program, depth + 1)
    elif name in _ODD_WRAPPERS or name in ("eval", "trap") or first.text in _KEYWORDS:
        _guess_inner(program, depth + 1)
    if program.inner and program.inner.moves and name == "time":
        script.cannot_explain("`time` can change the shell itself")


def _takes_a_subscript(name: str, arguments: list[Word]) -> bool:
    """Whether the built-in may get `-v NAME`, where the name can hold a command."""
    may_be_v = [word.kind != "literal" or word.text.startswith("-v") for word in arguments]
    if name == "test":
        return any(word.may_split for word in arguments) or any(
            is_v and (word.kind != "literal" or "[" in word.text)
            for is_v, word in zip(may_be_v, arguments[1:], strict=False)
        )
    return name == "printf" and any(may_be_v[:1])


def _is_a_script(word: Word) -> bool:
    """What a file holds is no part of the line, but what comes through a device may be."""
    return word.kind == "literal" and not word.text.startswith(("-", "+", "/dev/", "/proc/"))


def _unwrap(program: Program, wrapper: _Wrapper, depth: int) -> None:
    words, inner, at = program.words, Script(is_simple=True), 1
    name = basename(words[0].text)
    while at < len(words) and (option := words[at].text).startswith("-"):
        if option == "--":
            at += 1
            break
        if re.fullmatch(wrapper.alone, option):
            at += 1
        elif wrapper.with_value and re.fullmatch(wrapper.with_value, option):
            at += 2
        elif wrapper.with_value and re.fullmatch(
            wrapper.with_value, option.partition("=")[0] if option.startswith("--") else option[:2]
        ):
            at += 1
        else:
            return _guess_inner(program, depth)
    at += wrapper.operands
    while at < len(words) and "=" in words[at].text:
        inner.cannot_explain("it sets a variable", is_opaque=_may_hide_code(words[at]))
        at += 1
    if any(word.kind != "literal" for word in words[:at]) or (
        at < len(words) and words[at].text.startswith("-")
    ):
        return _guess_inner(program, depth)
    if not (command := words[at:]):
        # After `time`, an assignment that stands alone changes the shell's own variable.
        return _guess_inner(program, depth) if name == "time" and inner.unexplained else None
    if name == "xargs":
        options = " ".join(word.text for word in words[:at])
        for mark in re.findall(r"-I ?(\S+)", options):
            command = _filled_in(command, mark)
        command = [*command, Word("…", "unknown", may_split=True)]
    _add_program(inner, Program(command), depth)
    program.inner, program.inner_at = inner, at
    return None


def _may_hide_code(assignment: Word) -> bool:
    """Bash evaluates some variables, such as PS4, when it uses them."""
    return assignment.kind == "literal" and bool(re.search(r"\$\(|`", assignment.text))


def _filled_in(words: list[Word], mark: str) -> list[Word]:
    return [Word(word.text, "unknown", True) if mark in word.text else word for word in words]


def _unwrap_shell(program: Program, depth: int) -> None:
    match program.words[1:]:
        case [Word(option, "literal"), Word(line, "literal"), *_] if re.fullmatch(
            "-[elux]*c[elux]*", option
        ) and not line.startswith(("-", "+")):
            program.inner, program.inner_at = read_script(line, depth), 2
        case [Word("-e" | "-n" | "-u" | "-x", "literal"), file, *rest] | [file, *rest] if (
            _is_a_script(file)
        ):
            program.inner = Script([Program([file, *rest])], is_simple=True)
            program.inner_at = len(program.words) - len(rest) - 1
        case [Word("--version", "literal")]:
            pass
        case _:
            _guess_inner(program, depth)


def _unwrap_find(program: Program, depth: int) -> None:
    inner = Script()
    command: list[Word] | None = None
    for at, word in enumerate([*program.words, Word(";")]):
        if word.kind == "unknown" or (word.kind == "pattern" and word.text[0] in "*?[-"):
            inner.cannot_explain("a word of `find` could turn into -exec", is_opaque=True)
        if command is None:
            if word.text in _FIND_RUNS:
                command, program.inner_at = [], at + 1
        elif word.text == ";" or (word.text == "+" and command[-1:] == [Word("{}")]):
            if command:
                _add_program(inner, Program(_filled_in(command, "{}")), depth)
            command = None
        else:
            command.append(word)
    if inner.programs or inner.is_opaque:
        program.inner = inner


def _guess_inner(program: Program, depth: int) -> None:
    """Take any of its first words for the start of a command, so that a deny still finds it."""
    inner = program.inner = Script()
    name, texts = program.words[0].text, [word.text for word in program.words]
    inner.cannot_explain(f"we cannot tell what `{name}` runs", is_opaque=True)
    program.inner_at = len(texts) - 1
    for at, text in list(enumerate(texts))[1:_DEEPEST]:
        inner.programs.append(Program(program.words[at:]))
        if re.search(r"[\s;&|]", text):
            _read_into(inner, text, depth)


# Structure

_GROUPS = frozenset(
    {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command"}
    | {"redirected_statement", "if_statement", "elif_clause", "else_clause", "do_group"}
    | {"while_statement", "variable_assignments"}
)
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_REDIRECTS = ("file_redirect", "herestring_redirect")
_NEED_NO_NEW_LINE = ("comment", "do_group", "elif_clause", "else_clause", "variable_assignment")
_PUNCTUATION = frozenset(
    {";", "&", "&&", "||", "|", "|&", "(", ")", "$(", "<(", ">(", "{", "}", "!"}
    | {"if", "then", "elif", "else", "fi", "while", "until", "for", "in", "do", "done"}
)
_OPERATOR = re.compile(r"\d*(?:<<<|&>>?|>>|>\||[<>]&-?|[<>])")
_BLANK = re.compile(r"(?:[ \t]|\\\n)*")
_WORD_ENDS = " \t\n;&|()<>"
# No program reads such a name from its environment. zsh ties `path` and its like to PATH.
_PRIVATE_NAME = re.compile(r"(?!.*(?:path|proxy|config))[a-z][a-z0-9_]*")
_OF_NO_FILE = ("/dev/null", "/dev/stdout", "/dev/stderr")
_HERE = re.compile(r"""(?<!<)<<(-?)[ \t]*(?:(['"])|(\\))?(\w[\w-]*)(?(2)\2)(?=[ \t\n;&|>])""", re.A)
_MOST_DOCUMENTS = 50
# The grammar may lose a lone `-`, and has a syntax of its own for `[`, which is a program.
_MISREAD = re.compile(r"[^\x01-\x7f]|(?<![^\s;&|(])[-[\]](?![^\s;&|)<>])")
_STRANGE = "it has syntax that we do not follow"


@cache
def _grammar() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def _read_into(script: Script, line: str, depth: int) -> None:
    try:
        _Reader(script, line, depth).read()
    except RecursionError:
        script.cannot_explain("it is too deeply nested", is_opaque=True)


class _Document(NamedTuple):
    """A here-document. The grammar misreads many, so it is shown `<___` and blanks instead."""

    start: int
    """Where the line break before its body is."""
    body: str
    delimiter: str
    is_quoted: bool


def _without_documents(line: str, skipped: set[int]) -> tuple[str, dict[int, _Document]]:
    """The line, as long as before, and its here-documents by the place of their `<<`."""
    documents: dict[int, _Document] = {}
    at, tries = 0, 0
    while (found := _HERE.search(line, at)) and (tries := tries + 1) <= _MOST_DOCUMENTS:
        at, start, tabs = found.end(), line.find("\n", found.end()), r"\t*" * len(found[1])
        last = re.compile(rf"\n{tabs}{found[4]}(?![^\n])").search(line, at)
        if last and found.start() not in skipped:
            body, is_quoted = line[start + 1 : last.start()], bool(found[2] or found[3])
            documents[found.start()] = _Document(start, body, found[4], is_quoted)
            head = line[: found.start()] + "<".ljust(len(found[0]), "_") + line[at : start + 1]
            line = head.ljust(last.end()) + line[last.end() :]
    return line, documents


def _scope(node: "Node | None") -> "Node | None":
    """The word or substitution that `node` lies in, if any."""
    while node and node.type in (*_GROUPS, "for_statement", "file_redirect", "command", "<"):
        node = node.parent
    return node


class _Reader:
    """One walk through the tree of one text."""

    def __init__(self, script: Script, line: str, depth: int) -> None:
        self._script, self._written, self._depth = script, line, depth
        self._line, self._documents = _without_documents(line, set())
        self._programs: list[Program] = []
        self._last: Program | None = None
        """The grammar hangs the words that follow a redirection on it, not on their command."""
        self._loops = False

    def _parse(self) -> "Node | None":
        from tree_sitter import Parser

        skipped: set[int] = set()
        for _ in range(self._depth, _DEEPEST + 1):
            if sum(map(self._line.count, "|($")) > _MOST_MARKS:
                break
            # One byte for each character, and none that the grammar might take for a space.
            root = Parser(_grammar()).parse(_MISREAD.sub("_", self._line).encode()).root_node
            wrong = [at for at in self._documents if not self._is_a_document(root, at)]
            if not wrong:
                return root
            skipped.add(wrong[0])
            self._line, self._documents = _without_documents(self._written, skipped)
        return None

    def _is_a_document(self, root: "Node", at: int) -> bool:
        """It is not, if its `<<` or the line break after it stands in quotes or a comment."""
        start = self._documents[at].start
        sign, end = (root.descendant_for_byte_range(it, it + 1) for it in (at, start))
        if not (sign and sign.parent and sign.parent.type == "file_redirect"):
            return False
        return sign.type == "<" and _scope(sign) == _scope(end) and self._line[start - 1] != "\\"

    def read(self) -> None:
        script, root = self._script, self._parse()
        if "\r" in self._line or _CONTROL.search(self._written.replace("\r", "")):
            script.cannot_explain("it has a control character", is_opaque=True)
        if not root:
            script.cannot_explain("it is too long or too deeply nested", is_opaque=True)
            return
        outside = self._line[: root.start_byte] + self._line[root.end_byte :]
        self._require(not root.has_error and not outside.strip(" \t\n"))
        self._statement(root)
        for program in self._programs:
            if [word.text for word in program.words[:1] + program.words[-1:]] == ["[", "]"]:
                program.words = [Word("test"), *program.words[1:-1]]
            if program.words:
                _add_program(script, program, self._depth)
        if self._loops and script.moves:
            script.cannot_explain("it changes folder in a loop")
        script.begins_with_move = bool(
            re.match(r"""\s*cd [^;&|<>()`\\#\n]+(?:&&|;|\n)""", self._line)
        ) and not any(child.type == "&" for child in root.children)

    def _require(self, is_as_bash_reads_it: object) -> None:
        if not is_as_bash_reads_it:
            self._script.cannot_explain(_STRANGE, is_opaque=True)

    def _source(self, node: "Node") -> str:
        return self._written[node.start_byte : node.end_byte]

    def _children(self, node: "Node", *, is_one_line: bool = False) -> Iterator["Node"]:
        """Checks that only space lies between them, and that bash would part them there too."""
        end, before = node.start_byte, None
        for child in node.children:
            gap, first = self._line[end : child.start_byte], self._source(child)[:1]
            self._require(_BLANK.fullmatch(gap) or not (is_one_line or gap.strip(" \t\n")))
            gap = gap.replace("\\\n", "")
            if child.type in _REDIRECTS and before and before.is_named:
                self._require("\n" not in gap and (gap or first in "<>&"))
            elif before and is_one_line:
                self._require(gap)
            elif before and before.is_named and child.is_named:
                self._require("\n" in gap or child.type in _NEED_NO_NEW_LINE)
            elif before:
                operator = child if before.is_named else before
                self._require(gap or first in _WORD_ENDS or operator.type[-1] in _WORD_ENDS)
            yield child
            end, before = child.end_byte, child
        self._require(not self._line[end : node.end_byte].strip(" \t\n"))

    def _statement(self, node: "Node") -> None:
        kind = node.type
        if not node.is_named:
            self._require(kind in _PUNCTUATION and self._source(node).lstrip() == kind)
            self._last = None
        elif kind in _GROUPS:
            self._loops |= kind == "do_group"
            for child in self._children(node):
                self._statement(child)
        elif kind in ("command", "declaration_command", "unset_command"):
            self._command(node)
        elif kind in _REDIRECTS:
            self._redirect(node)
        elif kind == "variable_assignment":
            self._assignment(node, is_for_a_program=False)
        elif kind == "for_statement":
            self._loop(node)
        elif kind == "comment":
            self._require(self._line[: node.start_byte][-1:] in ("", " ", "\t", "\n", ";"))
        else:
            self._require(False)
            self._search(node)

    def _search(self, node: "Node") -> None:
        """Look for programs in what is not understood, so that a deny still finds them."""
        if node.type == "word" and "`" in self._source(node):
            self._search_text(self._source(node))
        for child in node.named_children:
            if child.type in _SUBSTITUTIONS:
                self._substitution(child)
            else:
                self._statement(child)

    def _search_text(self, text: str) -> None:
        for found in re.finditer(r"`([^`]*)`|\$\(((?:[^()]|\([^()]*\))*)\)", text):
            _read_into(self._script, found[1] or found[2] or "", self._depth + 1)

    def _command(self, node: "Node") -> None:
        program = self._last = Program()
        self._programs.append(program)
        for child in self._children(node, is_one_line=True):
            if child.type in _REDIRECTS:
                self._redirect(child)
            elif child.type == "variable_assignment" and not program.words:
                self._assignment(child, is_for_a_program=True)
            else:
                self._argument(child)

    def _argument(self, node: "Node") -> None:
        word = self._word(node)
        follows = self._line[node.end_byte : node.end_byte + 1]
        # Such a word names the descriptor that is redirected.
        if follows in ("<", ">") and re.fullmatch(r"\d+|\{.*\}", self._source(node)):
            self._require(word.text.isdecimal())
        elif self._last:
            self._last.words.append(word)
        else:
            self._require(False)

    def _word(self, node: "Node") -> Word:
        source, start = self._source(node), node.start_byte
        masked, last = list(source), self._last
        for inner in _substitutions_in(node):
            # In quotes, the grammar counts the space before it as a part of it.
            size, end = len(self._source(inner).lstrip()), inner.end_byte - start
            masked[end - size : end] = SUBSTITUTED * size
            self._substitution(inner)
        self._last = last
        if word := read_word(source, "".join(masked)):
            return word
        self._require(False)
        self._search_text("".join(masked).replace(SUBSTITUTED, "_"))
        return Word(source, "unknown", may_split=True)

    def _substitution(self, node: "Node") -> None:
        source, self._last = self._source(node).lstrip(), None
        if source.startswith("`"):
            # Bash ends it at the next backtick, and takes backslashes out before it reads it.
            self._require(not re.search(r"[`\\]", source[1:-1]))
            for text in source.replace("\\`", "`").split("`"):
                _read_into(self._script, text, self._depth + 1)
            return
        self._require(re.match(r"[$<>]\((?!\()", source))
        for child in self._children(node):
            self._statement(child)

    def _assignment(self, node: "Node", *, is_for_a_program: bool) -> None:
        name, has_value, _ = self._source(node).partition("=")
        self._require(has_value and re.fullmatch(r"[A-Za-z_]\w*\+?", name, re.ASCII))
        value = self._word(node)
        if is_for_a_program or not _PRIVATE_NAME.fullmatch(name):
            self._script.cannot_explain(f"it sets {name[:80]}", is_opaque=_may_hide_code(value))

    def _loop(self, node: "Node") -> None:
        for child in node.children:
            if child.type == "variable_name":
                if not _PRIVATE_NAME.fullmatch(name := self._source(child)):
                    self._script.cannot_explain(f"it sets {name[:80]}")
            elif child.type in ("do_group", "comment") or not child.is_named:
                self._statement(child)
            else:
                self._word(child)
        edges = zip(node.children, node.children[1:], strict=False)
        self._require(all(not self._line[a.end_byte : b.start_byte].strip() for a, b in edges))

    def _redirect(self, node: "Node") -> None:
        found = _OPERATOR.match(self._line, node.start_byte, node.end_byte)
        operator, end = (found[0], found.end()) if found else ("", node.start_byte)
        words = [child for child in node.children if child.start_byte >= end]
        self._require(operator and not re.match(r"\d+&", operator))
        document = self._documents.get(end - 1)
        if operator.startswith("&"):
            self._last = None  # To dash, a word after `&>FILE` starts another command.
        for index, child in enumerate(words):
            gap, end = self._line[end : child.start_byte], child.end_byte
            self._require(_BLANK.fullmatch(gap) and (gap.replace("\\\n", "") or not index))
            if index or operator.endswith("-"):
                self._argument(child)
            elif document:
                self._here_document(document, is_substituted=bool(_scope(node)))
            else:
                self._open(operator, self._word(child))
        self._require(end == node.end_byte)

    def _open(self, operator: str, target: Word) -> None:
        script, is_literal = self._script, target.kind == "literal"
        is_descriptor = operator.endswith("&") and re.fullmatch(r"[0-2]|-", target.text)
        if operator.endswith("<<<") or (
            is_literal and (is_descriptor or target.text in _OF_NO_FILE)
        ):
            return
        if operator.endswith("<"):
            script.reads.append(target)
        else:
            script.writes.append(target)
            # After `>&`, bash expands a file's name a second time.
            is_opaque = operator.endswith("&") and not target.text.isdecimal()
            script.cannot_explain(f"it writes to {target.text[:80]}", is_opaque=is_opaque)

    def _here_document(self, document: _Document, *, is_substituted: bool) -> None:
        """Its body is data, if nothing in it runs and bash ends it where we did."""
        body = document.body
        if self._last and any(basename(word.text) in _SHELLS for word in self._last.words[:2]):
            _read_into(self._script, body, self._depth + 1)
        if is_substituted:
            self._require(not re.search(rf"(?m)^\s*{document.delimiter}.*\)", body))
        if not document.is_quoted and (may_run_code(body) or "\\\n" in f"{body}\n"):
            self._require(False)
            self._search_text(body)


def _substitutions_in(node: "Node") -> Iterator["Node"]:
    if node.type in _SUBSTITUTIONS:
        yield node
    else:
        for child in node.children:
            yield from _substitutions_in(child)
