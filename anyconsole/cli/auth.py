"""`anyconsole secret` and `anyconsole auth`: keys, and OAuth accounts."""

import sys

import click

from anyconsole.cli.common import connect, json_option, print_json, print_table, say, tell
from anyruntime.client.secrets import LONGEST
from anyruntime.model.errors import UsageError

account_option = click.option("--account", metavar="NAME", help="One of several at the provider.")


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
        rows = []
        for key in found:
            where = " (in the sandbox only)" if key.is_for_the_sandbox else ""
            rows.append(
                (key.ref, key.source or "not set", (", ".join(key.hosts) or "none") + where)
            )
        print_table(("REF", "SOURCE", "HOSTS"), rows)
    else:
        say("No keys yet. Add one with `anyconsole secret set REF --host HOST`.")


@secret_command.command("rm")
@click.argument("ref")
def rm_command(ref: str) -> None:
    """Delete a key from the keyring."""
    connect().secrets.remove(ref)
    tell(f"Removed {ref}.")


@click.group("auth")
def auth_command() -> None:
    """Connect, list and revoke OAuth accounts."""


@auth_command.command("connect")
@click.argument("provider")
@account_option
@click.option(
    "--scope", "scopes", multiple=True, metavar="SCOPE", help="Replaces the defaults. Repeatable."
)
@click.option("--client-id", metavar="ID", help="Your OAuth client. Remembered.")
@click.option(
    "--ask-client-secret", is_flag=True, help="Read its secret from a hidden prompt or from stdin."
)
def connect_command(
    provider: str,
    account: str | None,
    scopes: tuple[str, ...],
    client_id: str | None,
    ask_client_secret: bool,
) -> None:
    """Give consent in a browser, and keep the grant in the keyring."""
    accounts = connect().accounts
    secret = read_secret("Client secret") if ask_client_secret else None
    prompt = accounts.begin_consent(
        provider, account, scopes=scopes, client_id=client_id, client_secret=secret
    )
    found = accounts.finish_in_terminal(prompt, tell)
    tell(f"Connected {found.ref}{f' as {found.identity}' if found.identity else ''}.")


@auth_command.command("status")
@click.argument("provider", required=False)
@json_option
def status_command(provider: str | None, as_json: bool) -> None:
    """List providers and accounts. Uses no network."""
    everything = connect().accounts.listing()
    found = [each for each in everything if provider in (None, each.provider)]
    if not found:
        names = ", ".join(dict.fromkeys(each.provider for each in everything))
        raise UsageError(f"no provider is called {provider!r}. There are {names}.")
    if as_json:
        print_json([each.as_json() for each in found])
        return
    rows = (
        (each.provider, each.name or "", each.state, each.identity or "", " ".join(each.scopes))
        for each in found
    )
    print_table(("PROVIDER", "ACCOUNT", "STATE", "AS", "SCOPES"), rows)
    for problem in {each.problem for each in found if each.problem}:
        tell(problem)


@auth_command.command("disconnect")
@click.argument("provider")
@account_option
def disconnect_command(provider: str, account: str | None) -> None:
    """Revoke a grant and delete it from the keyring."""
    name = provider + (f" ({account})" if account else "")
    revoked = connect().accounts.disconnect(provider, account)
    if revoked is None:
        raise UsageError(f"{name} is not connected. `anyconsole auth status` lists the accounts.")
    if revoked:
        tell(f"Disconnected {name}, and revoked its grant.")
    else:
        tell(f"Disconnected {name}. No revocation was confirmed; remove its access there yourself.")
