"""`$regex`, matched in a child process.

A pattern can take for ever, and `re` holds the interpreter's lock while it does, so no thread
could stop it, or even draw the console. A process can be killed.
"""

import json
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache

from anyruntime.analysis.query.statement import QueryError, shown

# faulthandler's timer needs no lock, so the child ends on time even if its parent has died.
_CHILD = """
import faulthandler, json, re, sys
faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
for line in sys.stdin:
    pattern, flags, texts = json.loads(line)
    try:
        compiled = re.compile(pattern, sum({re.RegexFlag[flag.upper()] for flag in flags}))
        answer = any(map(compiled.search, texts))
    except Exception as error:
        answer = str(error)
    print(json.dumps(answer), flush=True)
"""
_REMEMBERED_CHARACTERS = 200


class Matcher:
    """Matches a query's regular expressions, within a time limit."""

    def __init__(self, patterns: list[tuple[str, str]], seconds: float) -> None:
        self._patterns = patterns
        self._remembered = lru_cache(4096)(self._ask)
        self._child = None
        if patterns:
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _CHILD, str(seconds + 1)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                encoding="ascii",
            )

    def check_patterns(self) -> None:
        for pattern, flags in self._patterns:
            self._ask(pattern, flags, ())

    def search(self, pattern: str, flags: str, texts: list[str]) -> bool:
        ask = self._remembered if sum(map(len, texts)) <= _REMEMBERED_CHARACTERS else self._ask
        return bool(texts) and ask(pattern, flags, tuple(texts))

    def _ask(self, pattern: str, flags: str, texts: tuple[str, ...]) -> bool:
        child = self._child
        assert child and child.stdin and child.stdout
        with suppress(BrokenPipeError):
            print(json.dumps([pattern, flags, texts]), file=child.stdin, flush=True)
        answer = json.loads(child.stdout.readline() or '"matching it was cut short"')
        if not isinstance(answer, bool):
            raise QueryError(f"the $regex {shown(pattern)} failed: {answer}")
        return answer

    def kill(self) -> None:
        if self._child:
            self._child.kill()

    def close(self) -> None:
        if self._child:
            with suppress(BrokenPipeError), self._child:
                self._child.kill()
