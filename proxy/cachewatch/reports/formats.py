"""Prints a Report to standard output."""

import sys

import click
from msgspec.structs import asdict
from rich.console import Console

from cachewatch.reports import as_html, as_json, text
from cachewatch.reports.report import Report

PIPE_WIDTH = 120


def print_report(report: Report, output_format: str) -> None:
    if output_format == "text":
        console = Console(width=None if sys.stdout.isatty() else PIPE_WIDTH)
        with console.capture() as capture:
            text.print_report(report, console)
        # Tables pad their lines, which shows once a log viewer wraps them.
        lines = "\n".join(map(str.rstrip, capture.get().splitlines()))
        click.echo(lines.encode(console.encoding, "backslashreplace").decode(console.encoding))
    elif output_format == "html":
        click.echo(as_html.render_report(report).encode())
    else:
        fields = {"subject": report.subject, **asdict(report.summary), "what_if": report.what_if.fields()}
        fields["costliest_conversations"] = report.costliest_conversations
        click.echo(as_json.encode(fields, indent=2), nl=False)
