import asyncio
import sys

import aiohttp
import httpx

url, closed = sys.argv[1:]

with httpx.Client(base_url=url, follow_redirects=True) as client:
    reply = client.get("/moved")
    print(
        reply.json(), reply.headers.get_list("x-twice"), dict(client.cookies), reply.reason_phrase
    )
    for path in ("/latin", "/bom", "/binary", "/zipped"):
        with client.stream("GET", path) as reply:
            print(b"".join(reply.iter_bytes()))
    for address in (closed, "/stall"):
        try:
            client.get(address, timeout=0.1)
        except httpx.TransportError as error:
            print(type(error).__name__)
    print(client.post("/upload", data={"a": "é"}, files={"f": ("f.bin", b"\xff\0")}).status_code)


async def main():
    async with httpx.AsyncClient(base_url=url) as client:
        replies = await asyncio.gather(
            client.get("/latin"), client.patch("/json", json={"a": "é"}), client.head("/bom")
        )
        print([reply.content for reply in replies])
        try:
            await asyncio.wait_for(client.get("/stall"), 0.3)
        except TimeoutError:
            print("cut short")
    async with aiohttp.ClientSession(url) as session:
        for path in ("/moved", "/binary", "/zipped"):
            async with session.get(path) as reply:
                print(reply.status, await reply.read())
        async with session.post("/form", data={"a": "é"}) as reply:
            print(await reply.json())
        for address in (closed, "/stall"):
            try:
                await session.get(address, timeout=aiohttp.ClientTimeout(0.3))
            except (aiohttp.ClientConnectionError, TimeoutError) as error:
                print(isinstance(error, TimeoutError))


asyncio.run(main())
