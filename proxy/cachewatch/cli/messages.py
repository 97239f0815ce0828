"""What a command says for itself. It goes to standard error: standard output is for results, or for a child."""

import click

from cachewatch.text import printable


def say(*lines: str) -> None:
    click.echo("cachewatch: " + "\n".join(map(printable, lines)), err=True)
