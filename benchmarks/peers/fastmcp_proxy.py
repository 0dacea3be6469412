"""FastMCP's proxy in front of a stdio server: fastmcp_proxy.py COMMAND..."""

import sys

import anyio
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


async def main(command, *args):
    # A client that is connected already is shared by all requests, which is the fastest way.
    async with Client(StdioTransport(command, list(args))) as server:
        await create_proxy(server).run_stdio_async(show_banner=False)


anyio.run(main, *sys.argv[1:])
