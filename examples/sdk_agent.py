# /// script
# dependencies = ["openai>=3"]
# ///
"""An agent on the OpenAI SDK. Nothing in it is anyconsole's, so plain Python runs it too.

python3 examples/todo_server.py &
anyconsole run examples/sdk_agent.py

The to-do server plays the model from a script. For a real one, write `client = OpenAI()`.
"""

import json
import sys
from urllib.request import Request, urlopen

from openai import OpenAI

URL = sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8765"


def list_todos():
    """List the to-dos."""
    return urlopen(f"{URL}/todos").read().decode()


def remind(text):
    """Send a reminder."""
    body = json.dumps({"text": text}).encode()
    request = Request(f"{URL}/reminders", body, {"Content-Type": "application/json"})
    return urlopen(request).read().decode()


def described(function, **properties):
    parameters = {"type": "object", "properties": properties}
    about = {"name": function.__name__, "description": function.__doc__, "parameters": parameters}
    return {"type": "function", "function": about}


def main():
    client = OpenAI(base_url=f"{URL}/v1", api_key="none")
    offered = [described(list_todos), described(remind, text={"type": "string"})]
    messages = [{"role": "user", "content": "Remind me of whatever is overdue."}]
    while True:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=offered)
        message = reply.choices[0].message
        if not message.tool_calls:
            print(message.content)
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            function = {"list_todos": list_todos, "remind": remind}[call.function.name]
            result = function(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


if __name__ == "__main__":
    main()
