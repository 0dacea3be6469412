"""Putting the servers of an MCP client's config behind the relay, and taking them out again."""

import copy
import glob
import itertools
import json
import os
import re
import sys
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError

from anyruntime.auth.variables import secrets_in
from anyruntime.config import McpServer, load_config
from anyruntime.files import read_text, replace_file, rewrite_text
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object
from anyruntime.places import Places, private_folder

Route = tuple[str, ...]
"""The keys that lead to a value."""

# Claude, Cursor, Gemini and most others; VS Code, twice; Zed; Codex; opencode.
_SERVERS_AT = (
    *(("mcpServers",), ("servers",), ("mcp", "servers")),
    *(("context_servers",), ("mcp_servers",), ("mcp",)),
)
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_HEADER_KEYS = ("headers", "http_headers")
_TRANSPORT_KEYS = ("type", "transport", "transportType")
_OWN_SIGN_IN = ("auth", "authProviderType", "env_http_headers", "headersHelper", "oauth")
_OF_THE_RELAY = ("args", "command", "env", "env_vars", "environment", "type")
_FOLDER_VARIABLES = ("ANYCONSOLE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
_MAY_BE_SECRET = re.compile(r"(?i)auth|cookie|key|password|secret|token")
_PLACEHOLDER = re.compile(r"\$\{|\$[A-Z_]|\{(env|file):")


class Adoption(NamedTuple):
    """What was done to a config."""

    changed: list[str]
    left: dict[str, str]
    """By name, why a server stays as it is."""
    backup: Path | None


def adopt(places: Places, path: Path) -> Adoption:
    if path.resolve() == places.config_file.resolve():
        raise UsageError(f"{path} is anyconsole's own config. Give that of the MCP client.")
    adopter = _Adopter(places)
    text = adopter.rewritten(path, before := _read(path))
    if not adopter.changed:
        return Adoption([], adopter.left, None)
    _check_replaceable(path, before)
    backup = _back_up(path)
    for route, table in adopter.tables.items():
        set_in_config(places, route, table)
    _check_replaceable(path, before)
    rewrite_text(path, text)
    return Adoption(adopter.changed, adopter.left, backup)


def revert(places: Places, path: Path) -> Adoption:
    """What the user has changed since stays. If nothing has, the file is as it was."""
    text = _read(path)
    document, backups = _document(path, text), [*map(_read, reversed(_backups(path).values()))]
    changed, left = [], {}
    for route, entry in _servers(path, document.value):
        if not _is_relay(words := _command_of(entry)):
            continue
        earlier = (dict(_servers(path, _document(path, it).value)).get(route) for it in backups)
        original = next((it for it in earlier if it and not _is_relay(_command_of(it))), None)
        if "--" in words:
            original = _unwrapped(entry, words[words.index("--") + 1 :], original or {})
        elif original:
            original = _as_it_was_reached(entry, original, words)
        if original is None:
            left[route[-1]] = "config.toml says how it is reached, and no backup has its entry"
            continue
        _replace(document, route, entry, original)
        changed.append(route[-1])
    if not changed:
        return Adoption([], left, None)
    untouched = next((it for it in backups if _Adopter(places).rewritten(path, it) == text), None)
    is_exact = untouched is not None and _document(path, untouched).value == document.value
    _check_replaceable(path, text)
    backup = None if is_exact else _back_up(path)
    rewrite_text(path, untouched if untouched and is_exact else document.text)
    return Adoption(changed, left, backup)


def _check_replaceable(path: Path, text: str) -> None:
    """Refuse a file that a new one cannot take the place of, or that no longer holds `text`."""
    real, about = path.resolve(), path.stat()
    places = (real, real.parent, path.parent)
    if not (about.st_mode & 0o222 and all(os.access(it, os.W_OK) for it in places)):
        raise UsageError(f"{path} or its folder is read-only. Make it writable, and try again.")
    if about.st_nlink > 1:
        raise UsageError(f"{path} has a hard link, which would break. Make that a symbolic link.")
    if _read(path) != text:
        raise UsageError(f"{path} was saved just now. Close the client, and try again.")


def set_in_config(places: Places, route: Route, settings: Object) -> None:
    """Set keys of one table in config.toml, which keeps its comments."""
    path = places.config_file
    document = _TomlDocument(_read(path) if path.exists() else "")
    for key, value in settings.items():
        document.set(route, key, value)
    private_folder(path.parent)
    rewrite_text(path, document.text)


class _Adopter:
    """Rewrites one config, and gathers the tables that config.toml needs for it."""

    def __init__(self, places: Places) -> None:
        config = load_config(places)
        self._known = dict(config.mcp)
        self._variables = {ref: binding.env for ref, binding in config.credentials.items()}
        self.changed: list[str] = []
        self.left: dict[str, str] = {}
        self.tables: dict[Route, Object] = {}

    def rewritten(self, path: Path, text: str) -> str:
        document = _document(path, text)
        for route, entry in _servers(path, document.value):
            try:
                _replace(document, route, entry, self._adopted(route, entry))
                self.changed.append(route[-1])
            except UsageError as reason:
                self.left[route[-1]] = str(reason)
        return document.text

    def _adopted(self, route: Route, entry: Object) -> Object:
        """Raises UsageError with the reason to leave the entry alone."""
        # A client passes on few variables, and the console must find the relay's holds.
        variables = {
            name: os.path.abspath(os.path.expanduser(folder))
            for name in _FOLDER_VARIABLES
            if (folder := os.environ.get(name))
        }
        if _is_relay(words := _command_of(entry)):
            raise UsageError("it is behind the relay already")
        if not words:
            return self._adopted_url(route, entry, variables)
        if len(words) == 1 and re.match(r"[^/\\\s]+\s", words[0]):
            raise UsageError("its `command` has arguments in it; move them to `args`")
        server = McpServer(command=words)
        name = next(it for it in _names_for(route[-1]) if _may_be(self._known.get(it), server))
        return _with_command(entry, [*_own_command(), "mcp", name, "--", *words], variables)

    def _adopted_url(self, route: Route, entry: Object, variables: dict[str, str]) -> Object:
        url = next((entry[key] for key in _URL_KEYS if isinstance(entry.get(key), str)), None)
        if url is None:
            raise UsageError("it has neither a command nor a url")
        is_old = any(entry.get(key) in ("sse", "ws") for key in _TRANSPORT_KEYS)
        if is_old or re.search(r"/sse/?($|\?)", url):
            raise UsageError("the relay speaks streamable HTTP, and not the old SSE or WebSocket")
        if _PLACEHOLDER.search(url) or _MAY_BE_SECRET.search(url.partition("?")[2]):
            raise UsageError("its url has a variable or a key in it; describe it in config.toml")
        if key := next((key for key in _OWN_SIGN_IN if entry.get(key)), None):
            raise UsageError(f"the relay cannot take over its `{key}`; describe it in config.toml")
        given: Any = next((entry[key] for key in _HEADER_KEYS if entry.get(key)), {})
        try:
            server = msgspec.convert({"url": url, "headers": given}, McpServer)
        except msgspec.ValidationError as error:
            raise UsageError(str(error)) from None
        rest = {key: it for key, it in entry.items() if key not in (*_URL_KEYS, *_HEADER_KEYS)}
        if token := rest.pop("bearer_token_env_var", None):
            rest["env_vars"] = [token]
        options = (_described(name, server, token) for name in _names_for(route[-1]))
        name, table, keys, own = next(it for it in options if self._is_free(it))
        variables |= own
        self._known[name] = msgspec.convert(table, McpServer)
        self._variables |= {ref: binding["env"] for ref, binding in keys.items()}
        self.tables |= {("credentials", ref): binding for ref, binding in keys.items()}
        self.tables["mcp", name] = table
        if rest.get("type") == "remote":
            rest |= {"type": "local", "command": []}
        elif "type" in rest:
            rest["type"] = "stdio"
        return _with_command(rest, [*_own_command(), "mcp", name], variables)

    def _is_free(self, it: "_Described") -> bool:
        """One address may serve two accounts, so the headers and the keys must agree too."""
        if any(self._variables.get(ref, key["env"]) != key["env"] for ref, key in it.keys.items()):
            return False
        known, server = self._known.get(it.name), msgspec.convert(it.table, McpServer)
        if not (known and known.url):
            return _may_be(known, server)
        # The user may have signed the relay in since, which an entry with no key of its own shares.
        is_signed_in = not server.credential and known.credential != f"mcp.key.{it.name}"
        is_same_key = is_signed_in or known.credential == server.credential
        return is_same_key and (known.url, known.headers) == (server.url, server.headers)


class _Described(NamedTuple):
    """A server at a url: its table and credentials in config.toml, and the client's variables."""

    name: str
    table: Object
    keys: dict[str, Object]
    variables: dict[str, str]


def _described(name: str, server: McpServer, token_variable: str | None) -> _Described:
    it = _Described(name, {"url": server.url}, {}, {})
    # A key stays in the client's file, as a variable, where the client can also fill it in.
    for header, value in server.headers.items():
        # Copied as it is, a value that looks like a ref would fetch one of the user's keys.
        is_key = _MAY_BE_SECRET.search(header) or secrets_in(header, value)
        if is_key or _PLACEHOLDER.search(value) or value in server.key_refs:
            variable = _variable_for(name, header)
            it.variables[variable], value = value, f"mcp.key.{name}_{header}".lower()
            it.keys[value] = {"env": variable}
        it.table.setdefault("headers", {})[header] = value
    if token_variable:
        it.table["credential"] = ref = f"mcp.key.{name}"
        it.keys[ref] = {"env": token_variable, "hosts": [str(server.url).split("/")[2]]}
    return it


def _names_for(given: str) -> Iterator[str]:
    """Where config.toml gives a name to another server, this one would get its keys and trust."""
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", given).strip("-")[:60] or "server"
    return (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))


