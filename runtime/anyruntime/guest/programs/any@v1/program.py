"""A client for the any server: spaces, objects, their documents, datasets and chats.

`spaceConfig` is a space's id or name, or a dict with `spaceId` or `id`. Name types, collections and
properties by their keys, as in `filter={"any.type": "book", "book.year": {"$gt": 1990}}`.
A refusal by the server raises AnyError.
"""

from typing import TYPE_CHECKING, Any

from any_server import AnyError, Row, path, present, send
from any_space import Space

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Method = TypeVar("Method")

    def span(name: str, kind: str) -> Callable[[Method], Method]: ...


_SPACE_FIELDS = ("id", "name", "description", "status", "ownRole", "spaceType", "createdAt")
_DEFINITION_FIELDS = ("id", "xKey", "name", "hidden", "builtIn")
_PROPERTY_FIELDS = ("handle", "id", "name", "xKey", "kind", "scope", "xFormat")
_PLUMBING = ("any", "spaceIndex", "type", "collection", "bin", "miniapp")
_NEW_OBJECT = ("type", "collections", "initialProperties", "name", "description", "markdown")
_MARKDOWN = ("editor", "editor_blocks", "markdown")
_GENERAL_CHAT = "system:general-chat/v1"


@span("any.list_spaces", kind="getter")
def list_spaces(raw: bool = False, status: str | None = None) -> list[Row]:
    """The active spaces, or those of another `status`."""
    spaces = send("get", "/spaces", status=status).get("spaces") or []
    return spaces if raw else [_kept(row, _SPACE_FIELDS) for row in spaces]


@span("any.get_space", kind="getter")
def get_space(spaceConfig: Any, raw: bool = False) -> Row:
    """One space's row."""
    row = Space(spaceConfig).send("get")
    return row if raw else _kept(row, _SPACE_FIELDS)


@span("any.create_space", kind="mutator")
def create_space(name: str, description: str | None = None) -> Row:
    """Make a space and its general chat. The row has `generalChatId`."""
    row = send("post", "/spaces", present(name=name, description=description))
    return {**_kept(row, _SPACE_FIELDS), "generalChatId": general_chat({"id": row["id"]})}


@span("any.list_types", kind="getter")
def list_types(spaceConfig: Any) -> list[Row]:
    """`[{id, xKey, name}]`. An object has one type; `page` is a plain document."""
    return _definitions(Space(spaceConfig), "types")


@span("any.list_collections", kind="getter")
def list_collections(spaceConfig: Any) -> list[Row]:
    """`[{id, xKey, name}]`. An object is in any number of collections."""
    return _definitions(Space(spaceConfig), "collections")


@span("any.list_properties", kind="getter")
def list_properties(spaceConfig: Any, type_key: str) -> list[Row]:
    """The properties of a type or a collection. Filters and writes use each one's `handle`."""
    space = Space(spaceConfig)
    return [_kept(row, _PROPERTY_FIELDS) for row in space.properties(space.owner_id(type_key))]


@span("any.query_objects", kind="getter")
def query_objects(
    spaceConfig: Any,
    *,
    normalize: bool = True,
    filter: Row | None = None,
    sort: list[str] | None = None,
    limit: int | None = None,
    offset: int | None = None,
) -> list[Row]:
    """Objects that match a Mongo-style filter. With no limit, all. `sort=["-modifiedAt"]`."""
    space = Space(spaceConfig)
    body = present(
        filter=space.filter(filter) if filter else None,
        sort=space.sort(sort) if sort else None,
        limit=limit,
        offset=offset,
    )
    records = space.send("post", "objects", "query", body=body).get("records") or []
    return [space.readable(row) if normalize else row for row in records if "spaceIndex" not in row]


@span("any.get_object", kind="getter")
def get_object(spaceConfig: Any, object_id: str, normalize: bool = True) -> Row | None:
    """One object's row, or None."""
    space = Space(spaceConfig)
    try:
        row: Row = {"id": object_id, **space.send("get", "objects", object_id)["record"]}
    except AnyError as error:
        if error.status != 404:
            raise
        return None
    return space.readable(row) if normalize else row


