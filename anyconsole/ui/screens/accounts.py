"""OAuth accounts: list, connect and revoke. Each keyring call runs off the UI's thread."""

from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Vertical

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.prompting import ConsentCard
from anyconsole.ui.screens.deciding import Deciding
from anyconsole.ui.widgets.base import caption
from anyconsole.ui.widgets.window import Listed, Window
from anyruntime.auth.accounts import Account, Accounts
from anyruntime.auth.providers import OAuthError
from anyruntime.store.database import Store

if TYPE_CHECKING:
    from anyruntime.auth.consent import ConsentPrompt

_MARKS = {"connected": "ok", "expired": "parked", "unknown": "crashed"}


class AccountList(Window[Account]):
    empty_text = ("Asking the keyring…",)

    def draw(self, item: Account, width: int) -> Pieces:
        palette = self.palette
        mark, style = (
            palette.status(_MARKS[item.state]) if item.state in _MARKS else ("·", palette.faint)
        )
        name = [(item.provider, palette.strong), (f" {item.name or ''}", palette.accent)]
        return [
            *drawing.fit(name, 22),
            *drawing.fit([(f"{mark} {item.state}", style)], 17),
            (f"{item.identity} " if item.identity else "", palette.plain),
            (item.problem or " ".join(item.scopes), palette.faint),
        ]


class AccountsScreen(Deciding):
    KIND = "accounts"

    def __init__(self) -> None:
        super().__init__()
        self.main = self.list = AccountList()
        self._pane = Vertical(self.list, self.card, id="list-pane")
        self._accounts = Accounts(self.console.places, self.console.config)

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def on_mount(self) -> None:
        caption(self._pane, "Accounts", "tokens are in your keyring")
        self._list_again()

    def on_unmount(self) -> None:
        if self.prompting:
            self.prompting.cancel()

    def heading(self) -> tuple[Pieces, Pieces]:
        return [], []

    def _list_again(self) -> None:
        self.console.in_background(lambda store: self._accounts.listing(), self._show)

    def _show(self, accounts: list[Account]) -> None:
        self.list.source = Listed(accounts, key=lambda account: account.ref)
        self.list.reload()

    def fit_card(self) -> None:
        width, height = self._pane.size
        if self.card.display and height:
            self.card.fit(width, height - 3)

    def offers(self, action: str) -> bool:
        account = self.list.selected
        if action in ("connect", "add_account"):
            return account is not None and not self.prompting
        if action == "revoke":
            return account is not None and account.state != "not connected"
        return super().offers(action)

    def action_connect(self) -> None:
        if account := self.list.selected:
            self._begin(account.provider, account.name)

    def action_add_account(self) -> None:
        if account := self.list.selected:
            begin = partial(self._begin, account.provider)
            self.ask(f"A name for this {account.provider} account, such as work", begin)

    def _begin(self, provider: str, name: str | None, client_id: str | None = None) -> None:
        def begin(store: Store) -> "ConsentPrompt | None":
            try:
                return self._accounts.begin(provider, name or None, client_id=client_id)
            except OAuthError as error:
                if client_id is not None or "--client-id" not in str(error):
                    raise
                return None

        def attend(prompt: "ConsentPrompt | None") -> None:
            if prompt is None:
                question = f"The ID of the OAuth client that you registered with {provider}"
                self.ask(question, lambda typed: self._begin(provider, name, typed.strip()))
            elif not self.is_attached:
                prompt.cancel()
            else:
                self.show_prompt(ConsentCard(self.console, prompt))
                self.console.in_background(partial(self._wait, prompt))

        self.console.in_background(begin, attend)

    def _wait(self, prompt: "ConsentPrompt", store: Store) -> None:
        try:
            prompt.wait()
            self.console.say(f"Connected {prompt.provider}.")
        finally:
            self.call_later(self.show_prompt, None)
            self.call_later(self._list_again)

    def action_revoke(self) -> None:
        if (account := self.list.selected) is None:
            return

        def report(revoked: bool | None) -> None:
            unconfirmed = "Forgotten here. The provider did not confirm, so revoke it there too."
            self.console.say("Revoked and forgotten." if revoked else unconfirmed)
            self._list_again()

        def revoke(answer: str) -> None:
            if answer.strip().lower() == "yes":
                self.console.in_background(
                    lambda store: self._accounts.disconnect(account.provider, account.name), report
                )

        self.ask(f"Type yes to revoke {account.provider} {account.name or ''}", revoke)
