"""Frameworks and package managers do in the sandbox what they do outside it.

`make test-long` installs what frameworks.txt lists.
"""

import io
import json
import sqlite3
import subprocess
import tarfile
import zipfile
from contextlib import closing

import pytest

from tests.sandbox.scenes import API, KEY, Running, python, refusing, requests_of, same_in_both
from tests.support import mcp_parts
from tests.support.lab import PROJECT
from tests.support.programs import missing, require
from tests.support.providers import Anthropic, OpenAI, Turn
from tests.support.server import Reply

pytestmark = pytest.mark.long

KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY[::-1]}


def activate(lab, name):
    folder = (PROJECT / name).resolve()
    if not folder.exists():
        missing(f"{name} is missing: run make test-long")
    lab.env |= {"PATH": f"{folder}/bin:{lab.env['PATH']}", **KEYS}


@pytest.fixture
def frameworks(lab):
    activate(lab, ".venv-frameworks")
    return lab


LANGGRAPH = f'''
    import requests
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    def file_ticket(title: str) -> str:
        """File a ticket."""
        return requests.post("{API}/tickets", json={{"title": title}}).text

    model = ChatOpenAI(model="gpt-4o", streaming=True).bind_tools([file_ticket])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {{"messages": model.invoke(state["messages"])}})
    graph.add_node("tools", ToolNode([file_ticket]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    for message in graph.compile().invoke({{"messages": "The door is stuck."}})["messages"]:
        print(message.type, message.content)
'''


def test_a_langgraph_agent_has_its_one_write_held(frameworks):
    lab, turns = frameworks, [Turn("Filing.", ("file_ticket", {"title": "Door"})), "Filed."]
    OpenAI(lab.server).script(*turns, *turns)
    plain = lab.plain(*python(LANGGRAPH))
    assert plain.stdout.endswith("ai Filed.\n"), plain.stderr
    running = Running(lab, *python(LANGGRAPH))
    assert "Door" in running.card()
    assert [hit.path for hit in lab.server.hits].count("/tickets") == 1
    running.approve()
    assert (running.end(), running.cards) == (plain.stdout, 1)
    assert lab.server.hits[-1].headers["Authorization"] == f"Bearer {KEY}"
    assert lab.find().totals.cost == pytest.approx(0.007)
    assert KEY.encode() not in lab.stored_bytes()


def test_litellm_calls_two_providers(frameworks):
    lab = frameworks
    OpenAI(lab.server).script(*["From one."] * 2), Anthropic(lab.server).script(*["From two."] * 2)
    # Or else it downloads these, in part on a thread of its own, so the requests would vary.
    lab.env |= {
        f"LITELLM_LOCAL_{it}": "True" for it in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS")
    }
    script = """
        import asyncio, litellm
        messages = [{"role": "user", "content": "Hello."}]
        print(asyncio.run(litellm.acompletion("gpt-4o", messages)).choices[0].message.content)
        events = litellm.completion("anthropic/claude-sonnet-4-5", messages, stream=True)
        print("".join(each.choices[0].delta.content or "" for each in events))
    """
    assert same_in_both(lab, *python(script)) == "From one.\nFrom two.\n"
    assert lab.find().totals.cost == pytest.approx(0.0035 + 0.0045)


def test_pandas_keeps_a_download_in_sqlite(frameworks):
    lab = frameworks
    lab.server.routes["/sales.csv"] = "town,sum\n" + "Köln,2\nOslo,3\n" * 100_000
    script = f"""
        import pandas, sqlite3
        database = sqlite3.connect("sales.db")
        database.execute("PRAGMA journal_mode = WAL")
        pandas.read_csv("{API}/sales.csv").to_sql("sales", database, if_exists="append")
        print(pandas.read_sql("SELECT town, avg(sum) FROM sales GROUP BY town", database))
    """
    assert "Köln" in same_in_both(lab, *python(script))
    with closing(sqlite3.connect(lab.workspace / "sales.db")) as database:
        assert database.execute("SELECT count(*) FROM sales").fetchone() == (400_000,)


def test_aiohttp_makes_many_requests_at_once(frameworks):
    lab = frameworks
    lab.server.routes["/n"] = lambda hit: hit.target
    script = f"""
        import aiohttp, asyncio
        async def main():
            async with aiohttp.ClientSession() as session:
                async def get(number):
                    async with session.get("{API}/n", params={{"n": number}}) as response:
                        return await response.text()
                print(await asyncio.gather(*map(get, range(300))))
        asyncio.run(main())
    """
    assert refusing(lab, *python(script)).stdout == lab.plain(*python(script)).stdout != ""
    assert len(requests_of(lab)) == 300