def _variable_for(server: str, header: str) -> str:
    return re.sub(r"\W", "_", f"MCP_{server}_{header}").upper()


def _may_be(known: McpServer | None, server: McpServer) -> bool:
    if known is None or not (known.is_reachable or known.env):
        return True
    return known.url == server.url and known.command in (None, server.command)


def _own_command() -> list[str]:
    """By its whole path, since a desktop client has another PATH than a terminal."""
    script = Path(sys.executable).with_name("anyconsole")
    return [str(script)] if script.exists() else [sys.executable, "-P", "-m", "anyconsole"]


def _is_relay(words: list[str]) -> bool:
    pairs = itertools.pairwise(itertools.takewhile(lambda word: word != "--", words))
    return any((os.path.basename(one), other) == ("anyconsole", "mcp") for one, other in pairs)


def _command_of(entry: Object) -> list[str]:
    match entry:
        case {"command": {"path": program} as inner}:
            return _command_of({**inner, "command": program})
        case {"command": list(words)}:
            pass
        case {"command": str(program)} if program and isinstance(entry.get("args") or [], list):
            words = [program, *(entry.get("args") or ())]
        case _:
            words = []
    return [word if isinstance(word, str) else json.dumps(word) for word in words]


def _with_command(entry: Object, words: list[str], variables: dict[str, str]) -> Object:
    """The entry with another command and more variables, in the shape that it had."""
    command = entry.get("command")
    if isinstance(command, dict):
        inner = _with_command(command, words, variables)
        inner["path"] = inner.pop("command")
        return {**entry, "command": inner}
    changes: Object
    if isinstance(command, list):
        changes, field = {"command": words}, "environment"
    else:
        changes, field = {"command": words[0], "args": words[1:]}, "env"
    if not isinstance(own := entry.get(field) or {}, dict):
        raise UsageError(f"its `{field}` is not a table of variables")
    added = {field: variables | own} if variables else {}
    return {**entry, **changes, **added}


