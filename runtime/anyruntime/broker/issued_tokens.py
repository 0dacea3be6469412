"""Tokens that a server issues to the program itself. It needs them, and no record may show them.

A record has a stand-in for each. The store keeps the token apart, for a resume or a replay.
"""

import json
import re
from collections import deque
from typing import Any
from urllib.parse import unquote

from anyruntime.auth.misplaced import login_cookies
from anyruntime.auth.scrub import Scrubber
from anyruntime.auth.stand_ins import PREFIX, Found, StandIn, tag_of
from anyruntime.call import Call, Context
from anyruntime.model.values import dumps, loads
from anyruntime.store import runs

_REF, _COOKIE_REF = "issued", "cookie"
_TAG_DIGITS = 24
_STAND_IN = re.compile(rf"{PREFIX}({_REF}|{_COOKIE_REF})__[0-9a-f]{{{_TAG_DIGITS}}}__")
# In JSON or in a form, as OAuth answers, or under the bare name that registries and GitHub use.
_ISSUED = re.compile(
    r"""(?:(?<=")|(?<=&)|^)"""
    r"""(?:(?:(?:\w{0,20}(?:access|refresh|session|auth|bearer)|id|client)_?)?token"""
    r"""|\w{0,20}jwt)"""
    r"""(?:"\s*:\s*"|=)((?:[\w.~+/=%!*$|:-]|\\/){8,})(?=["&\s]|$)""",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"^([^=;\n]*=)([^;\n]{8,})(?=;.*httponly)", re.MULTILINE | re.IGNORECASE)
_LONGEST_ANSWER = 32_768
_MOST_KNOWN = 24
"""Each makes every search slower, and a program that gets more has done with the first."""


class IssuedTokens:
    """Takes a run's own tokens out of its records, and puts them back for the program."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._scrubber = Scrubber()
        self._known: deque[str] = deque()

    def hidden(self, call: Call[Any]) -> str:
        """Give the output to record for a call, and learn any token that it was issued."""
        if call.facts.request and not call.facts.is_model_call:
            self._learn_from(call.output, is_post=call.facts.request.method == "POST")
        if call.effect.is_source:
            return call.output_json
        output = self._scrubber.value(self._without_logins(call), self._cover)
        options, config = self._context.environment.options, self._context.environment.config
        # Nothing is served from such a record, so a secret that its caller has is just masked.
        if options.is_relayed or (options.sandbox and (options.env or config.env.allow)):
            output = self._context.scrubber.for_record.value(output)
        return call.output_json if output is call.output else dumps(output)

    def revealed(self, output_json: str) -> str:
        """Give a recorded output as the program got it, if this store has its tokens."""
        return _STAND_IN.sub(self._uncover, output_json) if PREFIX in output_json else output_json

    def revealed_in(self, output: Any) -> Any:
        return loads(self.revealed(text)) if PREFIX in (text := dumps(output)) else output

    def _without_logins(self, call: Call[Any]) -> Any:
        """Give the output less each cookie that is HttpOnly, or that echoes one of the request's.

        They are not sought elsewhere, since a cookie may well be an id that a card has to show.
        """
        if not call.facts.request:
            return call.output
        match output := call.output:
            case {"headers": {"set-cookie": str(cookies)} as headers}:
                covered = _LOGIN.sub(lambda it: it[1] + self._kept(_COOKIE_REF, it[2]), cookies)
                output = output | {"headers": headers | {"set-cookie": covered}}
        for name, sent in (call.sent.get("headers") or {}).items():
            if name.lower() == "cookie":
                logins = Scrubber().including(login_cookies(str(sent)))
                output = logins.value(output, self._cover_cookie)
        return output

    def _cover_cookie(self, found: Found, spelling: bytes) -> bytes:
        text = spelling.decode()
        at = text.find("=") + 1 if text == found.secret else 0
        return (text[:at] + self._kept(_COOKIE_REF, text[at:])).encode()

    def _learn_from(self, output: Any, *, is_post: bool) -> None:
        body = output.get("body") if isinstance(output, dict) else None
        text = body.lower() if isinstance(body, str) and len(body) <= _LONGEST_ANSWER else ""
        if "token" in text or "jwt" in text:
            for found in _ISSUED.finditer(str(body)):
                # In what a GET answers, a bare `token` is as often an id or a page's cursor.
                if is_post or not found[0].lower().startswith("token"):
                    self._learn(found[1])

    def _learn(self, spelling: str) -> None:
        token = unquote(spelling.replace("\\/", "/"))
        if token in self._known or PREFIX in token:
            return
        self._known.append(token)
        oldest = self._known.popleft() if len(self._known) > _MOST_KNOWN else None
        for scrubber in (self._scrubber, self._context.scrubber.for_record):
            scrubber.add(token)
            if oldest:
                scrubber.forget(oldest)

    def _cover(self, found: Found, spelling: bytes) -> bytes:
        return self._kept(_REF, spelling.decode()).encode()

    def _kept(self, ref: str, spelling: str) -> str:
        context, stand_in = self._context, str(StandIn(ref, tag_of(spelling.encode(), _TAG_DIGITS)))
        if context.run.abilities.can_replay:
            runs.keep_token(context.store, context.run.no, stand_in, spelling)
        return stand_in

    def _uncover(self, match: re.Match[str]) -> str:
        context = self._context
        if (spelling := runs.kept_token(context.store, match[0])) is None:
            return match[0]
        # A fork or a replay may outlive the run that it was made from.
        runs.keep_token(context.store, context.run.no, match[0], spelling)
        if match[1] == _REF:
            self._learn(spelling)
        return json.dumps(spelling)[1:-1]
