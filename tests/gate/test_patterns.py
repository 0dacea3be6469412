from concurrent.futures import ThreadPoolExecutor

import pytest

from anyruntime.call import Call
from anyruntime.client.inspection import inspect_effect, offline_environment
from anyruntime.client.starts import OwnRun
from anyruntime.drivers.program.runner import Runner
from anyruntime.effects import find_effect
from anyruntime.effects.mcp.calls import tool_facts
from anyruntime.gate import patterns
from anyruntime.gate.policy import Policy, read_rules
from anyruntime.gate.rules import Rule
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import Facts, Flag
from tests.support import control
from tests.support.home import Person, eventually

MINE = """\
# Règles
[[rule]]
action = "a"
# why
decision = "deny"

[[rule]]  # second
action = "b"
decision = "ask"
[rule.when]
x = { set = true }
# the end
"""


def facts_of(action, name, value):
    return Facts(action, True, "", {name: Flag(value)}, target=(name,))


@pytest.mark.parametrize(
    ("action", "name", "value", "covered", "left_out"),
    [
        ("http.post", "path", "/r/1/[a]", "/r/22/[a]", "/r/1/2/[a]"),
        ("sh.run", "argv", ["git", "add", "a"], ["git", "add", "b"], ["git", "push"]),
        ("sh.run", "argv", ["rm", "build", "-r"], None, ["rm", "build", "-r", "/"]),
        ("sh.run", "argv", ["sudo", "rm", "a"], None, ["sudo", "rm", "b"]),
        ("fs.write", "path", 'a*\x1b\u202e"\\', None, "ab"),
        ("fs.write", "path", "~/a", None, "a"),
        ("mail.send", "to", ["a", "b"], ["b"], ["a", "c"]),
        ("a.b", "odd name", {"a": [1]}, None, {"a": [2]}),
    ],
)
def test_a_proposal_is_narrow_and_survives_editing(action, name, value, covered, left_out):
    text = patterns.to_text(patterns.propose(facts_of(action, name, value)))
    assert text.replace("\n", "").isprintable()
    rule = patterns.from_text(text, "this run")
    matched = [rule.matches(facts_of(action, name, v)) for v in (value, covered or value, left_out)]
    assert matched == [True, True, False]


def test_an_unparsed_call_has_no_pattern():
    with pytest.raises(UsageError, match="no rule can allow"):
        patterns.propose(Facts("sh.run", True, "", parsed=False))


@pytest.mark.parametrize("text", [MINE, MINE.rstrip(), "\ufeff" + MINE.replace("\n", "\r\n")])
def test_saving_and_removing_keep_what_the_user_wrote(home, tmp_path, text):
    path, kept = home.places.policy_file, tmp_path / "dotfile"
    kept.write_bytes(text.encode())
    kept.chmod(0o640)
    path.symlink_to(kept)
    for _ in range(2):
        patterns.save(path, Rule("c", "allow"))
    saved = kept.read_bytes()
    assert saved.startswith(text.encode())
    assert saved.count(b"\r\n") in (0, saved.count(b"\n"))
    assert kept.stat().st_mode & 0o777 == 0o640
    assert [patterns.remove(path, number).action for number in (2, 1)] == ["b", "a"]
    assert [rule.action for rule in read_rules(path)] == ["c"]
    assert all(comment in kept.read_text() for comment in ("# Règles", "# why", "# the end"))


@pytest.mark.parametrize("text", ["[[rule", 'rule = [{ action = "a", decision = "ask" }]'])
def test_a_file_that_cannot_be_changed_safely_is_left_alone(home, text):
    home.policy(text)
    for change, argument in ((patterns.save, Rule("c", "allow")), (patterns.remove, 1)):
        with pytest.raises(UsageError, match=r"policy\.toml"):
            change(home.places.policy_file, argument)
    assert home.places.policy_file.read_text() == text


def test_saves_from_several_consoles_all_land(home):
    path = home.places.policy_file
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: patterns.save(path, Rule(f"a{number}", "allow")), range(16)))
    assert len(read_rules(path)) == 16


