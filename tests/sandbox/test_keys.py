"""Keys need no config edit: the command gets stand-ins, and the first use asks where one may go."""

import base64
import json
import time
from urllib.parse import parse_qs

import pytest

from anyruntime.auth.variables import secrets_in
from tests.sandbox.scenes import API, Running, python, refusing
from tests.support.home import COMMAND, PATIENCE, eventually
from tests.support.server import Reply
from tests.support.tmux import Tmux

KEY = "sk_live_c4n4ryZm9v0123456789"
ENV = {"STRIPE_KEY": KEY}
CURL = 'curl -sS -H "Authorization: Bearer $STRIPE_KEY"'


def shell(lab, script, env=ENV, **how):
    return Running(lab, "sh", "-c", script, env=env, **how)


def sent(lab):
    return [(hit.headers["Host"], hit.headers["Authorization"]) for hit in lab.server.hits]


def test_one_answer_serves_the_run_and_blocks_no_other_call(lab):
    script = f"""
        echo "$STRIPE_KEY"
        {CURL} {API}/a & curl -sS -u "$STRIPE_KEY:" {API}/b & read line
        curl -sS {API}/open; echo; wait
        curl -sS "{API}/c?key=$STRIPE_KEY"
    """
    running = shell(lab, script)
    assert running.line().startswith("sk_live_anyconsole_key__")
    assert "Send $STRIPE_KEY to api.example.com?" in running.card()
    running.go_on()
    assert running.line() == '{"ok": true}'
    (hold,) = lab.json("pending", "--json")
    assert (hold["reason"], len(lab.server.hits)) == ("secret", 1)
    assert lab.cli("approve", hold["id"]).returncode == 0
    running.end()
    hits = {hit.path: hit for hit in lab.server.hits}
    assert hits["/a"].headers["Authorization"] == f"Bearer {KEY}"
    assert base64.b64decode(hits["/b"].headers["Authorization"][6:]).decode() == f"{KEY}:"
    assert (hits["/c"].target, running.cards) == (f"/c?key={KEY}", 1)
    assert "held: Send $STRIPE_KEY to api.example.com?" in running.stderr
    assert KEY.encode() not in lab.stored_bytes()
    assert "nobody is there" in refusing(lab, "sh", "-c", f"{CURL} {API}/a", env=ENV).stdout


def test_the_answer_approves_no_write_and_no_other_host(lab):
    other = f"{CURL} https://other.example.com/"
    running = shell(lab, f"{CURL} -d pay {API}/pay; {other}; {other}")
    assert running.approve().question.reason == "secret"
    assert (running.holds()[0].question.reason, lab.server.hits) == ("approval", [])
    running.approve()
    assert running.deny().question.facts.subject.host == "other.example.com"
    assert running.end().count("was denied") == 2
    assert sent(lab) == [("api.example.com", f"Bearer {KEY}")]


@pytest.mark.long
def test_always_holds_for_that_value_until_it_is_removed(lab):
    def is_sent(env):
        return "ok" in refusing(lab, "sh", "-c", f"{CURL} {API}/a", env=env).stdout.split('"')

    lab.write(".env", f"STRIPE_KEY={KEY}\n")
    running = shell(lab, f". ./.env; {CURL} {API}/a", env={})
    assert lab.cli("approve", "--always", running.holds()[0].id).returncode == 0
    running.end()
    assert [is_sent(ENV), is_sent({"STRIPE_KEY": f"{KEY}-another"})] == [True, False]
    assert lab.json("secret", "ls", "--json") == [
        {"ref": "env.STRIPE_KEY", "source": "$STRIPE_KEY", "hosts": ["api.example.com"]}
    ]
    assert lab.cli("secret", "rm", "env.STRIPE_KEY").returncode == 0
    assert not is_sent(ENV)


def test_nothing_is_asked_for_a_request_that_could_not_go(lab):
    lab.policy('[[rule]]\naction = "http.post"\ndecision = "deny"')
    running = shell(lab, f"{CURL} -d pay {API}/pay; {CURL} http://api.example.com/")
    output = running.end()
    assert "is denied by" in output and "plain HTTP" in output
    assert (running.cards, lab.server.hits) == (0, [])


def test_a_built_in_key_asks_only_for_the_server_that_its_sdk_was_given(lab):
    env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{API}/v1", "GITHUB_TOKEN": "gh-0123456789"}
    script = f"""
        for url in https://api.openai.com https://other.example.com {API}; do
            curl -sS -H "Authorization: $OPENAI_API_KEY" $url
        done
        curl -sS -H "Authorization: $GITHUB_TOKEN" https://github.com
    """
    running = shell(lab, script, env)
    assert running.approve().question.facts.subject.host == "api.example.com"
    assert "not to other.example.com" in running.end()
    assert sent(lab) == [
        ("api.openai.com", KEY),
        ("api.example.com", KEY),
        ("github.com", "gh-0123456789"),
    ]


