"""What the conformance suite asks a server to offer, on the official SDK. Prints its port."""

import socket

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

server = MCPServer("conformance", log_level="CRITICAL")

TEXT = types.TextContent(type="text", text="Some text.")
IMAGE = types.ImageContent(type="image", data="iVBORw0KGgo=", mime_type="image/png")
AUDIO = types.AudioContent(type="audio", data="UklGRg==", mime_type="audio/wav")
FILE = types.EmbeddedResource(
    type="resource",
    resource=types.TextResourceContents(uri="test://file", mime_type="text/plain", text="Inside."),
)


def offer(name, *content):
    server.tool(name=name, description=name)(lambda: types.CallToolResult(content=list(content)))


offer("test_simple_text", TEXT)
offer("test_image_content", IMAGE)
offer("test_audio_content", AUDIO)
offer("test_embedded_resource", FILE)
offer("test_multiple_content_types", TEXT, IMAGE, FILE)


@server.tool()
def test_error_handling() -> str:
    """Fails."""
    raise ValueError("on purpose")


@server.tool()
async def test_tool_with_logging(ctx: Context) -> str:
    """Logs."""
    for line in ("started", "working", "done"):
        await ctx.info(line)
        await anyio.sleep(0.05)
    return "logged"


@server.tool()
async def test_tool_with_progress(ctx: Context) -> str:
    """Reports progress."""
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
        await anyio.sleep(0.05)
    return "done"


@server.tool()
async def test_sampling(prompt: str, ctx: Context) -> str:
    """Asks the client's model."""
    message = types.SamplingMessage(role="user", content=TEXT.model_copy(update={"text": prompt}))
    answer = await ctx.session.create_message(
        [message], max_tokens=100, related_request_id=ctx.request_id
    )
    return f"LLM response: {answer.content.text}"


class Person(BaseModel):
    username: str
    email: str


@server.tool()
async def test_elicitation(message: str, ctx: Context) -> str:
    """Asks the user."""
    return f"User response: {await ctx.elicit(message, Person)}"


def asking(key, field, kind, state=None):
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    params = types.ElicitRequestFormParams(message=f"Give {field}.", requested_schema=schema)
    requests = {key: types.ElicitRequest(params=params)}
    return types.InputRequiredResult(input_requests=requests, request_state=state)


@server.tool(structured_output=False)
def test_input_required_result_elicitation(ctx: Context):
    """One round."""
    is_answered = "user_name" in (ctx.input_responses or {})
    return "Hello." if is_answered else asking("user_name", "name", "string")


@server.tool(structured_output=False)
def test_input_required_result_request_state(ctx: Context):
    """One round, with state."""
    return "state-ok" if ctx.request_state else asking("confirm", "ok", "boolean", "asked")


@server.tool(structured_output=False)
def test_input_required_result_tampered_state(ctx: Context):
    """The SDK seals its state."""
    return test_input_required_result_request_state(ctx)


@server.tool(structured_output=False)
def test_input_required_result_multi_round(ctx: Context):
    """Two rounds."""
    if ctx.request_state is None:
        return asking("step1", "name", "string", "first")
    return asking("step2", "color", "string", "second") if ctx.request_state == "first" else "Done."


@server.resource("test://static-text", mime_type="text/plain")
def text() -> str:
    """Text."""
    return "Some text."


@server.resource("test://static-binary", mime_type="image/png")
def binary() -> bytes:
    """Bytes."""
    return b"\x89PNG"


@server.resource("test://template/{id}/data", mime_type="text/plain")
def templated(id: str) -> str:
    """Text by id."""
    return f"Data for {id}"


@server.prompt()
def test_simple_prompt() -> str:
    """A prompt."""
    return "A prompt."


@server.prompt()
def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
    """A prompt with arguments."""
    return f"{arg1} and {arg2}"


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[])


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
