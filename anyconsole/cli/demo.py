"""`anyconsole demo`."""

import os

import click

from anyconsole.cli.connection import connect
from anyconsole.cli.launch import launch, opens_console, watching_options
from anyruntime.model.front_end import OnAsk


@click.command("demo")
@watching_options
def demo_command(headless: bool, on_ask: OnAsk) -> None:
    """Watch an agent triage a bundled issue tracker.

    It needs no account, key or network, and touches none of your files.
    """
    from anyconsole.demo.service import Service
    from anyconsole.demo.stage import staged

    # The service is on this machine, where no proxy could reach it.
    os.environ["no_proxy"] = "127.0.0.1"
    client = connect()
    with (
        Service() as service,
        staged(client, service, with_consent=opens_console(headless)) as start,
    ):
        launch(client, start, headless, on_ask)
