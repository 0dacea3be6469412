"""`anyconsole policy`: listing, checking, trying and removing rules."""

from itertools import groupby
from pathlib import Path

import click

from anyconsole.cli.common import (
    connect,
    json_option,
    print_json,
    print_table,
    say,
    since_option,
    tell,
)
from anyconsole.display import displayable
from anyconsole.views import figures, trials

_LISTED_OF_A_KIND = 50


@click.group("policy")
def policy_command() -> None:
    """List, check, try and remove the rules that allow, ask or deny."""


@policy_command.command("ls")
@json_option
def list_rules(as_json: bool) -> None:
    """List your rules by number, then the built-in ones."""
    client = connect()
    numbered = client.policy.rules()
    if as_json:
        print_json(
            [{"number": n, "when": {}, **r.as_table(), "source": r.source} for n, r in numbered]
        )
        return
    print_table(("#", "RULE"), [(number or "built-in", rule) for number, rule in numbered])
    say(f"\nOtherwise reads pass and writes ask. Your rules go in {client.places.policy_file}.")


@policy_command.command("check")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@json_option
def check(file: Path | None, as_json: bool) -> None:
    """Check FILE, or your own policy, and warn of rules that may not be meant.

    Exits 2 if a run would refuse the file, and 0 otherwise.
    """
    client = connect()
    rules, warnings = client.policy.check(file)
    if as_json:
        print_json([{"rule": rule.label, "warning": text} for rule, text in warnings])
        return
    for rule, text in warnings:
        say(displayable(f"warning: {rule.label}: {text}"))
    say(f"{file or client.places.policy_file}: {figures.counted(len(rules), 'valid rule')}")


@policy_command.command("try")
@click.argument("file", type=click.Path(path_type=Path))
@since_option
@json_option
def try_file(file: Path, since: float | None, as_json: bool) -> None:
    """List the past calls that FILE, in place of your policy, would judge otherwise.

    Writes that it would newly allow come first. Nothing is sent or changed.
    """
    trial = connect().policy.trial(file, since)
    if as_json:
        print_json([change.as_json() for change in trial.changes])
        if trial.unjudged:
            tell(trials.summary(trial))
        return
    for heading, group in groupby(trial.changes, trials.heading):
        changes = list(group)
        say(f"{heading}: {len(changes):,}")
        print_table(
            ("RUN", "SEQ", "THEN", "RULE", "CALL"),
            [
                (
                    *(change.run.id, change.record.seq, trials.history(change)),
                    *((change.rule or "none").partition(": ")[0], trials.call(change)),
                )
                for change in changes[:_LISTED_OF_A_KIND]
            ],
        )
        more = len(changes) - _LISTED_OF_A_KIND
        say(f"and {more:,} more, which --json lists\n" if more > 0 else "")
    say(trials.summary(trial))


@policy_command.command("rm")
@click.argument("number", type=int)
def remove(number: int) -> None:
    """Remove the rule that `policy ls` gives this NUMBER. Comments are kept."""
    say(displayable(f"Removed: {connect().policy.remove(number)}"))
