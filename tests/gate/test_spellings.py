"""A deny has no other spelling. Only the loopback server is ever sent anything."""

import json
import os
import random
import re
import tomllib
from urllib.parse import urlsplit

import pytest

from anyruntime.client.inspection import offline_environment
from anyruntime.effects.rule_checks import check_rules, warnings
from anyruntime.gate.policy import Policy
from anyruntime.gate.rules import parse_rule
from anyruntime.model.errors import UsageError
from tests.gate.judging import facts_of
from tests.support.server import Reply

# In each row, all are names of one thing. The first ones can stand in a URL.
HOSTS = [
    (["a.example", "A.Example", "a.example.", "a.example:443"], [" a.example", "a.example.:0443"]),
    (["bücher.example", "xn--bcher-kva.example", "BÜCHER.example."], ["bu\u0308cher.example:443"]),
    (["[::1]", "[0:0:0:0:0:0:0:1]", "[::0001]:443"], ["::1", "0::1"]),
    (["127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"], ["0177.0.0.1"]),
    (["b.example:8443", "B.example.:8443"], ["b.example", "b.example:08443"]),
    (["api.github.com", "API.github.com.:443"], []),
]
PATHS = [
    (["/admin", "/ADMIN/", "//admin", "/%61dmin", "/x/%2e%2e/admin", "/admin;a=1"], ["admin"]),
    (["/my docs/é", "/my%20docs/%C3%A9", "/my%20docs%2fe%CC%81", "/./my docs//é"], ["my docs/é/"]),
    (
        ["/repos/o/r/issues", "/repos/o/%72/issues/", "/repos/o\\r/issues"],
        ["repos/o/x/../r/issues"],
    ),
]
FILES = [
    [
        "secret.txt",
        "./secret.txt",
        "{ws}/secret.txt",
        "sub/../secret.txt",
        "../workspace/secret.txt",
    ],
    [".env", "settings.local", "{ws}//.env", "sub/chained", "~/workspace/.env", "{up}/door/.env"],
    ["real/key", "linked/key", "~/door/linked/key", "{ws}/real/./key", "hard"],
    ["../outside", "{up}/outside", "~/outside", "way-out"],
    ["real/new", "linked/new", "dangling"],
]
CATALOG = """
id = "notes"
summary = "Notes."
base_url = "{url}"
unlisted_get_reads = true
[[command]]
name = "get"
summary = "Read one."
side_effect = false
route = "GET /notes/{{id}}"
[[command]]
name = "delete"
summary = "Delete one."
side_effect = true
route = "DELETE /notes/{{id}}"
"""


@pytest.fixture
def environment(home, monkeypatch):
    """A workspace in which files have many names."""
    monkeypatch.setenv("HOME", str(home.workspace.parent))
    for name in ("secret.txt", "settings.local", "real/key", "sub/other", "../outside"):
        home.write(name, "private")
    links = {".env": "settings.local", "sub/chained": "../.env", "linked": "real"}
    links |= {"../door": "workspace", "way-out": "../outside", "dangling": "real/new"}
    for name, target in links.items():
        os.symlink(target, name)
    os.link("real/key", "hard")
    return offline_environment(home.places)


def rule_of(environment, action, when, decision="deny"):
    rule = parse_rule({"action": action, "decision": decision, "when": when}, "#1", "#1")
    check_rules([rule], environment)
    return rule


def as_toml(rules):
    return "".join(
        f'[[rule]]\naction = "{action}"\ndecision = "{decision}"\n'
        + (f"when.{name}.{test} = {json.dumps(text)}\n" if name else "")
        for action, decision, name, test, text in rules
    )


def some_test(rng, name):
    other = "PUT" if name.upper() in ("GET", "POST", "DELETE") else "other"
    tests = [{"eq": name}, {"in": [other, name]}, {"eq": [name, other]}, {"glob": name}]
    return rng.choice([*tests, {"prefix": name}])


def names_of(row, home):
    return [name.format(ws=home.workspace, up=home.workspace.parent) for name in row]


