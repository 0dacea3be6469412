"""Which requests are calls to a model, and which of those let its provider act elsewhere."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import httpx
import msgspec

from anyruntime.config import UserConfig
from anyruntime.effects.http.decoding import decompressed
from anyruntime.effects.http.replies import at
from anyruntime.effects.http.request import OutgoingRequest
from anyruntime.effects.http.usage import usage_of
from anyruntime.hosts import is_loopback, origin_of
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.record import Usage
from anyruntime.model.values import Object, is_blob_ref
from anyruntime.store.blobs import BlobStore

UNREAD_REPLY = Usage(unpriced="a reply did not arrive whole")

_FREE = (
    r"/v1/(messages/count_tokens|moderations|responses/input_tokens)|/api/show"
    r"|:countTokens|/models/count-tokens:rawPredict|/model/[^/]+/count-tokens"
)
# Each starts at a version or a maker's word, since any service may have a `/responses`.
_PAID = (
    r"/chat/completions|/v1/(complete|completions|messages|systemone|embeddings|ocr)"
    r"|/(v1|openai|backend-api/codex)/responses(/compact)?|/openai/embeddings"
    r"|/v1/(fim|agents)/completions"
    r"|/v1(beta|alpha)?\d?(/projects/[^/]+/locations/[^/]+)?/interactions"
    r"|/(v1|openai/deployments/[^/]+)/(completions|embeddings|images/(generations|edits)"
    r"|audio/(speech|transcriptions|translations))"
    r"|:(generateContent|streamGenerateContent|embedContent|batchEmbedContents)"
    r"|/publishers/[^/]+/models/[^/]+:(rawPredict|streamRawPredict|predict)"
    r"|/v1(beta|alpha)?/models/imagen[^/]+:predict"
    r"|/model/[^/]+/(converse|converse-stream|invoke|invoke-with-response-stream)"
    r"|/api/(chat|generate|embed|embeddings)"
)
# These start work whose price no reply of theirs can tell. They are ordinary writes.
_JOB = re.compile(
    r"(/(batches|batch/jobs|videos|videos/(generations|edits|extensions|[^/]+/remix)|containers"
    r"|fine_tuning/jobs|images/variations|(threads|threads/[^/]+|evals/[^/]+)/runs"
    r"|submit_tool_outputs|realtime/calls|cachedContents|tunedModels|tuningJobs"
    r"|batchPredictionJobs|async-invoke)"
    r"|:(batchGenerateContent|asyncBatchEmbedContent|predictLongRunning))\Z"
)
_ROUTE = re.compile(rf"(?:(?P<free>{_FREE})|{_PAID})\Z")
# Many an app has an /api/chat of its own, so there the body must name a model as well.
_COMMON_ROUTE = re.compile(r"(/api/\w+|/interactions)\Z")
# Bedrock takes an ARN for a model's name, with its slash escaped.
_ARN = re.compile(r"(?<=/model/)arn(?::|%3A)aws(?:[\w:-]|%3A|%2F|\.(?=\w))+(?=/)", re.IGNORECASE)
_REGION = r"[a-z]{2}(-[a-z]+)+-\d"
_PROVIDER = re.compile(
    r"https://("
    r"api\.(anthropic\.com|cerebras\.ai|deepseek\.com|fireworks\.ai|groq\.com|together\.xyz|x\.ai)"
    r"|api\.perplexity\.ai|api\.together\.ai|codestral\.mistral\.ai"
    r"|([a-z]{2}\.)?api\.openai\.com|chatgpt\.com|api\.((eu|us)\.)?mistral\.ai"
    r"|openrouter\.ai|router\.huggingface\.co|ollama\.com|generativelanguage\.googleapis\.com"
    r"|(([a-z]+-[a-z]+\d+-)?aiplatform|aiplatform\.[a-z]+\.rep)\.googleapis\.com"
    rf"|bedrock-runtime(-fips)?\.{_REGION}\.amazonaws\.com|bedrock-mantle\.{_REGION}\.api\.aws"
    r"|[a-z\d-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com"
    r")"
)

# By type, less any date, as the providers' SDKs list them. The caller runs the first kind itself.
_CLIENT_TOOL = re.compile(
    r"function|function_declarations|custom|tool_spec|cache_point|local_shell|apply_patch|bash"
    r"|text_editor|memory|computer(_use|_use_preview|_toolset)?|browser_toolset|wait"
)
_INSIDE_TOOL = re.compile(
    r"clock|datetime|advisor|image_generation|video_read|programmatic_tool_calling|code_execution"
    r"|nova_code_interpreter|tool_search(_tool_bm25|_tool_regex)?|document_library|google_maps"
    r"|(file|collections|x|google|enterprise_web|parallel_ai|exa_ai)_search|nova_grounding"
    r"|web_search(_preview|_premium)?|google_search_retrieval|browser_search"
)
# As with our own GET, to fetch a page is to read. The guard cannot see which page it is.
_FETCHING_TOOLS = ("web_fetch", "url_context")
_FETCHES = "the fetching of any page, which the guard cannot follow"
# Open WebUI and LM Studio, among others, have lists of their own beside `tools`.
_SERVERS_OWN_TOOLS = re.compile(r"\A(?!(tools|mcp_servers)\Z).*(tool|mcp|integration|connector)")
_MAY_NAME_A_TOOL = re.compile(rb"tool|mcp|\\u", re.IGNORECASE)
_UNREAD = "whatever tools its body names, which cannot be read"


def route_of(url: httpx.URL | str) -> re.Match[str] | None:
    return _ROUTE.search(urlsplit(str(url)).path)


def is_free(url: str) -> bool:
    return bool((route := route_of(url)) and route["free"])


def without_arn(raw_path: str) -> str:
    return _ARN.sub("arn", raw_path)


def is_model_server(config: UserConfig, url: httpx.URL) -> bool:
    return is_loopback(url.host) or _is_provider(config, url)


def _is_provider(config: UserConfig, url: httpx.URL) -> bool:
    origin = origin_of(str(url)) or ""
    return origin in map(origin_of, config.llm.origins) or bool(_PROVIDER.fullmatch(origin))


def is_billed(config: UserConfig, url: httpx.URL, is_model_call: bool) -> bool:
    """Say whether a POST costs money. Any local app may have `/videos`, so loopback is no sign."""
    if is_model_call:
        return not is_free(str(url))
    return bool(_JOB.search(url.path)) and _is_provider(config, url)


class ModelRequest:
    """A POST to one of the SDKs' default routes. `content` is None if it is too large to hold."""

    def __init__(self, request: OutgoingRequest, content: bytes | None) -> None:
        self._request, self._content = request, content

    @classmethod
    def of(cls, request: OutgoingRequest, content: bytes | None) -> "ModelRequest | None":
        if not (route := route_of(request.url)):
            return None
        found = cls(request, content)
        if _COMMON_ROUTE.search(route[0]) and not {"model", "agent"} & (found.body or {}).keys():
            return None
        return found

    @cached_property
    def body(self) -> Object | None:
        """The JSON object that is sent. None if a server might find more in it than we do."""
        content, codings = self._content, self._request.header_values.get("content-encoding")
        if content and codings:
            content = _unpacked(content, codings)
        if content is None:
            return None
        try:
            return {key.casefold(): item for key, item in _DECODER.decode(content.decode()).items()}
        except (ValueError, AttributeError, RecursionError):
            is_form = self._request.header_values.get("content-type", "").startswith("multipart/")
            is_upload = is_form and re.search("/(images|audio)/", self._request.url.path)
            may_have_tools = _MAY_NAME_A_TOOL.search(content.replace(b"\0", b""))
            return None if may_have_tools and not is_upload else {}

    def acts_through(self, *, is_guarded: bool) -> list[str]:
        """Name each thing by which the provider could act outside itself."""
        if is_free(str(self._request.url)):
            return []
        if (body := self.body) is None:
            return [_UNREAD]
        found = [f"the MCP server {_server(each)}" for each in _listed(body.get("mcp_servers"))]
        for name in ("agent", "agent_id", "environment", "webhook_config"):
            if body.get(name):
                found.append(f"its {name.removesuffix('_id')} {_brief(body[name])}")
        for name, listed in body.items():
            if listed and isinstance(listed, list) and _SERVERS_OWN_TOOLS.search(name):
                found.append(f"its {name} {_brief([*map(_server_or_name, listed)])}")
        if stored := at(body, "prompt", "id"):
            found.append(f"any tools of the stored prompt {_brief(stored)}")
        if bucket := at(body, "parameters", "storageUri"):
            found.append(f"the bucket {_brief(bucket)}")
        for source in _listed(body.get("data_sources")):
            found.append(f"the data source {_server(at(source, 'parameters'))}")
        if any(at(each, "approve") for each in _listed(body.get("input"))):
            found.append("the call of an MCP server that it approves")
        if is_guarded and _names_a_page(body):
            found.append(_FETCHES)
        for tool in _tools_in(body):
            found += _reach_of(tool)
        return [each for each in dict.fromkeys(found) if is_guarded or each != _FETCHES]


