"""A prefix that changes at a server that says nothing of its cache. It is only a prediction, so it has no cost."""

from msgspec import structs

from cachewatch.conversations.round import Round
from cachewatch.diagnosis.culprits import as_culprits, distinct
from cachewatch.diagnosis.differences import differences
from cachewatch.diagnosis.evidence import Evidence
from cachewatch.diagnosis.fixes import terms_of
from cachewatch.diagnosis.rewrites import Rewrites
from cachewatch.records import Culprit


def predicted_changes(evidence: Evidence, rewrites: Rewrites, is_whole_stream: bool) -> tuple[Culprit, ...]:
    """In `evidence`, the expected read stands for the billed one."""
    new = evidence.new
    suspects = [it for it in differences(evidence) if not (rewrites.is_deliberate and it.cause == "history_changed")]
    suspects.sort(key=lambda suspect: (not suspect.loses_all, suspect.offset))
    flag = _flag(new, is_whole_stream)
    prediction = (
        f"The reply tells nothing of the cache, so this is a prediction: "
        f"about {evidence.reads.lost:,} resent tokens could not be read."
    )
    return tuple(
        structs.replace(culprit, detail=f"{culprit.detail} {prediction} {flag}".rstrip())
        for culprit in as_culprits(new, distinct(new, suspects), rewrites)
    )


def _flag(new: Round, is_whole_stream: bool) -> str:
    """What would turn reporting on. No flag helps a stream that was cut before its usage came."""
    if new.prompt.source_hides_reads:
        return "It is the emitter of the telemetry that leaves cache reads out."
    if new.reply.usage:
        return terms_of(new)["report_cache"]
    return terms_of(new)["report_usage"] if is_whole_stream else ""