def test_a_request_is_stopped_by_any_of_its_names_and_by_no_other(environment):
    rng = random.Random(1)
    for _ in range(1200):
        (hosts, paths), (other_hosts, other_paths) = zip(
            rng.sample(HOSTS, 2), rng.sample(PATHS, 2), strict=True
        )
        method, other_method = rng.sample(["get", "post", "delete"], 2)
        url = f"https://{rng.choice(hosts[0])}{rng.choice(paths[0])}"
        facts = facts_of(environment, f"http.{method}", {"url": url})
        flag, own, other = rng.choice(
            [
                ("host", hosts[0] + hosts[1], other_hosts[0][0]),
                ("path", paths[0][:4] + paths[1], other_paths[0][0]),
                ("method", [method, method.upper()], other_method),
            ]
        )
        action, decision = (
            rng.choice(["*", "http.*", f"http.{method}"]),
            rng.choice(["ask", "deny"]),
        )
        rule = rule_of(environment, action, {flag: some_test(rng, rng.choice(own))}, decision)
        assert Policy([rule]).judge(facts) == (decision, rule), (url, str(rule))
        unrelated = rule_of(environment, action, {flag: some_test(rng, other)})
        assert Policy([unrelated]).judge(facts).rule is None, (url, str(unrelated))


def test_a_file_is_stopped_by_any_of_its_names_and_by_no_other(environment, home):
    rng = random.Random(2)
    for _ in range(500):
        own, others = (names_of(row, home) for row in rng.sample(FILES, 2))
        effect, asked = rng.choice(["fs.read", "fs.write"]), rng.choice(own)
        facts = facts_of(environment, effect, {"path": asked, "content": ""})
        for name, is_own in ((rng.choice(own), True), (rng.choice(others), False)):
            action = rng.choice(["*", "fs.*", effect])
            rule = rule_of(environment, action, {"path": some_test(rng, name)})
            assert (Policy([rule]).judge(facts).decision == "deny") == is_own, (asked, str(rule))


@pytest.mark.parametrize(
    ("call", "action", "when", "applies"),
    [
        ("fs.read settings.local", "fs.read", 'path.glob = "**/.env*"', True),
        ("fs.read sub/chained", "fs.read", 'path.glob = "**/chain*"', True),
        ("fs.read real/key", "fs.read", 'path.prefix = "linked/"', True),
        ("fs.read real/key", "fs.read", 'path.glob = "~/door/link*/**"', True),
        ("fs.read ../outside", "fs.read", 'path.prefix = ".."', True),
        ("fs.read secret.txt", "fs.read", 'path.prefix = "~"', True),
        ("fs.read secret.txt", "fs.read", 'path.glob = "*workspace*"', False),
        ("fs.read secret.txt", "fs.read", 'path.prefix = "secret.txt.d/"', False),
        ("fs.read cafe\u0301", "fs.read", 'path.eq = "CAFÉ"', True),
        ("fs.read [id].tsx", "fs.read", 'path.glob = "[id].tsx"', True),
        ("http.get https://a.example/.x", "*", 'path.prefix = "./"', False),
        ("http.get http://a.example/", "*", 'host.eq = "a.example:80"', True),
        ("http.get http://a.example/", "*", 'host.eq = "a.example:443"', False),
        ("http.get https://x.bücher.example/", "*", 'host.glob = "*.Bücher.example.:443"', True),
        ("http.get https://xn--bcher-kva.example/", "*", 'host.glob = "bü*"', True),
        ("http.get https://[::1]:81/", "*", 'host.glob = "[::1]:*"', True),
        ("http.get https://167772161/", "*", 'host.prefix = "10."', True),
        ("http.get https://100.0.0.1/", "*", 'host.prefix = "10."', False),
        ("http.get https://apis.example/", "*", 'host.prefix = "api."', False),
        ("http.get https://a.example/%2561dmin/x", "*", 'path.glob = "admin/*"', True),
        ("http.post https://api.github.com/user?_method=delete", "*", 'method.eq = "DELETE"', True),
        ("http.get https://api.github.com/repos/o/r/issues", "http.*", "", False),
        ("http.get https://api.github.com/repos/o/r/issues", "http.post", "host.set = true", False),
        ("tool.run github api /user", "http.get", 'host.eq = "api.github.com"', True),
        ("tool.run github api /user", "github.*", 'host.eq = "api.github.com"', True),
        ("http.put {contents}/a%20b.md", "github.*", 'method.eq = "put"', True),
        ("http.put {contents}/a%20b.md", "github.contents_put", 'path.eq = "/a%20b.md"', True),
        ("http.put {contents}/a%20b.md", "*", 'path.eq = "a b.md"', True),
        ("http.put {contents}/a.md", "github.contents_put", 'path.glob = "*repos*"', False),
        ("http.put {contents}/a.md", "github.contents_put", 'owner.eq = ["x", "O"]', True),
        ("{invite} a@xn--bcher-kva.de", "calendar.*", 'attendee.eq = "A <a@bücher.de>"', True),
        ("{invite} a@bücher.de.", "calendar.*", 'attendee.glob = "*@xn--bcher-kva.de"', True),
        ("{invite} a@x --attendee b@x", "calendar.*", 'attendee.eq = ["b@x", "a@x"]', True),
        ("sh.run git push -f", "sh.*", 'argv.prefix = ["git", "push -f"]', True),
    ],
)
def test_the_reach_of_a_deny(environment, call, action, when, applies):
    contents = "https://api.github.com/repos/o/r/contents"
    invite = "tool.run calendar events create --attendee"
    effect, text = call.format(contents=contents, invite=invite).split(" ", 1)
    tool, *argv = text.split()
    payloads = {"fs": {"path": text}, "http": {"url": text}, "sh": {"cmd": text}}
    payload = payloads.get(effect.partition(".")[0], {"tool": tool, "argv": argv})
    rule = rule_of(environment, action, tomllib.loads(when))
    assert (Policy([rule]).judge(facts_of(environment, effect, payload)).rule == rule) == applies


