"""An agent: a model writes Python cells until its task is done.

args: {model, task?, interactive?, base_url?, credential?, max_turns?, context?}
"""

from typing import TYPE_CHECKING, Any

import briefing
from history import History
from person import Person
from workbench import Workbench
from written_calls import holds_a_call

if TYPE_CHECKING:
    from anyruntime.guest.door import EffectError

    def use(spec: str) -> Any: ...


Object = dict[str, Any]

DEFAULT_MAX_TURNS = 50
DEFAULT_CONTEXT_TOKENS = 120_000
MOST_BAD_REPLIES = 3
MOST_OVERFLOWS = 4

_REDO = "Call the `python` tool through the tool-calling interface, or give your answer."

llm = use("anyconsole:llm@v1")


class Unfinished(Exception):
    """The model did not get to an answer."""


class Agent:
    """The loop: ask the model, run its cells, and give it the results."""

    def __init__(self, args: Object) -> None:
        self._model = {name: args.get(name) for name in ("model", "base_url", "credential")}
        self._max_turns = args.get("max_turns", DEFAULT_MAX_TURNS)
        self._system = briefing.system_prompt()
        window = args.get("context", DEFAULT_CONTEXT_TOKENS)
        self._history = History(window, len(self._system) + len(str(briefing.TOOL)))
        self._workbench = Workbench(globals(), vars(llm))
        self.person = Person()

    def converse(self) -> str | None:
        answer = None
        while self.person.unread or self.person.wait():
            try:
                answer = self.work() or answer
            except (llm.LlmError, EffectError, Unfinished) as error:
                self.person.show("notice", f"{error}\n\nSend a message to go on.")
                # A stop that was meant for the failed turn must not end the chat.
                self.person.check()
                self.person.take_stop()
        return answer

    def work(self) -> str | None:
        """Take what the person has sent through to an answer. None if they stop it first."""
        self._history.begin_task()
        cut_off, bad_replies, turns = "", 0, 0
        while True:
            self.person.check()
            if self._hear():
                cut_off, turns = "", 0
            if self.person.take_stop():
                self._history.remark("The user stopped you here.")
                self.person.show("notice", "Stopped.")
                return None
            if turns == self._max_turns:
                raise Unfinished(f"The model has no answer after {turns} turns (--max-turns).")
            reply, turns = self._ask(), turns + 1
            flaw = _flaw_of(reply)
            if reply["text"].strip() and not flaw:
                self.person.show("assistant", reply["text"])
            if reply["stop"] == "refusal":
                raise Unfinished("The model declined to answer.")
            self._history.add_reply(reply)
            if flaw:
                cut_off, is_sound = "", False
                self.person.show("notice", f"A reply was discarded: {flaw}.")
                self._history.remark(f"Your reply was discarded, and nothing ran: {flaw}. {_REDO}")
            elif reply["stop"] == "pause":
                is_sound = True
            elif reply["tool_calls"]:
                cut_off, is_sound = "", self._run_cells(reply)
            elif reply["stop"] == "length":
                cut_off, is_sound = cut_off + reply["text"], False
                self._history.remark("Your reply was cut off. Go on from where it ended, briefly.")
            elif is_sound := bool(reply["text"].strip()):
                self.person.check()
                if not self.person.unread:
                    self.person.take_stop()
                    return f"{cut_off}{reply['text']}"
            else:
                self._history.remark("Your reply was empty. Run a cell, or give your answer.")
            bad_replies = 0 if is_sound else bad_replies + 1
            if bad_replies > MOST_BAD_REPLIES:
                raise Unfinished(
                    f"The model's last {bad_replies} replies were empty, cut off or malformed. "
                    "Check that it supports tool calls, or try another."
                )

    def _hear(self) -> bool:
        texts = self.person.take_unread()
        for text in texts:
            self._history.add_request(text)
        return bool(texts)

    def _ask(self) -> Object:
        self.person.status("Thinking")
        history, overflows = self._history, 0
        if history.fit():
            self.person.show("notice", "Shortened the history to fit the model's context.")
        while True:
            try:
                reply: Object = llm.chat(
                    history.messages,
                    system=self._system,
                    tools=[briefing.TOOL],
                    stream=True,
                    **self._model,
                )
                return reply
            except llm.LlmError as error:
                overflows += error.kind == "overflow"
                if error.kind == "overflow" and overflows <= MOST_OVERFLOWS and history.shrink():
                    self.person.show("notice", "The context overflowed; shortened the history.")
                elif error.kind == "rejected" and not error.is_final and history.drop_images():
                    self.person.show("notice", "The request was refused; trying without images.")
                else:
                    raise

    def _run_cells(self, reply: Object) -> bool:
        """Give every call a result, run or not. Returns whether any was well formed."""
        calls, is_sound = reply["tool_calls"], False
        for call in calls:
            flaw = briefing.flaw_of(call, reply["stop"] == "length" and call is calls[-1])
            is_sound |= not flaw
            self.person.check()
            if flaw:
                self.person.show("notice", f"A call was not run: {flaw}")
                self._history.add_result(call, [f"Not run: {flaw}"], ok=False)
            elif self.person.has_interrupted:
                self._history.add_result(call, ["Not run: the user interrupted."], ok=False)
            else:
                code = call["arguments"]["code"]
                self.person.status(briefing.preview(code))
                ok, content = self._workbench.run(code, self._history.result_room)
                self._history.add_result(call, content, ok=ok)
        return is_sound


def _flaw_of(reply: Object) -> str | None:
    """Why a reply is neither an answer nor a step towards one."""
    if reply["stop"] in ("end", "length") and not reply["tool_calls"]:
        return "it has a tool call written as text" if holds_a_call(reply["text"]) else None
    return reply.get("flaw")


def main(args: Object) -> str | None:
    task, is_interactive = args.get("task"), args.get("interactive")
    if not isinstance(args.get("model"), str):
        raise ValueError('args needs a model, such as {"model": "ollama:qwen3"}')
    if not (isinstance(task, str) and task.strip()) and (task or not is_interactive):
        raise ValueError("args needs a task, as text")
    for name in ("max_turns", "context"):
        if type(limit := args.get(name, 1)) is not int or limit < 1:
            raise ValueError(f"{name} is a whole number above 0")
    agent = Agent(args)
    if task:
        agent.person.says(task)
    answer = agent.converse() if is_interactive else agent.work()
    agent.person.status("")
    return answer
