"""`http`, and `tools`, which calls the same services by name."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any, Self

from anyruntime.guest.blobs import Blob
from anyruntime.guest.door import EffectError, effect, effect_error, given

_LINK = re.compile(r'<([^>]*)>((?:"[^"]*"|[^",<])*)')
_LINK_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*("[^"]*"|[^;\s]*)')


class BinaryBody(Exception):
    """The response holds bytes, not text. They are in its `.blob`."""

    __module__ = "builtins"


class Headers(dict[str, str]):
    """A dict with lowercase keys that finds a name in any case."""

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and super().__contains__(name.lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class Response:
    """An HTTP response of any status: `.status .headers .url .text .json() .blob`.

    As in requests: `.status_code .ok .content .links .raise_for_status()`.
    """

    def __init__(self, output: dict[str, Any]) -> None:
        self.status: int = output["status"]
        self.headers = Headers(output.get("headers") or {})
        self.url: str | None = output.get("url")
        self._body: Any = output.get("body", "")
        self.blob = Blob.from_ref(self._body) if Blob.is_ref(self._body) else None

    @property
    def text(self) -> str:
        if self.blob is not None:
            raise BinaryBody(f"the body is {self.blob.size} bytes of {self.blob.mime}; use .blob")
        text: str = self._body
        return text

    def json(self) -> Any:
        """The body, parsed as JSON."""
        return json.loads(self.text.removeprefix("\ufeff"))

    @property
    def status_code(self) -> int:
        return self.status

    @property
    def ok(self) -> bool:
        return self.status < 400

    @property
    def content(self) -> bytes:
        """The Blob's bytes, or the text as UTF-8."""
        return self.text.encode() if self.blob is None else bytes(self.blob)

    @property
    def links(self) -> dict[str, dict[str, str]]:
        """The Link header by `rel`: `links["next"]["url"]`."""
        found = {}
        for url, rest in _LINK.findall(self.headers.get("link", "")):
            parameters = _LINK_PARAMETER.findall(rest)
            link = {name.lower(): value.strip('"') for name, value in parameters} | {"url": url}
            found.update(dict.fromkeys(link.get("rel", "").split() or [url], link))
        return found

    def raise_for_status(self) -> Self:
        """From status 400, raise an EffectError of type HTTPError, which has `.response`."""
        if self.ok:
            return self
        error = EffectError(f"HTTPError: {self.status} from {self.url}")
        vars(error)["response"] = self
        raise error

    def __repr__(self) -> str:
        return f"<Response {self.status} {self.url}>"


class Http:
    """HTTP. Options: params, headers, json, body, timeout, credential, redirects, response, stream.

    Every status is a Response. A refusal or a transport failure raises EffectError.
    """

    def get(self, url: str, **options: Any) -> Response:
        """Send a GET."""
        return Response(effect("http.get", {"url": url, **options}))

    def head(self, url: str, **options: Any) -> Response:
        """Send a HEAD."""
        return Response(effect("http.head", {"url": url, **options}))

    def post(self, url: str, **options: Any) -> Response:
        """Send a POST."""
        return Response(effect("http.post", {"url": url, **options}))

    def put(self, url: str, **options: Any) -> Response:
        """Send a PUT."""
        return Response(effect("http.put", {"url": url, **options}))

    def patch(self, url: str, **options: Any) -> Response:
        """Send a PATCH."""
        return Response(effect("http.patch", {"url": url, **options}))

    def delete(self, url: str, **options: Any) -> Response:
        """Send a DELETE."""
        return Response(effect("http.delete", {"url": url, **options}))

    def get_many(
        self, items: Iterable[str | dict[str, Any]], **common: Any
    ) -> list[Response | EffectError]:
        """GET many URLs (or dicts of options) at once. A failure is an EffectError in its slot."""
        if isinstance(items, str):
            raise TypeError("get_many takes a list of URLs; for one URL, use http.get")
        payloads = [common | (item if isinstance(item, dict) else {"url": item}) for item in items]
        results = effect("batch", {"name": "http.get", "payloads": payloads})["results"]
        return [effect_error(r["error"]) if "error" in r else Response(r) for r in results]


class Tools:
    """Call catalogued services by name, with command-line arguments."""

    def run(
        self, tool: str, argv: str | Sequence[str] = (), account: str | None = None
    ) -> Response | str:
        """Run a command of a tool. Returns its Response, or the usage text if that was asked."""
        words = shlex.split(argv) if isinstance(argv, str) else [*argv]
        output = effect("tool.run", given(tool=tool, argv=words, account=account))
        return output["usage"] if "usage" in output else Response(output)

    def help(self, tool: str, *path: str) -> Response | str:
        """The usage text of a tool, or of one of its commands."""
        return self.run(tool, [*" ".join(path).split(), "--help"])

    def list(self) -> Any:
        """Every tool, as `{id, summary}`."""
        return effect("tool.list")["tools"]


http = Http()
tools = Tools()
