# ruff: noqa: SIM115
import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def attempt(function, *arguments, **options):
    try:
        print(repr(function(*arguments, **options)), flush=True)
    except OSError as error:
        print(type(error).__name__, error, flush=True)
    except subprocess.SubprocessError as error:
        print(type(error).__name__, error.cmd, getattr(error, "returncode", None), flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--word")
    word = parser.parse_args().word
    print(importlib.import_module("notes.inner.plugin").NAME, sys.stdout.isatty(), flush=True)
    spec = importlib.util.spec_from_file_location("by_path", "notes/inner/plugin.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    print(module.NAME, flush=True)
    sys.stdout.buffer.write("é bytes\n".encode())
    sys.stdout.flush()

    attempt(subprocess.run, ["echo", word, "$HOME; *"], capture_output=True, text=True)
    attempt(subprocess.check_output, "echo a; echo b >&2; echo c", shell=True, stderr=-2)
    attempt(subprocess.check_output, ["cat"], input=bytes(range(250, 256)))
    attempt(subprocess.check_output, ["ls"], cwd="notes/inner", text=True)
    attempt(subprocess.check_call, ["false"])
    attempt(subprocess.run, ["no-such-program"])
    attempt(subprocess.run, ["A=b", "true"])
    attempt(subprocess.run, ["sleep", "60"], timeout=0.1)
    attempt(os.system, "echo through; exit 3")
    attempt(lambda: os.popen("echo piped").read())
    print(bool(shutil.which("cat")), shutil.which("no-such-program"))
    print(len(subprocess.check_output(["head", "-c", "1500000", "/dev/zero"])))

    os.environ["GREETING"] = "hello"
    attempt(subprocess.getoutput, "echo $GREETING")
    unclosed = open("unclosed.txt", "w")
    unclosed.write("b\na\n")
    unclosed.flush()
    first = subprocess.Popen(["cat", "unclosed.txt"], stdout=subprocess.PIPE)
    with open("sorted.txt", "w") as sink:
        second = subprocess.Popen(["sort"], stdin=first.stdout, stdout=sink)
        first.stdout.close()
        print(second.wait())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_text("temporary")
        subprocess.run(["cp", "in", "out"], cwd=folder, check=True)
        print(Path(folder, "out").read_text())
    print(os.path.exists(folder))


if __name__ == "__main__":
    sys.exit(main())
