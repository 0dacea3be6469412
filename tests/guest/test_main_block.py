import json

import pytest
from msgspec.structs import replace

import anyruntime
from tests.cage.scripted import run
from tests.support.steps import approve

BLOCK = 'if __name__ == "__main__":\n    '
MAIN = "def main(dry_run=False):\n    print(dry_run)\n    return {'dry': dry_run}\n"
CAUTIOUS = MAIN + BLOCK + "main(dry_run=True)"


@pytest.mark.parametrize(
    "block",
    [
        BLOCK + "main(dry_run=True)",
        BLOCK + "main(True); raise SystemExit",
        BLOCK + "(lambda: main(True))()",
        "if '__main__' == __name__: main(True)",
        "if __name__ in ('__main__', 'x') and True: main(True)",
        "if __name__ != '__main__': pass\nelse: main(True)",
        "try:\n    if __name__ == '__main__': main(True)\nfinally: pass",
    ],
)
def test_the_block_runs_and_the_value_is_what_main_returned(block):
    finished = run(MAIN + block)
    assert (finished.error, finished.value, finished.prints) == (None, {"dry": True}, ["True"])


@pytest.mark.parametrize(
    ("source", "value", "error"),
    [
        ("def main(): return 0\n" + BLOCK + "exit(main())", 0, None),
        ("def main(): return 3\n" + BLOCK + "exit(main())", None, "status 3"),
        ("def main(): return 'no luck'\n" + BLOCK + "raise SystemExit(main())", None, "no luck"),
        ("def main(): return 1\n" + BLOCK + "pass", None, None),
        ("def main(): return [{1}]\n" + BLOCK + "main()", ["{1}"], None),
        ("from app import main\n" + BLOCK + "main()", "imported", None),
        ("@lambda f: lambda: exit(f() - 5)\ndef main(): return 5\n" + BLOCK + "main()", 5, None),
        ("async def main(): return 7\n" + BLOCK + "[*main().__await__()]", 7, None),
        ("def main(): return 2\nif __name__ != '__main__': pass", 2, None),
    ],
)
def test_how_the_block_ends(source, value, error):
    finished = run(source, files={"app.py": "def main(): return 'imported'"})
    assert finished.value == value
    assert error in finished.error["message"] if error else finished.error is None


def test_args_and_the_first_guest_call_main_themselves():
    assert run(CAUTIOUS, args={}).value == run(CAUTIOUS, guest_version=1).value == {"dry": {}}


def test_a_program_whose_block_only_calls_main_emits_the_same_effects_in_both_guests():
    source = "@span\ndef main(): return now()\n" + BLOCK + "main()"
    assert run(source).calls == run(source, guest_version=1).calls


@pytest.mark.parametrize(
    ("guest_version", "value"), [(1, [{}, ["-n", "é"]]), (2, [True, ["-n", "é"]])]
)
def test_a_run_keeps_its_rules_and_its_words_for_life(home, guest_version, value):
    source = (
        "import sys\ndef main(dry=False):\n"
        "    config.set('k', said := [dry, sys.argv[1:]])\n    return said\n" + BLOCK + "main(True)"
    )
    plan = home.plan(source, argv=["-n", "é"])
    parked = home.execute(replace(plan, options=replace(plan.options, guest_version=guest_version)))
    assert parked.status == "parked"
    assert anyruntime.resume(parked.run_id, approve=lambda request: True).value == value
    assert home.fork(1, parked.run_id, decide=approve).value == value
    export = home.workspace / "run.jsonl"
    header, *records = home.cli("trace", "export", parked.run_id).stdout.splitlines()
    header = json.loads(header)
    if guest_version == 1:
        header["run"].pop("edition", None)
    export.write_text("\n".join([json.dumps(header), *records, ""]))
    assert anyruntime.replay(export, home=home.workspace / "elsewhere").value == value


def test_the_command_line_reaches_argparse(home):
    source = """
        import argparse
        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("--dry-run", action="store_true")
            parser.add_argument("words", nargs="*")
            return vars(parser.parse_args())
        if __name__ == "__main__":
            main()
    """
    file = home.write("agent.py", source)
    value = {"dry_run": True, "words": ["a b", "-x"]}
    assert home.json("run", file, "--", "--dry-run", "a b", "--", "-x")["value"] == value
    assert anyruntime.run(file, argv=["--dry-run", "a b", "--", "-x"]).value == value
    with pytest.raises(anyruntime.UsageError, match="list of strings"):
        anyruntime.run(file, argv="--dry-run")
