"""Seeded programs that change files in every ordinary way, and the folder that they start in.

Each runs under plain Python and in the cage. A step may fail, as removing a missing file does, and
prints its error's type. Only a write below `locked/` ends the program: pair it with POLICY.
"""

import os
import random
import stat
import subprocess
import sys
from dataclasses import dataclass

KEY = "ghp_canary12345678901234567890"
POLICY = """
[[rule]]
action = "fs.write"
decision = "deny"
when = { path = { glob = "locked/*" } }

[[rule]]
action = "fs.*"
decision = "allow"
"""

_FILES = {
    "a": (b"first\nsecond\n", 0o644),
    "private": (b"only mine\n", 0o600),
    "tool": (b"#!/bin/sh\r\n\xc3\xa9\r\n", 0o755),
    "sub/a": (b"below\n", 0o664),
    "sub/deep/b": (b"deepest\n", 0o644),
    ".env": (f"GITHUB_TOKEN={KEY}\nMODE=test\n".encode(), 0o600),
}
_LINKS = {"link": "a", "deep": "sub/deep", "dangling": "sub/absent"}
_NAMES = [
    *("a", "a", "private", "tool", "hard", "link", "dangling", "new", "new"),
    *("sub/a", "sub/new", "deep/b", "deep/../a"),
]
_FOLDERS = ["sub", "sub/deep", "empty", "made", "made/inner", "deep"]

_PRELUDE = """\
import fileinput, os, shutil, tempfile, zipfile
from pathlib import Path

kept = []

def put(path, mode, data, at=0):
    with open(path, mode) as file:
        file.seek(at, os.SEEK_END if "a" in mode else os.SEEK_SET)
        file.write(data)

def keep(path, mode):
    kept.append(open(path, mode, buffering=0))

def close_kept():
    while kept:
        kept.pop().close()

def swap_in(path, data, mode=None):
    with tempfile.NamedTemporaryFile(dir=".", delete=False) as file:
        file.write(data)
    try:
        if mode:
            os.chmod(file.name, mode)
        os.replace(file.name, path)
    except OSError:
        os.remove(file.name)
        raise

def add_to_lines(path, ending):
    if os.path.isfile(path):
        with fileinput.input(path, inplace=True, encoding="utf-8") as lines:
            for line in lines:
                print(line.rstrip("\\n") + ending if "TOKEN" not in line else line.rstrip("\\n"))

def step(number, action):
    try:
        answer = action()
        print(number, answer if isinstance(answer, bytes | bool | list) else "done")
    except PermissionError:
        raise
    except OSError:
        print(number, "failed")
"""
_STEPS = [
    "put({file}, 'wb', {data})",
    "put({file}, 'ab', {data})",
    "put({file}, 'r+b', {data}, {small})",
    "put({file}, 'xb', {data})",
    "open({file}, 'wb').write({data})",
    "Path({file}).write_bytes(Path({other}).read_bytes() + {data})",
    "Path({file}).read_bytes()",
    "os.truncate({file}, {small})",
    "keep({file}, {opening})",
    "keep({file}, {opening})",
    "kept and kept[{small} % len(kept)].write({data})",
    "kept and kept[{small} % len(kept)].write({data})",
    "kept and kept[{small} % len(kept)].read()",
    "close_kept()",
    "os.remove({file})",
    "os.replace({file}, {other})",
    "os.rename({folder}, {other_folder})",
    "os.chmod({file}, {mode})",
    "os.umask({mask})",
    "os.makedirs({folder})",
    "os.rmdir({folder})",
    "shutil.copyfile({file}, {other})",
    "shutil.copy({file}, {other})",
    "shutil.copy2({file}, {folder} + '/')",
    "shutil.move({file}, {other})",
    "shutil.rmtree({folder})",
    "swap_in({file}, {data})",
    "swap_in({file}, {data}, {mode})",
    "add_to_lines({file}, '!')",
    "[oct(os.stat({file}).st_mode), os.path.getsize({file})]",
    "sorted(os.listdir({folder}))",
    "os.path.samefile({file}, {other})",
]
_STEPS_WITH_KEYS = [
    "Path('.env').write_text(Path('.env').read_text() + 'N={small}\\n')",
    "put('.env', 'ab', b'M={small}\\n')",
    "swap_in('.env', Path('.env').read_bytes() + b'S={small}\\n')",
    "add_to_lines('.env', '0')",
    "shutil.copy('.env', 'env.copy')",
]
_STEPS_WITH_LARGE_FILES = [
    "shutil.copy('large', 'sub/large')",
    "shutil.move('sub/large', 'large')",
    "os.remove('large')",
    "put('large', 'ab', {data})",
]
_REFUSED_STEPS = [
    "close_kept() or put('locked/a', 'wb', {data})",
    "close_kept() or open('locked/a', 'wb').write({data})",
    "close_kept() or keep('locked/a', 'ab') or os.remove('.env')",
    "close_kept() or swap_in('locked/a', {data})",
]
# What POLICY is to the cage.
_REFUSING = """\
import os, runpy, sys

def refuse(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (is_write or event == "os.rename") and "locked/" in repr(arguments[:2]):
        raise PermissionError

sys.addaudithook(refuse)
runpy.run_path("agent.py")
"""