@span("any.create_object", kind="mutator")
def create_object(spaceConfig: Any, body: Row) -> Row:
    """`body`: type, name, description, markdown, collections, initialProperties={owner: {…}}."""
    if stray := body.keys() - set(_NEW_OBJECT):
        raise ValueError(f"a new object has no {min(stray)!r}; its keys: {', '.join(_NEW_OBJECT)}")
    space = Space(spaceConfig)
    values = {**(body.get("initialProperties") or {}), **_kept(body, ("name", "description"))}
    new = present(
        type=space.owner_id(body.get("type") or "page"),
        collections=[space.owner_id(key) for key in body.get("collections") or ()] or None,
        initialProperties=_patches(space, values) or None,
    )
    object_id = space.send("post", "objects", body=new)["objectId"]
    if body.get("markdown"):
        space.send("put", "objects", object_id, *_MARKDOWN, body={"content": body["markdown"]})
    return {"link": space.uri(object_id), "objectId": object_id}


@span("any.update_object", kind="mutator")
def update_object(spaceConfig: Any, object_id: str, body: Row) -> Row:
    """`body`: name, description, and for each type or collection a dict of its properties."""
    space = Space(spaceConfig)
    for owner, patch in _patches(space, body).items():
        receipt = space.send("post", "properties", object_id, "set", owner, body={"patch": patch})
        # The caller gets no receipt to find them in.
        if rejections := receipt.get("rejections"):
            raise AnyError(200, "rejected", f"{space.owner_key(owner)}: {rejections}")
    return {"objectId": object_id}


@span("any.trash", kind="mutator")
def trash(spaceConfig: Any, object_id: str) -> Row:
    """Move an object to the bin."""
    Space(spaceConfig).send("post", "properties", object_id, "collections", "bin")
    return {}


@span("any.restore", kind="mutator")
def restore(spaceConfig: Any, object_id: str) -> Row:
    """Take an object out of the bin."""
    Space(spaceConfig).send("delete", "properties", object_id, "collections", "bin")
    return {}


@span("any.delete_object", kind="mutator")
def delete_object(spaceConfig: Any, object_id: str) -> Row:
    """Delete an object for good. Prefer `trash`."""
    return Space(spaceConfig).send("delete", "objects", object_id)


@span("any.query", kind="getter")
def query(spaceConfig: Any, object_id: str, dataset: str, **options: Any) -> list[Row]:
    """Records of an object's dataset, such as `chat_messages`: filter, sort, limit, offset."""
    return _in_dataset(spaceConfig, object_id, dataset, "query", **options).get("records") or []


@span("any.upsert_record", kind="mutator")
def upsert_record(
    spaceConfig: Any, object_id: str, dataset: str, record_id: str, value: Row
) -> Row:
    """Make or set one record of a dataset. The receipt may have `rejections`."""
    record = {
        "id": record_id,
        "upsert": True,
        "ops": [{"type": "$set", "path": "", "value": value}],
    }
    return _in_dataset(spaceConfig, object_id, dataset, "modify", records=[record])


@span("any.delete_records", kind="mutator")
def delete_records(spaceConfig: Any, object_id: str, dataset: str, record_ids: list[str]) -> Row:
    """Remove records of a dataset."""
    return _in_dataset(spaceConfig, object_id, dataset, "delete-records", recordIds=record_ids)


@span("any.aggregate", kind="getter")
def aggregate(
    spaceConfig: Any, pipeline: list[Row], object_id: str | None = None, dataset: str | None = None
) -> Row:
    """`{records}` from a pipeline over the space's objects, or over one object's dataset."""
    if object_id and dataset:
        return _in_dataset(spaceConfig, object_id, dataset, "aggregate", pipeline=pipeline)
    if object_id or dataset:
        raise ValueError("give both object_id and dataset, or neither")
    space = Space(spaceConfig)
    return space.send("post", "objects", "aggregate", body={"pipeline": space.pipeline(pipeline)})