def _unwrapped(entry: Object, words: list[str], original: Object) -> Object:
    entry = copy.deepcopy(_with_command(entry, words, {}))
    now, before = (
        it["command"] if isinstance(it.get("command"), dict) else it for it in (entry, original)
    )
    if _command_of(original) == words:
        # As they were spelled: an argument may have been a number.
        now.update({field: before[field] for field in ("command", "args") if field in before})
    for field in ("env", "environment"):
        for name in _FOLDER_VARIABLES:
            if isinstance(now.get(field), dict) and name not in (before.get(field) or ()):
                now[field].pop(name, None)
    for field in ("args", "env", "environment"):
        if field in now and not now[field] and field not in before:
            del now[field]
        elif field in now and not now[field]:
            now[field] = before[field] and now[field]
    return entry


def _as_it_was_reached(entry: Object, original: Object, words: list[str]) -> Object:
    """The entry with its url back. Its other settings, and its keys, are as they are now."""
    of_the_way = (*_OF_THE_RELAY, *_URL_KEYS, *_HEADER_KEYS, "bearer_token_env_var")
    restored = {key: value for key, value in entry.items() if key not in _OF_THE_RELAY}
    restored |= {key: value for key, value in original.items() if key in of_the_way}
    variables = _table_at(entry, ("env",)) or _table_at(entry, ("environment",)) or {}
    for key in _HEADER_KEYS:
        if headers := _table_at(original, (key,)):
            restored[key] = headers | {
                header: variables[name]
                for header, word in itertools.product(headers, words)
                if (name := _variable_for(word, header)) in variables
            }
    return restored


