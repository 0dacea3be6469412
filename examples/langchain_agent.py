# /// script
# dependencies = ["langchain", "langchain-openai", "requests"]
# ///
"""A LangChain agent. Nothing in it is anyconsole's, so plain Python runs it too.

python3 examples/todo_server.py &
anyconsole run --sandbox --connect 8765 examples/langchain_agent.py

The to-do server plays the model from a script. For a real one, drop `base_url` and `api_key`.
"""

import requests
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

URL = "http://127.0.0.1:8765"


def list_todos() -> str:
    """List the to-dos."""
    return requests.get(f"{URL}/todos").text


def remind(text: str) -> str:
    """Send a reminder."""
    return requests.post(f"{URL}/reminders", json={"text": text}).text


model = ChatOpenAI(model="gpt-4o", base_url=f"{URL}/v1", api_key="none")
agent = create_agent(model, [list_todos, remind])
print(agent.invoke({"messages": "Remind me of whatever is overdue."})["messages"][-1].content)
