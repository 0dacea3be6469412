import pytest

from tests.cage.scripted import refuse, run, run_main


@pytest.mark.parametrize(
    ("source", "args", "value", "prints"),
    [
        ("def main(args): return args", {"a": "é"}, {"a": "é"}, []),
        ("def main(args): return args", None, {}, []),
        ("def main(args): return args", [], [], []),
        ("def main(): return __name__", {"a": 1}, "agent", []),
        ("@span\ndef main(): return 1", None, 1, []),
        ("def main(args: Undefined): return 1", None, 1, []),
        ("\ufeffdef main():\r\n    return 'é'\r\n", None, "é", []),
        ("print(__name__)", None, None, ["__main__"]),
        ("main = 3\nprint(main)", None, None, ["3"]),
        ("def main(): print(1)\nif __name__ == '__main__': main()", None, None, ["1"]),
        ("def main(): print(1)\nmain()", None, None, ["1"]),
        ("import sys\nprint(1, end='')\nsys.exit()", None, None, ["1"]),
        ("def main(): exit(0)", None, None, []),
    ],
)
def test_how_a_file_runs(source, args, value, prints):
    finished = run(source, args=args)
    assert (finished.error, finished.value, finished.prints) == (None, value, prints)


@pytest.mark.parametrize(
    ("source", "error_type", "message"),
    [
        ("raise SystemExit(3)", "SystemExit", "status 3"),
        ("raise SystemExit('no luck')", "SystemExit", "no luck"),
        ("async def main(): 1 / 0", "ZeroDivisionError", "division"),
        ("def main(): return {1}", "TypeError", "result of main is not JSON"),
        ("def main(): return {1: 1, '1': 2}", "ValueError", "two keys"),
        ("raise ValueError('\\ud800')", "ValueError", "\\ud800"),
        ("raise ValueError('x' * 10**6)", "ValueError", "clipped"),
        ("class E(Exception): __str__ = None\nraise E", "E", "__str__ failed"),
        ("open('notes.txt')", "PermissionError", "fs.read"),
    ],
)
def test_how_a_program_fails(source, error_type, message):
    error = run(source).error
    assert error["type"] == error_type
    assert message in error["message"]


def test_input_fails_in_the_first_guest():
    error = run("input()", guest_version=1).error
    assert error["type"] == "EOFError" and "mailbox.drain" in error["message"]


def test_a_traceback_shows_the_programs_lines_and_none_of_the_kernels():
    source = "# \x0c \u2028\n@span\ndef fetch():\n    http.get('u')\nfetch()"
    text = run(source, {"http.get": refuse("URLError", "down")}).error["traceback"]
    assert [line.strip() for line in text.splitlines() if "^" not in line] == [
        "Traceback (most recent call last):",
        'File "agent.py", line 5, in <module>',
        "fetch()",
        'File "agent.py", line 4, in fetch',
        "http.get('u')",
        "EffectError: URLError: down",
    ]


def test_a_syntax_error_shows_its_line():
    error = run("x = 1\ny = (2 +* 3)").error
    assert error["type"] == "SyntaxError"
    assert 'File "agent.py", line 2\n    y = (2 +* 3)' in error["traceback"]


def test_a_failed_effect_can_be_caught():
    body = """
        try:
            effect("write")
        except EffectError as error:
            return [str(error), error.type, error.message, error.seq]
    """
    value = run_main(body, {"write": refuse("approval_denied", "no: not now")}).value
    assert value == ["approval_denied: no: not now", "approval_denied", "no: not now", 3]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("float('nan')", "nan"),
        ("-float('inf')", "inf"),
        ("'\\udc80'", "surrogate"),
        ("b'x'", "blob.from_bytes"),
        ("{(1, 2): 3}", "keys must be"),
        ("loop", "Circular"),
    ],
)
def test_a_value_that_would_not_arrive_as_it_is_does_not_cross(value, reason):
    body = f"""
        loop = []
        loop.append(loop)
        payload = {{"v": {value}}}
        try:
            effect("echo", payload)
        except (TypeError, ValueError) as error:
            payload["v"] = "mended"
            return effect("echo", payload), str(error)
    """
    finished = run_main(body, {"echo": lambda payload: payload})
    assert finished.sent("echo") == [{"v": "mended"}]
    assert reason in finished.value[1]


def test_values_round_trip_exactly():
    value = {"": [2**70, -0.0, 0.1, 5e-324, 1.0, True, None], "\x00\n\u2028😀": '"\\'}
    echo = {"echo": lambda payload: payload}
    finished = run("def main(args): return effect('echo', args)", echo, args=value)
    assert repr(finished.value) == repr(value)


def test_printing():
    body = """
        import io, logging, sys
        print("a", 1, None, sep="-")
        print("two\\nlines")
        print()
        print("un", end=""); print("finished")
        sys.stderr.write("err\\nta"); sys.stderr.write("il")
        print("private", file=(buffer := io.StringIO()))
        print("\\ud800", buffer.getvalue().strip())
    """
    prints = run_main(body).prints
    assert prints == ["a-1-None", "two\nlines", "", "unfinished", "err", "\\ud800 private", "tail"]


def test_a_long_print_is_clipped_visibly():
    (text,) = run("print('é' * 100_000)").prints
    assert 65000 < len(text.encode()) <= 65536
    assert text.endswith("é… [clipped: 100,000 characters in all]")
