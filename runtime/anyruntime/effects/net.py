"""`net.connect`: a sandboxed command's connection that is not HTTP, to an address that was lent."""

from typing import NoReturn

import msgspec
from msgspec.structs import replace

from anyruntime.call import Effect
from anyruntime.effects import declared
from anyruntime.environment import Environment
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Facts, Flag
from anyruntime.model.values import Object

_UNSEEN = (
    "anyconsole cannot see inside this connection, and records only that it was made. "
    "Approving also lets this run connect there again."
)


class Destination(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of `net.connect`."""

    host: str
    port: int


@declared
class NetConnect(Effect[Destination]):
    name = "net.connect"
    payload = Destination
    mutates = True
    mockable = False
    wording = "Connect to {host}:{port}"
    flags = ("host", "port")
    private_as = "a connection"

    def describe(self, environment: Environment, payload: Destination) -> Facts:
        if not environment.options.sandbox:
            raise EffectError("unavailable", "the cage has no sockets; run this with --sandbox")
        flags = {"host": Flag(payload.host), "port": Flag(payload.port)}
        return replace(self.facts, flags=flags, target=self.flags, warnings=(_UNSEEN,))

    def check_edit(self, original: Object, edited: Object) -> NoReturn:
        raise EffectError("ValueError", "a connection cannot be edited; approve or deny it")
