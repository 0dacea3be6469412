"""What the detail pane shows of a call that waits, and so has no record yet."""

from collections.abc import Iterator
from functools import partial

from anyconsole.ui.widgets.nodes import Nodes
from anyconsole.ui.widgets.outline import Node
from anyconsole.views import wording
from anyruntime.model.holds import PROMPTS, Hold


class HeldDetails(Nodes):
    """Makes the outline of a hold: what a rule could test, and the payload as it will be sent."""

    def of(self, hold: Hold) -> Iterator[Node]:
        question, facts, palette = hold.question, hold.question.facts, self.palette
        yield self.fact("held", wording.of_question(question), palette.held)
        traits = ("mutate" if facts.mutates else "read", facts.capability, facts.action)
        style = palette.mutate if facts.mutates else palette.read
        yield self.fact("effect", " · ".join(dict.fromkeys(traits)), style)
        if question.reason not in PROMPTS:
            yield self.fact("gate", hold.note or "It asks first, and nothing has been sent.")
        if flags := {name: flag.value for name, flag in facts.flags.items() if flag.set}:
            yield self.section("Flags", partial(self.body, flags), "for rules", value=flags)
        yield self.section("Input", partial(self.body, question.input), value=question.input)
        if bound := facts.binding:
            yield self.section("Bound to", partial(self.body, bound), is_open=False, value=bound)
