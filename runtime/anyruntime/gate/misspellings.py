"""Conditions that no call can meet however widely they are read, and what to write instead."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from urllib.parse import unquote

from anyruntime.gate.readings import Test, rooted, texts
from anyruntime.gate.rules import ADDRESS_FLAGS, Condition, Rule
from anyruntime.hosts import DEFAULT_PORTS, ascii_name, canonical_host, split_port
from anyruntime.model.values import dumps

# A request can ask its server to take it for one of the later ones.
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "PURGE", "MERGE")
_URL = re.compile(r"[\w*]+://([^/]*)(.*)", re.DOTALL)


def misspelling(action: str, name: str, condition: Condition) -> str | None:
    """Why an ask or a deny with this condition would match nothing."""
    if name not in ADDRESS_FLAGS:
        return None
    if condition.set is False and action.startswith(("http.", "fs.")):
        return f"`{name}` is always set; remove set = false"
    for test, text in _operands(condition):
        if test != "glob" and "*" in text:
            return _not_a_glob(name, test, text)
        if text.strip()[:1] == "^" or (test == "glob" and re.search(r"\{.*,.*\}|\|", text)):
            return f"{dumps(text)} is no glob: there are *, ? and […]; list choices with `in`"
        if name == "path":
            fault = _path_fault(action, test, text)
        else:
            fault = _host_fault(test, text) if name == "host" else _method_fault(test, text)
        if fault:
            return fault
    return None


def doubts(rule: Rule) -> Iterator[str]:
    """What may match less than was meant, without danger or without certainty."""
    is_exact = rule.decision == "allow" and rule.action.startswith("http.")
    for name, condition in rule.when.items():
        for test, text in _operands(condition):
            if test != "glob" and "*" in text and name != "argv":
                yield _not_a_glob(name, test, text)
            elif is_exact and test == "eq" and (usual := _as_a_request_has_it(name, text)) != text:
                yield f"an allow is read as it is spelled; write {_line(name, test, usual)}"


def _as_a_request_has_it(name: str, text: str) -> str:
    if name != "host":
        return text.upper() if name == "method" else rooted(unquote(text))
    host, port = split_port(text)
    host = f"[{host.lower()}]" if ":" in host else ascii_name(host).rstrip(".")
    return host if port in ("", *map(str, DEFAULT_PORTS.values())) else f"{host}:{port}"


def _operands(condition: Condition) -> list[tuple[Test, str]]:
    given: list[tuple[Test, object]] = [
        ("eq", condition.eq),
        ("eq", condition.one_of),
        ("glob", condition.glob),
        ("prefix", condition.prefix),
    ]
    return [(test, text) for test, operand in given for text in texts(operand)]


def _line(name: str, test: str, operand: object) -> str:
    return f"{name} = {{ {test} = {dumps(operand)} }}"


def _not_a_glob(name: str, test: Test, text: str) -> str:
    pattern = text + "*" if test == "prefix" and not text.endswith("*") else text
    return f"only `glob` takes * as a wildcard; write {_line(name, 'glob', pattern)}"


def _method_fault(test: Test, text: str) -> str | None:
    wanted = text.upper() + "*" if test == "prefix" else text.strip().upper()
    if any(fnmatchcase(method, wanted) for method in _METHODS):
        return None
    words = re.findall("[A-Z]+", wanted) or ["POST"]
    meant = [get_close_matches(word, _METHODS, 1, cutoff=0)[0] for word in words]
    return f"{dumps(text)} is no method; write {_line('method', 'in', meant)}"


def _host_fault(test: Test, text: str) -> str | None:
    text = text.strip()
    if len(several := re.findall(r"[^\s,;]+", text)) > 1:
        return f"a condition names one host; write {_line('host', 'in', several)}"
    if "@" in text:
        return f"a host has no user; write {_line('host', test, text.rpartition('@')[2])}"
    if text.startswith("."):
        return f"no host starts with a dot; write {_line('host', 'glob', '*' + text)}"
    host, port = split_port(text)
    if port.isdecimal() and not (len(port) < 9 and 0 < int(port) < 65536):
        return f"a port is 1 to 65535; for every port write {_line('host', test, host)}"
    if port and not host:
        return f"a port needs a host; write {_line('host', 'glob', f'*:{port}')}"
    if test == "eq" and ":" in host and not _is_ipv6(host):
        address, _, last = host.rpartition(":")
        meant = f"[{address}]:{last}" if _is_ipv6(address) else host.partition(":")[0]
        return f"{dumps(text)} is no address; write {_line('host', test, meant)}"
    if test == "eq" and "?" in host:
        return f"only `glob` takes ? as a wildcard; write {_line('host', 'glob', text)}"
    name = ascii_name(host).rstrip(".")
    if not re.fullmatch(r"[\w.:%*?\[\]!-]+", name) or ".." in name:
        meant = ".".join(re.findall(r"[\w*-]+", host.replace("\\", ""))) or "api.example.com"
        return f"{dumps(text)} is no host; write {_line('host', test, meant)}"
    return None


def _is_ipv6(host: str) -> bool:
    # Only an address loses its zone.
    return ":" in host and "%" not in canonical_host(f"{host}%zone")


def _path_fault(action: str, test: Test, text: str) -> str | None:
    if url := _URL.match(text):
        path = _line("path", test, url[2].partition("?")[0] or "/")
        host = _line("host", "glob" if "*" in url[1] else "eq", url[1])
        return f"a path has no scheme or host; write {f'{host}, ' if url[1] else ''}{path}"
    if not text:
        return f"no path is empty; write {_line('path', test, '/')}"
    if home := re.match(r"\$HOME\b|\$\{HOME\}", text):
        return f"variables are not expanded; write {_line('path', test, '~' + text[home.end() :])}"
    if action.startswith("fs."):
        return None
    is_url = action.startswith("http.")
    if query := re.search(r"\?[^/]*=|#|\?" if is_url and test != "glob" else r"\?[^/]*=", text):
        meant = text[: query.start()]
        return f"a path has no query or fragment; write {_line('path', test, meant)}"
    if is_url and text.partition("/")[0] in (".", ".."):
        return f"a URL's path starts with a slash; write {_line('path', test, rooted(text))}"
    return None
