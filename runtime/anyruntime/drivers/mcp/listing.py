"""Knowing a tool's definition before its call is judged, whether or not the client asked."""

import secrets
from functools import partial
from typing import Any

from anyruntime.drivers.mcp.ends import ServerEnd
from anyruntime.drivers.switchboard import Switchboard, Work
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.messages import Id, Message
from anyruntime.environment import Environment
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.values import Object

_PATIENCE_SECONDS = 30


class Listing:
    """Reads the lists that pass by. Where they do not tell, it asks the server itself."""

    def __init__(self, environment: Environment, server: ServerEnd, board: Switchboard) -> None:
        self._environment, self._server, self._board = environment, server, board
        self._current: set[str] = set()
        """The tools that were listed since the server last said that its list had changed."""
        self._is_whole = False
        self._waiting: list[Work] = []
        self.request_id: Id | None = None
        self._pages: list[list[Any]] = []
        self._meta: Object = {}

    def when_known(self, request: Message, work: Work) -> None:
        """Calls keep their order."""
        name = request.params.get("name")
        is_known = self._is_whole or not isinstance(name, str) or name in self._current
        fields = request.meta.items() if request.version else ()
        self._meta = {k: v for k, v in fields if k.startswith(messages.RESERVED_META)}
        if is_known and not self._waiting:
            work()
            return
        self._waiting.append(work)
        if self.request_id is None:
            self._ask({})

    def changed(self) -> None:
        self._current, self._is_whole = set(), False
        # An approval is for the definition that its card showed.
        if self._board.held_count and self.request_id is None:
            self._ask({})

    def passed_by(self, request: Message, response: Message) -> None:
        if isinstance(tools := response.result.get("tools"), list):
            is_whole = not (request.params.get("cursor") or response.result.get("nextCursor"))
            self._note(tools, is_whole)

    def answered(self, response: Message | None) -> None:
        """To our own request. Where the list cannot be had, what is not on it is a write."""
        page = response.result if response else {}
        self._pages.append(page["tools"] if isinstance(page.get("tools"), list) else [])
        if page.get("nextCursor") and len(self._pages) < limits.MCP_PAGES:
            self._ask({"cursor": page["nextCursor"]})
        else:
            self._conclude(will_ask_again=response is None)

    def _ask(self, params: Object) -> None:
        self.request_id = id = f"anyconsole-{secrets.token_hex(8)}"
        params = params | ({"_meta": self._meta} if self._meta else {})
        self._board.later(_PATIENCE_SECONDS, partial(self._give_up, id))
        try:
            self._server.send(Message.of(id=id, method="tools/list", params=params))
        except EffectError:
            self.answered(None)

    def _give_up(self, id: Id) -> None:
        if self.request_id == id:
            self._conclude(will_ask_again=False)

    def _conclude(self, *, will_ask_again: bool) -> None:
        pages, self._pages, self.request_id = self._pages, [], None
        self._note([tool for page in pages for tool in page], is_whole=True)
        self._is_whole = not will_ask_again
        while self._waiting:
            self._waiting.pop(0)()

    def _note(self, tools: list[Any], is_whole: bool) -> None:
        environment, server = self._environment, self._server.access.name
        tools = environment.scrubber.value(tools)
        names = environment.mcp_tools.note(server, tools, is_whole=is_whole)
        self._current.update(names)
        self._is_whole = self._is_whole or is_whole