def test_the_anthropic_sdk_streams(lab):
    Anthropic(lab.server).script(*["In two halves."] * 2)
    script = """
        import anthropic
        asked = {"max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]}
        with anthropic.Anthropic().messages.stream(model="claude-sonnet-4-5", **asked) as events:
            print(list(events.text_stream))
    """
    assert "halves" in same_in_both(lab, *python(script), env=KEYS)
    assert lab.find().totals.cost == pytest.approx(0.0045)


def test_a_script_starts_an_mcp_server_whose_own_request_is_held(lab):
    activate(lab, ".venv-mcp")
    server = f"""
        import urllib.request
        from mcp.server.mcpserver import MCPServer
        server = MCPServer("tickets", log_level="CRITICAL")
        @server.tool()
        def file_ticket(title: str) -> str:
            return urllib.request.urlopen("{API}/tickets", title.encode()).read().decode()
        server.run()
    """
    lab.write("server.py", server)
    script = """
        import anyio, mcp, os
        async def main():
            variables = {"SSL_CERT_FILE": os.environ["SSL_CERT_FILE"]}
            command = mcp.StdioServerParameters(command="python", args=["server.py"], env=variables)
            async with mcp.stdio_client(command) as pipes, mcp.ClientSession(*pipes) as session:
                await session.initialize()
                print((await session.call_tool("file_ticket", {"title": "Door"})).content[0].text)
        anyio.run(main)
    """
    plain = lab.plain(*python(script))
    running = Running(lab, *python(script))
    running.approve()
    assert running.end() == plain.stdout == '{"ok": true}\n'
    assert [hit.body for hit in lab.server.hits] == [b"Door"] * 2


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_mcp_sdk_over_http_is_asked_only_about_tool_calls(lab, mode):
    activate(lab, ".venv-mcp")
    line = lab.line("python", mcp_parts.FOLDER / "sdk_server.py")
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = server.stdout.readline().strip()
            script = f"""
                import anyio, mcp
                async def main():
                    async with mcp.Client("http://127.0.0.1:{port}/mcp", mode="{mode}") as client:
                        print(len((await client.list_tools()).tools))
                        print((await client.read_resource("test://static-text")).contents[0].text)
                        for _ in range(2):
                            print((await client.call_tool("test_simple_text")).content[0].text)
                anyio.run(main)
            """
            plain = lab.plain(*python(script))
            running = Running(lab, *python(script), options=["--connect", port])
            running.approve()
            assert [running.line() for _ in range(3)] == plain.stdout.splitlines()[:3]
            running.deny("once is enough")
            assert "once is enough" in running.end()
            assert (running.process.returncode, running.cards) == (0, 2)
        finally:
            server.kill()


@pytest.mark.parametrize("installer", ["pip install --isolated", "uv pip install --no-config"])
def test_a_python_package_is_installed_unasked(lab, installer):
    wheel, name = io.BytesIO(), "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print('tiny')")
        archive.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0"
        )
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    page = Reply(f'<a href="/{name}">{name}</a>', headers={"Content-Type": "text/html"})
    lab.server.routes.update({"/simple/tiny/": page, f"/{name}": wheel.getvalue()})
    script = f"{installer} -q --target site -i {API}/simple tiny && python site/tiny.py"
    done = refusing(lab, "sh", "-c", script, env={"PIP_CONFIG_FILE": "/dev/null"})
    assert done.stdout == "tiny\n", done.stderr
    assert {each["output"]["body"] for each in requests_of(lab)} == {""}


def test_npm_installs_and_audits_unasked(lab):
    require("npm")
    packed, manifest = io.BytesIO(), {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(text := json.dumps(manifest).encode())
        archive.addfile(entry, io.BytesIO(text))
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{API}/tiny.tgz"}}}
    routes = lab.server.routes
    routes["/tiny"] = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    routes["/tiny.tgz"], routes["/-/npm/v1/security/advisories/bulk"] = packed.getvalue(), {}
    lab.write("package.json", "{}")
    done = refusing(lab, "npm", "install", "--registry", API, "--no-update-notifier", "tiny")
    assert "added 1 package" in done.stdout and "found 0 vulnerabilities" in done.stdout
    assert len(lab.server.writes) == 1
    assert {each["meta"]["class"] for each in requests_of(lab)} == {"read"}
