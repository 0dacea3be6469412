import sys

import httpx
from agents import Agent, Runner, function_tool, set_default_openai_client
from agents.tracing.processors import default_exporter
from openai import AsyncOpenAI

url = sys.argv[1]
default_exporter().endpoint = f"{url}/v1/traces/ingest"
set_default_openai_client(AsyncOpenAI(base_url=f"{url}/v1", api_key="k3y"))


@function_tool
def remind(text: str) -> int:
    """Send a reminder."""
    return httpx.post(f"{url}/reminders", json={"text": text}).status_code


print(Runner.run_sync(Agent("Clerk", model="gpt-4o", tools=[remind]), "é?").final_output)
