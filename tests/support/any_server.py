"""A stateful stand-in for the any server, with one space. Like the real one, it knows only ids."""

import re
from urllib.parse import parse_qsl, unquote

from tests.support.server import Reply

SPACE = "bafyspace0000000000001.abc"
_KEYS = {"filter", "sort", "limit", "offset", "includeTotal", "projection"}
_GENRES = {"options": {"o1": {"name": "Sci-fi"}, "o2": {"name": "Poetry"}}}
_PROPERTIES = {
    "t1": [
        {"id": "p1", "xKey": "year", "name": "Year", "kind": "number"},
        {"id": "p2", "xKey": "genre", "name": "Genre", "kind": "array", "xFormat": _GENRES},
        {"id": "p3", "name": "Sequel", "kind": "array", "xFormat": {"type": "relation"}},
    ],
    "c1": [{"id": "p4", "xKey": "row", "name": "Row", "kind": "number"}],
}
_DEFINITIONS = {
    "types": [
        {"id": "any", "builtIn": True},
        {"id": "page", "name": "Page", "builtIn": True},
        {"id": "t1", "xKey": "book", "name": "Book"},
    ],
    "collections": [{"id": "bin"}, {"id": "c1", "xKey": "shelf", "name": "Shelf"}],
}


def refusal(status, code):
    return Reply({"error": {"code": code, "message": "refused"}}, status)


def at(row, path):
    for step in path.split("."):
        row = row.get(step) if isinstance(row, dict) else None
    return row


def fits(found, wanted):
    held = found if isinstance(found, list) else [found]
    match wanted:
        case {"$in": options}:
            return any(it in options for it in held)
        case {"$gt": least}:
            return found is not None and found > least
    return wanted in held


def queried(rows, query):
    if query.keys() - _KEYS:
        return refusal(400, "request.unknown_field")
    wanted = query.get("filter", {}).items()
    rows = [row for row in rows if all(fits(at(row, key), value) for key, value in wanted)]
    for key in query.get("sort", []):
        rows.sort(key=lambda row: at(row, key.lstrip("-")) or 0, reverse=key.startswith("-"))
    return {"records": rows[query.get("offset", 0) :][: query.get("limit")]}


class AnyServer:
    """Takes the place of a `Server`'s routes."""

    def __init__(self):
        self.spaces = [{"id": SPACE, "name": "Home", "status": "active", "internal": 1}]
        self.objects = {"index": {"id": "index", "spaceIndex": {}}}
        self.documents, self.datasets, self.bundles = {}, {}, {}

    def get(self, path, default):
        return self.answer

    def answer(self, hit):
        body = hit.json() if hit.body else {}
        receipt = {"versionId": "v", "changeId": "c", "recordIds": []}
        match hit.method, *map(unquote, re.sub("^/v1/", "", hit.path).split("/")):
            case "GET", "spaces":
                status = dict(parse_qsl(hit.target.partition("?")[2])).get("status", "active")
                return {"spaces": [it for it in self.spaces if it["status"] == status]}
            case "POST", "spaces":
                self.spaces.append({"id": f"{SPACE}{len(self.spaces)}", "status": "active", **body})
                return Reply(self.spaces[-1], 201)
            case "POST", "catalog", "general-chat", "setup":
                name = "system:general-chat/v1"
                self.bundles[body["spaceId"]] = [{"id": name, "rootId": "chat1"}]
                return {"bundles": [{"id": name, "bundle": {"rootId": "chat1"}}]}
            case method, "spaces", space, *rest if any(it["id"] == space for it in self.spaces):
                return self._in_space(space, (method, *rest), body, receipt)
        return refusal(404, "space.not_found")

    def _in_space(self, space, route, body, receipt):
        match route:
            case ("GET",):
                return next(it for it in self.spaces if it["id"] == space)
            case "GET", "bundles":
                return {"bundles": self.bundles.get(space, [])}
            case "GET", "types" | "collections" as kind:
                return {kind: _DEFINITIONS[kind]}
            case "GET", "types" | "collections" as kind, owner, "properties":
                assert kind[0] == owner[0]
                return {"properties": _PROPERTIES[owner]}
            case "GET", "types", "t1", "datasets":
                keys = ("notes", "agent_secrets")
                return {"datasets": [{"key": key, "collection": f"t1_{key}"} for key in keys]}
            case "POST", "objects", "query":
                return queried(self.objects.values(), body)
            case ("POST", "objects", "aggregate") | ("POST", "aggregate"):
                return {"records": [body]}
            case "POST", "objects":
                id, values = f"obj{len(self.objects)}", body.pop("initialProperties", {})
                own = {**values.get("any", {}), "collections": [], **body}
                self.objects[id] = {"id": id, "_ver": {"id": 1}, **values, "any": own}
                return Reply({"objectId": id}, 201)
            case "POST", "objects", id, "chat", "messages":
                messages = self.datasets.setdefault((id, "chat_messages"), {})
                message = f"m{len(messages)}"
                messages[message] = {"id": message, **body}
                return Reply({**receipt, "recordIds": [message]}, 201)
            case _, "objects" | "properties", id, *_ if id not in self.objects:
                return refusal(404, "object.not_found")
            case method, "objects" | "properties", id, *rest:
                return self._on_object(id, (method, *rest), body, receipt)
            case "POST", "search":
                found = [id for id, text in self.documents.items() if body["query"] in text]
                return {"hits": [{"objectId": id, "score": 1} for id in found], "mode": "fts"}
            case "POST", verb:
                records = self.datasets.setdefault((body.pop("objectId"), body.pop("dataset")), {})
                for record in body.get("records", []):
                    records[record["id"]] = {"id": record["id"], **record["ops"][0]["value"]}
                for id in body.get("recordIds", []):
                    del records[id]
                return queried(records.values(), body) if verb == "query" else receipt
        return refusal(404, "route.not_found")

    def _on_object(self, id, route, body, receipt):
        row, text = self.objects[id], self.documents.get(id, "")
        match route:
            case ("GET",):
                return {"objectId": id, "record": row}
            case ("DELETE",):
                del self.objects[id]
                return Reply(b"", 204)
            case "POST", "set", owner:
                row.setdefault(owner, {}).update(body["patch"])
                return receipt
            case method, "collections", name:
                listed = row["any"]["collections"]
                (listed.append if method == "POST" else listed.remove)(name)
                return receipt
            case "GET", "editor", "editor_blocks", "markdown":
                return {"content": text}
            case "PUT", "editor", "editor_blocks", "markdown":
                text = body["content"]
            case "POST", "editor", "editor_blocks", "markdown", "append":
                text += body["content"]
            case "PATCH", "editor", "editor_blocks", "markdown":
                for edit in body["edits"]:
                    if edit["oldText"] not in text:
                        return refusal(400, "markdown.no_match")
                    text = text.replace(edit["oldText"], edit["newText"])
        self.documents[id] = text
        return {"inserted": [], "updated": ["b1"], "deleted": [], "unchanged": 0}