def test_a_command_is_denied_whatever_comes_with_it(environment):
    rules = [rule_of(environment, "sh.*", {"argv": {"prefix": ["rm"]}})]
    rules.append(rule_of(environment, "sh.run", {}, "allow"))
    for more in ({"env": {"A": "b"}}, {"stdin": "y"}, {"cwd": ".."}):
        for command, decision in (("rm a", "deny"), ("ls", "allow")):
            facts = facts_of(environment, "sh.run", {"cmd": command, **more})
            assert Policy(rules).judge(facts).decision == decision


def test_a_method_named_in_the_body_answers_to_its_denies(environment):
    for body in ({"body": "_%6dethod=DELETE"}, {"json": {"_method": "delete"}}):
        facts = facts_of(environment, "http.post", {"url": "https://a.example/", **body})
        for action, when in (("http.delete", {}), ("*", {"method": {"eq": "DELETE"}})):
            assert Policy([rule_of(environment, action, when)]).judge(facts).decision == "deny"


@pytest.mark.parametrize(
    ("action", "when", "url"),
    [
        ("*", 'host.eq = "*.a.example"', "https://x.a.example/"),
        ("*", 'host.in = ["b.example", ".a.example"]', "https://x.a.example/"),
        ("*", 'host.prefix = "*.a."', "https://x.a.example/"),
        ("http.*", 'host.eq = "me@a.example"', "https://a.example/"),
        ("http.*", 'host.eq = "a.example, b.example"', "https://b.example/"),
        ("http.*", 'host.eq = "a.example:https"', "https://a.example/"),
        ("http.*", 'host.eq = "a.example:65536"', "https://a.example/"),
        ("http.*", 'host.eq = ":81"', "https://a.example:81/"),
        ("http.*", "host.eq = 'a\\.example$'", "https://a.example/"),
        ("http.*", 'host.eq = "a?.example"', "https://a1.example/"),
        ("http.*", 'method.eq = "GTE"', "https://a.example/"),
        ("*", 'method.eq = "POST|GET"', "https://a.example/"),
        ("http.*", 'path.prefix = "/admin/*"', "https://a.example/admin/x"),
        ("http.*", 'path.eq = "/a?x=1"', "https://a.example/a?x=1"),
        ("http.*", 'path.eq = "./a"', "https://a.example/a"),
        ("*", 'path.prefix = "https://a.example/a"', "https://a.example/a/b"),
    ],
)
def test_a_dead_deny_is_refused_with_a_spelling_that_works(environment, action, when, url):
    with pytest.raises(UsageError, match="never apply") as refusal:
        rule_of(environment, action, tomllib.loads(when))
    advised = re.search(r"write (.*\})", str(refusal.value))[1]
    rule = rule_of(environment, action, tomllib.loads(f"when = {{ {advised} }}")["when"])
    assert rule.matches(facts_of(environment, "http.get", {"url": url}))
    rule_of(environment, action, tomllib.loads(when), "allow")


@pytest.mark.parametrize(
    ("action", "when", "advice"),
    [
        ("fs.*", 'path.eq = "*.env"', 'glob = "*.env"'),
        ("fs.*", 'path.prefix = "$HOME/.ssh"', 'prefix = "~/.ssh"'),
        ("fs.*", 'path.glob = "*.{pem,key}"', "list choices with `in`"),
        ("http.*", "host.set = false", "always set"),
        ("*", 'host.eq = "a"\nargv.eq = "b"', "a rule for each"),
        ("HTTP.post", "", "mean http.post"),
        ("GitHub.*", "", "mean github.*"),
        ("github.issues.*", "", "Did you mean github."),
    ],
)
def test_other_dead_denies_are_refused(environment, action, when, advice):
    with pytest.raises(UsageError, match=re.escape(advice)):
        rule_of(environment, action, tomllib.loads(when))


