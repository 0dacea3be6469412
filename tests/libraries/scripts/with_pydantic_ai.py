import sys

import httpx
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

url = sys.argv[1]
provider = OpenAIProvider(base_url=f"{url}/v1", api_key="k3y")
agent = Agent(OpenAIChatModel("gpt-4o", provider=provider))


@agent.tool_plain
def remind(text: str) -> int:
    """Send a reminder."""
    return httpx.post(f"{url}/reminders", json={"text": text}).status_code


print(agent.run_sync("é?").output)
