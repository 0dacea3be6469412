"""From a hook's events to calls in the pipeline, and from their verdicts to the hook's answers."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.spans import Spans
from anyruntime.call import Call
from anyruntime.drivers.call_loop import Caller, CallLoop
from anyruntime.drivers.hooks.agent import CodingAgent
from anyruntime.drivers.hooks.events import AgentSpans, Event, Strand, read_event
from anyruntime.drivers.hooks.listener import Hook
from anyruntime.effects import find_effect
from anyruntime.effects.agent import AgentCall, facts_of_tool
from anyruntime.effects.agent.tools import ToolUse
from anyruntime.effects.fs.changes import record_diff
from anyruntime.effects.fs.entries import fingerprint
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.facts import FileAccess, ShellCommand
from anyruntime.model.values import Object, dumps

UNANSWERED_CALLS = 1000
_QUOTED_CHARACTERS = 4000
_EXIT_CODE = re.compile(r"Exit code (\d{1,3})\b\n?")
# Allowing one of these would answer it in the person's place.
_QUESTIONS = ("AskUserQuestion", "ExitPlanMode")


class _Use(Caller):
    """One use of a tool, from the hook before it to the hook after it."""

    def __init__(self, calls: "Calls", hook: Hook, event: Event, strand: Strand | None) -> None:
        self.event, self.strand = event, strand
        self.input: Object = event.tool_input
        """What may run: the agent's own input, or a person's edit of it."""
        self.is_let_through = False
        self.may_be_dropped = False
        """The agent has asked its own question about it, or has taken a new prompt since."""
        self.was_questioned = False
        self._calls, self._hook = calls, hook

    def ready(self, call: Call[Any]) -> None:
        output: Object = {}
        if call.edit is not None:
            self.input = output["updatedInput"] = call.sent["input"]
        # A read that merely passed here is left to the agent's own permissions.
        was_allowed = call.meta.approval and self.event.tool_name not in _QUESTIONS
        was_allowed = was_allowed and not self._calls.strays_unnamed(call)
        if output or (self._calls.agent.takes_allow and was_allowed):
            output["permissionDecision"] = "allow"
        self.is_let_through = self._hook.answer(output and _about(self.event, output))
        if not self.is_let_through:
            message = f"{call.facts.action} was not sent: the agent gave up on it"
            self._calls.finish(call, EffectError("withdrawn", message))

    def recorded(self, call: Call[Any]) -> None:
        if not self.is_let_through:
            why = call.error.message if call.error else "it was not run"
            reason = f"anyconsole: {why[:_QUOTED_CHARACTERS]}"
            output = {"permissionDecision": "deny", "permissionDecisionReason": reason}
            self._hook.answer(_about(self.event, output))


def _about(event: Event, output: Object) -> Object:
    return {"hookSpecificOutput": {"hookEventName": event.hook_event_name, **output}}


class Calls(CallLoop):
    """The tool calls of one agent. No event approves anything: only the gate's word does."""

    def __init__(self, pipeline: Pipeline, spans: Spans, agent: CodingAgent, greeting: str) -> None:
        super().__init__(pipeline)
        self.agent = agent
        self.outline = AgentSpans(spans)
        self.has_heard = False
        self._spans, self._greeting = spans, greeting
        self._environment = pipeline.context.environment
        self._uses: dict[Call[Any], _Use] = {}
        self._by_id: dict[str, Call[Any]] = {}
        self._settled: dict[str, bool] = {}
        """By id, whether a call that is on record was let through."""

    def hear(self, hook: Hook, data: bytes) -> None:
        try:
            event = read_event(data)
        except ValueError as error:
            why = f"a hook's event could not be read: {str(error)[:200]}"
            self._spans.print({"text": self._pipeline.scrubber.text(why)})
            hook.refuse(why)
            return
        self.has_heard = True
        if event.hook_event_name == "PreToolUse":
            self._before(hook, event)
        else:
            hook.answer(self._take_note(event))

    def _take_note(self, event: Event) -> Object | None:
        scrub = self._pipeline.scrubber.text
        match event.hook_event_name:
            case "SessionStart":
                return {"systemMessage": self._greeting}
            case "UserPromptSubmit" if not event.agent_id:
                for use in self._running(event).values():
                    use.may_be_dropped = True
                self.outline.begin_prompt(scrub(event.prompt))
            case "SubagentStart":
                self.outline.strand_of(event)
            case "PermissionRequest":
                return self._answer_question(event)
            case "PostToolUse" | "PostToolUseFailure":
                self._after(event)
            case "Stop" | "SubagentStop":
                for call in self._running(event):
                    self._close_unreported(call)
                reply = event.last_assistant_message
                self.outline.end(self.outline.strand_of(event), reply and scrub(reply))
        return None

    def _running(self, event: Event) -> dict[Call[Any], _Use]:
        """The calls that the event's agent was let through with, and has reported no result of."""
        return {
            call: use
            for call, use in self._uses.items()
            if use.is_let_through and use.event.agent_id == event.agent_id
        }

    def _close_unreported(self, call: Call[Any]) -> None:
        why = f"{self.agent.title} reported no result"
        if self._uses[call].was_questioned:
            title = self._pipeline.scrubber.text(self._pipeline.gate.title(call)[0])
            notice = f"{self.agent.title} itself asked first, and did not report that it ran"
            self._pipeline.front_end.notice(f"{notice}: {title}")
        if call.is_write and _is_as_it_was(call):
            self.finish(call, EffectError("tool_failed", f"{why}, and no file has changed"))
        else:
            self.withdraw(call, why)

    def _close_dropped_calls(self, event: Event) -> None:
        """No hook tells of a patch that failed, or of a call that the agent itself refused. While
        it is open, a person's edits count as the run's. An edit runs alone unless a command holds
        it, as do Claude Code's commands, so it is over when the agent's next call begins."""
        for call, use in self._running(event).items():
            subject = call.facts.subject if call.is_write else None
            if self.agent.name == "codex":
                is_alone = use.event.parent_tool_use_id not in self._by_id
                is_over = isinstance(subject, FileAccess) and is_alone
            else:
                is_over = isinstance(subject, FileAccess | ShellCommand) and use.may_be_dropped
            if is_over:
                self._close_unreported(call)

    def _new_call(self, event: Event, strand: Strand | None) -> Call[Any]:
        input = self._pipeline.scrubber.value(event.tool_input)
        use = ToolUse(self.agent.name, event.tool_name, input, event.cwd)
        use.by = strand.title if strand and event.agent_id else None
        use.masked, use.remote = input != event.tool_input, bool(event.tool_target_is_remote)
        call = self.new_call(find_effect(AgentCall.name), msgspec.to_builtins(use))
        call.facts = facts_of_tool(use)
        return call

    def _before(self, hook: Hook, event: Event) -> None:
        if earlier := self._by_id.get(event.tool_use_id):
            self.withdraw(earlier, "another call came with the same id")
        self._close_dropped_calls(event)
        if len(self._uses) >= UNANSWERED_CALLS:
            oldest = next(call for call, use in self._uses.items() if use.is_let_through)
            self.withdraw(oldest, f"{UNANSWERED_CALLS:,} later calls have begun")
        strand = self.outline.strand_of(event)
        call = self._by_id[event.tool_use_id] = self._new_call(event, strand)
        use = self._uses[call] = _Use(self, hook, event, strand)
        hook.when_gone = partial(self._give_up, call)
        # A hold names the spans that are open. Any other call needs them only for its record.
        if not self.outline.is_in(strand) and not self._would_pass(call):
            self.outline.enter(strand)
        self.submit(call, use)

    def _would_pass(self, call: Call[Any]) -> bool:
        with suppress(EffectError):
            self._pipeline.gate.check(call)
            return self._pipeline.gate.would_pass(call)
        return False

    def _give_up(self, call: Call[Any]) -> None:
        if self.is_held(call):
            self.withdraw(call, f"{self.agent.title} stopped waiting for it")

    def _answer_question(self, event: Event) -> Object | None:
        """Answer the agent's own question if we may. It is matched by tool and input."""
        asked = [
            call
            for call, use in self._uses.items()
            if use.is_let_through
            and use.event.tool_name == event.tool_name
            and _is_same(use.input, event.tool_input)
        ]
        if event.tool_name not in _QUESTIONS and any(map(self._was_meant, asked)):
            return _about(event, {"decision": {"behavior": "allow"}})
        for call in asked:
            self._uses[call].may_be_dropped = self._uses[call].was_questioned = True
        return None

    def strays_unnamed(self, call: Call[Any]) -> bool:
        """Whether it changes a file outside the workspace, by a rule that names no path."""
        path, approval = call.facts.binding.path, call.meta.approval
        is_by_rule = approval and approval.by != "user" and not self._environment.options.sandbox
        if not (path and call.is_write and is_by_rule):
            return False
        if Path(path).is_relative_to(self._environment.workspace.resolve()):
            return False
        rule = self._pipeline.gate.verdict_on(call.facts).rule
        return not (rule and "path" in rule.when)

    def _was_meant(self, call: Call[Any]) -> bool:
        """An agent that asks in spite of our allow is guarding something: a protected file, its
        sandbox, plan mode or an `ask` rule of its own. A rule on a kind of call does not lift that.
        """
        if call.meta.approval is None:
            return False
        # Out of Codex's own sandbox, a call is still in ours.
        if call.meta.approval.by == "user" or (call.facts.contained and self.agent.name == "codex"):
            return True
        rule = self._pipeline.gate.verdict_on(call.facts).rule
        return bool(rule and rule.decision == "allow" and rule.singles_out(call.facts))

    def _after(self, event: Event) -> None:
        call = self._by_id.get(event.tool_use_id)
        if call and (use := self._uses[call]).is_let_through:
            result = _result_of(event, call)
            if event.tool_name not in _QUESTIONS and not _is_same(use.input, event.tool_input):
                ran = dumps(event.tool_input)[:_QUOTED_CHARACTERS]
                message = f"another hook changed this call after the gate, and what ran was {ran}"
                result = EffectError("input_changed", message, uncertain=True)
                self._pipeline.front_end.notice(f"Another hook changed a {event.tool_name} call.")
            elif call.facts.diff is not None and not isinstance(result, EffectError):
                record_diff(call, self._pipeline.scrubber)
            self.finish(call, result)
            # Codex runs a patch in place of the command that holds it, and reports only the patch.
            outer = self._by_id.get(use.event.parent_tool_use_id or "")
            if outer and self._uses[outer].is_let_through:
                self.finish(outer, result)
            return
        was_let_through = self._settled.get(event.tool_use_id)
        # That a refused call has failed is no news.
        if was_let_through is None or not (was_let_through or event.error):
            self._ran_unasked(event)

    def _ran_unasked(self, event: Event) -> None:
        message = f"{self.agent.title} reports a {event.tool_name} call that never passed the gate"
        strand = self.outline.strand_of(event)
        call = self._new_call(event, strand)
        with suppress(EffectError):
            call.describe(self._environment)
        self.outline.enter(strand)
        self._pipeline.finish(call, EffectError("ungated", message, uncertain=True))
        self._pipeline.stop.request(Halt("error", "HooksInactive", f"{message}, so it was stopped"))

    def finish(self, call: Call[Any], result: Any = UNSET) -> None:
        if use := self._uses.pop(call, None):
            del self._by_id[use.event.tool_use_id]
            self._settled[use.event.tool_use_id] = use.is_let_through
            self.outline.enter(use.strand)
            if use.may_be_dropped and isinstance(result, EffectError) and call.is_watched:
                self._pipeline.context.history.doubt(call.position)
        super().finish(call, result)


def _is_same(allowed: Object, reported: Object) -> bool:
    """Codex adds a `description` to its question."""
    return allowed in (reported, {key: it for key, it in reported.items() if key != "description"})


def _result_of(event: Event, call: Call[Any]) -> Any:
    is_command = isinstance(call.facts.subject, ShellCommand)
    if event.hook_event_name == "PostToolUse":
        if is_command and call.payload.agent == "codex":
            return {"exit": event.exit_code, "stdout": event.tool_response}
        return event.tool_response
    error = event.error or "the tool failed"
    if is_command and not event.is_interrupt and (found := _EXIT_CODE.match(error)):
        return {"exit": int(found[1]), "stdout": error[found.end() :]}
    return EffectError("tool_failed", error, uncertain=call.is_write and not _is_as_it_was(call))


def _is_as_it_was(call: Call[Any]) -> bool:
    """Only a file can show that a tool which failed did nothing."""
    files = call.facts.binding.files or [call.facts.binding]
    with suppress(EffectError):
        return call.facts.parsed and all(
            it.path and fingerprint(Path(it.path)) == it.prior for it in files
        )
    return False
