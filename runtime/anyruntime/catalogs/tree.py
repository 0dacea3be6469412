"""A catalog as a click tree. Parsing prints nothing and reads neither files nor the environment."""

from typing import Any, NamedTuple

import click
from click.core import ParameterSource

from anyruntime.catalogs.catalog import Catalog
from anyruntime.catalogs.flags import from_text
from anyruntime.catalogs.leaf import Field, Leaf
from anyruntime.catalogs.recipes import recipe_named
from anyruntime.catalogs.sending import BlobWord

Words = tuple[str, ...]


class Parse(NamedTuple):
    """How far a command line got, and the values that it gave."""

    words: Words
    """The deepest command that argv reached."""
    values: dict[str, Any]
    """The flags that argv gave."""
    usage: str | None = None
    parsed: bool = True
    help: bool = False


class _Done(Exception):
    """Ends click's parsing early, with what it has found."""

    def __init__(self, parse: Parse) -> None:
        self.parse = parse


class _Typed(click.ParamType):  # type: ignore[type-arg]
    """Converts a flag's text to the type that its catalog declares."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.name = "text" if field.type == "string" else field.type
        self.name += "|text" if field.or_text else ""

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str | None:
        return f"[{'|'.join(map(str, self.field.choices))}]" if self.field.choices else None

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            value.encode()
            if isinstance(value, BlobWord) and self.field.type != "file":
                raise ValueError("only a flag of type FILE takes a Blob")
            typed = from_text(self.field, value)
            if (choices := self.field.choices) and typed not in choices:
                raise ValueError(f"{value!r} is not one of {', '.join(map(str, choices))}")
            return typed
        except ValueError as error:
            self.fail(str(error), param, ctx)


class _Node(click.Command):
    """A command or a group, which reports and never prints or exits."""

    words: Words = ()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise _Done(Parse(self.words, {}, _complaint(ctx, error), parsed=False)) from error


class _Group(_Node, click.Group):
    """A word that leads to further commands."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise _Done(Parse(self.words, {}, _complaint(ctx, error))) from error


