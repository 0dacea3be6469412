"""Cards that ask for a key or for consent. What is typed goes to its run, never to the store."""

import time
from typing import TYPE_CHECKING

from anyconsole.display import displayable
from anyconsole.ui.screens.address import AddressScreen
from anyconsole.views.cards import Card, Line, Tone, text_lines
from anyruntime.client import control
from anyruntime.model.holds import Hold
from anyruntime.store.database import Store
from anyruntime.store.runs import get_run, options_of

if TYPE_CHECKING:
    from anyconsole.ui.app import ConsoleApp
    from anyruntime.auth.consent import ConsentPrompt
    from anyruntime.auth.keys import SecretPrompt

_MEMORY_ONLY = "Kept in memory, for this run only."


class Prompting:
    wants_field = False
    """Whether the card's field should open by itself."""
    is_secret = True
    placeholder = ""

    def __init__(self, console: "ConsoleApp") -> None:
        self.console = console

    def card(self) -> Card:
        raise NotImplementedError

    def choices(self) -> dict[str, str]:
        """Key ids, with the word for each. Only these have their methods called."""
        raise NotImplementedError

    def submit(self, text: str) -> None: ...
    def accept(self) -> None: ...
    def cancel(self) -> None: ...
    def edit(self) -> None: ...
    def open_browser(self) -> None: ...
    def copy_url(self) -> None: ...


def _line(label: str, text: object, tone: Tone = "plain") -> list[Line]:
    return text_lines(label, displayable(str(text)), tone)


class KeyCard(Prompting):
    wants_field = True

    def __init__(self, console: "ConsoleApp", hold: Hold, prompt: "SecretPrompt | None") -> None:
        super().__init__(console)
        self._hold, self._prompt = hold, prompt
        self._shown = hold.question.facts.preview
        self._hosts: list[str] = self._shown["hosts"]
        self._ask_for_key()

    def _ask_for_key(self) -> None:
        self.is_secret, self.placeholder = True, "Paste the key. It is not shown."

    def edit(self) -> None:
        self.is_secret, self.placeholder = False, "The hosts that may receive it, as host[:port]"
        self.wants_field = True

    def card(self) -> Card:
        prompt, note = self._prompt, self._hold.question.note
        lines = _line("ref", self._shown["ref"]) + _line(
            "goes to", ", ".join(self._hosts), "strong"
        )
        if not self._shown["hostsAreBound"]:
            lines += _line("note", "Saving the key binds it to these hosts. Check them.", "warning")
        lines += _line("note", note, "warning") if note else []
        if prompt and prompt.keyring_problem:
            lines += _line("keyring", f"{prompt.keyring_problem} {_MEMORY_ONLY}", "warning")
        else:
            lines += _line("kept", "In your keyring. The program never sees it.", "faint")
        return Card(displayable(f"Key needed · {self._shown['label']}"), lines)

    def choices(self) -> dict[str, str]:
        hosts = {} if self._shown["hostsAreBound"] else {"edit": "change hosts"}
        return {"type_secret": "type the key", **hosts, "deny": "go on without"}

    def submit(self, text: str) -> None:
        if not self.is_secret:
            from anyruntime.auth.refs import clean_hosts

            self._ask_for_key()
            self._hosts = clean_hosts(text.replace(",", " ").split()) or self._hosts
            self.wants_field = True
            return

        def save(store: Store) -> None:
            if self._prompt:
                self._prompt.submit(text, self._hosts)
            else:
                from anyruntime.effects.prompts import supply_secret

                supply_secret(store, self._hold, text, self._hosts)

        self.console.in_background(save, lambda _: self.console.go_on_with(self._hold.run))


class ConsentCard(Prompting):
    placeholder = "The address that the browser ended on"

    def __init__(
        self, console: "ConsoleApp", prompt: "ConsentPrompt", is_demo: bool = False
    ) -> None:
        super().__init__(console)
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

            self.console.in_background(lambda store: visit(url))

    def submit(self, text: str) -> None:
        self.prompt.paste(text)

    def cancel(self) -> None:
        self.prompt.cancel()

    def open_browser(self) -> None:
        self.prompt.open_browser()

    def copy_url(self) -> None:
        self.console.copy_to_clipboard(self.prompt.url or "")
        self.console.push_screen(AddressScreen(self.prompt.url or ""))


class ConsentElsewhere(Prompting):
    """The URL is known only to the process that owns the run."""

    def __init__(self, console: "ConsoleApp", hold: Hold) -> None:
        super().__init__(console)
        self._hold = hold

    def card(self) -> Card:
        shown, is_live = self._hold.question.facts.preview, self._is_live
        where = (
            "Give it in the terminal that runs this." if is_live else "Resuming asks for it again."
        )
        lines = _line("scopes", " ".join(shown["scopes"]), "strong") + _line(
            "note", where, "warning"
        )
        return Card(displayable(f"Consent · {shown['provider']}"), lines)

    @property
    def _is_live(self) -> bool:
        return get_run(self.console.store, self._hold.run).is_live

    def choices(self) -> dict[str, str]:
        return {"deny": "cancel"} if self._is_live else {"approve": "resume"}

    def accept(self) -> None:
        control.approve(self.console.store, self._hold)
        self.console.go_on_with(self._hold.run)


def prompting_for(console: "ConsoleApp", hold: Hold) -> Prompting | None:
    prompt = console.host.prompt(hold.run, hold.id)
    if hold.question.reason == "secret":
        return KeyCard(console, hold, prompt)
    if hold.question.reason != "consent":
        return None
    if prompt is None:
        return ConsentElsewhere(console, hold)
    options = options_of(console.store, get_run(console.store, hold.run))
    return ConsentCard(console, prompt, bool(options and options.demo))
