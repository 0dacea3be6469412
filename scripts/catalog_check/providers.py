"""Every operation that each provider describes."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_VERBS = ("get", "post", "put", "patch", "delete")
_DEEPEST = 3


class Operation(NamedTuple):
    """One thing that a provider's API can do."""

    id: str
    method: str
    url: str
    """With `{name}` for each parameter in its path."""
    keys: frozenset[str]
    """Of its query and its body, as in `labels[].name`."""
    other_urls: tuple[str, ...] = ()


def _keys(schema: Any, named: dict[str, Any], at: str = "", depth: int = 0) -> Iterator[str]:
    while "$ref" in schema:
        schema = named[schema["$ref"].rpartition("/")[2]]
    for form in (*schema.get("oneOf", ()), *schema.get("anyOf", ()), *schema.get("allOf", ())):
        yield from _keys(form, named, at, depth)
    if "items" in schema:
        yield from _keys(schema["items"], named, f"{at}[]", depth)
    elif schema.get("type") in ("string", "integer"):
        yield at
    for name, inner in schema.get("properties", {}).items() if depth < _DEEPEST else ():
        yield (key := f"{at}.{name}".lstrip("."))
        yield from _keys(inner, named, key, depth + 1)


def github(description: Path) -> Iterator[Operation]:
    document = json.loads(description.read_bytes())
    shared = document["components"]
    for path, item in document["paths"].items():
        for verb in filter(item.__contains__, _VERBS):
            operation = item[verb]
            keys = {
                (shared["parameters"][it["$ref"].rpartition("/")[2]] if "$ref" in it else it)[
                    "name"
                ]
                for it in operation.get("parameters", ())
            }
            for content in operation.get("requestBody", {}).get("content", {}).values():
                keys.update(_keys(content.get("schema", {}), shared["schemas"]))
            url = operation.get("servers", document["servers"])[0]["url"] + path
            yield Operation(operation["operationId"], verb.upper(), url, frozenset(keys))


def google(packages: Path, name: str) -> Iterator[Operation]:
    path = packages / f"googleapiclient/discovery_cache/documents/{name}.json"
    document = json.loads(path.read_bytes())
    roots = [document[root] for root in ("rootUrl", "mtlsRootUrl") if root in document]
    resources = [document]
    for resource in resources:
        resources += resource.get("resources", {}).values()
        for method in resource.get("methods", {}).values():
            uploads = method.get("mediaUpload", {}).get("protocols", {}).values()
            paths = [document["servicePath"] + method["path"], *(it["path"][1:] for it in uploads)]
            url, *others = (root + path for root in roots for path in paths)
            body = _keys(method.get("request", {}), document["schemas"])
            keys = frozenset({*method.get("parameters", {}), *body})
            yield Operation(method["id"], method["httpMethod"], url, keys, tuple(others))


def slack(packages: Path) -> Iterator[Operation]:
    """Slack's own client has a method for each of the API's. It does not say which ones write."""
    client = ast.parse((packages / "slack_sdk/web/client.py").read_bytes())
    for function in (node for node in ast.walk(client) if isinstance(node, ast.FunctionDef)):
        keys = frozenset(argument.arg for argument in function.args.kwonlyargs)
        for node in ast.walk(function):
            match node:
                case ast.Call(ast.Attribute(attr="api_call"), [ast.Constant(str(name)), *_]):
                    yield Operation(name, "POST", f"https://slack.com/api/{name}", keys)
