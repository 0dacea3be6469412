"""Packages as the program meets them: imports, data, metadata, and what cannot be loaded."""

import hashlib
import textwrap

import pytest

from anyruntime.model.errors import UsageError
from tests.cage.scripted import run

KIT = {
    "kit/__init__.py": "from kit import plain",
    "kit/plain.py": "def fail():\n    raise ValueError('on purpose')\n",
    "kit/plain.cpython-314-x86_64-linux-gnu.so": "machine code",
    "kit/latin.py": b"# coding: latin-1\nWORD = 'caf\xe9'",
    "kit/broken.py": "print 'old'",
    "kit/deep.py": "x = " + "-" * 100_000 + "1",
    "kit/tests/late.py": "VALUE = 7",
    "kit/nosy.py": "import os, warnings\nos.getenv('A'),os.getenv('A')\nwarnings.warn('', None, 2)",
    "kit/user.py": "import kit.nosy",
    "kit/data/words.txt": "née\n",
    "kit/data/large.bin": bytes(range(256)) * 4000,
    "shared/first.py": "",
    "typing_extensions.py": "MINE = True",
    "bs4/__init__.py": "MINE = True",
    "json.py": "MINE = True",
    "utils.py": "WHOSE = 'package'",
}


def test_modules_data_and_metadata(home, wheels):
    wheels.add("kit", "1.2", KIT, requires=["extra"], entry_points="[kit]\nfail = kit.plain:fail")
    wheels.add("extra", "1.0", {"shared/second.py": "", "shared/note.txt": "note"})
    home.write("utils.py", "WHOSE = 'sibling'")
    source = """
        import bs4, inspect, json, os, pkgutil, typing_extensions, utils
        import kit.latin, kit.tests.late, kit.user, shared.first, shared.second
        from importlib import import_module, metadata, resources
        from pathlib import Path

        def error_of(attempt):
            try:
                attempt()
            except Exception as error:
                return type(error).__name__

        here = Path(kit.__file__).parent
        words = os.path.join(here, "tests", "..", "data", "words.txt")
        assert bs4.MINE and typing_extensions.MINE and not hasattr(json, "MINE")
        assert (utils.WHOSE, kit.latin.WORD, kit.tests.late.VALUE) == ("sibling", "café", 7)
        assert open(words).read() == (here / "data/words.txt").read_text() == "née\\n"
        assert os.path.getsize(words) == 5 and not (here / "absent").exists()
        assert pkgutil.get_data("kit", "data/large.bin") == bytes(range(256)) * 4000
        assert [path.name for path in here.rglob("*.txt")] == ["words.txt"]
        assert [Path(folder).name for folder, *_ in os.walk(here)] == ["kit", "data", "tests"]
        assert resources.files("shared").joinpath("note.txt").read_text() == "note"
        with resources.as_file(resources.files("kit") / "data" / "words.txt") as path:
            assert path.is_file()
        found = [module.name for module in pkgutil.iter_modules(kit.__path__)]
        assert found == ["broken", "deep", "latin", "nosy", "plain", "user"]
        assert metadata.version("Kit") == "1.2" and metadata.requires("kit") == ["extra"]
        assert metadata.packages_distributions()["kit"] == ["kit"]
        assert metadata.entry_points(group="kit")["fail"].load() is kit.plain.fail
        assert "on purpose" in inspect.getsource(kit.plain.fail)
        assert error_of(lambda: metadata.version("absent")) == "PackageNotFoundError"
        assert error_of(lambda: import_module("kit.broken")) == "SyntaxError"
        assert error_of(lambda: open(words, "w")) == "OSError"
        kit.plain.fail()
    """
    error = home.run(source, packages=["kit"]).error
    assert error["message"] == "on purpose", error
    assert (
        "kit/plain.py\", line 2, in fail\n    raise ValueError('on purpose')" in error["traceback"]
    )
    assert [each["effect"] for each in home.effects()][3:] == ["module.resolve", "env.get"]
    assert home.person.prints[0].startswith("/site-packages/kit/user.py:1: UserWarning")
    (home.workspace / "utils.py").unlink()
    assert home.replay().error == error


def test_compiled_code_is_named_and_stops_only_what_uses_it(home, wheels):
    native = {
        "fast/__init__.py": """
            try:
                from . import _core
            except ImportError as error:
                raise ImportError("install fast again") from error
        """,
        "fast/_core.abi3.so": "machine code",
    }
    client = {
        "client/__init__.py": """
            import fcntl
            from fast import Key, seal
            try:
                import fast.more
            except ImportError as error:
                raise ImportError("install client[fast]") from error

            class Signed(Key):
                def sign(self, key: Key | None = None) -> list[Key]: ...

            def encrypt():
                return seal(b"text")

            def lock():
                fcntl.flock(1, fcntl.LOCK_EX)

            def late():
                import fast
        """,
        "client/backend.py": "import fast",
        "client/optional.py": """
            import contextlib
            try:
                from client import backend
            except ImportError:
                backend = None
            fast = None
            with contextlib.suppress(ImportError):
                import fast
        """,
    }
    for name, files, requires in (
        ("fast", native, []),
        ("client", client, ["fast"]),
        ("app", {}, ["client"]),
    ):
        wheels.add(
            name, "1.0", {p: textwrap.dedent(t) for p, t in files.items()}, requires=requires
        )
    source = """
        import client.optional

        def directly():
            import fast

        def said(attempt):
            try:
                attempt()
            except ImportError as error:
                return str(error)

        def main():
            assert client.optional.backend is client.optional.fast is None
            assert not isinstance(1, client.Key)
            uses = (client.encrypt, client.Signed, lambda: f"{client.Key.SIZE}", client.lock)
            return [said(each) for each in (directly, *uses, client.late)]
    """
    why = (
        "fast 1.0 (required by client, for app) needs compiled code (fast._core), "
        "which the cage cannot run"
    )
    assert home.value(source, packages=["app"]) == [
        why,
        f"fast.seal cannot be used: {why}",
        f"Signed cannot be used: {why}",
        f"fast.Key.SIZE cannot be used: {why}",
        "fcntl.flock cannot be used: the cage's Python has no fcntl",
        why,
    ]


