"""Cards that ask for a key or for consent. What is typed goes to its run, never to the store."""

import time
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.style import Style
from textual.widgets import Static

from anyconsole.display import displayable
from anyconsole.ui.messages import (
    Copy,
    OpenDialog,
    RunAnswered,
)
from anyconsole.ui.session import ConsoleSession
from anyconsole.views.cards import Card, Line, Tone, describe_hold, text_lines
from anyruntime.client import Client
from anyruntime.client.holds import Approve
from anyruntime.model.facts import ConsentWanted, KeyForHost, KeyWanted
from anyruntime.model.holds import Hold

_ADVICE = (
    "Copied, if your terminal allows that. Otherwise click it, or hold Shift and select it; "
    "a browser drops the line breaks. Esc goes back."
)

if TYPE_CHECKING:
    from anyruntime.client.accounts import ConsentPrompt
    from anyruntime.client.secrets import SecretPrompt

_MEMORY_ONLY = "Kept in memory, for this run only."


class ConsentUrlDialog(ModalScreen[None]):
    """The URL, to click or to select."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q", "dismiss")]

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = displayable(url)

    def compose(self) -> ComposeResult:
        yield Static(Content(self._url).stylize(Style(link=self._url)))
        yield Static(Content(_ADVICE), classes="advice")


class PromptCard:
    """A card that asks for something other than a judgment."""

    expects_paste = False
    is_secret = True
    placeholder = ""

    def __init__(self, session: ConsoleSession) -> None:
        self.session = session

    def card(self) -> Card:
        raise NotImplementedError

    def choices(self) -> dict[str, str]:
        """Key ids, with the word for each. Only these have their methods called."""
        raise NotImplementedError

    def submit(self, text: str) -> None: ...
    def accept(self) -> None: ...
    def accept_always(self) -> None: ...
    def cancel(self) -> None: ...
    def edit(self) -> None: ...
    def ask_for_secret(self) -> None: ...
    def open_browser(self) -> None: ...
    def copy_url(self) -> None: ...


def _line(label: str, text: object, tone: Tone = "plain") -> list[Line]:
    return text_lines(label, displayable(str(text)), tone)


class KeyCard(PromptCard):
    """Asks for an API key, and for the hosts that may receive it."""

    expects_paste = True

    def __init__(self, session: ConsoleSession, hold: Hold, wanted: KeyWanted) -> None:
        super().__init__(session)
        self._hold, self._wanted, self._hosts = hold, wanted, wanted.hosts
        self._prompt: SecretPrompt | None = session.own_runs.prompt(hold)
        self.ask_for_secret()

    def ask_for_secret(self) -> None:
        self.is_secret, self.placeholder = True, "Paste the key. It is not shown."

    def edit(self) -> None:
        self.is_secret, self.placeholder = False, "The hosts that may receive it, as host[:port]"

    def card(self) -> Card:
        prompt, note = self._prompt, self._hold.question.note
        lines = _line("ref", self._wanted.ref) + _line("goes to", ", ".join(self._hosts), "strong")
        if not self._wanted.hosts_are_bound:
            lines += _line("note", "Saving the key binds it to these hosts. Check them.", "warning")
        lines += _line("note", note, "warning") if note else []
        if prompt and prompt.keyring_problem:
            lines += _line("keyring", f"{prompt.keyring_problem} {_MEMORY_ONLY}", "warning")
        else:
            lines += _line("kept", "In your keyring. The program never sees it.", "faint")
        return Card(displayable(f"Key needed · {self._wanted.label}"), lines)

    def choices(self) -> dict[str, str]:
        hosts = {} if self._wanted.hosts_are_bound else {"edit": "change hosts"}
        return {"type_secret": "type or paste the key", **hosts, "deny": "go on without"}

    def submit(self, text: str) -> None:
        if not self.is_secret:
            from anyruntime.client.secrets import parse_hosts

            self.ask_for_secret()
            self._hosts = parse_hosts(text) or self._hosts
            return

        def save(client: Client) -> None:
            if self._prompt:
                self._prompt.submit(text, self._hosts)
            else:
                client.secrets.supply(self._hold, text, self._hosts)

        self.session.in_background(save, lambda _: self.session.post(RunAnswered(self._hold.run)))


class KeyHostCard(PromptCard):
    """Asks whether an unbound key may go to a host."""

    def __init__(self, session: ConsoleSession, hold: Hold) -> None:
        super().__init__(session)
        self._hold = hold

    def card(self) -> Card:
        return describe_hold(self._hold)

    def choices(self) -> dict[str, str]:
        return {"approve": "for this run", "allow_pattern": "always", "deny": "deny"}

    def accept(self) -> None:
        self.session.client.holds.decide(self._hold, Approve())
        self.session.post(RunAnswered(self._hold.run))

    def accept_always(self) -> None:
        self.session.client.secrets.allow_always(self._hold)
        self.session.post(RunAnswered(self._hold.run))


class ConsentCard(PromptCard):
    """Waits for OAuth consent in a browser."""

    placeholder = "The address that the browser ended on"

    def __init__(
        self, session: ConsoleSession, prompt: "ConsentPrompt", is_demo: bool = False
    ) -> None:
        super().__init__(session)
        self.prompt = prompt
        self._is_demo = is_demo

    def card(self) -> Card:
        prompt = self.prompt
        lines = _line("account", prompt.account) if prompt.account else []
        lines += _line("scopes", " ".join(prompt.scopes) or "none", "strong")
        if prompt.url is None or prompt.deadline is None:
            lines += _line("keyring", prompt.keyring_problem, "warning")
        else:
            minutes, seconds = divmod(max(0, int(prompt.deadline - time.time())), 60)
            kept = _MEMORY_ONLY if prompt.memory_only else "It goes to your keyring."
            waiting = f"for your browser, {minutes}:{seconds:02} left"
            lines += _line("token", f"Hidden from the program. {kept}", "faint")
            lines += _line(
                "waiting", "for the provider" if prompt.is_answered else waiting, "warning"
            )
            lines += _line("open", prompt.url)
        return Card(displayable(f"Consent · {prompt.provider}"), lines)

    def choices(self) -> dict[str, str]:
        if self.prompt.url is None:
            return {"approve": "keep the grant in memory, for this run only", "deny": "cancel"}
        shortcut = {"approve": "consent"} if self._is_demo else {}
        ways = {"open_browser": "browser", "copy_url": "copy URL", "type_secret": "paste redirect"}
        return {**shortcut, **ways, "deny": "cancel"}

    def accept(self) -> None:
        if (url := self.prompt.url) is None:
            self.prompt.accept_memory_only()
        elif self._is_demo:
            from anyconsole.demo.service import visit

            self.session.in_background(lambda _: visit(url))

    def submit(self, text: str) -> None:
        self.prompt.paste(text)

    def cancel(self) -> None:
        self.prompt.cancel()

    def open_browser(self) -> None:
        self.prompt.open_browser()

    def copy_url(self) -> None:
        self.session.post(Copy(self.prompt.url or ""))
        self.session.post(OpenDialog(ConsentUrlDialog(self.prompt.url or "")))


class ConsentElsewhere(PromptCard):
    """The URL is known only to the process that owns the run."""

    def __init__(self, session: ConsoleSession, hold: Hold, wanted: ConsentWanted) -> None:
        super().__init__(session)
        self._hold, self._wanted = hold, wanted

    def card(self) -> Card:
        wanted, is_live = self._wanted, self._is_live
        where = (
            "Give it in the terminal that runs this." if is_live else "Resuming asks for it again."
        )
        lines = _line("scopes", " ".join(wanted.scopes), "strong") + _line("note", where, "warning")
        return Card(displayable(f"Consent · {wanted.provider}"), lines)

    @property
    def _is_live(self) -> bool:
        return self.session.client.runs.get(self._hold.run).is_live

    def choices(self) -> dict[str, str]:
        return {"deny": "cancel"} if self._is_live else {"approve": "resume"}

    def accept(self) -> None:
        self.session.client.holds.decide(self._hold, Approve())
        self.session.post(RunAnswered(self._hold.run))


def prompt_card_for(session: ConsoleSession, hold: Hold) -> PromptCard | None:
    prompt = session.own_runs.prompt(hold)
    if isinstance(wanted := hold.question.facts.subject, KeyWanted):
        return KeyCard(session, hold, wanted)
    if isinstance(wanted, KeyForHost):
        return KeyHostCard(session, hold)
    if not isinstance(wanted, ConsentWanted):
        return None
    if prompt is None:
        return ConsentElsewhere(session, hold, wanted)
    runs = session.client.runs
    return ConsentCard(session, prompt, runs.is_demo(runs.get(hold.run)))
