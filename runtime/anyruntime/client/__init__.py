"""All that a front end may do: list, read, decide, start and watch.

    with Client() as client:
        for hold in client.holds.pending():
            client.holds.decide(hold, Approve())

Each subject is a module, imported when it is first used, so that a command loads only its own.
"""

import sqlite3
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from anyruntime.client.subject import LazyStore, Subject
from anyruntime.model.record import Via
from anyruntime.places import Places

if TYPE_CHECKING:
    from anyruntime.client.accounts import OAuthAccounts
    from anyruntime.client.agent_config import AgentConfig
    from anyruntime.client.catalogs import ServiceCatalogs
    from anyruntime.client.clues import CardClues
    from anyruntime.client.history import RunArchive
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


S = TypeVar("S", bound=Subject)


class _OnFirstUse(Generic[S]):
    """An attribute that imports the module of its own name, and makes its subject, when read."""

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, client: "Client", owner: type) -> S:
        if client is None:  # As help() and mocks read it.
            return self
        kind: type[S] = getattr(import_module(f"{__name__}.{self._name}"), self._subject)
        subject = vars(client)[self._name] = kind(client._connection)
        return subject


class Client:
    """The door to one home. It belongs to one thread: another makes `Client(client.places)`."""

    runs: "_OnFirstUse[Runs]" = _OnFirstUse("Runs")
    starts: "_OnFirstUse[Starts]" = _OnFirstUse("Starts")
    holds: "_OnFirstUse[Holds]" = _OnFirstUse("Holds")
    clues: "_OnFirstUse[CardClues]" = _OnFirstUse("CardClues")
    plans: "_OnFirstUse[Plans]" = _OnFirstUse("Plans")
    traces: "_OnFirstUse[Traces]" = _OnFirstUse("Traces")
    history: "_OnFirstUse[RunArchive]" = _OnFirstUse("RunArchive")
    policy: "_OnFirstUse[PolicyFile]" = _OnFirstUse("PolicyFile")
    catalogs: "_OnFirstUse[ServiceCatalogs]" = _OnFirstUse("ServiceCatalogs")
    secrets: "_OnFirstUse[Secrets]" = _OnFirstUse("Secrets")
    accounts: "_OnFirstUse[OAuthAccounts]" = _OnFirstUse("OAuthAccounts")
    mcp: "_OnFirstUse[McpServers]" = _OnFirstUse("McpServers")
    models: "_OnFirstUse[Models]" = _OnFirstUse("Models")
    agent_config: "_OnFirstUse[AgentConfig]" = _OnFirstUse("AgentConfig")
    settings: "_OnFirstUse[Settings]" = _OnFirstUse("Settings")
    machine: "_OnFirstUse[Machine]" = _OnFirstUse("Machine")
    wrap: "_OnFirstUse[WrappedAgents]" = _OnFirstUse("WrappedAgents")
    writes: "_OnFirstUse[Writes]" = _OnFirstUse("Writes")

    def __init__(self, home: Places | str | Path | None = None, via: Via = "api") -> None:
        self.places = home if isinstance(home, Places) else Places.find(home)
        self._connection = LazyStore(self.places, via)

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

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
