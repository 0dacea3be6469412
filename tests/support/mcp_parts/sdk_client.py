"""The official SDK as a client: sdk_client.py MODE CALLS COMMAND... prints what it got, as JSON."""

import json
import os
import sys

import anyio
from mcp import Client, StdioServerParameters, types


async def sample(context, params):
    content = types.TextContent(type="text", text="a sampled answer")
    return types.CreateMessageResult(role="assistant", content=content, model="scripted")


async def main(mode, calls, command, *args):
    server = StdioServerParameters(command=command, args=list(args), env=dict(os.environ))
    progress, results = [], []

    async def note(done, total, message):
        progress.append(done)

    async with Client(server, mode=mode, sampling_callback=sample) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        for name, arguments in json.loads(calls):
            result = await client.call_tool(name, arguments, progress_callback=note)
            results.append([result.is_error, result.content[0].text])
        found = {"version": client.protocol_version, "tools": tools, "results": results}
    print(json.dumps(found | {"progress": progress}))


anyio.run(main, *sys.argv[1:])
