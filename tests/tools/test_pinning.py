"""Every leaf of every shipped catalog, so that a new one fails here until it is classified."""

import pytest

READ, WRITE = False, True
REPO = "/repos/{owner}/{repo}"
USER = "/users/{user}"
CAL = "/calendars/{calendar}"

PINNED = {
    "calendar": {
        "calendars list": (READ, "GET /users/me/calendarList"),
        "calendars get": (READ, f"GET {CAL}"),
        "calendars create": (WRITE, "POST /calendars"),
        "calendars update": (WRITE, f"PATCH {CAL}"),
        "calendars clear": (WRITE, f"POST {CAL}/clear"),
        "calendars delete": (WRITE, f"DELETE {CAL}"),
        "calendars transfer": (WRITE, f"POST {CAL}/transferOwnership"),
        "events list": (READ, f"GET {CAL}/events"),
        "events get": (READ, f"GET {CAL}/events/{{event}}"),
        "events instances": (READ, f"GET {CAL}/events/{{event}}/instances"),
        "events create": (WRITE, f"POST {CAL}/events"),
        "events update": (WRITE, f"PATCH {CAL}/events/{{event}}"),
        "events replace": (WRITE, f"PUT {CAL}/events/{{event}}"),
        "events respond": (WRITE, f"PATCH {CAL}/events/{{event}}"),
        "events quick-add": (WRITE, f"POST {CAL}/events/quickAdd"),
        "events import": (WRITE, f"POST {CAL}/events/import"),
        "events move": (WRITE, f"POST {CAL}/events/{{event}}/move"),
        "events delete": (WRITE, f"DELETE {CAL}/events/{{event}}"),
        "freebusy": (READ, "POST /freeBusy"),  # a documented pure query
        "acl list": (READ, f"GET {CAL}/acl"),
        "acl create": (WRITE, f"POST {CAL}/acl"),
        "acl update": (WRITE, f"PATCH {CAL}/acl/{{rule}}"),
        "acl delete": (WRITE, f"DELETE {CAL}/acl/{{rule}}"),
        "settings list": (READ, "GET /users/me/settings"),
        "colors": (READ, "GET /colors"),
        "api": (WRITE, None),  # any endpoint
    },
    "github": {
        "user get": (READ, "GET /user"),
        "repos list": (READ, "GET /user/repos"),
        "repos get": (READ, f"GET {REPO}"),
        "repos delete": (WRITE, f"DELETE {REPO}"),
        "issues list": (READ, f"GET {REPO}/issues"),
        "issues get": (READ, f"GET {REPO}/issues/{{number}}"),
        "issues create": (WRITE, f"POST {REPO}/issues"),
        "issues update": (WRITE, f"PATCH {REPO}/issues/{{number}}"),
        "issues comments": (READ, f"GET {REPO}/issues/{{number}}/comments"),
        "issues comment": (WRITE, f"POST {REPO}/issues/{{number}}/comments"),
        "issues label": (WRITE, f"POST {REPO}/issues/{{number}}/labels"),
        "issues set-labels": (WRITE, f"PUT {REPO}/issues/{{number}}/labels"),
        "issues assign": (WRITE, f"POST {REPO}/issues/{{number}}/assignees"),
        "issues unlabel": (WRITE, f"DELETE {REPO}/issues/{{number}}/labels/{{label}}"),
        "comments get": (READ, f"GET {REPO}/issues/comments/{{id}}"),
        "comments delete": (WRITE, f"DELETE {REPO}/issues/comments/{{id}}"),
        "pulls list": (READ, f"GET {REPO}/pulls"),
        "pulls get": (READ, f"GET {REPO}/pulls/{{number}}"),
        "pulls files": (READ, f"GET {REPO}/pulls/{{number}}/files"),
        "pulls create": (WRITE, f"POST {REPO}/pulls"),
        "pulls update": (WRITE, f"PATCH {REPO}/pulls/{{number}}"),
        "pulls review": (WRITE, f"POST {REPO}/pulls/{{number}}/reviews"),
        "pulls comment": (WRITE, f"POST {REPO}/pulls/{{number}}/comments"),
        "branches merge": (WRITE, f"POST {REPO}/merges"),
        "pulls merge": (WRITE, f"PUT {REPO}/pulls/{{number}}/merge"),
        "contents get": (READ, f"GET {REPO}/contents/{{path*}}"),
        "contents put": (WRITE, f"PUT {REPO}/contents/{{path*}}"),
        "contents delete": (WRITE, f"DELETE {REPO}/contents/{{path*}}"),
        "commits list": (READ, f"GET {REPO}/commits"),
        "refs create": (WRITE, f"POST {REPO}/git/refs"),
        "runs list": (READ, f"GET {REPO}/actions/runs"),
        "workflows dispatch": (WRITE, f"POST {REPO}/actions/workflows/{{workflow}}/dispatches"),
        "search issues": (READ, "GET /search/issues"),
        "search code": (READ, "GET /search/code"),
        "graphql": (WRITE, "POST /graphql"),  # a query is cleared call by call
        "api": (WRITE, None),  # any endpoint
    },
    "gmail": {
        "profile": (READ, f"GET {USER}/profile"),
        "messages list": (READ, f"GET {USER}/messages"),
        "messages get": (READ, f"GET {USER}/messages/{{id}}"),
        "messages send": (WRITE, f"POST {USER}/messages/send"),
        "messages reply": (WRITE, f"POST {USER}/messages/send"),
        "messages forward": (WRITE, f"POST {USER}/messages/send"),
        "messages attachments": (READ, f"GET {USER}/messages/{{id}}"),
        "messages modify": (WRITE, f"POST {USER}/messages/{{id}}/modify"),
        "messages batch-modify": (WRITE, f"POST {USER}/messages/batchModify"),
        "messages trash": (WRITE, f"POST {USER}/messages/{{id}}/trash"),
        "messages untrash": (WRITE, f"POST {USER}/messages/{{id}}/untrash"),
        "messages delete": (WRITE, f"DELETE {USER}/messages/{{id}}"),
        "messages batch-delete": (WRITE, f"POST {USER}/messages/batchDelete"),
        "attachments get": (READ, f"GET {USER}/messages/{{message-id}}/attachments/{{id}}"),
        "threads list": (READ, f"GET {USER}/threads"),
        "threads get": (READ, f"GET {USER}/threads/{{id}}"),
        "threads modify": (WRITE, f"POST {USER}/threads/{{id}}/modify"),
        "threads trash": (WRITE, f"POST {USER}/threads/{{id}}/trash"),
        "threads untrash": (WRITE, f"POST {USER}/threads/{{id}}/untrash"),
        "threads delete": (WRITE, f"DELETE {USER}/threads/{{id}}"),
        "drafts list": (READ, f"GET {USER}/drafts"),
        "drafts get": (READ, f"GET {USER}/drafts/{{id}}"),
        "drafts create": (WRITE, f"POST {USER}/drafts"),
        "drafts update": (WRITE, f"PUT {USER}/drafts/{{id}}"),
        "drafts send": (WRITE, f"POST {USER}/drafts/send"),
        "drafts delete": (WRITE, f"DELETE {USER}/drafts/{{id}}"),
        "labels list": (READ, f"GET {USER}/labels"),
        "labels get": (READ, f"GET {USER}/labels/{{id}}"),
        "labels create": (WRITE, f"POST {USER}/labels"),
        "labels delete": (WRITE, f"DELETE {USER}/labels/{{id}}"),
        "history list": (READ, f"GET {USER}/history"),
        "forwarding set": (WRITE, f"PUT {USER}/settings/autoForwarding"),
        "filters list": (READ, f"GET {USER}/settings/filters"),
        "filters create": (WRITE, f"POST {USER}/settings/filters"),
        "api": (WRITE, None),  # any endpoint
    },
    "slack": {
        "auth test": (READ, "GET /auth.test"),
        "conversations list": (READ, "GET /conversations.list"),
        "conversations info": (READ, "GET /conversations.info"),
        "conversations history": (READ, "GET /conversations.history"),
        "conversations replies": (READ, "GET /conversations.replies"),
        "conversations members": (READ, "GET /conversations.members"),
        "conversations open": (WRITE, "POST /conversations.open"),  # may create the conversation
        "conversations create": (WRITE, "POST /conversations.create"),
        "conversations join": (WRITE, "POST /conversations.join"),
        "conversations invite": (WRITE, "POST /conversations.invite"),
        "conversations set-topic": (WRITE, "POST /conversations.setTopic"),
        "conversations mark": (WRITE, "POST /conversations.mark"),  # moves the read cursor
        "conversations archive": (WRITE, "POST /conversations.archive"),
        "chat post-message": (WRITE, "POST /chat.postMessage"),
        "chat post-ephemeral": (WRITE, "POST /chat.postEphemeral"),
        "chat schedule-message": (WRITE, "POST /chat.scheduleMessage"),
        "chat me-message": (WRITE, "POST /chat.meMessage"),
        "chat start-stream": (WRITE, "POST /chat.startStream"),
        "chat update": (WRITE, "POST /chat.update"),
        "chat delete": (WRITE, "POST /chat.delete"),
        "chat permalink": (READ, "GET /chat.getPermalink"),
        "reactions add": (WRITE, "POST /reactions.add"),
        "reactions remove": (WRITE, "POST /reactions.remove"),
        "pins add": (WRITE, "POST /pins.add"),
        "search messages": (READ, "GET /search.messages"),
        "users list": (READ, "GET /users.list"),
        "users info": (READ, "GET /users.info"),
        "users lookup": (READ, "GET /users.lookupByEmail"),
        "files share": (WRITE, "POST /files.completeUploadExternal"),
        "files info": (READ, "GET /files.info"),
        "api": (WRITE, None),  # any endpoint
    },
}


def test_every_shipped_catalog_is_pinned(shipped):
    assert [row["id"] for row in shipped.listing()] == list(PINNED)


@pytest.mark.parametrize("tool", PINNED)
def test_every_leaf_is_pinned(shipped, tool):
    found = {row["command"]: (row["sideEffect"], row["route"]) for row in shipped.commands(tool)}
    assert found == PINNED[tool]
