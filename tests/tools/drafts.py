"""A drafted catalog at work, and an independent reading of what it sends."""

import json
import re
from typing import NamedTuple

import httpx
import msgspec
from openapi_core import Config, OpenAPI
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest
from werkzeug.test import EnvironBuilder

from anyruntime.catalogs import Catalogs
from anyruntime.catalogs.catalog import build_catalog, violations
from anyruntime.catalogs.openapi import draft_catalog
from anyruntime.catalogs.schema import read_spec
from anyruntime.effects.http.request import OutgoingRequest, Payload


class Sent(NamedTuple):
    method: str
    url: httpx.URL
    headers: httpx.Headers
    body: bytes
    found: object

    @property
    def flags(self):
        return {name: flag.value for name, flag in self.found.flags.items() if flag.set}


class Drafted:
    def __init__(self, folder, document, **options):
        self.draft = draft_catalog(document, "api", **options)
        path = folder / "api.toml"
        path.write_text(self.draft.toml, encoding="utf-8")
        spec = read_spec(path)
        assert list(violations(spec)) == []
        self.catalog = build_catalog(spec, path)
        self.catalogs = Catalogs([self.catalog])

    def beside(self, operations):
        """Each operation with its command. There must be one for each."""

        def outline(route):
            return re.sub(r"\{[^}]*\}", "{}", route)

        leaves = {}
        for leaf in self.catalog.leaves.values():
            leaves.setdefault(outline(leaf.spec.route), []).append(leaf)
        pairs = [(leaves[outline(f"{it[0]} {it[1]}")].pop(0), it) for it in operations]
        assert len(pairs) == self.draft.commands
        return pairs

    def send(self, argv):
        """What would go out. Sent raw, it must be the same action with the same flags."""
        found = self.catalogs.resolve("api", argv)
        assert found.usage is None, found.usage[:300]
        request = OutgoingRequest(found.method, msgspec.convert(found.request, Payload))
        body = request.content(None)
        raw = self.catalogs.match(found.method, request.url, dict(request.headers), body or None)
        (same,) = (it for it in (raw, *raw.also) if it.action == found.action)
        assert (same.flags, same.parsed) == (found.flags, found.parsed)
        return Sent(found.method, request.url, request.headers, body, found)


def validated(root, template, sent):
    """The parameters and body that openapi-core finds in the request. It must find no fault."""
    method = sent.method.lower()
    alone = {**root, "paths": {template: {method: root["paths"][template][method]}}}
    request = EnvironBuilder(
        method=sent.method,
        base_url=f"{sent.url.scheme}://{sent.url.host}",
        path=sent.url.raw_path.decode(),
        headers=sent.headers.multi_items(),
        data=sent.body,
    ).get_request()
    readers = {"application/merge-patch+json": json.loads}
    config = Config(spec_validator_cls=None, extra_media_type_deserializers=readers)
    api = OpenAPI.from_dict(alone, config)
    result = api.unmarshal_request(WerkzeugOpenAPIRequest(request))
    assert not result.errors, [(sent.url, it, it.__cause__) for it in result.errors]
    return result
