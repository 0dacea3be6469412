"""`secret set|ls|rm`: API keys in the keyring."""

import sys

import click

from anyconsole.cli.connection import connect
from anyconsole.cli.output import json_option, print_json, print_table, say, tell
from anyruntime.client.secrets import LONGEST
from anyruntime.model.errors import UsageError


@click.group("secret")
def secret_command() -> None:
    """Keep API keys in the keyring."""


def read_secret(label: str) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(label, hide_input=True, err=True))
    return sys.stdin.buffer.read(LONGEST * 2).decode(errors="replace")


# Extra arguments are caught here because click's own complaint would repeat them.
@secret_command.command("set", context_settings={"allow_extra_args": True})
@click.argument("ref")
@click.option(
    "--host", "hosts", multiple=True, metavar="HOST[:PORT]", help="Where it may go. Repeatable."
)
@click.pass_context
def set_command(context: click.Context, ref: str, hosts: tuple[str, ...]) -> None:
    """Save a key, read from a hidden prompt or from stdin."""
    if context.args:
        raise UsageError(
            "a secret is never read from the command line. Leave it out, then type it or pipe it."
        )
    bound, variable = connect().secrets.save(ref, lambda: read_secret(f"Value of {ref}"), hosts)
    if bound:
        tell(f"Saved {ref}. It goes only to {', '.join(bound)}.")
    else:
        tell(f"Saved {ref}. It goes nowhere until you set it again with --host.")
    if variable:
        tell(f"${variable} is set, and is used in its place.")


@secret_command.command("ls")
@json_option
def ls_command(as_json: bool) -> None:
    """List keys, their sources and their hosts. Never shows a value."""
    found = connect().secrets.listing()
    if as_json:
        print_json([key._asdict() for key in found])
    elif found:
        rows = ((key.ref, key.source or "not set", ", ".join(key.hosts) or "none") for key in found)
        print_table(("REF", "SOURCE", "HOSTS"), rows)
    else:
        say("No keys yet. Add one with `anyconsole secret set REF --host HOST`.")


@secret_command.command("rm")
@click.argument("ref")
def rm_command(ref: str) -> None:
    """Delete a key from the keyring."""
    connect().secrets.remove(ref)
    tell(f"Removed {ref}.")
