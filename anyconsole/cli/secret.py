"""`secret set|ls|rm`: API keys in the keyring."""

import sys

import click

from anyconsole.cli.output import json_option, print_json, print_table, say, tell
from anyruntime.auth import keys, refs
from anyruntime.auth.vault import keyring_problem
from anyruntime.config import load_config
from anyruntime.model.errors import UsageError
from anyruntime.places import Places
from anyruntime.store.database import Store


@click.group("secret")
def secret_command() -> None:
    """Keep API keys in the keyring."""


def read_secret(label: str) -> str:
    if sys.stdin.isatty():
        return keys.clean_value(click.prompt(label, hide_input=True, err=True))
    return keys.clean_value(sys.stdin.buffer.read(keys.LONGEST * 2).decode(errors="replace"))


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
    places = Places.find()
    config = load_config(places)
    keys.check_settable(config, ref, hosts)
    if problem := keyring_problem():
        raise UsageError(
            f'{problem} Or keep the key in a variable, named by `env` under [credentials."{ref}"] '
            "in config.toml."
        )
    with Store(places) as store:
        keys.set_secret(store, config, ref, read_secret(f"Value of {ref}"), hosts)
        bound = keys.hosts_of(store, config, ref)
    if bound:
        tell(f"Saved {ref}. It goes only to {', '.join(bound)}.")
    else:
        tell(f"Saved {ref}. It goes nowhere until you set it again with --host.")
    if variable := refs.variable_set_for(config, ref):
        tell(f"${variable} is set, and is used in its place.")


@secret_command.command("ls")
@json_option
def ls_command(as_json: bool) -> None:
    """List keys, their sources and their hosts. Never shows a value."""
    places = Places.find()
    with Store(places) as store:
        found = keys.list_secrets(store, load_config(places))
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
    with Store(Places.find()) as store:
        if not keys.remove_secret(store, ref):
            raise UsageError(f"{ref} is not in the keyring. `anyconsole secret ls` lists the keys.")
    tell(f"Removed {ref}.")
