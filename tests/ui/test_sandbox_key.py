"""A script that the cage cannot run says so in the console, where one key runs it again."""

import sys

import pytest

from tests.support.console import WIDE
from tests.support.programs import require


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
async def test_one_key_runs_it_in_the_sandbox_with_its_words(home, running):
    require("bwrap")
    source = "import socket, sys\nsocket.socket()\nprint('a socket for', *sys.argv[1:])"
    async with running(source, WIDE, argv=["Ada"]) as ui:
        await ui.see("B sandbox", "anyconsole run --sandbox agent.py -- Ada")
        await ui.press("B")
        await ui.see("a socket for Ada", "✓ ok")
    assert home.find().driver == "sandbox"


async def test_it_is_not_offered_for_any_other_failure(running):
    async with running("1 / 0", WIDE) as ui:
        assert "B sandbox" not in await ui.see("ZeroDivisionError", "P replay")
