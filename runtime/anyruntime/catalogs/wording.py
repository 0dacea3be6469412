"""A command's title: the template that it declares, or else one made from its summary."""

import re
from collections.abc import Collection, Mapping, Sequence

from anyruntime.catalogs.schema import CommandSpec
from anyruntime.model.facts import Flag
from anyruntime.model.titles import OPTIONAL, SLOT
from anyruntime.model.values import dumps

_LONGEST_SUMMARY = 60


def check_titles(command: CommandSpec, flags: Collection[str]) -> None:
    """Raises ValueError with the cause and the fix."""
    for condition in command.title_when:
        if condition.partition("=")[0] not in flags:
            raise ValueError(f'title_when has "{condition}"; write FLAG=VALUE for one of its flags')
    for template in filter(None, [command.title, *command.title_when.values()]):
        if re.search(r"[{}\[\]]", SLOT.sub("", OPTIONAL.sub(r"\1", template))):
            raise ValueError(f'the title "{template}" has a bracket with no partner')
        if not template[0].isalpha():
            raise ValueError(f'the title "{template}" must begin with a word, such as "Label"')
        for name in SLOT.findall(template):
            if name not in flags:
                raise ValueError(f"the title names {{{name}}}, which is not one of its flags")


def wording(command: CommandSpec, path: Sequence[str], flags: Mapping[str, Flag]) -> str:
    """The template for one call. `path` names the flags that its route holds."""
    for condition, template in command.title_when.items():
        name, equals, wanted = condition.partition("=")
        value, is_set = flags[name]
        if is_set and (not equals or wanted == (value if isinstance(value, str) else dumps(value))):
            return template
    if command.title:
        return command.title
    if command.kind == "api":
        return "Send {method} {path}"
    summary = re.split(r"\.\s|[\n;]", re.sub(r"[{}\[\]]", "", command.summary))[0].strip(". ")
    words = summary if 0 < len(summary) <= _LONGEST_SUMMARY else command.name.replace("-", " ")
    subject = "/".join(f"{{{name}}}" for name in path) or "".join(
        f"{{{name}}}" for name in command.required[:1]
    )
    return words[:1].upper() + words[1:] + (f"[: {subject}]" if subject else "")
