"""Triage a to-do list with two writes for each item. Plain Python runs it too.

python3 examples/todo_server.py &
anyconsole run examples/triage.py --on-ask queue
"""

import json
from urllib.request import Request, urlopen

URL = "http://127.0.0.1:8765"


def post(path, **fields):
    urlopen(Request(URL + path, json.dumps(fields).encode(), {"Content-Type": "application/json"}))


for todo in json.load(urlopen(f"{URL}/todos")):
    label = "urgent" if todo["overdue"] else "later"
    post(f"/todos/{todo['id']}/labels", name=label)
    post(f"/todos/{todo['id']}/comments", text=f"Marked as {label}.")
    print(f"{todo['title']}: {label}")
