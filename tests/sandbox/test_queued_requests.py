"""A sandboxed command under `--on-ask queue` finishes, and its requests are sent later."""

import json

import pytest

from anyruntime.client import Client
from anyruntime.model.holds import Hold
from tests.sandbox.scenes import API

KEY = "sk_live_c4n4ryZm9v0123456789"


def test_a_commands_writes_are_sent_later_with_their_key(lab):
    env = {"STRIPE_KEY": KEY}
    script = f'curl -sS -H "Authorization: Bearer $STRIPE_KEY" -d amount=5 {API}/pay'
    done = lab.cli("wrap", "--on-ask", "queue", "--", "sh", "-c", script, env=env)
    assert (done.returncode, json.loads(done.stdout)["amount"]) == (0, "5"), done.stderr
    assert "1 write is queued" in done.stderr and lab.server.hits == []
    applied = lab.cli("apply", "last", "--yes", env=env)
    assert applied.returncode == 0, applied.stderr
    [hit] = lab.server.hits
    assert (hit.headers["Authorization"], hit.body) == (f"Bearer {KEY}", b"amount=5")
    assert KEY.encode() not in lab.stored_bytes()


def test_an_edited_write_keeps_its_unbound_key(lab):
    env = {"STRIPE_KEY": KEY}
    script = f'curl -sS -H "Authorization: Bearer $STRIPE_KEY" -d amount=5 {API}/pay'
    lab.cli("wrap", "--on-ask", "queue", "--", "sh", "-c", script, env=env)
    with Client(lab.places) as client:
        run = client.runs.find("last")
        [step] = client.plans.of(run).steps
        hold = Hold("", run.id, "", 0, step.question)
        client.plans.edit(run, step, client.holds.check_body(hold, step.question.input, "amount=4"))
    applied = lab.cli("apply", "last", "--yes", env=env)
    assert applied.returncode == 0, applied.stderr
    [hit] = lab.server.hits
    assert (hit.headers["Authorization"], hit.body) == (f"Bearer {KEY}", b"amount=4")


@pytest.mark.long
def test_an_unbound_key_must_be_the_one_that_the_run_had(lab):
    lab.write(".env", "SHOP_TOKEN=from-the-file-0123456789\n")
    script = f"""
        import dotenv, os, requests
        dotenv.load_dotenv()
        for name in ("SHOP_TOKEN", "STRIPE_KEY"):
            requests.post("{API}/pay", headers={{"X-Key": os.environ[name]}}, data=b"\\0")
    """
    lab.write("pay.py", script)
    done = lab.cli("run", "--sandbox", "pay.py", "--on-ask", "queue", env={"STRIPE_KEY": KEY})
    result = json.loads(done.stdout)
    assert (result["queued"], lab.server.hits) == (2, [])

    def apply(**env):
        return lab.cli("apply", result["traceRef"], "--yes", env=env, cwd=lab.user_home)

    assert "$STRIPE_KEY is not set" in apply().stderr
    assert "$STRIPE_KEY has another value" in apply(STRIPE_KEY=KEY[:-2]).stderr
    assert apply(STRIPE_KEY=KEY).returncode == 0
    assert [hit.headers["X-Key"] for hit in lab.server.hits] == ["from-the-file-0123456789", KEY]


def test_apply_reaches_only_what_the_sandbox_could(lab):
    lent, own = lab.serve(), lab.serve(443)
    lab.addresses["inner.example.org"] = "127.0.0.1"
    options = ["--on-ask", "queue", "--connect", lent.server_port]
    lab.wrap("curl", "-sd", "x", lent.url, "https://inner.example.org/", options=options)
    applied = lab.cli("apply", "last", "--yes")
    assert applied.returncode == 1 and "out of the sandbox's reach" in applied.stderr
    assert (len(lent.hits), own.hits) == (1, [])