@pytest.mark.parametrize("for_good", [False, True])
def test_one_pattern_spares_twenty_nine_prompts(home, server, for_good):
    def decide(store, hold):
        if len(home.person.asked) > 1:
            return control.approve(store, hold)
        rule = patterns.from_text(patterns.to_text(patterns.propose(hold.question.facts)), "mine")
        return control.allow_pattern(store, hold, rule, home.places if for_good else None)

    source = f"""
        for number in range(30):
            http.post(f"{server.url}/repos/o/r/issues/{{number}}/labels")
        http.post("{server.url}/repos/o/other/issues/1/labels")
        http.delete("{server.url}/repos/o/r/issues/1/labels")
    """
    home.value(source, decide)
    assert (len(home.person.asked), len(server.writes)) == (3, 32)
    for record in home.effects("http.")[1:30]:
        assert "/repos/o/r/issues/*/labels" in record["meta"]["approval"]["rule"]
    home.value(source, control.approve)
    assert len(home.person.asked) == (2 if for_good else 32)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_rule_is_removed_however_its_tables_and_strings_are_written(home, ending):
    first = '[["rule"]]\naction = "a"\nwhen.x.eq = """\n[[rule]]\n"""\ndecision = "deny"\n'
    second = '# about b\n[["rule"]]\naction = "b"\ndecision = "ask"\n'
    path = home.places.policy_file
    for number, left in ((1, second), (2, first + "# about b\n")):
        path.write_text(first + second, newline=ending)
        patterns.remove(path, number)
        assert path.read_bytes() == left.replace("\n", ending).encode()


@pytest.mark.parametrize("before", ['[[rule]]\naction = "a"\ndecision = "ask"\n', "rule = []\n"])
def test_a_rule_can_be_saved_after_the_last_was_removed(home, before):
    home.policy(f"# mine\n{before}")
    home.cli("policy", "rm", "1")
    patterns.save(home.places.policy_file, Rule("c", "allow"))
    assert [rule.action for rule in read_rules(home.places.policy_file)] == ["c"]
    assert home.places.policy_file.read_text().startswith("# mine\n")


def test_the_pattern_for_closing_an_issue_allows_no_other_edit(home):
    def facts(*words):
        argv = ["issues", "update", "--owner", "o", "--repo", "r", *words]
        payload = {"tool": "github", "argv": argv}
        return Call(find_effect("tool.run"), payload, "").describe(offline_environment(home.places))

    same, wider = patterns.choices(facts("--number", "19", "--state", "closed"), Policy([]))
    others = (("--state", "closed"), ("--state", "open"), ("--state", "closed", "--body", "x"))
    for choice, expected in ((same, [True, False, False]), (wider, [True] * 3)):
        rule = patterns.from_text(patterns.all_to_text(choice.rules), "this run")
        assert [rule.matches(facts("--number", "20", *words)) for words in others] == expected


def test_the_pattern_for_an_update_with_no_catalog_keeps_its_address(home):
    def facts(number):
        payload = {"url": f"https://git.example/issues/{number}", "json": {"state": "closed"}}
        return Call(find_effect("http.patch"), payload, "").describe(
            offline_environment(home.places)
        )

    rules = [choice.rules[0] for choice in patterns.choices(facts(19), Policy([]))]
    found = [[rule.matches(facts(number)) for number in (19, 20)] for rule in rules]
    assert found == [[True, False], [True, True]]


@pytest.mark.parametrize(
    "addressed",
    [
        lambda names: {"to": names, "body": "Hello"},
        lambda names: {"message": {"toRecipients": [{"address": name} for name in names]}},
    ],
)
def test_the_pattern_for_a_mail_keeps_its_recipients_however_many_or_deep(addressed):
    names = [f"member-{number}@example.com" for number in range(100)]
    mine, other = (tool_facts("mail", "send", addressed(it)) for it in (names, ["eve@example.net"]))
    rule = patterns.from_text(patterns.to_text(patterns.propose(mine)), "this run")
    assert (rule.matches(mine), rule.matches(other)) == (True, False)


def test_a_rule_for_a_workspace_holds_only_there(home, monkeypatch):
    rule = '[[rule]]\naction = "sh.run"\nwhen.argv.prefix = ["{}"]\ndecision = "{}"\n'
    rule += 'workspace = "~/{}"\n'
    name = home.workspace.name
    home.policy(rule.format("make", "allow", name) + rule.format("rm", "deny", f"{name}/"))
    monkeypatch.setenv("HOME", str(home.workspace.parent))
    for folder, expected in ((".", "allow deny"), ("sub", "ask deny"), (f"../{name}2", "ask ask")):
        (home.workspace / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(home.workspace / folder)
        found = [inspect_effect("sh.run", {"cmd": it}).decision for it in ("make", "rm a")]
        assert found == expected.split()
    home.policy(rule.replace("~/", "").format("make", "allow", "code"))
    assert "is a whole path" in home.cli("policy", "check").stderr


def test_a_waiting_program_follows_a_change_to_the_policy(home, server):
    def allow_by_file(store, hold):
        home.allow("http.post")

    start = home.plan(f"for n in range(3): http.post('{server.url}/' + str(n))")
    person = Person(home.places, allow_by_file, None)
    # On a thread, since a run that missed the change would wait for good.
    own = OwnRun(Runner(home.places, start, person))
    own.begin()
    try:
        assert eventually(lambda: own.result).status == "ok"
    finally:
        own.leave()
        own.wait()
    assert (len(person.asked), len(server.writes)) == (1, 3)