@pytest.mark.long
def test_always_for_a_model_key_holds_in_the_cage_until_its_hosts_are_set(lab):
    def in_the_cage():
        return lab.cli("run", "ask.py", env=env).stderr, lab.cli("secret", "ls", env=env).stdout

    lab.share_interpreter()
    env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{API}/v1"}
    source = (
        f"import os, urllib.request as u\nu.urlopen('{API}/?k=' + os.environ['OPENAI_API_KEY'])"
    )
    lab.write("ask.py", source)
    assert '`hosts = ["api.openai.com", "api.example.com"]` under' in in_the_cage()[0]
    running = shell(lab, f'curl -sS "{API}/?k=$OPENAI_API_KEY"', env)
    assert "Send $OPENAI_API_KEY to api.example.com?" in running.card()
    lab.cli("approve", "--always", running.holds()[0].id)
    running.end()
    assert "api.openai.com, api.example.com" in in_the_cage()[1]
    assert [hit.target for hit in lab.server.hits] == [f"/?k={KEY}"] * 2
    other = lab.cli("run", "ask.py", env=env | {"OPENAI_API_KEY": KEY[::-1]})
    assert "not to api.example.com" in other.stderr and len(lab.server.hits) == 2
    lab.config('[credentials."llm.key.openai"]\nhosts = ["api.openai.com"]')
    told, listed = in_the_cage()
    assert "not to api.example.com" in told and "api.example.com" not in listed


def test_a_run_that_is_stopped_at_the_question_leaves_nothing_to_decide_or_resume(lab):
    source = f"import os, urllib.request as u\nu.urlopen('{API}/a?k=' + os.environ['STRIPE_KEY'])"
    words = ("run", "--sandbox", lab.write("agent.py", source), "--on-ask", "queue", "--headless")
    process = lab.start(*words, env=ENV)
    eventually(lab.pending)
    process.terminate()
    told = process.communicate(timeout=PATIENCE)[1]
    lab.forget(process)
    assert "stopped by SIGTERM" in told and "resume" not in told
    assert lab.pending() == []


@pytest.mark.long
def test_a_body_gets_the_key_only_where_config_says_so(lab):
    key = 'c4n4ry"Zm9v&key+0123'
    source = f"""
        import json, os, urllib.parse, urllib.request
        fields = {{"key": os.environ["STRIPE_KEY"]}}
        form, other = urllib.parse.urlencode, "https://b.example"
        for url, encode in [("{API}", json.dumps), ("{API}", form), (other, json.dumps)]:
            urllib.request.urlopen(url, encode(fields).encode())
    """
    lab.allow("http.post")
    advice = lab.wrap(*python(source), env={"STRIPE_KEY": key}).stderr
    assert all(b"anyconsole_key__" in hit.body for hit in lab.server.hits)
    lines = [line for line in advice.splitlines() if line.startswith("  ")][:4]
    lab.config("\n".join(lines))
    lab.wrap(*python(source), env={"STRIPE_KEY": key})
    as_json, as_form, elsewhere = (hit.body.decode() for hit in lab.server.hits[3:])
    assert (json.loads(as_json), parse_qs(as_form)) == ({"key": key}, {"key": [key]})
    assert "anyconsole_key__" in elsewhere and b"c4n4ry" not in lab.stored_bytes()


def test_a_request_that_is_signed_with_a_stand_in_is_explained(lab):
    env = {"AWS_ACCESS_KEY_ID": "AKIA0123456789ABCDEF", "AWS_SECRET_ACCESS_KEY": "c4n4ry/Zm9v0123"}
    signing = '--aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"'
    done = refusing(lab, "sh", "-c", f"curl -sS {signing} {API}/", env=env)
    assert "is signed, but $AWS_SECRET_ACCESS_KEY is a stand-in" in done.stderr
    assert "--env AWS_SECRET_ACCESS_KEY" in done.stderr


@pytest.mark.long
def test_a_client_that_times_out_at_the_question_and_retries_is_asked_once(lab):
    lab.allow("http.post")
    retrying = "--max-time 3 --retry 60 --retry-delay 1"
    running = shell(lab, f"{CURL} {retrying} -d pay {API}/pay 2>&1")
    assert "timed out" in running.line() and "timed out" in running.line()
    running.approve()
    running.end()
    assert (running.cards, sent(lab)) == (1, [("api.example.com", f"Bearer {KEY}")])


def test_a_token_that_the_command_fetches_reaches_it_and_not_the_store(lab):
    lab.allow("http.post")
    lab.server.routes["/token"] = {"access_token": KEY}
    script = f'curl -sS "{API}/use?t=$(curl -sS -d x {API}/token | cut -d\\" -f4)&k=$LENT_KEY"'
    refusing(lab, "sh", "-c", script, options=["--env", "LENT_KEY"], env={"LENT_KEY": "c4n4ry-123"})
    assert lab.server.hits[-1].target == f"/use?t={KEY}&k=c4n4ry-123"
    assert b"c4n4ry" not in lab.stored_bytes()


