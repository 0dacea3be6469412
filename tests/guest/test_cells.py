import pytest

from tests.cage.scripted import run, run_main


def cell(code, **options):
    return run("def main(args): return subcell(args, 'c')", args=code, **options).value


def test_cells_share_a_namespace_and_keep_their_values():
    body = """
        subcell("rows = [{'id': 1}]", "a")
        subcell("import pprint", "imports")
        result = subcell("print(rows)\\nprint('n', 1)\\npprint.pp(2)\\nlen(rows)", "b")
        return [result, values.get("b", 0), values.get("b"), values.list()]
    """
    finished = run_main(body)
    result, first_print, last, listing = finished.value
    assert result == {
        "ok": True,
        "prints": [
            {"repr": "[{'id': 1}]", "size": 11, "schema": "list[1 × {id:int}]"},
            {"repr": "n 1", "size": 3, "schema": "str"},
            {"repr": "2", "size": 1, "schema": "str"},
        ],
        "last": {"repr": "1", "size": 1, "schema": "int"},
        "error": None,
    }
    assert (first_print, last) == ([{"id": 1}], 1)
    assert listing["a"] == {"n_prints": 0, "has_last": False}
    assert finished.prints == ["[{'id': 1}]", "n 1", "2"]


def test_a_failed_cell_is_a_result():
    result = cell("print('before')\n1 / 0")
    assert (result["ok"], len(result["prints"])) == (False, 1)
    assert 'File "<cell c>", line 2, in <module>\n    1 / 0' in result["error"]["traceback"]
    assert cell("1 +")["error"]["type"] == "SyntaxError"
    assert cell("exit(2)")["error"]["type"] == "SystemExit"


@pytest.mark.parametrize(
    "code",
    [
        "http = 1",
        "for now in []: pass",
        "def use(): pass",
        "(env := 1)",
        "def f():\n global blob; blob = 1",
    ],
)
def test_a_cell_cannot_rebind_a_global(code):
    result = cell(f"print('ran')\n{code}")
    assert (result["error"]["type"], result["prints"]) == ("ReservedNameError", [])


@pytest.mark.parametrize(
    "code",
    [
        "",
        "config = tools = runtime = fs = 1",
        "from datetime import datetime",
        "def f(now): values = now",
        "[env for env in 'ab']",
    ],
)
def test_other_names_are_free(code):
    assert cell(code)["ok"]


def test_a_cell_uses_programs_from_the_working_folder():
    finished = run_main("return subcell('use(\"a@v1\").x', 'c')", files={"a@v1": "x = 5"})
    assert finished.value["last"]["repr"] == "5"
    assert finished.sent("module.resolve") == [{"spec": "a@v1", "frm": None}]


def test_describe_lists_a_modules_own_public_functions():
    module = '''
        """Mail."""
        from json import dumps

        @span(kind="getter")
        def find(query: str, limit=5):
            """Search.

            More."""

        def hidden(): pass
        hidden.__any_listed__ = False
        def _private(): pass
        def main(args): pass
    '''
    prints = run("help(use('mail@v1'))", files={"mail@v1": module}).prints
    assert prints == ["Mail.\n\nMethods:\n  find(query: str, limit=5) [getter] — Search."]


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        ({"a": 1, "b": ["x", "y"]}, "{a:int, b:list[2 × str]}"),
        ({"a": {"b": {"c": 1}}}, "{a:{b:{…}}}"),
        (dict.fromkeys("abcdefghi", 1), "{" + "".join(f"{k}:int, " for k in "abcdefgh") + "…}"),
    ],
)
def test_infer_schema(value, schema):
    assert run("def main(args): return inferSchema(args)", args=value).value == schema
