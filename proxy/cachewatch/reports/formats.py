"""Prints a Report to standard output."""

import click
from msgspec.structs import asdict

from cachewatch.reports import as_html, text
from cachewatch.reports.report import Report
from cachewatch.reports.terminal import printing
from cachewatch.summary import as_json


def print_report(report: Report, output_format: str) -> None:
    if output_format == "text":
        with printing() as console:
            text.print_report(report, console)
    elif output_format == "html":
        click.echo(as_html.render_report(report).encode())
    else:
        fields = {"subject": report.subject, **asdict(report.summary), "what_if": report.what_if.fields()}
        fields["costliest_conversations"] = report.costliest_conversations
        fields["by_tag"] = report.by_tag
        click.echo(as_json.encode(fields, indent=2), nl=False)
