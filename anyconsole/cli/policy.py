"""`anyconsole policy`: listing, checking and removing rules."""

from pathlib import Path

import click

from anyconsole.cli.output import json_option, print_json, print_table, say
from anyconsole.display import displayable
from anyruntime.client.inspection import offline_environment
from anyruntime.effects import rule_checks
from anyruntime.gate import patterns
from anyruntime.gate.policy import BUILT_IN, read_rules, user_rules
from anyruntime.places import Places


@click.group("policy")
def policy_command() -> None:
    """List, check and remove the rules that allow, ask or deny."""


@policy_command.command("ls")
@json_option
def list_rules(as_json: bool) -> None:
    """List your rules by number, then the built-in ones."""
    places = Places.find()
    numbered = [*enumerate(user_rules(places), 1), *((None, rule) for rule in BUILT_IN)]
    if as_json:
        print_json(
            [{"number": n, "when": {}, **r.as_table(), "source": r.source} for n, r in numbered]
        )
        return
    print_table(("#", "RULE"), [(number or "built-in", rule) for number, rule in numbered])
    say(f"\nOtherwise reads pass and writes ask. Your rules go in {places.policy_file}.")


@policy_command.command("check")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@json_option
def check(file: Path | None, as_json: bool) -> None:
    """Check FILE, or your own policy, and warn of rules that may not be meant.

    Exits 2 if a run would refuse the file, and 0 otherwise.
    """
    places = Places.find()
    rules = read_rules(file) if file else user_rules(places)
    environment = offline_environment(places)
    rule_checks.check_rules(rules, environment)
    warnings = list(rule_checks.warnings(rules, environment))
    if as_json:
        print_json([{"rule": rule.label, "warning": text} for rule, text in warnings])
        return
    for rule, text in warnings:
        say(displayable(f"warning: {rule.label}: {text}"))
    say(f"{file or places.policy_file}: {len(rules)} valid rule{'' if len(rules) == 1 else 's'}")


@policy_command.command("rm")
@click.argument("number", type=int)
def remove(number: int) -> None:
    """Remove the rule that `policy ls` gives this NUMBER. Comments are kept."""
    say(displayable(f"Removed: {patterns.remove(Places.find().policy_file, number)}"))
