"""OAuth accounts: list, connect and revoke. Each keyring call runs off the UI's thread."""

from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Vertical

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.parts.hold_keys import HoldKeys
from anyconsole.ui.parts.prompt_cards import ConsentCard
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import caption
from anyconsole.ui.widgets.window import Listed, Window
from anyruntime.client import Client
from anyruntime.client.accounts import Account, ClientIdNeeded

if TYPE_CHECKING:
    from anyruntime.client.accounts import ConsentPrompt

_MARKS = {"connected": "ok", "expired": "parked", "unknown": "crashed"}


class AccountList(Window[Account]):
    """One line for each account, or for a provider that has none."""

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


class AccountsScreen(Page):
    """The list of accounts, with a card while one is being connected."""

    KIND = "accounts"

    def __init__(self, session: ConsoleSession) -> None:
        self.list = AccountList()
        super().__init__(session, self.list)
        self.hold_keys = HoldKeys(session, self.list, self._fit_card)
        self.parts, self.card = [self.hold_keys], self.hold_keys.card
        self._pane = Vertical(self.list, self.card, id="list-pane")

    def compose_body(self) -> ComposeResult:
        yield self._pane

    def on_mount(self) -> None:
        caption(self._pane, "Accounts", "tokens are in your keyring")
        self._list_again()

    def on_unmount(self) -> None:
        if self.hold_keys.prompt:
            self.hold_keys.prompt.cancel()

    def _list_again(self) -> None:
        self.session.in_background(lambda client: client.accounts.listing(), self._show)

    def _show(self, accounts: list[Account]) -> None:
        self.list.source = Listed(accounts, key=lambda account: account.ref)
        self.list.reload()

    def _fit_card(self) -> None:
        width, height = self._pane.size
        if self.card.display and height:
            self.card.fit(width, height - 3)

    def offers(self, key_id: str) -> bool:
        account = self.list.selected
        if key_id in ("connect", "add_account"):
            return account is not None and not self.hold_keys.prompt
        if key_id == "revoke":
            return account is not None and account.state != "not connected"
        return super().offers(key_id)

    def action_connect(self) -> None:
        if account := self.list.selected:
            self._begin(account.provider, account.name)

    def action_add_account(self) -> None:
        if account := self.list.selected:
            begin = partial(self._begin, account.provider)
            self.line.ask(f"A name for this {account.provider} account, such as work", begin)

    def _begin(self, provider: str, name: str | None, client_id: str | None = None) -> None:
        def begin(client: Client) -> "ConsentPrompt | None":
            try:
                return client.accounts.begin_consent(provider, name or None, client_id=client_id)
            except ClientIdNeeded:
                if client_id is not None:
                    raise
                return None

        def show(prompt: "ConsentPrompt | None") -> None:
            if prompt is None:
                question = f"The ID of the OAuth client that you registered with {provider}"
                self.line.ask(question, lambda typed: self._begin(provider, name, typed.strip()))
            elif not self.is_attached:
                prompt.cancel()
            else:
                self.hold_keys.show_prompt(ConsentCard(self.session, prompt))
                self.session.in_background(
                    lambda _: prompt.wait(),
                    lambda _: self.session.say(f"Connected {prompt.provider}."),
                    finally_=self._consent_ended,
                )

        self.session.in_background(begin, show)

    def _consent_ended(self) -> None:
        if self.is_attached:
            self.hold_keys.show_prompt(None)
            self._list_again()

    def action_revoke(self) -> None:
        if (account := self.list.selected) is None:
            return

        def report(revoked: bool | None) -> None:
            unconfirmed = "Forgotten here. The provider did not confirm, so revoke it there too."
            self.session.say("Revoked and forgotten." if revoked else unconfirmed)
            self._list_again()

        def revoke(answer: str) -> None:
            if answer.strip().lower() == "yes":
                self.session.in_background(
                    lambda client: client.accounts.disconnect(account.provider, account.name),
                    report,
                )

        self.line.ask(f"Type yes to revoke {account.provider} {account.name or ''}", revoke)