class _Leaf(_Node):
    flag_names: dict[str, str]
    clearable: list[Field]
    required: list[str]
    argument: str | None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = list(args)  # The parser uses its list up.
        try:
            return super().parse_args(ctx, args)
        except _Done as done:
            if done.parse.help:
                done.parse = self._beside_help(ctx, words, done.parse)
            raise

    def _beside_help(self, ctx: click.Context, args: list[str], parse: Parse) -> Parse:
        """Help stops click before the other flags, which count though none is then required."""
        texts, _, given = self.make_parser(ctx).parse_args(args)
        values = {}
        try:
            for param in given:
                text = texts.get(param.name or "")
                if param.name in self.flag_names and isinstance(text, str | list | bool):
                    value = param.type_cast_value(ctx, text)
                    values[self.flag_names[param.name]] = list(value) if param.multiple else value
        except click.UsageError:
            return parse._replace(parsed=False)
        return parse._replace(values=values)

    def invoke(self, ctx: click.Context) -> Parse:
        given = {
            self.flag_names[name]: list(value) if isinstance(value, tuple) else value
            for name, value in ctx.params.items()
            if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
        if self.argument:
            sources = [name for name, flag in self.flag_names.items() if flag == self.argument]
            count = sum(
                ctx.get_parameter_source(it) is ParameterSource.COMMANDLINE for it in sources
            )
            if count > 1 or (count == 0 and self.argument in self.required):
                word = self.argument.upper()
                return self._refusal(ctx, f"Give {word} once, bare or as --{self.argument}.")
        for field in self.clearable:
            if given.pop(f"no-{field.name}", False):
                if field.name in given:
                    return self._refusal(
                        ctx, f"Give --{field.name} or --no-{field.name}, not both."
                    )
                given[field.name] = [] if field.repeat else None
            if field.name in self.required and field.name not in given:
                return self._refusal(ctx, f"Missing option '--{field.name}'.")
        return Parse(self.words, given)

    def _refusal(self, ctx: click.Context, message: str) -> Parse:
        return Parse(self.words, {}, _complaint(ctx, click.UsageError(message)), parsed=False)


def _complaint(ctx: click.Context, error: click.UsageError) -> str:
    # The message may quote a lone surrogate from argv, which could not be recorded.
    message = error.format_message().encode(errors="backslashreplace").decode()
    return f"Error: {message}\n\n{ctx.get_help()}"


def _help_option(words: Words) -> click.Option:
    def show(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
        if wanted:
            raise _Done(Parse(words, {}, ctx.get_help(), help=True))

    return click.Option(
        ["-h", "--help"],
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=show,
        help="Show this text.",
    )


def _parameter(leaf: Leaf, field: Field, identifier: str) -> click.Parameter:
    if field.place == "api" and field.name == "path":
        return click.Argument([identifier], type=_Typed(field), metavar="PATH")
    required = (
        (field.name in leaf.spec.required and not field.clearable)
        or (field.place == "path" and field.default is None)
        or (leaf.spec.kind == "graphql" and field.name == "query")
    )
    required = required and field.name != leaf.spec.argument
    notes = [field.help, "Repeatable." if field.repeat else ""]
    if field.clearable and field.name in leaf.spec.required:
        notes.append("[required]")
    if field.default not in (None, ""):
        notes.append(f"[default: {field.default}]")
    shared: dict[str, Any] = {"required": required, "help": " ".join(filter(None, notes))}
    if field.type == "boolean":
        return click.Option([f"--{field.name}/--no-{field.name}", identifier], **shared)
    return click.Option(
        [f"--{field.name}", identifier], type=_Typed(field), multiple=field.repeat, **shared
    )


def _is_given_by_argv(leaf: Leaf, field: Field) -> bool:
    if leaf.spec.recipe:
        return (
            field.place in ("path", "input") or field.name in recipe_named(leaf.spec.recipe).takes
        )
    return field.place != "derived"


def _leaf_command(leaf: Leaf) -> _Leaf:
    # Flag names need not be Python identifiers, which click's own names must be.
    fields = {
        f"flag{index}": field
        for index, field in enumerate(leaf.fields.values())
        if _is_given_by_argv(leaf, field)
    }
    command = _Leaf(
        leaf.spec.words[-1],
        params=[_parameter(leaf, field, identifier) for identifier, field in fields.items()],
        help=leaf.spec.summary,
        short_help=leaf.spec.summary,
        hidden=leaf.spec.hidden,
        epilog=f"Action {leaf.action}: {'may write' if leaf.side_effect else 'reads only'}.",
    )
    command.flag_names = {identifier: field.name for identifier, field in fields.items()}
    command.required = [name for name in leaf.needed if leaf.fields[name].default is None]
    command.argument = leaf.spec.argument
    if name := leaf.spec.argument:
        kind, word = _Typed(leaf.fields[name]), f"[{name.upper()}]"
        command.params.append(click.Argument(["bare"], type=kind, required=False, metavar=word))
        command.flag_names["bare"] = name
    command.clearable = [field for field in fields.values() if field.clearable]
    for index, field in enumerate(command.clearable):
        note = "Send an empty list." if field.repeat else "Send null."
        words = [f"--no-{field.name}", f"clear{index}"]
        command.params.append(click.Option(words, is_flag=True, help=note))
        command.flag_names[f"clear{index}"] = f"no-{field.name}"
    return command


def build_tree(catalog: Catalog) -> click.Command:
    spec = catalog.spec
    declared = {command.words: command for command in spec.command}
    nodes: dict[Words, _Node] = {
        words: _leaf_command(leaf) for words, leaf in catalog.leaves.items()
    }
    for words in sorted(spec.groups(), key=len, reverse=True):
        below = {path[-1]: node for path, node in nodes.items() if path[:-1] == words}
        names = ", ".join(name for name, node in below.items() if not node.hidden)
        own = declared.get(words)
        summary = own.summary if own else "" if words else spec.summary
        nodes[words] = _Group(
            words[-1] if words else spec.id,
            commands=dict(below),
            help=summary,
            short_help=summary or names,
            hidden=not names or bool(own and own.hidden),
            no_args_is_help=False,
        )
    for words, node in nodes.items():
        node.words = words
        node.add_help_option = False
        node.params.append(_help_option(words))
    return nodes[()]


def parse_argv(tree: click.Command, argv: list[str]) -> Parse:
    try:
        # A fixed width keeps the recorded help text the same on every terminal.
        with tree.make_context(tree.name, list(argv), terminal_width=100) as ctx:
            parse: Parse = tree.invoke(ctx)
    except _Done as done:
        return done.parse
    return parse
