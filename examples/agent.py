"""Read a to-do list, and send a reminder for what is overdue.

python3 examples/todo_server.py &
anyconsole run examples/agent.py
"""


@span("read the list", kind="getter")
def overdue(url):
    bao.status("Reading the list")
    return [item for item in http.get(f"{url}/todos").json() if item["overdue"]]


def main(args):
    url = args.get("url", "http://127.0.0.1:8765")
    items = overdue(url)
    print(f"{len(items)} overdue")
    for item in items:
        with span("remind", input={"about": item["title"]}):
            bao.status(f"Sending a reminder about {item['title']}")
            http.post(f"{url}/reminders", json={"todo": item["id"], "text": item["title"]})
    bao.status("Done")
    return {"reminded": len(items)}
