import itertools
import random

import msgspec
import pytest
from msgspec.structs import replace

from anyruntime.call import Call
from anyruntime.client.inspection import offline_environment
from anyruntime.effects import all_effects
from anyruntime.effects.rule_checks import check_rules
from anyruntime.gate import patterns
from anyruntime.gate.policy import Policy, read_rules, snapshot_rules
from anyruntime.gate.rules import Condition, Rule
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import COMMAND_FLAGS, Facts, Flag
from anyruntime.model.values import dumps, loads

SET = Condition(set=True)
WRITE = Facts("a.b.c", True, "net.http", {"x": Flag(1), "y": Flag(2)})
READ = replace(WRITE, mutates=False)
GOOD = """\
# Réunions

[[rule]]
action = "calendar.events_create"  # exact
when = { summary = { eq = "café" } }
decision = "allow"
"""


def decision(facts, *rules):
    return Policy(Rule(*rule) for rule in rules).judge(facts).decision


def test_without_a_matching_rule_reads_pass_and_writes_ask():
    others = [("a.b", "deny"), ("a.b.c.*", "deny"), ("b.*", "allow"), ("*", "deny", {"z": SET})]
    calls = (READ, WRITE, replace(READ, sensitive=True))
    for rules in ([], others):
        assert [decision(facts, *rules) for facts in calls] == ["allow", "ask", "ask"]


def test_every_combination_follows_the_order_whatever_the_file_says_first():
    ranked = itertools.product(
        ["*", "a.*", "a.b.*", "a.b.c"], [{}, {"x": SET}, {"x": SET, "y": SET}], ["allow", "ask"]
    )
    rules = [Rule(action, verdict, when) for action, when, verdict in ranked]
    rules += [replace(rule, decision="deny") for rule in rules[::2]]
    for places in itertools.permutations(range(len(rules)), 2):
        for facts in (READ, WRITE):
            assert Policy(rules[at] for at in places).judge(facts).rule == rules[max(places)]


def test_housekeeping_yields_only_to_a_rule_that_names_it():
    status = Facts("bao.status", True, "", housekeeping=True)
    clock = Facts("time.now", False, "", housekeeping=True)
    for facts in (status, clock):
        assert decision(facts, ("*", "deny"), ("bao.*", "deny"), ("time.*", "ask")) == "allow"
        assert [decision(facts, (facts.action, it)) for it in ("ask", "deny")] == ["ask", "deny"]
    assert Policy([]).judge(status).rule.label == "built-in: allow bao.status"


def test_an_unparsed_call_falls_to_its_bit_unless_denied_outright():
    write, read = (replace(facts, flags={}, parsed=False) for facts in (WRITE, READ))
    unset = {"x": Condition(set=False)}
    rules = [("*", "allow"), ("a.b.c", "allow"), ("a.b.c", "allow", unset), ("*", "deny", unset)]
    assert [decision(write, *rules), decision(read, *rules, ("*", "ask"))] == ["ask", "allow"]
    assert [decision(facts, ("a.*", "deny")) for facts in (write, read)] == ["deny", "deny"]
    assert decision(replace(WRITE, parsed=False), ("*", "deny", {"x": SET})) == "deny"


def test_only_a_bare_allow_of_sh_run_waives_parsing():
    piped, bare = Facts("sh.run", True, "", parsed=False), ("sh.run", "allow")
    assert decision(piped, ("*", "allow"), ("sh.*", "allow")) == "ask"
    assert decision(replace(piped, action="sh.spawn"), ("sh.spawn", "allow"), bare) == "ask"
    assert decision(piped, bare, ("sh.*", "ask")) == "allow"
    assert decision(piped, bare, ("sh.run", "ask")) == "ask"
    assert decision(piped, bare, ("sh.*", "deny")) == "deny"


def test_what_else_a_call_amounts_to_can_only_restrict_it():
    facts = replace(WRITE, also=(Facts("other", True, ""),))
    assert decision(facts, ("other", "allow")) == "ask"
    assert decision(facts, ("a.b.c", "allow"), ("other", "deny")) == "deny"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('actoin = "a"', "actoin"),
        ('action = "a*"', "must be exact"),
        ("action = 1", "action"),
        ('action = "a"\nwhen.x = "y"', "condition on `x`"),
        ('action = "a"\nwhen.x.equals = "y"', "equals"),
        ('action = "a"\nwhen.x = {}', "tests nothing"),
        ('action = "a"\nwhen.x.in = []', "tests nothing"),
        ('action = "a"\nwhen.x.eq = nan', "condition on `x`"),
        ('action = "a"\nwhen.x.eq = 2026-01-01', "condition on `x`"),
        ('action = "sh.run"\nwhen.argv.prefix = "rm -rf"', "list of words"),
        ('action = "calendar.events_create"\nwhen.atendee.set = true', "mean `attendee`"),
        ('action = "calendar.*"\nwhen.argv.set = true', "no flag `argv`"),
        ('action = "fs.write"\nwhen.file.eq = "a"', "flags are path"),
        ('action = "sleep"\nwhen.seconds.eq = 1', "Remove the condition"),
    ],
)
def test_a_broken_rule_stops_the_run_before_it_starts(home, line, cause):
    home.policy(f'{GOOD}[[rule]]\n{line}\ndecision = "deny"')
    with pytest.raises(UsageError, match=rf"policy.toml(, rule | #)2.*{cause}"):
        home.run("print(1)")
    assert home.store.execute("SELECT count(*) FROM runs").fetchone()[0] == 0


