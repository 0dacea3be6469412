"""All that a front end may do: list, read, decide, start and watch.

    with Client() as client:
        for hold in client.holds.pending():
            client.holds.decide(hold, Approve())

Each subject is a module, imported when it is first used, so that a command loads only its own.
"""

import sqlite3
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from anyruntime.client.subject import Connection
from anyruntime.model.record import Via
from anyruntime.places import Places

if TYPE_CHECKING:
    from anyruntime.client.accounts import OAuthAccounts
    from anyruntime.client.agent_config import AgentConfig
    from anyruntime.client.catalogs import ServiceCatalogs
    from anyruntime.client.history import History
    from anyruntime.client.holds import Holds
    from anyruntime.client.machine import Machine
    from anyruntime.client.mcp import McpServers
    from anyruntime.client.models import Models
    from anyruntime.client.plans import Plans
    from anyruntime.client.policy import PolicyFile
    from anyruntime.client.runs import Runs
    from anyruntime.client.secrets import Secrets
    from anyruntime.client.settings import Settings
    from anyruntime.client.starts import Starts
    from anyruntime.client.traces import Traces
    from anyruntime.client.wrap import WrappedAgents
    from anyruntime.client.writes import Writes

StoreError = sqlite3.Error
StoreUnavailable = sqlite3.OperationalError
"""The store is locked, full or read-only. Nothing was changed, and trying again may work."""


class Client:
    """The door to one home. It belongs to one thread: another makes `Client(client.places)`."""

    def __init__(self, home: Places | str | Path | None = None, via: Via = "api") -> None:
        self.places = home if isinstance(home, Places) else Places.find(home)
        self._connection = Connection(self.places, via)

    def decide_via(self, via: Via) -> None:
        """What the record is to say of where this client's decisions were made."""
        self._connection.via = via

    def wait_at_most(self, seconds: float) -> None:
        """For a locked store, before raising StoreUnavailable."""
        self._connection.store.wait_at_most(seconds)

    def revision(self) -> object:
        """Differs from the last one if anyone has written to the store since. Cheap to poll."""
        store = self._connection.store
        return store.data_version(), store.connection.total_changes

    @cached_property
    def runs(self) -> "Runs":
        from anyruntime.client.runs import Runs

        return Runs(self._connection)

    @cached_property
    def starts(self) -> "Starts":
        from anyruntime.client.starts import Starts

        return Starts(self._connection)

    @cached_property
    def holds(self) -> "Holds":
        from anyruntime.client.holds import Holds

        return Holds(self._connection)

    @cached_property
    def plans(self) -> "Plans":
        from anyruntime.client.plans import Plans

        return Plans(self._connection)

    @cached_property
    def traces(self) -> "Traces":
        from anyruntime.client.traces import Traces

        return Traces(self._connection)

    @cached_property
    def history(self) -> "History":
        from anyruntime.client.history import History

        return History(self._connection)

    @cached_property
    def policy(self) -> "PolicyFile":
        from anyruntime.client.policy import PolicyFile

        return PolicyFile(self._connection)

    @cached_property
    def catalogs(self) -> "ServiceCatalogs":
        from anyruntime.client.catalogs import ServiceCatalogs

        return ServiceCatalogs(self._connection)

    @cached_property
    def secrets(self) -> "Secrets":
        from anyruntime.client.secrets import Secrets

        return Secrets(self._connection)

    @cached_property
    def accounts(self) -> "OAuthAccounts":
        from anyruntime.client.accounts import OAuthAccounts

        return OAuthAccounts(self._connection)

    @cached_property
    def mcp(self) -> "McpServers":
        from anyruntime.client.mcp import McpServers

        return McpServers(self._connection)

    @cached_property
    def models(self) -> "Models":
        from anyruntime.client.models import Models

        return Models(self._connection)

    @cached_property
    def agent_config(self) -> "AgentConfig":
        from anyruntime.client.agent_config import AgentConfig

        return AgentConfig(self._connection)

    @cached_property
    def settings(self) -> "Settings":
        from anyruntime.client.settings import Settings

        return Settings(self._connection)

    @cached_property
    def machine(self) -> "Machine":
        from anyruntime.client.machine import Machine

        return Machine(self._connection)

    @cached_property
    def wrap(self) -> "WrappedAgents":
        from anyruntime.client.wrap import WrappedAgents

        return WrappedAgents(self._connection)

    @cached_property
    def writes(self) -> "Writes":
        from anyruntime.client.writes import Writes

        return Writes(self._connection)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