@span("any.search", kind="getter")
def search(
    spaceConfig: Any,
    query: str,
    scopes: list[str] | None = None,
    limit: int | None = None,
    mode: str | None = None,
    enrich: bool = True,
) -> Row:
    """`{hits}`, each with `uri`, `title` and `type`. Up to 100. `mode`: hybrid, fts or vector."""
    space = Space(spaceConfig)
    body = present(query=query, scopes=scopes, limit=limit, mode=mode)
    found = space.send("post", "search", body=body)
    hits = [{**hit, "uri": space.uri(hit["objectId"])} for hit in found.get("hits") or []]
    if enrich and hits:
        wanted = {"filter": {"id": {"$in": sorted({hit["objectId"] for hit in hits})}}}
        records = space.send("post", "objects", "query", body=wanted).get("records") or []
        objects = {row["id"]: row.get("any") or {} for row in records}
        for hit in hits:
            own = objects.get(hit["objectId"], {})
            hit.update(title=own.get("name"), type=own.get("type") and space.owner_key(own["type"]))
    return {**found, "hits": hits}


@span("any.get_markdown", kind="getter")
def get_markdown(spaceConfig: Any, object_id: str) -> str:
    """An object's document."""
    return Space(spaceConfig).send("get", "objects", object_id, *_MARKDOWN).get("content") or ""


@span("any.put_markdown", kind="mutator")
def put_markdown(spaceConfig: Any, object_id: str, content: str) -> Row:
    """Replace an object's whole document."""
    body = {"content": content}
    return Space(spaceConfig).send("put", "objects", object_id, *_MARKDOWN, body=body)


@span("any.append_markdown", kind="mutator")
def append_markdown(spaceConfig: Any, object_id: str, content: str) -> Row:
    """Add to the end of an object's document."""
    body = {"content": content}
    return Space(spaceConfig).send("post", "objects", object_id, *_MARKDOWN, "append", body=body)


@span("any.edit_markdown", kind="mutator")
def edit_markdown(spaceConfig: Any, object_id: str, edits: list[Row]) -> Row:
    """Apply `[{oldText, newText, replaceAll?}]` to a document: all of them, or none."""
    body = {"edits": edits}
    return Space(spaceConfig).send("patch", "objects", object_id, *_MARKDOWN, body=body)


@span("any.general_chat", kind="mutator")
def general_chat(spaceConfig: Any) -> str:
    """The object id of the space's general chat, which is installed if it is not there."""
    space = Space(spaceConfig)
    for bundle in space.send("get", "bundles").get("bundles") or []:
        if bundle["id"] == _GENERAL_CHAT:
            return str(bundle["rootId"])
    made = send("post", path("catalog", "general-chat", "setup"), {"spaceId": space.id})
    return str({it["id"]: it for it in made["bundles"]}[_GENERAL_CHAT]["bundle"]["rootId"])


@span("any.chat_send", kind="mutator")
def chat_send(spaceConfig: Any, chat_id: str, body: Row) -> Row:
    """Post `{text, replyToMessageId?, agent?, attachments?}`. `recordIds[0]` is the message."""
    return Space(spaceConfig).send("post", "objects", chat_id, "chat", "messages", body=body)


def _kept(row: Row, fields: tuple[str, ...]) -> Row:
    return {key: row[key] for key in fields if key in row}


def _definitions(space: Space, kind: str) -> list[Row]:
    rows = (row for row in space.definitions(kind) if row["id"] not in _PLUMBING)
    return [{"xKey": row["id"], **_kept(row, _DEFINITION_FIELDS)} for row in rows]


def _patches(space: Space, body: Row) -> dict[str, Row]:
    """By owner. All are worked out before any is sent, so a wrong key changes nothing."""
    patches: dict[str, Row] = {}
    for key, values in body.items():
        if key in ("name", "description"):
            key, values = "any", {key: values}
        owner = space.owner_id(key)
        if not isinstance(values, dict):
            raise ValueError(f"{key!r} takes a dict of its properties")
        patches.setdefault(owner, {}).update(space.patch(owner, values))
    return patches


def _in_dataset(named: Any, object_id: str, key: str, route: str, /, **fields: Any) -> Row:
    space = Space(named)
    body = {**present(**fields), "objectId": object_id, "dataset": space.dataset(object_id, key)}
    return space.send("post", route, body=body)
