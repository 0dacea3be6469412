import re

import pytest

from tests.cage.scripted import run, run_main


def test_use_resolves_every_time_and_runs_the_body_once():
    files = {"work:a@v1": "print('body')\nb = use('b@v2')", "b@v2": "x = now()"}
    body = "a = use('work:a@v1')\nreturn [a is use('work:a@v1'), a.__name__, a.b.__name__]"
    finished = run_main(body, files=files)
    assert (finished.value, finished.prints) == ([True, "a", "b"], ["body"])
    assert finished.sent("module.resolve") == [
        {"spec": "work:a@v1", "frm": "agent.py"},
        {"spec": "b@v2", "frm": "work:a@v1"},
        {"spec": "work:a@v1", "frm": "agent.py"},
    ]


def test_a_cycle_of_use_is_named():
    error = run("use('a@v1')", files={"a@v1": "use('b@v1')", "b@v1": "use('a@v1')"}).error
    assert error["message"].endswith("a@v1 -> b@v1 -> a@v1")


def test_a_program_named_like_a_library_module_does_not_replace_it():
    body = "mine = use('json@v1')\nimport json\nreturn [mine.dumps, json.dumps(1)]"
    assert run_main(body, files={"json@v1": "dumps = 0"}).value == [0, "1"]


def test_siblings_and_packages_import():
    files = {
        "util.py": "import pkg.deep.leaf\nprint('once')\nname = 'util'",
        "pkg/__init__.py": "from .mod import value\n__all__ = ['extra']",
        "pkg/extra.py": "",
        "pkg/mod.py": "import util\nvalue = 1",
        "pkg/deep/__init__.py": "",
        "pkg/deep/leaf.py": "from .. import mod\nvalue = mod.value + 1",
    }
    source = """
        import util, pkg.deep.leaf as leaf
        from pkg import *
        from pkg import value
        print(util.name, leaf.value, value, extra.__name__)
    """
    finished = run(source, files=files)
    assert finished.prints == ["once", "util 2 1 pkg.extra"]
    assert finished.sent("module.resolve")[3] == {"spec": "./pkg/deep", "frm": "agent.py"}


def test_an_error_in_a_sibling_shows_its_line():
    text = run("import util", files={"util.py": "x = 1\nx / 0"}).error["traceback"]
    assert 'File "util.py", line 2, in <module>\n    x / 0' in text


def test_a_missing_sibling_is_an_import_error():
    assert run("import nowhere").error["type"] == "ModuleNotFoundError"


def test_a_programs_classes_pickle_and_make_dataclasses():
    source = """
        import dataclasses, pickle

        @dataclasses.dataclass
        class Point:
            x: "int"

        def main():
            return repr(pickle.loads(pickle.dumps(Point(1))))
    """
    finished = run(source)
    assert (finished.value, finished.effects) == ("Point(x=1)", [])


@pytest.mark.parametrize(
    ("statement", "replacement"),
    [
        ("import requests", "http.get"),
        ("from httpx import Client", "http.get"),
        ("import urllib.request", "http.get"),
        ("from urllib import request", "http.get"),
        ("import pty", "sh()"),
        ("import asyncio", "http.get_many"),
    ],
)
def test_an_import_that_cannot_work_names_the_replacement(statement, replacement):
    for guest_version in (1, 2) if re.search("requests|httpx|pty", statement) else (1,):
        finished = run(statement, guest_version=guest_version)
        assert replacement in finished.error["message"]
        assert finished.effects == []


def test_the_library_imports_without_asking_for_siblings():
    body = '''
        for name in """abc argparse array ast base64 binascii bisect calendar cmath collections
            colorsys compression.zlib concurrent.futures configparser contextlib copy csv
            dataclasses decimal difflib email.mime.image enum fnmatch fractions functools graphlib
            gzip hashlib heapq hmac html inspect ipaddress itertools logging.handlers math operator
            platform plistlib pprint queue quopri shlex statistics string struct tarfile textwrap
            tomllib typing unicodedata unittest urllib.parse xml.dom.minidom zipfile""".split():
            exec(f"import {name}")
    '''
    assert run_main(body).sent("module.resolve") == []


@pytest.mark.parametrize(
    ("module", "expression", "expected"),
    [
        (
            "datetime",
            "str(datetime.datetime.strptime('3 May 24', '%d %b %y').date())",
            "2024-05-03",
        ),
        (
            "codecs",
            "['日本'.encode('shift_jis').hex(), b'\\x82'.decode('cp437')]",
            ["93fa967b", "é"],
        ),
        ("email.header", "email.header.decode_header('=?utf-8?q?a?=')[0][1]", "utf-8"),
        ("email.utils", "email.utils.parseaddr('A <a@b.c>')", ["A", "a@b.c"]),
        ("zoneinfo", "'Asia/Tokyo' in zoneinfo.available_timezones()", True),
        ("mimetypes", "mimetypes.guess_type('a.png')[0]", "image/png"),
        ("bs4", "bs4.BeautifulSoup('<p><b>x', 'html.parser').select_one('p b').text", "x"),
        ("markdownify", "markdownify.markdownify('<b>x</b>')", "**x**"),
        ("http.cookies", "[http.HTTPStatus(404).phrase, http.get.__name__]", ["Not Found", "get"]),
    ],
)
def test_the_lazy_parts_of_the_library_work(module, expression, expected):
    finished = run_main(f"import {module}\nreturn {expression}")
    assert (finished.value, finished.effects) == (expected, [])
