import atexit
import sys

import httpx
from agents import Agent, Runner, function_tool, set_default_openai_client, set_trace_processors
from agents.tracing.processors import BatchTraceProcessor, default_exporter
from openai import AsyncOpenAI

url = sys.argv[1]
default_exporter().endpoint = f"{url}/v1/traces/ingest"
# The SDK's own timers are 5 seconds, which a park and a resume can outlast on a slow machine.
processor = BatchTraceProcessor(default_exporter(), schedule_delay=3600)
set_trace_processors([processor])
atexit.register(processor.force_flush)
set_default_openai_client(AsyncOpenAI(base_url=f"{url}/v1", api_key="k3y"))


@function_tool
def remind(text: str) -> int:
    """Send a reminder."""
    return httpx.post(f"{url}/reminders", json={"text": text}).status_code


print(Runner.run_sync(Agent("Clerk", model="gpt-4o", tools=[remind]), "é?").final_output)
