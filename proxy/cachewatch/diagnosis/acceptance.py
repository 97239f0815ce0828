"""A finding that the configuration accepts keeps its cost, and raises no alarm."""

from collections.abc import Container

from msgspec.structs import replace

from cachewatch.records import CacheReport


def with_accepted(report: CacheReport, accepted: Container[str]) -> CacheReport:
    if not any(culprit.finding in accepted for culprit in report.causes):
        return report
    causes = tuple(replace(culprit, accepted=culprit.finding in accepted) for culprit in report.causes)
    is_known = all(culprit.accepted or culprit.deliberate for culprit in causes)
    return replace(report, causes=causes, zero_read=report.zero_read and not is_known)