@pytest.mark.parametrize(
    "content", [b"[[rule]", b"[[rules]]", b"[rule]", b"rule = [1]", GOOD.encode("utf-16"), None]
)
def test_a_broken_file_is_never_taken_for_an_empty_one(home, content):
    path = home.places.policy_file
    path.write_bytes(content) if content else path.symlink_to("moved")
    with pytest.raises(UsageError, match=r"policy\.toml"):
        home.run("print(1)")


def test_a_file_as_people_save_it_means_the_same(home):
    path, found = home.places.policy_file, []
    for text in (GOOD, "\ufeff" + GOOD.replace("\n", "\r\n"), f"\n\n{GOOD.rstrip()}  "):
        path.write_bytes(text.encode())
        found.append(read_rules(path))
    assert found[0][0].when == {"summary": Condition(eq="café")}
    assert found[0] == found[1] == found[2]


def test_the_usual_rules_load_no_catalog(home):
    environment = offline_environment(home.places)
    check_rules([Rule("github.*", "deny"), Rule("*", "deny", {"host": SET})], environment)
    assert "catalogs" not in vars(environment)
    check_rules([Rule("calendar.*", "ask", {"attendee": SET})], environment)


def test_the_listed_flags_are_those_that_effects_have(home):
    home.config('[mcp.notes]\ncommand = ["notes"]')
    environment = offline_environment(home.places)
    payloads = {
        "http": {"url": "http://127.0.0.1/"},
        "fs": {"path": "a", "content": "", "old": "a", "new": "", "to": "b", "mode": 0o600},
        "sh": {"cmd": "true"},
        "config": {"key": "a", "value": 1},
        "oauth": {"provider": "google"},
        "mcp": {"server": "notes"},
    }
    for name, effect in all_effects().items():
        # A connection exists only in the sandbox, whose tests have rules on its flags.
        # A restore is described from an earlier run.
        if not (flags := set(effect.flags)) or name in ("net.connect", "fs.restore"):
            continue
        offered = payloads[name.partition(".")[0]]
        known = {key: it for key, it in offered.items() if key in effect.payload.__struct_fields__}
        call = Call(effect, known, "")
        facts = call.describe(environment)
        assert {*facts.flags, *(COMMAND_FLAGS if facts.command else ())} == flags, name


def test_any_file_is_refused_clearly_or_survives_every_round_trip(tmp_path):
    rng, path, valid = random.Random(5), tmp_path / "policy.toml", 0
    operands = ['"a"', '"[!"', '"**/*"', '"~/"', '""', '"\\u001b\\"é"', "1", "1e999", "true", "[]"]
    operands += ['["a", "b"]', "[1]", "[[]]", "{}", "12:00:00", "9" * 30, "1.5"]
    calls = [Flag("a/b"), Flag(None, False), Flag([]), Flag(["a", "/b"]), Flag({"a": 1}), Flag(1.5)]
    for _ in range(1000):
        name, test = rng.choice(["path", "host", "x"]), rng.choice(["eq", "in", "glob", "prefix"])
        text = f'[[rule]]\naction = "*"\nwhen.{name}.{test} = {rng.choice(operands)}\n'
        text += f'decision = "{rng.choice(["allow", "ask", "deny"])}"\n'
        if rng.random() < 0.4:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", *'[]{}="#.\n\0']) + text[at + rng.randint(0, 3) :]
        path.write_text(text)
        try:
            rules = read_rules(path)
        except UsageError as error:
            assert str(path) in str(error)
            continue
        valid += 1
        assert msgspec.convert(loads(dumps(snapshot_rules(path))), list[Rule]) == rules
        for rule in rules:
            assert patterns.from_text(patterns.to_text(rule), rule.source) == rule
            for flag in calls:
                facts = Facts("fs.write", True, "", {name: flag})
                allow, deny = (replace(rule, decision=it) for it in ("allow", "deny"))
                assert allow.matches(facts) <= deny.matches(facts)
    assert valid > 150
