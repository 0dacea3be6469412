"""`config get|set|ls|rm`: the values that programs read with `config.get`."""

import json

import click

from anyconsole.cli.common import connect, json_option, print_json, print_table, say, tell
from anyconsole.display import displayable
from anyruntime.model.errors import UsageError
from anyruntime.model.values import parse

_LISTED_CHARACTERS = 160


@click.group("config")
def config_command() -> None:
    """Read and change agent config, such as model tiers."""


@config_command.command("get")
@click.argument("key")
@json_option
def get_command(key: str, as_json: bool) -> None:
    """Print a value, in the form that `set` takes."""
    entry = connect().agent_config.get(key)
    if as_json:
        print_json(entry._asdict())
        return
    say(_as_typed(entry.value))
    if entry.default:
        tell("That is the default.")


# A negative number is a value. Extra arguments are caught here, since click would repeat them.
@config_command.command(
    "set", context_settings={"ignore_unknown_options": True, "allow_extra_args": True}
)
@click.argument("key")
@click.argument("value")
@json_option
@click.pass_context
def set_command(context: click.Context, key: str, value: str, as_json: bool) -> None:
    """Set KEY to VALUE, which is JSON or else bare text."""
    config = connect().agent_config
    config.check_key(key)
    if context.args:
        raise UsageError("`config set` takes a key and one value. Put the value in quotes.")
    config.set(key, _value_of(value))
    if as_json:
        print_json(config.get(key)._asdict())
    else:
        tell(f"Set {key}.")


@config_command.command("ls")
@json_option
def ls_command(as_json: bool) -> None:
    """List keys and values, with the defaults that apply."""
    entries = connect().agent_config.listing()
    if as_json:
        print_json([entry._asdict() for entry in entries])
        return
    rows = ((it.key, "default" if it.default else "set", _listed(it.value)) for it in entries)
    print_table(("KEY", "SOURCE", "VALUE"), rows)


@config_command.command("rm")
@click.argument("key")
def rm_command(key: str) -> None:
    """Remove a value. A key that has a default goes back to it."""
    has_default = connect().agent_config.remove(key)
    tell(f"{key} is back to its default." if has_default else f"Removed {key}.")


def _value_of(typed: str) -> object:
    try:
        return parse(typed)
    except ValueError as flaw:
        if typed.lstrip().startswith(("{", "[", '"')):
            raise UsageError(
                f"the value starts like JSON, but is not: {flaw}. "
                """To keep it as text, make it a JSON string: '"…"'."""
            ) from None
        return typed


def _as_typed(value: object) -> str:
    """Text is bare unless it could be taken for JSON, or holds what a terminal would obey."""
    if isinstance(value, str) and value[:1].isalpha() and displayable(value) == value:
        return value if _value_of(value) == value else json.dumps(value)
    text = json.dumps(value, ensure_ascii=False)
    return text if displayable(text) == text else json.dumps(value)


def _listed(value: object) -> str:
    text = _as_typed(value)
    return text if len(text) <= _LISTED_CHARACTERS else text[: _LISTED_CHARACTERS - 1] + "…"