@pytest.mark.long
def test_the_console_answers_for_good_with_one_key(lab):
    source = f"import os, urllib.request as u\nu.urlopen('{API}/a?k=' + os.environ['STRIPE_KEY'])"
    words = ("run", "--sandbox", lab.write("agent.py", source))
    with Tmux(lab.line(*COMMAND, *words, env={**ENV, "TERM": "xterm-256color"})) as terminal:
        screen = terminal.wait_for("Send $STRIPE_KEY to api.example.com?")
        assert "always" in screen, screen
        eventually(lambda: terminal.press("a") or time.sleep(1) or lab.server.hits)
    assert lab.server.hits[0].target == f"/a?k={KEY}"
    assert "api.example.com" in lab.cli("secret", "ls").stdout


@pytest.mark.long
def test_a_write_with_an_unbound_key_is_undone_with_that_key(lab):
    lab.share_interpreter()
    comment = {"id": 7, "body": "hi"}
    lab.server.routes["/repos/a/b/issues/1/comments"] = comment
    lab.server.routes["/repos/a/b/issues/comments/7"] = comment
    lab.allow("github.*")
    posting = """-H 'Content-Type: application/json' -d '{"body": "hi"}'"""
    running = shell(lab, f"{CURL} {posting} https://api.github.com/repos/a/b/issues/1/comments")
    lab.cli("approve", "--always", running.holds()[0].id)
    running.end()
    done = lab.cli("undo", "last", "--headless", env=ENV)
    last = lab.server.hits[-1]
    assert (last.method, last.headers["Authorization"]) == ("DELETE", f"Bearer {KEY}"), done.stderr


@pytest.mark.long
def test_a_file_that_got_a_stand_in_or_a_mask_is_named(lab):
    lab.write(".env", f"SHOP_TOKEN={KEY}\n")
    lab.server.routes["/settings"] = {"token": KEY}
    script = f"cp .env backup; curl -so settings.json {API}/settings; echo '***  a rule' > notes.md"
    said = refusing(lab, "sh", "-c", script).stderr
    assert "saved in place of a key, in backup, settings.json. " in said
    assert "Warning" not in refusing(lab, "touch", "other").stderr


@pytest.mark.parametrize("options", [[], ["--env", "DB_PASSWORD"]])
def test_an_edit_beside_a_variables_secret_is_undone_and_the_secret_is_not_kept(lab, options):
    env, before = {"DB_PASSWORD": KEY}, f"password: {KEY}\nport: 1\n"
    lab.plain("sh", "-c", 'printf %s "$0" > db.yml', before)
    lab.wrap("sed", "-i", "s/port: 1/port: 2/", "db.yml", options=options, env=env)
    assert "password: anyconsole_key__" in lab.cli("writes", "--run", "last", "--diff").stdout
    lab.share_interpreter(), lab.allow("fs.restore")
    undo = lab.cli("undo", "last", env=env)
    assert (lab.workspace / "db.yml").read_text() == before, undo.stderr


def test_the_link_to_the_next_page_works_though_it_holds_the_key(lab):
    lab.server.routes["/"] = lambda hit: Reply("", headers={"Link": f"<{API}{hit.target}&p=2>"})
    script = f"""
        link=$(curl -sS -w '%header{{link}}' "{API}/?key=$SERVICE_KEY")
        echo $link; curl -sS "$(echo $link | tr -d '<>')"
    """
    running = shell(lab, script, {"SERVICE_KEY": KEY})
    running.approve()
    assert KEY not in running.end()
    assert lab.server.hits[-1].target == f"/?key={KEY}&p=2"


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("SORT_KEY", "created_at", False),
        ("S3_KEY", "reports/2026/q1.csv", False),
        ("JIRA_PROJECT_KEY", "PLATFORM", False),
        ("S3_KEY", "AKIAIOSFODNN7EXAMPLE", True),
        ("ROUTING_KEY", "e93facc04764012d7bfb002500d5d1a6", True),
        ("SERVICE_KEY", "correct_horse", True),
    ],
)
def test_a_key_that_only_picks_data_is_no_secret(name, value, is_secret):
    assert secrets_in(name, value) == [value] * is_secret


def test_a_file_with_stand_ins_has_its_own_name_and_no_copy_in_the_workspace(lab):
    (lab.workspace / ".env").write_text(f"API_TOKEN={KEY}\n")
    script = "readlink /proc/self/fd/3 3< .env; ls -A"
    done = lab.wrap("sh", "-c", script, env={"TMPDIR": str(lab.workspace)})
    assert done.stdout == f"{lab.workspace}/.env\n.env\n"
