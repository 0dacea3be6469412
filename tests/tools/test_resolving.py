import shlex

import pytest

from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Flag

REPO = "--owner o --repo r"


@pytest.fixture
def run(shipped):
    def run(line, account=None, catalogs=shipped):
        tool, *argv = shlex.split(line)
        return catalogs.resolve(tool, argv, account)

    return run


def test_a_leaf_becomes_a_request(run):
    found = run("calendar events create --attendee A@b.com --start T --send-updates all")
    assert (found.action, found.side_effect, found.parsed) == ("calendar.events_create", True, True)
    assert found.flags["attendee"] == Flag(["a@b.com"], True)
    assert found.flags["calendar"] == Flag("primary", False)
    assert found.method == "POST"
    assert found.request["url"].endswith("/v3/calendars/primary/events?sendUpdates=all")
    assert found.request["json"] == {
        "attendees": [{"email": "A@b.com"}],
        "start": {"dateTime": "T"},
    }


@pytest.mark.parametrize(
    ("line", "action", "runnable", "parsed", "help"),
    [
        ("github", "github", False, True, False),
        ("github --help", "github", False, True, True),
        ("github issues", "github.issues", False, True, False),
        ("github issues creat", "github.issues", False, True, False),
        ("github issues --nope", "github.issues", False, False, False),
        ("github issues create -h", "github.issues_create", True, True, True),
        ("github issues create", "github.issues_create", True, False, False),
        ("github issues create --help --nope", "github.issues_create", True, False, False),
        (f"github issues get {REPO} --number x", "github.issues_get", True, False, False),
    ],
)
def test_usage_comes_with_no_request(run, shipped, capsys, line, action, runnable, parsed, help):
    found = run(line)
    assert (found.action, found.runnable) == (action, runnable)
    assert (found.parsed, found.help) == (parsed, help)
    effective = shipped.actions()[found.action] if found.runnable and found.help else set()
    assert (found.request, found.flags.keys()) == (None, effective)
    assert not any(flag.set for flag in found.flags.values())
    assert "Usage: github" in found.usage
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("text", ["--help", "@notes.txt", "$HOME", "~", "*"])
def test_a_value_is_only_text(run, text):
    found = run(f"slack chat post-message --channel C --text '{text}'")
    assert not found.help
    assert found.request["json"] == {"channel": "C", "text": text}


def test_help_does_not_depend_on_the_terminal(run, monkeypatch):
    wide = run("calendar events create --help").usage
    monkeypatch.setenv("COLUMNS", "40")
    assert run("calendar events create --help").usage == wide


@pytest.mark.parametrize("value", ["..", ".", "", "a/../b", "%2e%2e", "..;x"])
def test_a_path_value_cannot_climb(run, value):
    assert run(f"github repos get --owner o --repo '{value}'").request is None
    assert run(f"github contents get {REPO} --path 'x/{value}'").request is None


def test_a_path_value_stays_in_its_segment(run):
    found = run(f"github issues unlabel {REPO} --number 1 --label 'area/ui?x#y'")
    assert found.request["url"].endswith("/labels/area%2Fui%3Fx%23y")
    assert found.parsed
    assert found.flags["label"].value == "area/ui?x#y"


@pytest.mark.parametrize(
    "path", ["//x.example/a", "https://x.example", "/../a", "/%2e%2e/a", "a#b"]
)
def test_api_cannot_leave_the_base_url(run, path):
    found = run(f"calendar api {path}")
    assert (found.request, found.parsed) == (None, False)


@pytest.mark.parametrize("path", ["@x.example", ".x.example", ":8080"])
def test_api_cannot_extend_the_host(run, path):
    assert run(f"github api {path}").request["url"] == f"https://api.github.com/{path}"


def test_api_writes_and_amounts_to_the_leaf_that_it_calls(run):
    assert run("github api /user").side_effect
    found = run("slack api 'chat.delete?channel=C' --param ts=1")
    assert (found.action, found.flags["param"].value) == ("slack.api", ["channel=C", "ts=1"])
    assert [(it.action, it.flags["channel"].value) for it in found.also] == [
        ("slack.chat_delete", "C")
    ]
    disguised = run("github api /repos/o/r --param _method=DELETE")
    assert not disguised.parsed
    assert "github.repos_delete" in [it.action for it in disguised.also]


@pytest.mark.parametrize(
    ("line", "account", "ref"),
    [
        ("github user get", None, "connector.key.github"),
        ("github user get", "work", "connector.oauth.github.work"),
        ("gmail profile", "a@b.com", "connector.oauth.google.a@b.com"),
        ("calendar colors", None, "connector.oauth.google"),
        ("slack auth test", None, "connector.key.slack"),
    ],
)
def test_credentials(run, line, account, ref):
    expected = {"ref": ref, "header": "Authorization", "prefix": "Bearer "}
    assert run(line, account).request["credential"] == expected


def test_config_overrides_the_url_and_the_credential(run, load):
    catalogs = load(
        config='[tools.github]\nbase_url = "https://git.example/api/v3/"\n'
        'credential = "local.key.git"\n[tools.slack]\ncredential = ""'
    )
    request = run("github user get", "me", catalogs).request
    assert request["url"] == "https://git.example/api/v3/user"
    assert request["credential"]["ref"] == "local.key.git.me"
    assert "credential" not in run("slack auth test", None, catalogs).request
    with pytest.raises(EffectError, match="no accounts"):
        run("slack auth test", "me", catalogs)


def test_an_unknown_tool_names_the_known_ones(run):
    with pytest.raises(EffectError, match=r"unknown_tool: .*calendar, github, gmail, slack"):
        run("jira")