@dataclass
class FileProgram:
    source: str
    is_refused: bool
    large_bytes: int

    def lay_out(self, folder):
        """Make the files that the program starts with, and the program as `agent.py`."""
        for name in ("sub/deep", "empty", "locked"):
            (folder / name).mkdir(parents=True)
        for name, (content, mode) in _FILES.items():
            (folder / name).write_bytes(content)
            (folder / name).chmod(mode)
        for name, target in _LINKS.items():
            (folder / name).symlink_to(target)
        os.link(folder / "private", folder / "hard")
        (folder / "large").write_bytes(random.Random(0).randbytes(self.large_bytes))
        (folder / "agent.py").write_text(self.source)

    def cut_after(self, steps):
        """The same program, with only its first steps."""
        return FileProgram(self.source.partition(f"\nstep({steps},")[0], False, self.large_bytes)

    def run_under_python(self, folder):
        """Lay `folder` out and run the program there. Returns the lines that it printed."""
        self.lay_out(folder)
        command = [sys.executable, "-I", "-S", "-B", "-c", _REFUSING]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == self.is_refused, done.stderr
        return done.stdout.splitlines()


def generate(seed, steps=40, large_bytes=2 * 2**20):
    """One in three has a refused write, somewhere in its second half."""
    draw = random.Random(seed)
    templates = draw.choices(_STEPS * 2 + _STEPS_WITH_KEYS + _STEPS_WITH_LARGE_FILES, k=steps)
    if is_refused := seed % 3 == 2:
        templates.insert(draw.randrange(steps // 2, steps), draw.choice(_REFUSED_STEPS))
    lines = []
    for number, template in enumerate(templates):
        values = {
            **dict(zip(("file", "other"), draw.sample(_NAMES, 2), strict=True)),
            **dict(zip(("folder", "other_folder"), draw.sample(_FOLDERS, 2), strict=True)),
            "data": b"<%d>\n" % number,
            "small": draw.randrange(6),
            "opening": draw.choice(["rb", "wb", "ab", "r+b", "a+b"]),
            "mode": draw.choice([0o600, 0o664, 0o755]),
            "mask": draw.choice([0o022, 0o077, 0o002]),
        }
        action = template.format_map({name: repr(value) for name, value in values.items()})
        lines.append(f"step({number}, lambda: {action})\n")
    return FileProgram(f"{_PRELUDE}\n{''.join(lines)}", is_refused, large_bytes)


def tree_of(folder):
    """Each entry below `folder`, as its type and permissions, and its bytes or a link's target."""
    tree = {}
    for parent, folders, files in os.walk(folder):
        for path in (folder / parent / name for name in folders + files):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else None
            content = os.readlink(path) if stat.S_ISLNK(mode) else content
            tree[str(path.relative_to(folder))] = stat.filemode(mode), content
    return tree
