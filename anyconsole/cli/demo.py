"""`anyconsole demo`."""

import os

import click

from anyconsole.cli.launch import attendance_options, launch, opens_console
from anyruntime.model.front_end import OnAsk
from anyruntime.places import Places
from anyruntime.store.database import Store


@click.command("demo")
@attendance_options
def demo_command(headless: bool, on_ask: OnAsk) -> None:
    """Watch an agent triage a bundled issue tracker.

    It needs no account, key or network, and touches none of your files.
    """
    from anyconsole.demo.service import Service
    from anyconsole.demo.stage import staged

    # The service is on this machine, where no proxy could reach it.
    os.environ["no_proxy"] = "127.0.0.1"
    with (
        Store(Places.find()) as store,
        Service() as service,
        staged(store, service, with_consent=opens_console(headless)) as plan,
    ):
        launch(store.places, plan, headless, on_ask)
