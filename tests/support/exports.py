"""Exports to test with, and a second home to import them into."""

import io
import json

from anyruntime.analysis.exporting import export_lines
from anyruntime.analysis.importing import import_stream
from anyruntime.drivers import starts
from anyruntime.drivers.program.runner import Runner
from anyruntime.model.front_end import FrontEnd
from anyruntime.places import Places
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from tests.support import control
from tests.support.server import Reply

VARIED = """
    import random

    @span(kind="mutator")
    def send(url, text):
        try:
            return http.post(url + "/send", json={"text": text}).status
        except EffectError as error:
            return error.type

    @span(kind="getter")
    def look(url):
        return [reply.status for reply in http.get_many([url + "/a", url + "/moved"])]

    def main(args):
        url = args["url"]
        print("caf\\xe9 \\x1b[2J \\u202e \\x7f")
        sent = [send(url, text) for text in ("yes", "no", "edit")]
        picture = http.get(url + "/picture").blob
        return [look(url), sent, picture.read(3).hex(), random.random(), now(), 2**70, 1e300]
"""


def decide_by_text(store, hold):
    text = hold.question.input["json"]["text"]
    if text == "no":
        control.deny(store, hold, "not today")
    else:
        edited = {**hold.question.input, "json": {"text": "edited"}}
        control.approve(store, hold, edited if text == "edit" else None)


def run_varied(home, server):
    server.routes["/picture"] = b"\x89PNG" * 50
    server.routes["/moved"] = Reply(status=302, headers={"Location": "/a"})
    result = home.run(VARIED, decide_by_text, args={"url": server.url})
    assert result.status == "ok", result.error
    return result


def exported(store, run):
    return "".join(export_lines(store, run))


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def as_text(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


class Elsewhere(Store):
    """The store of another machine."""

    def __init__(self, folder):
        super().__init__(Places.find(folder))

    def take(self, content):
        data = content.encode() if isinstance(content, str) else content
        return import_stream(self, io.BytesIO(data), "sample")

    def records(self, run):
        records = Records(self, run.no)
        return [records.record(row) for row in records.rows()]

    def replay(self, run):
        return Runner(self.places, starts.replay(self, run), FrontEnd()).execute()

    def is_empty(self):
        tables = ("runs", "records", "chunks", "run_chunks", "run_blobs", "ledger", "holds")
        rows = [self.execute(f"SELECT 1 FROM {table}").fetchone() for table in tables]
        return not any(rows) and not any(self.places.blobs.glob("*"))
