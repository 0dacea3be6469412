"""OAuth accounts: listing, connecting and revoking."""

import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from anyruntime.auth import keys
from anyruntime.auth.accounts import Account, Accounts
from anyruntime.auth.providers import OAuthError, account_called
from anyruntime.client.subject import Subject
from anyruntime.model.errors import UsageError

if TYPE_CHECKING:
    from anyruntime.auth.consent import ConsentPrompt

__all__ = ["Account", "ClientIdNeeded", "ConsentPrompt", "OAuthAccounts"]

_POLL_SECONDS = 0.05


class ClientIdNeeded(UsageError):
    """The provider needs the ID of an OAuth client that the user has registered there."""


class OAuthAccounts(Subject):
    """The user's grants. Every verb blocks on the keyring."""

    def _accounts(self) -> Accounts:
        return Accounts(self._places, self._load_config())

    def listing(self) -> list[Account]:
        """Every account, and one `not connected` entry for each provider that has none."""
        return self._accounts().listing()

    def begin_consent(
        self,
        provider: str,
        name: str | None = None,
        *,
        scopes: Iterable[str] | None = None,
        client_id: str | None = None,
        client_secret: str | None = None,
    ) -> "ConsentPrompt":
        """Follow with the prompt's `wait` or `cancel`, or with `finish_in_terminal`."""
        secret = None if client_secret is None else keys.clean_value(client_secret)
        provider, name = account_called(self._load_config(), provider, name)
        try:
            return self._accounts().begin(
                provider, name, scopes=scopes, client_id=client_id, client_secret=secret
            )
        except OAuthError as error:
            if "--client-id" in str(error):
                raise ClientIdNeeded(str(error)) from error
            raise

    def finish_in_terminal(self, prompt: "ConsentPrompt", tell: Callable[[str], None]) -> Account:
        """Say where to go, and wait for the browser or for an address pasted on stdin."""
        from anyruntime.auth.consent import Dialogue

        dialogue = Dialogue(prompt, tell)
        while not dialogue.poll():
            time.sleep(_POLL_SECONDS)
        prompt.wait()
        return self._accounts().status(prompt.provider, prompt.account)

    def disconnect(self, provider: str, name: str | None = None) -> bool | None:
        """Whether the provider confirmed the revocation; None if nothing was connected."""
        return self._accounts().disconnect(*account_called(self._load_config(), provider, name))
