"""A report as one HTML file: the web page's parts with the style inlined, no script and no prompt text."""

import base64
import hashlib

from markupsafe import Markup
from msgspec.structs import replace

from cachewatch.reports.report import Report
from cachewatch.web import templating


def render_report(report: Report) -> str:
    # The file is made to be passed around.
    findings = [replace(finding, before=None, after=None) for finding in report.summary.findings]
    style = templating.static("style.css")
    return templating.render(
        "report.html",
        report=report,
        summary=replace(report.summary, findings=findings),
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )
