import re

import click

from anyconsole.cli.main import cli


def test_help_starts_with_three_things_to_try_and_lists_each_command_under_a_job(home):
    text = home.cli("--help", env={"COLUMNS": "80"}).stdout
    first, jobs = text.split("Run an agent:")
    assert len(re.findall(r"(?m)^ +anyconsole", first)) == 3
    listed = re.findall(r"(?m)^  (\w+) ", jobs)
    assert sorted(listed) == cli.list_commands(click.Context(cli))
    assert max(map(len, text.splitlines())) <= 80 and "..." not in jobs
    assert not re.search("effect|mutat", text)


def test_ls_is_trace_ls(home):
    home.value("pass")
    assert [run["id"] for run in home.json("ls", "--json")] == [home.find().id]
    assert home.json("ls", "--json") == home.json("trace", "ls", "--json")
