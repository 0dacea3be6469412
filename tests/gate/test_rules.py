import os

import pytest

from anyruntime.gate.rules import parse_rule
from anyruntime.model.facts import Facts, Flag

HOME = os.path.realpath(os.path.expanduser("~"))
BOTH, DENY_ONLY, NEITHER = (True, True), (False, True), (False, False)


@pytest.mark.parametrize(
    ("action", "name", "tests", "value", "matches"),
    [
        ("a.b", "to", {"eq": "x"}, "x", BOTH),
        ("a.b", "to", {"eq": "x"}, "X", DENY_ONLY),
        ("a.b", "to", {"eq": "x"}, None, NEITHER),
        ("a.b", "n", {"eq": 5}, "5", BOTH),
        ("a.b", "n", {"eq": True}, 1, NEITHER),
        ("a.b", "n", {"eq": False}, False, BOTH),
        ("a.b", "to", {"in": ["x", "y"]}, ["y", "x"], BOTH),
        ("a.b", "to", {"in": ["x"]}, ["x", "z"], DENY_ONLY),
        ("a.b", "to", {"in": ["x"]}, [], NEITHER),
        ("a.b", "to", {"glob": "*@us.org"}, ["a@us.org", "b@them.org"], DENY_ONLY),
        ("a.b", "to", {"glob": "[!A]"}, "a", BOTH),
        ("a.b", "to", {"prefix": "a", "glob": "*z"}, "ab", NEITHER),
        ("http.get", "host", {"eq": "a.test"}, "a.test:8443", BOTH),
        ("http.get", "host", {"eq": "a.test:1"}, "a.test:2", NEITHER),
        ("http.get", "path", {"glob": "/a/*"}, "/a/b/c", DENY_ONLY),
        ("http.get", "path", {"glob": "**/c"}, "/a/b/c", BOTH),
        ("http.get", "path", {"eq": "/a"}, "/a/", DENY_ONLY),
        ("http.get", "path", {"glob": "**/a/**/a/**/b"}, "/a" * 20_000, NEITHER),
        ("fs.write", "path", {"glob": "**"}, "a/b", BOTH),
        ("fs.write", "path", {"glob": "**"}, "/etc/a", DENY_ONLY),
        ("fs.write", "path", {"glob": "*/*"}, "/a", DENY_ONLY),
        ("fs.write", "path", {"glob": "/tmp/**"}, "/tmp/a/b", BOTH),
        ("fs.write", "path", {"glob": "**/.env"}, ".env", BOTH),
        ("fs.write", "path", {"glob": "./src/*"}, "src/a", BOTH),
        ("fs.write", "path", {"glob": "~/.ssh/**"}, f"{HOME}/.ssh/key", BOTH),
        ("fs.write", "path", {"prefix": "."}, "a", BOTH),
        ("fs.write", "path", {"prefix": "."}, "/a", NEITHER),
        ("fs.write", "path", {"prefix": "ws"}, "ws-old/a", DENY_ONLY),
        ("sh.run", "argv", {"prefix": ["git", "status"]}, ["git", "status", "-s"], BOTH),
        ("sh.run", "argv", {"prefix": ["git", "status"]}, ["git"], NEITHER),
        ("sh.run", "argv", {"prefix": ["git"]}, ["gitk"], NEITHER),
        ("sh.run", "argv", {"prefix": ["rm"]}, ["/bin/rm", "a"], DENY_ONLY),
        ("sh.run", "argv", {"prefix": ["/bin/rm"]}, ["rm", "a"], DENY_ONLY),
        ("sh.run", "argv", {"in": ["rm"]}, ["/bin/rm", "a"], DENY_ONLY),
        ("sh.run", "argv", {"eq": ["ls"]}, ["ls", "a"], NEITHER),
        ("sh.run", "argv", {"glob": "git push*"}, ["git", "push", "-f"], DENY_ONLY),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_allow_reads_strictly_and_the_others_widely(action, name, tests, value, matches):
    facts = Facts(action, True, action, {name: Flag(value)})
    allow, ask, deny = (
        parse_rule({"action": action, "decision": it, "when": {name: tests}}, "", "").matches(facts)
        for it in ("allow", "ask", "deny")
    )
    assert (allow, deny) == matches
    assert ask == deny


@pytest.mark.parametrize("wanted", [True, False])
def test_set_tells_a_given_flag_from_a_default(wanted):
    table = {"action": "a.*", "decision": "allow", "when": {"to": {"set": wanted}}}
    flags = [{"to": Flag(["x"])}, {"to": Flag([], False)}, {"to": Flag("x", False)}, {}]
    matched = [parse_rule(table, "", "").matches(Facts("a.b", True, "", it)) for it in flags]
    assert matched == [wanted, not wanted, not wanted, not wanted]