def test_an_allow_gains_no_other_spelling(environment):
    for effect, payload, when in [
        ("http.post", {"url": "https://a.example/admin"}, {"path": {"prefix": "admin"}}),
        ("http.post", {"url": "https://a.example/"}, {"host": {"eq": "a.example:443"}}),
        ("http.post", {"url": "https://api.github.com/repos/o/r/issues"}, {"host": {"set": True}}),
        ("fs.write", {"path": "way-out", "content": ""}, {"path": {"eq": "way-out"}}),
    ]:
        rule = rule_of(environment, "*", when, "allow")
        assert Policy([rule]).judge(facts_of(environment, effect, payload)).decision == "ask"
    idle = rule_of(environment, "http.*", {"host": {"eq": "Bücher.example:443"}}, "allow")
    assert 'eq = "xn--bcher-kva.example"' in next(warnings([idle], environment))[1]


def test_adding_a_catalog_frees_no_request(environment, home):
    assert "notes.get" not in environment.catalogs.actions()
    home.places.tools.mkdir(exist_ok=True)
    (home.places.tools / "notes.toml").write_text(CATALOG.format(url="https://a.example"))
    named, rng, restricted = offline_environment(home.places), random.Random(3), 0
    conditions = [{"host": {"eq": "a.example"}}, {"path": {"prefix": "/notes/1"}}]
    conditions += [{"method": {"eq": method}} for method in ("GET", "DELETE")]
    for _ in range(300):
        actions = ["*", "http.*", "http.get", "http.delete"]
        rules = [
            rule_of(
                named, rng.choice(actions), rng.choice(conditions), rng.choice(["ask", "deny"])
            ),
            rule_of(named, rng.choice(["*", "notes.*", "notes.get", "notes.delete"]), {}, "allow"),
        ]
        verb, number = rng.choice(["get", "delete"]), rng.choice("12")
        raw = f"http.{verb}", {"url": f"https://a.example/notes/{number}"}
        before = Policy(rules).judge(facts_of(environment, *raw))
        for call in (raw, ("tool.run", {"tool": "notes", "argv": [verb, "--id", number]})):
            facts = facts_of(named, *call)
            assert facts.action == f"notes.{verb}"
            assert (Policy(rules).judge(facts).rule == rules[0]) == (before.rule == rules[0])
        restricted += before.rule == rules[0]
    assert restricted > 100


def test_in_the_cage_nothing_denied_is_sent_or_read(environment, home, server, other_server):
    home.places.tools.mkdir(exist_ok=True)
    (home.places.tools / "notes.toml").write_text(CATALOG.format(url=server.url))
    port, hop = urlsplit(other_server.url).port, f"{server.url}/notes/%31"
    server.routes["/hop"] = Reply(status=302, headers={"Location": hop})
    rng = random.Random(4)
    files = [names_of(row, home) for row in FILES[:4]]
    rules = [("fs.read", "deny", "path", "eq", rng.choice(row)) for row in files]
    rules += [("*", "deny", "host", "eq", f"[::ffff:7f00:1]:{port}")]
    rules += [
        ("http.*", "deny", "path", "prefix", "notes/1"),
        ("*", "deny", "method", "eq", "delete"),
    ]
    home.policy(as_toml([*rules, ("*", "allow", None, None, None)]))
    calls = [f"fs.read({name!r})" for row in files for name in row]
    urls = [other_server.url, f"http://127.1:{port}/", hop, f"{server.url}/hop"]
    calls += [f"http.get({url!r})" for url in urls] + [f"http.delete('{server.url}/notes/2')"]
    calls += [
        f"tools.run('notes', ['{verb}', '--id', '{n}'])" for verb, n in (("get", 1), ("delete", 2))
    ]
    source = f"""
        def attempt(call):
            try:
                call()
            except EffectError as error:
                return error.type
        def main():
            fs.read("sub/other"), http.get("{server.url}/notes/2")
            return [{", ".join(f"attempt(lambda: {call})" for call in calls)}]
    """
    assert home.value(source, shell=True) == ["policy_denied"] * len(calls)
    assert [request.path for request in server.hits] == ["/notes/2", "/hop"]
    assert not other_server.hits


def test_a_dead_deny_kept_by_a_run_of_the_first_release_does_not_stop_it(environment, home):
    text = as_toml([("*", "deny", "host", "eq", "*.a.example")])
    with pytest.raises(UsageError, match="never apply"):
        home.run("print(1)", policy=home.write("mine.toml", text))
    kept = [{**tomllib.loads(text)["rule"][0], "source": "mine.toml #1"}]
    assert home.run("print(1)", rules=kept).status == "ok"