def _servers(path: Path, config: Any) -> list[tuple[Route, Object]]:
    """Claude Code's own file has servers for each project too."""
    routes = [*_SERVERS_AT]
    routes += [("projects", name, "mcpServers") for name in _table_at(config, ("projects",)) or ()]
    tables = {route: _table_at(config, route) for route in routes}
    if tables["mcp", "servers"] is not None:
        del tables["mcp",]
    if all(table is None for table in tables.values()):
        raise UsageError(
            f"{path} has no MCP servers. They were looked for under mcpServers, servers, "
            "mcp_servers, context_servers and mcp."
        )
    return [
        ((*route, name), entry)
        for route, table in tables.items()
        for name, entry in (table or {}).items()
        if isinstance(entry, dict)
    ]


def _table_at(value: Any, route: Route) -> Object | None:
    found = reduce(lambda it, key: it.get(key) if isinstance(it, dict) else None, route, value)
    return found if isinstance(found, dict) else None


def _read(path: Path) -> str:
    """The text with its own line endings. `read_text` explains a file that cannot be read."""
    read_text(path)
    return path.read_bytes().decode("utf-8-sig")


def _backups(path: Path) -> dict[int, Path]:
    """By number, oldest first. The user may have deleted some."""
    stem = f"{path.name}.anyconsole-backup"
    found = {it.name.removeprefix(stem): it for it in path.parent.glob(f"{glob.escape(stem)}*")}
    numbered = (end for end in found if re.fullmatch("(-[0-9]+)?", end))
    return dict(sorted((int(end[1:] or 1), found[end]) for end in numbered))


def _back_up(path: Path) -> Path:
    """No backup is overwritten. Only its owner can read one, since a config may hold keys."""
    content, earlier = path.read_bytes(), _backups(path)
    if (last := max(earlier, default=0)) and earlier[last].read_bytes() == content:
        return earlier[last]
    backup = path.with_name(f"{path.name}.anyconsole-backup{f'-{last + 1}' if last else ''}")
    replace_file(backup, content)
    return backup


def _replace(document: "_Document", route: Route, old: Object, new: Object) -> None:
    """Touch only the values that differ, so that comments and layout stay."""
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _replace(document, (*route, key), old[key], value)
        elif key not in old or old[key] != value:
            document.set(route, key, value)
    for key in old.keys() - new.keys():
        document.remove(route, key)


def _document(path: Path, text: str) -> "_Document":
    is_toml = path.suffix.lower() == ".toml"
    try:
        return _TomlDocument(text) if is_toml else _JsonDocument(text)
    except (ValueError, TOMLKitError, RecursionError) as error:
        raise UsageError(f"{path} is not valid {'TOML' if is_toml else 'JSON'}: {error}") from None


class _TomlDocument:
    def __init__(self, text: str) -> None:
        self._document, self._has_returns = tomlkit.parse(text), "\r\n" in text
        self._has_returns &= text.count("\r\n") == text.count("\n")

    @property
    def value(self) -> Any:
        return self._document.unwrap()

    @property
    def text(self) -> str:
        text = self._document.as_string()
        return re.sub(r"\r?\n", "\r\n", text) if self._has_returns else text

    def set(self, route: Route, key: str, value: Any) -> None:
        if isinstance(value, dict):
            value, items = tomlkit.inline_table(), value
            value.update(items)
        table = self._table(route)
        if more := _longer_at_front(value, table.get(key)):
            for item in reversed(value[:more]):
                table[key].insert(0, item)
        elif fewer := _longer_at_front(table.get(key), value):
            for _ in range(fewer):
                del table[key][0]
        else:
            table[key] = value

    def remove(self, route: Route, key: str) -> None:
        """Keep its comments. Those below a table may be about anything."""
        table = self._table(route)
        items = [table[key]]
        del table[key]
        if isinstance(items[0], tomlkit.items.Table):
            items += [item for _, item in items[0].value.body]
        for item in items if isinstance(table, tomlkit.items.Table) else ():
            is_plain = isinstance(item, tomlkit.items.Whitespace | tomlkit.items.Null)
            if isinstance(item, tomlkit.items.Item) and not is_plain and item.trivia.comment:
                table.add(tomlkit.comment(item.trivia.comment[1:].removeprefix(" ")))

    def _table(self, route: Route) -> Any:
        table: Any = self._document
        for key in route:
            if key not in table:
                is_inline = isinstance(table, tomlkit.items.InlineTable)
                table[key] = (
                    tomlkit.inline_table() if is_inline else tomlkit.table(key != route[-1])
                )
            table = table[key]
        return table