def _unique(pairs: list[tuple[str, Any]]) -> Object:
    """Refuse a second list of tools, since servers differ on which one counts."""
    found = dict(pairs)
    if len(found) < len(pairs) or sum(name.casefold() == "tools" for name in found) > 1:
        raise ValueError("an object has the same key twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def _unpacked(content: bytes, codings: str) -> bytes | None:
    unpacked = bytearray()
    try:
        for piece in decompressed(iter([content]), codings.split(",")):
            unpacked += piece
            if len(unpacked) > limits.TEXT_RESPONSE_BYTES:
                return None
    except httpx.DecodingError:
        return None
    # An unknown coding is left as it is.
    return bytes(unpacked) if unpacked.lstrip().startswith(b"{") else None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _tools_in(body: Object) -> Iterator[Any]:
    """Give the tools of the request, and those that its turns add."""
    for holder in (body, body.get("toolconfig"), body.get("additionalmodelrequestfields")):
        yield from _listed(at(holder, "tools"))
    for turn in _listed(body.get("input")) + _listed(body.get("messages")):
        added = at(turn, "tools")
        # An update of the configuration has lists of its own: what it sets, adds or removes.
        for tools in added.values() if isinstance(added, dict) else [added]:
            yield from (tool for tool in _listed(tools) if isinstance(tool, dict))
        for block in _listed(at(turn, "content")):
            yield from _listed(at(block, "tool", "definition"))


def _names_a_page(body: Object) -> bool:
    """Say whether the provider fetches an image or a file, or any page as Groq's compound does."""
    turns = _listed(body.get("input")) + _listed(body.get("messages"))
    blocks = [block for turn in turns for block in _listed(at(turn, "content"))]
    places = [
        at(block, name)
        for block in (*blocks, body.get("document"))
        for name in ("image_url", "file_url", "document_url", "source")
    ]
    urls = (str(at(place, "url") or place)[:6].lower() for place in places if place)
    is_compound = str(body.get("model")).startswith(("groq/compound", "compound-"))
    return is_compound or any(url.startswith(("http:", "https:")) for url in urls)


def _reach_of(tool: Any) -> Iterator[str]:
    if not isinstance(tool, dict):
        yield f"the unknown tool {_brief(tool)}"
    elif tool.get("type"):
        yield from _reach_of_kind(tool["type"], tool)
    elif "name" not in tool or tool.keys() & {"mcpServers", "mcp_servers"}:
        # Gemini and Bedrock name each tool by a key.
        for kind, settings in tool.items():
            if settings is not None:
                named = at(settings, "name") if kind == "systemTool" else kind
                yield from _reach_of_kind(named, settings)


def _reach_of_kind(written: Any, tool: Any) -> Iterator[str]:
    kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", _brief(written)).lower().removeprefix("openrouter:")
    kind = re.sub(r"(_\d+)+\Z", "", kind)
    # OpenRouter runs on its own side those tools that other providers leave to the caller.
    is_clients = _CLIENT_TOOL.fullmatch(kind) and not _brief(written).startswith("openrouter:")
    if kind in ("mcp", "mcp_server", "mcp_servers", "connector"):
        yield from (f"the MCP server {_server(each)}" for each in _listed(tool))
    elif kind == "mcp_toolset":
        return  # It only chooses among the tools of one of `mcp_servers`.
    elif kind == "namespace":
        for inner in _listed(at(tool, "tools")):
            yield from _reach_of(inner)
    elif kind in ("shell", "code_interpreter") and written == kind:
        yield from _reach_of_container(at(tool, "environment") or at(tool, "container"))
    elif kind in _FETCHING_TOOLS:
        yield _FETCHES
    elif kind == "retrieval":
        if outside := at(tool, "externalApi") or at(tool, "external_api"):
            yield f"the API {_server(outside)}"
    elif not (is_clients or _INSIDE_TOOL.fullmatch(kind)):
        yield f"the hosted tool {_brief(written)}"


def _reach_of_container(container: Any) -> Iterator[str]:
    """A new container has no network unless it is given one. An existing one may have."""
    policy = at(container, "network_policy")
    if policy and at(policy, "type") != "disabled":
        yield f"a container that can reach {_brief(at(policy, 'allowed_domains') or 'the network')}"
    elif container and at(container, "type") not in ("auto", "container_auto", "local"):
        yield f"the container {_brief(at(container, 'container_id') or container)}"


def _server(entry: Any) -> str:
    """Name a server by its address where it has one, less the parts that may hold a key."""
    transport = at(entry, "streamableHttpTransport") or at(entry, "streamable_http_transport")
    names = ("server_url", "url", "endpoint", "connector_id", "tunnel_id", "server_label", "name")
    named = next(filter(None, (at(transport or entry, name) for name in names)), "with no name")
    return re.sub(r"(?<=://)[^/@]*@|[?#].*", "", _brief(named))


def _server_or_name(entry: Any) -> str:
    return _server(entry) if isinstance(entry, dict) else _brief(entry)


def _brief(value: Any) -> str:
    return (", ".join(map(str, value)) if isinstance(value, list) else str(value))[:200]


def may_be_billed(request: OutgoingRequest, error: EffectError) -> bool:
    """Say whether the model may have worked on a call that failed. A connection that drops before
    any answer counts as a 5xx does, and one that we gave up on counts as work."""
    if request.status:
        return request.status // 100 == 2
    return error.uncertain and error.cause != "broken"


def usage_in(request: OutgoingRequest, output: Object, blobs: BlobStore) -> Usage | None:
    """Give the usage in the response to a model call, unless the call has failed."""
    if output["status"] // 100 != 2:
        return None
    if _JOB.search(request.url.path):
        return Usage(unpriced="the provider bills a batch or another job as it runs")
    body = output["body"]
    if is_blob_ref(body) and body["bytes"] <= limits.TEXT_RESPONSE_BYTES:
        body = blobs.path(body["__blob"]).read_bytes()
    asked = request.payload.json or ModelRequest(request, request.content(blobs)).body
    return msgspec.convert(usage_of(output["url"], asked, body), Usage)
