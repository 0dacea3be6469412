"""A file keeps its keys, though the program that rewrites it never sees them."""

import base64
import json
import re
import subprocess
import sys
from urllib.parse import quote

import pytest

from anyruntime.auth.key_files import HiddenFile, learn_keys
from anyruntime.auth.scrub import Scrubber
from anyruntime.config import UserConfig
from anyruntime.model.errors import EffectError
from tests.auth.scenes import assert_not_stored, attempt
from tests.support import control
from tests.support.packages import PURE
from tests.support.server import Reply

KEY = "c4n4ry-Zm9v/key=="
ONLY_IN_FILE = "sk-only-in-the-file"
STAND_IN = "anyconsole_key__connector.key.github__"
DOTENV = f"\ufeffGITHUB_TOKEN={KEY}\r\nexport OPENAI_API_KEY='{ONLY_IN_FILE}' # é\r\nDEBUG=0\r\n"
FLIP = ".replace('DEBUG=0', 'DEBUG=1')"


@pytest.fixture
def dotenv(home, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", KEY)
    path = home.workspace / ".env"
    path.write_bytes(DOTENV.encode())
    return path


AS_BLOB = "fs.read('.env', encoding='blob')"
REWRITES = {
    "text": f"fs.write('.env', fs.read('.env'){FLIP})",
    "edit": "fs.edit('.env', 'DEBUG=0', 'DEBUG=1')",
    "blob": f"fs.write('.env', blob.from_bytes({AS_BLOB}.text(){FLIP}.encode()))",
    "command": f"fs.write('.env', sh('cat .env').out{FLIP})",
    "temporary": f"(fs.write('new', fs.read('.env'){FLIP}), move('new', '.env'))",
    "backup": f"(move('.env', 'old'), fs.write('.env', fs.read('old'){FLIP}))",
}


@pytest.mark.parametrize("rewrite", REWRITES.values(), ids=list(REWRITES))
def test_a_rewritten_file_keeps_its_keys_across_parks(home, dotenv, rewrite):
    move = "def move(path, to):\n    effect('fs.rename', {'path': path, 'to': to})\n"
    result = home.run(f"{move}def main():\n    {rewrite}\n    return fs.read('.env')", shell=True)
    while result.status == "parked":
        control.approve(home.store, home.pending()[0])
        result = home.resume()
    assert result.status == "ok", result.error
    assert dotenv.read_bytes().decode() == DOTENV.replace("DEBUG=0", "DEBUG=1")
    assert f"GITHUB_TOKEN={STAND_IN}\r\n" in result.value
    assert_not_stored([KEY, ONLY_IN_FILE], home, result)


def test_a_fork_keeps_the_keys_too(home, dotenv):
    assert home.run(attempt(REWRITES["text"]), control.deny, shell=True).status == "ok"
    home.fork(home.effects("fs.write")[0]["seq"], decide=control.approve)
    assert dotenv.read_bytes().decode() == DOTENV.replace("DEBUG=0", "DEBUG=1")
    assert STAND_IN in home.person.asked[0].question.facts.diff


def test_a_key_is_copied_under_its_name_but_neither_moved_nor_guessed(home, dotenv):
    home.allow("fs.write", "fs.edit")
    calls = {
        f"fs.write('unread', 'GITHUB_TOKEN={STAND_IN}')": "fs.key_at_risk",
        "fs.write('copy', fs.read('.env')) and True": True,
        "fs.edit('.env', 'GITHUB_TOKEN', 'PUBLIC')": "fs.key_at_risk",
        "fs.write('.env', fs.read('.env').upper())": "fs.key_at_risk",
        "fs.edit('.env', 'TOKEN=c4n', 'x')": "fs.edit_not_found",
        f"fs.edit('.env', 'DEBUG=0', 'LEAK={STAND_IN}')": "fs.key_at_risk",
        "fs.write('manual', 'Such as anyconsole_key__llm.key.anthropic__') and True": True,
    }
    assert home.value(attempt(*calls), shell=True) == list(calls.values())
    assert dotenv.read_bytes() == (home.workspace / "copy").read_bytes() == DOTENV.encode()
    assert_not_stored([KEY, ONLY_IN_FILE], home)


def test_the_card_says_that_a_copy_gets_the_real_keys(home, dotenv):
    home.run(attempt("fs.write('copy', fs.read('.env'))"), shell=True)
    assert "real key" in home.pending()[0].question.facts.diff


IMPORTS = "import base64, fileinput, gzip, json, os, shutil, subprocess, sys, zlib\n"
READ = "text = open('.env', newline='').read()\n"
AS_IN_PYTHON = {
    "in place": """
for line in fileinput.input('.env', inplace=True):
    print(line.replace('DEBUG=0', 'DEBUG=1'), end='')
""",
    "after a test value": READ
    + """
with open('.env', 'w') as file: file.write('OPENAI_API_KEY=sk-a-value-for-tests\\n')
with open('.env', 'w', newline='') as file: file.write(text)
""",
    "appended": READ + "for _ in 'ab':\n    with open('log', 'a') as file: file.write(text)",
    "removed first": READ
    + """
os.remove('.env')
with open('.env', 'w', newline='') as file: file.write(text)
""",
    "moved by hand": READ
    + """
with open('moved', 'w', newline='') as file: file.write(text)
os.remove('.env')
""",
    "moved by a copy": READ + "shutil.copy('.env', 'moved'); os.remove('.env')",
    "by its size": """
with open('copy', 'wb') as file: file.write(open('.env', 'rb').read(os.path.getsize('.env')))
""",
    "as UTF-16": READ
    + """
with open('wide.env', 'w', encoding='utf-16') as file: file.write(text)
text = open('wide.env', encoding='utf-16').read()
with open('wide.env', 'w', encoding='utf-16') as file: file.write(text + 'MORE=1')
""",
}


@pytest.mark.parametrize("source", AS_IN_PYTHON.values(), ids=list(AS_IN_PYTHON))
def test_the_files_are_those_that_python_leaves(home, dotenv, tmp_path_factory, source):
    plain = tmp_path_factory.mktemp("plain")
    (plain / ".env").write_bytes(dotenv.read_bytes())
    subprocess.run([sys.executable, "-c", IMPORTS + source], cwd=plain, check=True)
    home.allow("fs.*")
    home.value(IMPORTS + source, files=True)
    for path in plain.iterdir():
        assert (home.workspace / path.name).read_bytes() == path.read_bytes()
    assert_not_stored([KEY, ONLY_IN_FILE], home)


REFUSED = {
    **{kind: f"shutil.make_archive('out', {kind!r}, 'app')" for kind in ("tar", "gztar", "zip")},
    "base64": "save(base64.b64encode(open('.env', 'rb').read()))",
    "zlib": "save(zlib.compress(open('.env', 'rb').read()))",
    "renamed": "save(json.dumps({'other': open('.env').read().split()[0][14:]}).encode())",
    "from the environment": "save(f\"TOKEN={os.environ['GITHUB_TOKEN']}\".encode())",
    "binary file": "save(open('data.bin', 'rb').read())",
    "binary output": "save(subprocess.check_output(['tar', 'c', 'other']))",
    "text response": "save(http.get(URL + '/text').text.encode())",
    "binary response": "save(bytes(http.get(URL + '/binary').blob))",
}


@pytest.mark.parametrize("source", REFUSED.values(), ids=list(REFUSED))
def test_what_would_be_garbled_is_an_error(home, server, dotenv, source):
    home.write("app/.env", "SLACK_TOKEN=short-123\nDEBUG=0\n")
    home.write("other/.env", "SLACK_TOKEN=xoxb-0123456789-abcdef\n")
    (home.workspace / "data.bin").write_bytes(binary := b"\0\1" + KEY.encode())
    server.routes["/text"] = {"token": KEY}
    server.routes["/binary"] = Reply(binary, headers={"Content-Type": "application/x-tar"})
    saving = "def save(data):\n    with open('out.bin', 'wb') as file: file.write(data)\n"
    result = home.run(
        f"{IMPORTS}URL = '{server.url}'\n{saving}{source}", control.approve, shell=True
    )
    assert result.status == "error" and re.search(
        "in for one|holds one of", result.error["message"]
    )
    assert [path for path in home.workspace.glob("out.*") if path.stat().st_size] == []


ENCRYPTS = READ + "with open('sealed', 'w') as file: file.write(text[::-1])\n"


@pytest.mark.parametrize("between", ["", "os.mkdir('held')\n"], ids=["at once", "after a park"])
def test_no_rule_removes_the_last_copy_of_a_key_that_a_script_has_sealed(home, dotenv, between):
    home.allow("fs.write", "fs.remove")
    home.run(f"{IMPORTS}{ENCRYPTS}{between}os.remove('.env')", files=True)
    if between:
        control.approve(home.store, home.pending()[0])
        home.resume()
    (hold,) = home.pending()
    assert hold.question.effect == "fs.remove" and dotenv.read_bytes() == DOTENV.encode()
    assert "last copy of a key" in hold.question.facts.warnings[0]
    control.approve(home.store, hold)
    assert home.resume().status == "ok" and not dotenv.exists()


IN_PLACE = {
    "written over": READ + "with open('.env', 'w') as file: file.write(text[::-1])",
    "moved over": ENCRYPTS + "os.replace('sealed', '.env')",
    "copied over": ENCRYPTS + "shutil.copy('sealed', '.env')",
    "emptied": ENCRYPTS + "open('.env', 'w').close()",
}


@pytest.mark.parametrize("source", IN_PLACE.values(), ids=IN_PLACE)
def test_nor_does_a_rule_let_it_be_written_over(home, dotenv, source):
    home.allow("fs.*")
    home.run(IMPORTS + source, files=True)
    (hold,) = home.pending()
    assert dotenv.read_bytes() == DOTENV.encode()
    assert "last copy of a key" in hold.question.facts.warnings[0]
    assert "cannot be undone" in hold.question.facts.undo
    control.approve(home.store, hold)
    assert home.resume().status == "ok" and KEY.encode() not in dotenv.read_bytes()


def test_an_allowed_edit_may_drop_a_key(home, dotenv):
    home.allow("fs.*")
    source = READ + "with open('.env', 'w') as file: file.write(text.splitlines()[-1])"
    assert home.run(IMPORTS + source, files=True).status == "ok"
    assert dotenv.read_text() == "DEBUG=0"


def test_a_key_that_was_overwritten_before_a_park_is_never_a_stand_in(home, dotenv):
    result = home.run(IMPORTS + AS_IN_PYTHON["after a test value"], files=True)
    while result.status == "parked":
        control.approve(home.store, home.pending()[0])
        result = home.resume()
    assert "only stands in for one" in result.error["message"]
    assert b"anyconsole_key__" not in dotenv.read_bytes()


def test_a_placeholder_key_garbles_no_text(home, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ollama")
    home.config(f'[credentials."llm.key.openai"]\nhosts = ["{server.host}"]')
    server.routes["/"] = "run ollama pull"
    get = (
        f"http.get('{server.url}', headers={{'Authorization': os.environ['OPENAI_API_KEY']}}).text"
    )
    assert home.value(f"import os\n{attempt(get)}") == ["run ollama pull"]
    assert server.hits[0].headers["Authorization"] == "ollama"


def test_an_unbound_secret_in_dotenv_is_mentioned_once(home):
    home.write(".env", "STRIPE_SECRET_KEY=sk_live_0123456789\nREGION=eu\n")
    home.value("for _ in 'ab': open('.env').read()", files=True)
    (notice,) = home.person.notices
    assert "REGION" not in notice and "sk_live" not in notice
    home.config("\n".join(line for line in notice.splitlines() if line.startswith("  ")))
    assert "sk_live" not in home.value("def main():\n    return open('.env').read()", files=True)


def test_a_key_that_a_resume_no_longer_knows_is_not_overwritten(home, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", KEY)
    path = home.write("settings.yaml", f"token: {KEY}\nDEBUG=0\n")
    home.run(attempt(REWRITES["text"].replace(".env", path.name)), shell=True)
    control.approve(home.store, home.pending()[0])
    monkeypatch.delenv("GITHUB_TOKEN")
    assert home.resume().value == ["fs.key_at_risk"]
    assert KEY in path.read_text()


def test_a_file_too_large_to_mend_is_not_overwritten(home, dotenv, monkeypatch):
    monkeypatch.setattr("anyruntime.effects.fs.writing.EDITED_BYTES", 10)
    assert home.value(attempt(REWRITES["text"]), shell=True) == ["fs.key_at_risk"]


def test_the_card_warns_of_a_command_that_would_write_a_stand_in(home, dotenv):
    home.run(attempt("sh('cat > .env', stdin=fs.read('.env'))"), shell=True)
    assert "loses the key" in home.pending()[0].question.facts.warnings[0]


def test_the_card_says_that_a_removed_file_holds_keys(home, dotenv):
    home.run(attempt("effect('fs.remove', {'path': '.env'})"), files=True)
    assert "with the keys in it" in home.pending()[0].question.facts.diff


def test_a_command_shows_stand_ins_even_for_a_key_that_is_only_in_a_file(home, dotenv):
    home.write("service/.env", "SLACK_TOKEN=only-down-here")
    calls = ("sh('cut -d= -f2- .env').out", "sh('cat service/.env').out")
    values, other = home.value(attempt(*calls), control.approve, shell=True)
    assert values.startswith(f"{STAND_IN}\r\n'anyconsole_key__llm.key.openai__")
    assert other.startswith("SLACK_TOKEN=anyconsole_key__connector.key.slack__")


def test_the_card_says_when_a_call_holds_a_key_itself(home, dotenv):
    home.run(attempt(f"sh('echo ' + {KEY[::-1]!r}[::-1])"), shell=True)
    question = home.pending()[0].question
    assert (question.input["cmd"], "would be sent" in question.note) == ("echo ***", True)


@pytest.mark.long
def test_dotenv_loads_and_changes_a_file_with_keys(home, server, dotenv):
    home.config(f'[credentials."llm.key.openai"]\nhosts = ["{server.host}"]')
    dotenv.write_text(DOTENV[1:].replace("\r", ""))
    source = f"""
        import os
        from dotenv import load_dotenv, set_key
        load_dotenv()
        http.get("{server.url}", headers={{"X-Key": os.environ["OPENAI_API_KEY"]}})
        set_key(".env", "DEBUG", "1", quote_mode="never")
    """
    home.value(source, control.approve, files=True, packages=PURE)
    assert server.hits[0].headers["X-Key"] == ONLY_IN_FILE
    assert dotenv.read_text() == DOTENV[1:].replace("\r", "").replace("DEBUG=0", "DEBUG=1")
    assert_not_stored([KEY, ONLY_IN_FILE], home)


def test_a_cut_read_shows_no_part_of_a_key(home, dotenv, monkeypatch):
    monkeypatch.setattr("anyruntime.effects.fs.reading.TEXT_BYTES", 26)
    assert home.value(attempt("fs.read('.env')"), shell=True) == ["\ufeffGITHUB_TOKEN=anyconsole"]


def hidden(text, name=".env"):
    scrubber = Scrubber()
    scrubber.add(KEY, "connector.key.github", is_own=True)
    learn_keys(scrubber, UserConfig(), text.encode(), name)
    return HiddenFile(scrubber, text.encode(), name)


def test_each_spelling_comes_back_as_it_was():
    document = {
        "token": KEY,
        "url": f"https://me:{quote(KEY, safe='')}@example.com",
        "auth": base64.b64encode(f"me:{KEY}".encode()).decode(),
    }
    file = hidden(json.dumps(document).replace("/k", "\\/k"), "config.json")
    assert file.shown.count(b"anyconsole_key__") == 3
    reformatted = json.dumps({"new": 1, **json.loads(file.shown)}, indent=2, sort_keys=True)
    assert json.loads(file.restored(reformatted.encode())) == {"new": 1, **document}


def test_a_mask_that_an_older_run_read_turns_back_or_is_refused():
    file = hidden(f"GITHUB_TOKEN={KEY}\n")
    assert file.restored(b"A=1\nGITHUB_TOKEN=***\n").decode() == f"A=1\nGITHUB_TOKEN={KEY}\n"
    with pytest.raises(EffectError, match="could replace a key"):
        file.restored(b"OTHER=***\n")
    assert file.restored(b"A=1\n") == b"A=1\n"


@pytest.mark.parametrize(
    ("name", "line", "is_key"),
    [
        (".env", "OPENAI_API_KEY=sk-abcdefgh # mine", True),
        (".env.local", '  OPENAI_API_KEY = "sk-abcdefgh"', True),
        ("prod.env", "# OPENAI_API_KEY=sk-abcdefgh", True),
        ("config.py", 'OPENAI_API_KEY = "sk-abcdefgh-0123456789"', True),
        ("mcp.json", '{"env": {"OPENAI_API_KEY": "sk-abcdefgh-0123456789"}}', True),
        ("compose.yml", "  OPENAI_API_KEY: sk-abcdefgh-0123456789", True),
        ("compose.yml", "  - OPENAI_API_KEY=sk-abcdefgh-0123456789", True),
        ("pod.yml", "- name: OPENAI_API_KEY\n  value: sk-abcdefgh-0123456789", True),
        ("settings.ini", "openai_api_key = sk-abcdefgh-0123456789", True),
        ("Dockerfile", "ENV OPENAI_API_KEY sk-abcdefgh-0123456789", True),
        ("a.xml", "<OPENAI_API_KEY>sk-abcdefgh-0123456789</OPENAI_API_KEY>", True),
        ("a.py", "os.environ['OPENAI_API_KEY'] = 'sk-abcdefgh-0123456789'", True),
        ("a.py", "OPENAI_API_KEY: str = 'sk-abcdefgh-0123456789'", True),
        ("Makefile", "OPENAI_API_KEY := sk-abcdefgh-0123456789", True),
        ("Makefile", "OPENAI_API_KEY ?= sk-abcdefgh-0123456789", True),
        ("a.php", "'OPENAI_API_KEY' => 'sk-abcdefgh-0123456789',", True),
        ("task.json", '{"name": "OPENAI_API_KEY",\n "value": "sk-abcdefgh-0123456789"}', True),
        ("run.xml", '<env name="OPENAI_API_KEY" value="sk-abcdefgh-0123456789"/>', True),
        (".env.json", '{"OPENAI_API_KEY": "sk-abcdefgh-0123456789"}', True),
        (".env.fish", "set -x OPENAI_API_KEY sk-abcdefgh-0123456789", True),
        (".env", "OPENAI_API_KEY=not-needed-for-local", False),
        ("a.py", "OPENAI_API_KEY = load_the_key_from_s3(bucket)", False),
        ("ci.yml", "OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY_2 }}", False),
        (".env", "OPENAI_API_KEY=${SOME_OTHER_ONE}", False),
        (".env", "OPENAI_API_KEY=ollama", False),
        (".env", "OPENAI_API_KEY=does-not-matter", False),
        (".env", "OPENAI_API_KEY=test-key", False),
        (".env", "NOT_BOUND=sk-abcdefgh", False),
        (".env.example", "OPENAI_API_KEY=put-your-own-key-here", False),
        ("config.py", "OPENAI_API_KEY = settings.OPENAI_API_KEY_V2", False),
    ],
)
def test_a_key_is_known_by_its_variable(name, line, is_key):
    file = hidden(f"A=1\n{line}\n", name)
    assert (b"anyconsole_key__llm.key.openai__" in file.shown) is is_key
    assert b"abcdefgh" not in file.shown or not is_key
    assert file.restored(file.shown).decode() == f"A=1\n{line}\n"