class _Member(NamedTuple):
    """Where a key begins, and where its value does and ends."""

    start: int
    value: int
    end: int


class _JsonDocument:
    """JSON that may have comments and trailing commas, as editors' settings do."""

    _STRING = r'"(?:[^"\\]|\\.)*+"'
    _COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*(?s:.*?)\*/")
    _LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
    _BETWEEN = re.compile(r"[\s,:]*")

    def __init__(self, text: str) -> None:
        self._take(text)

    def _take(self, text: str) -> None:
        def blanked(found: re.Match[str]) -> str:
            return found[1] or re.sub(".", " ", found[0])

        self.text, self._with_commas = text, self._COMMENT.sub(blanked, text)
        self._plain = self._LAST_COMMA.sub(blanked, self._with_commas)
        self.value = json.loads(self._plain)

    def _next(self, at: int) -> int:
        found = self._BETWEEN.match(self._plain, at)
        return found.end() if found else at

    def _members(self, route: Route) -> tuple[int, dict[str, _Member]]:
        """Where the object opens, and its members."""
        opening = self._members(route[:-1])[1][route[-1]].value if route else self._next(0)
        members, at, decode = {}, self._next(opening + 1), json.JSONDecoder().raw_decode
        while self._plain[at] != "}":
            key, end = decode(self._plain, at)
            value = self._next(end)
            members[key] = _Member(at, value, decode(self._plain, value)[1])
            at = self._next(members[key].end)
        return opening, members

    def _splice(self, start: int, end: int, text: str) -> None:
        self._take(self.text[:start] + text + self.text[end:])

    def _comments_in(self, start: int, end: int) -> str:
        found = (it[0] for it in self._COMMENT.finditer(self.text, start, end) if not it[1])
        return "".join(it + ("\r\n" if "\r\n" in self.text else "\n") for it in found)

    def set(self, route: Route, key: str, value: Any) -> None:
        opening, members = self._members(route)
        old, text = (_table_at(self.value, route) or {}).get(key), _as_json(value)
        if not members:
            self._splice(opening + 1, opening + 1, f"{_as_json(key)}: {text}")
        elif key not in members:
            last = max(members.values())
            before = self._plain[: last.start]
            indent = re.search(r"(\r?\n[ \t]*)?\Z", before[-200:])
            gap = (indent and indent[0]) or " "
            self._splice(last.end, last.end, f",{gap}{_as_json(key)}: {text}")
        elif old and (more := _longer_at_front(value, old)):
            first = self._next(members[key].value + 1)
            self._splice(first, first, _as_json(value[:more])[1:-1] + ", ")
        elif fewer := _longer_at_front(old, value):
            first = end = self._next(members[key].value + 1)
            for _ in range(fewer):
                end = self._next(json.JSONDecoder().raw_decode(self._plain, end)[1])
            self._splice(first, end, self._comments_in(first, end))
        else:
            _, start, end = members[key]
            self._splice(start, end, self._comments_in(start, end) + text)

    def remove(self, route: Route, key: str) -> None:
        """Remove it as often as it is there, and keep the comments inside it."""
        while key in (found := self._members(route))[1]:
            self._cut(found[0], found[1][key])

    def _cut(self, opening: int, member: _Member) -> None:
        start, _, end = member
        kept = self._comments_in(start, end)
        if comma := re.match(r"\s*,", self._with_commas[end:]):
            end += comma.end()
        elif (before := self._with_commas.rfind(",", opening, start)) >= 0:
            self._splice(before, end, self.text[before + 1 : start].rstrip(" \t") + kept)
            return
        self._splice(len(self.text[:start].rstrip(" \t")), end, kept)


_Document = _TomlDocument | _JsonDocument


def _longer_at_front(long: Any, short: Any) -> int:
    """How many items one list has before those of the other. To edit only those keeps comments."""
    if isinstance(long, list) and isinstance(short, list) and len(long) > len(short):
        more = len(long) - len(short)
        return more if long[more:] == short else 0
    return 0


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
