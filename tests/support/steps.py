"""Short programs and decisions for tests of the pipeline."""

import textwrap

from tests.support import control

approve, deny = control.approve, control.deny

_PRELUDE = """
def attempt(function, *args, **options):
    try:
        return function(*args, **options)
    except EffectError as error:
        return error.type

def main(args):
"""


def program(body, **constants):
    """`body` as `main`, with `constants` as globals. `attempt` gives a failure's type."""
    names = "".join(f"{name} = {value!r}\n" for name, value in constants.items())
    return names + _PRELUDE + textwrap.indent(textwrap.dedent(body), "    ")


def in_turn(*decisions):
    """Answers each hold with the next of `decisions`."""
    left = list(decisions)
    return lambda store, hold: left.pop(0)(store, hold)


def edit(**fields):
    return lambda store, hold: approve(store, hold, {**hold.question.input, **fields})


def rule(action, decision, when=""):
    condition = f"when = {{ {when} }}\n" if when else ""
    return f'[[rule]]\naction = "{action}"\ndecision = "{decision}"\n{condition}'


def paths(hits):
    return [hit.path for hit in hits]
