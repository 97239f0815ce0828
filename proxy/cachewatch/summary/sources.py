"""Gives findings their line in the user's project."""

from msgspec.structs import replace

from cachewatch.records import Culprit
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.findings import Finding


def with_sources(findings: list[Finding], excerpts: Excerpts | None) -> tuple[list[Finding], list[str]]:
    """The findings in their order, and notes on what the search left out."""
    if excerpts is None or excerpts.finder is None:
        return findings, []
    sources, notes = excerpts.finder.locate([_example(finding, excerpts) for finding in findings])
    return [replace(finding, source=source) for finding, source in zip(findings, sources, strict=True)], notes


def _example(finding: Finding, excerpts: Excerpts) -> Culprit | None:
    """Of an event's culprits, the one with text may not be the one that the finding describes."""
    culprit = excerpts.of_finding(finding.app, finding.id, finding.nature == "deliberate")
    return culprit if culprit and culprit.cause == finding.cause else None
