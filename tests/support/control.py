"""What a person at another terminal does, through a client of their own."""

import json

from anyruntime.client import Client
from anyruntime.client.holds import Approve, MarkDone, Refuse
from anyruntime.gate import patterns


def approve(store, hold, edited=None):
    with Client(store.places, "cli") as client:
        edit = None if edited is None else client.holds.check_edit(hold, json.dumps(edited))
        client.holds.decide(hold, Approve(edit))


def deny(store, hold, reason=None):
    with Client(store.places, "cli") as client:
        client.holds.decide(hold, Refuse(reason))


def mark_done(store, hold):
    with Client(store.places, "cli") as client:
        client.holds.decide(hold, MarkDone())


def allow_pattern(store, hold, rule, save=False):
    with Client(store.places, "cli") as client:
        client.holds.allow_pattern(hold, patterns.to_text(rule), save=bool(save))


def send(store, run, text):
    with Client(store.places, "cli") as client:
        client.runs.send(run, text)


def stop(store, run, *, hard):
    with Client(store.places, "cli") as client:
        client.runs.stop(run, hard=hard)