def test_an_undeclared_import_says_how_to_declare_it():
    assert "--with PyYAML" in run("import yaml").error["message"]
    assert '# dependencies = ["requests"]' in run("import requests.auth").error["message"]
    assert run("import yaml", guest_version=1).error["message"] == (
        "No module named 'yaml': a program can import the standard library, bs4, "
        "markdownify and the files beside it"
    )


def test_what_wasi_lacks_of_the_standard_library():
    source = """
        import doctest, getpass, hashlib, os, pwd, pydoc
        def main():
            assert pwd.getpwnam(getpass.getuser()).pw_dir == os.path.expanduser("~")
            return [os.getuid(), hashlib.pbkdf2_hmac("sha256", b"word", b"salt", 3, 40).hex()]
    """
    assert run(source).value == [1000, hashlib.pbkdf2_hmac("sha256", b"word", b"salt", 3, 40).hex()]
    assert (
        "'_ctypes': the cage's Python is built without it" in run("import ctypes").error["message"]
    )
    assert run("import pydoc", guest_version=1).error["type"] == "ModuleNotFoundError"
    assert run("import os; os.getuid", guest_version=1).error["type"] == "AttributeError"


HEAVY = {
    "heavy/__init__.py": "import re, fast\nre.compile('').search(fast.__version__)",
    "heavy/late.py": "",
    "heavy/_own.abi3.so": "machine code",
    **{f"heavy/part{number}.py": "" for number in range(250)},
}


def test_a_package_that_trips_over_compiled_code_points_to_the_sandbox_uncompiled(home, wheels):
    wheels.add("fast", "1.0", {"fast/__init__.py": "import fast._core", "fast/_core.abi3.so": ""})
    wheels.add("heavy", "1.0", HEAVY, requires=["fast"])
    wheels.add("plain", "1.0", {"plain.py": "def fail(): raise TypeError"})
    error = home.run("import plain, heavy", packages=["heavy", "plain"]).error
    assert (error["type"], error["sandbox"]["needs"]) == (
        "NeedsCompiledCode",
        "the compiled code of fast 1.0 (required by heavy)",
    )
    assert "TypeError" not in error["traceback"] and "site-packages" not in error["traceback"]
    assert error["sandbox"]["command"].endswith("--sandbox agent.py --with heavy --with plain")
    assert [path.name[:5] for path in home.places.cache.rglob("*.archive")] == ["plain"]

    unrelated = "import plain\ntry: import fast\nexcept ImportError: pass\nplain.fail()"
    assert "sandbox" not in home.run(unrelated, packages=["heavy", "plain"]).error


@pytest.mark.long
@pytest.mark.parametrize(
    "trips",
    [
        "import re, fast\nre.compile('').search(\n    fast.__version__\n)",
        "from fast import Options\nclass More(Options, total=False): pass",
        "import abc, fast\nclass Both(fast.Key, abc.ABC): pass",
    ],
    ids=["argument", "class keyword", "metaclass"],
)
def test_a_package_that_trips_over_compiled_code_fails_as_an_import(home, wheels, trips):
    wheels.add("fast", "1.0", {"fast/__init__.py": "import fast._core", "fast/_core.abi3.so": ""})
    files = {
        "trips.py": trips,
        "uses.py": "import json, trips\ndef describe(): return json.dumps(trips.VERSION)",
        "broken.py": "import fast\nlen(1)",
    }
    wheels.add("tools", "1.0", files, requires=["fast"])
    source = """
        def main():
            try:
                import trips
            except Exception as error:
                return type(error).__name__
    """
    assert home.value(source, packages=["tools"]) == "NeedsCompiledCode"
    by_name = source.replace("import trips", "import importlib; importlib.import_module('trips')")
    assert home.value(by_name, packages=["tools"]) == "NeedsCompiledCode"
    assert home.value(source, packages=["tools"], guest_version=2) == "TypeError"
    late = home.run("import uses\nprint(1)\nuses.describe()", packages=["tools"]).error
    assert "in describe" in late["traceback"] and late["sandbox"]["cause"] == "compiled_code"
    assert late["type"] == "NeedsCompiledCode"
    assert home.run("import broken", packages=["tools"]).error["type"] == "TypeError"


def test_packages_that_resolve_only_for_the_host_point_to_the_sandbox(home, wheels):
    wheels.add("pydantic_core", "1.0", {})
    with pytest.raises(UsageError) as refusal:
        home.run("pass", packages=["pydantic-core==1.0"])
    _, last = str(refusal.value).splitlines()
    assert last.endswith("anyconsole run --sandbox agent.py --with pydantic-core==1.0")
    with pytest.raises(UsageError) as refusal:
        home.run("pass", packages=["misspelt"])
    assert "--sandbox" not in str(refusal.value)
