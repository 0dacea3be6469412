import ast
import inspect
import random
from pathlib import Path

import pytest
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.screen import Screen
from textual.widgets import _toast

import anyconsole
from anyconsole.ui.textual_internals import ForgivingParser, textual_name

MOVED = "Textual has moved {}; mend anyconsole/ui/textual_internals.py"


@pytest.mark.parametrize(
    ("owner", "use"),
    [
        (App, "self._driver = self._build_driver("),
        (App, "def _handle_exception(self, error: Exception)"),
        (App, "self._return_code = "),
        (App, "self._exception = error"),
        (App, "self._exception_event.set()"),
        (LinuxDriver, "WriterThread(self._file)"),
        (LinuxDriver, "parser = XTermParser("),
        (LinuxDriver, 'getincrementaldecoder("utf-8")()'),
        (XTermParser, "= self._sequence_to_key_events"),
        (Screen, "self._bindings"),
        (_toast, "class ToastHolder("),
    ],
)
def test_textual_still_uses_each_private_name_as_we_do(owner, use):
    is_there = use in inspect.getsource(owner)
    assert is_there, MOVED.format(use)


def test_a_character_has_textuals_name_for_its_key():
    assert list(map(textual_name, ("?", "y", "f2"))) == ["question_mark", "y", "f2"]


@pytest.mark.parametrize(
    ("sequence", "keys"),
    [
        ("\x1b[99;5u", ["ctrl+c"]),
        ("\x1b[1089::99;5u", ["ctrl+с"]),
        ("\x1b[121;1:1;121u", ["y"]),
        ("\x1b[121;1:3u", []),
        ("\x1b[1;1:1A", ["up"]),
        ("\x1b[99999999u", []),
        ("\x1b[55296;;55296u", []),
    ],
)
def test_a_key_sequence_is_read_or_dropped(sequence, keys):
    assert [event.key for event in ForgivingParser().feed(sequence)] == keys


def test_no_key_sequence_stops_the_parser():
    chance, parser = random.Random(7), ForgivingParser()
    fields = ["", "0", "1", "3", "48", "1089", "55296", "9" * 12, ":", ";", ";", "<", "?"]
    for _ in range(3000):
        sequence = "".join(chance.choices(fields, k=chance.randrange(9)))
        list(parser.feed(f"\x1b[{sequence}{chance.choice('u~ARtMm')}"))
    assert [event.key for event in parser.feed("\x1b[113u")][-1] == "q"


def test_no_other_module_uses_a_private_name_that_it_did_not_define():
    for path in Path(anyconsole.__file__).parent.rglob("*.py"):
        used, defined = set(), {"_asdict", "_replace", "_make", "_fields"}
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Attribute(attr=name, ctx=ast.Load()) | ast.alias(name=name):
                    used.add(name)
                case ast.Attribute(attr=name) | ast.FunctionDef(name=name):
                    defined.add(name)
                case ast.Name(id=name, ctx=ast.Store()):
                    defined.add(name)
        private = {name for name in used - defined if name[0] == "_" and name[:2] != "__"}
        assert not private or path.name == "textual_internals.py", (path, private)
