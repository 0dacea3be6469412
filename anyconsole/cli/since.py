"""The option `--since WHEN`. The command gets seconds since the epoch, or None."""

import click

from anyruntime.model.moments import parse_moment

since_option = click.option(
    "--since",
    metavar="WHEN",
    callback=lambda context, option, text: None if text is None else parse_moment(text),
    help="An age (12h, 7d, 2w), today, yesterday, or a date (2026-03-01).",
)
