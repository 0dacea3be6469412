"""How a command gets its client."""

import click

from anyruntime.client import Client


def connect() -> Client:
    """A client that is closed when the command ends."""
    return click.get_current_context().with_resource(Client(via="cli"))
