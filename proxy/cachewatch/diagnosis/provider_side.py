"""Why the provider read less than the table holds. Only the reply or a setting can tell."""

from collections.abc import Callable

from cachewatch.cache.table import ESTIMATE_ERROR
from cachewatch.diagnosis.evidence import Evidence
from cachewatch.diagnosis.hints import hinted, unexplained_detail
from cachewatch.diagnosis.suspect import Suspect


def explain_shortfall(evidence: Evidence) -> Suspect:
    for check in _CHECKS:
        if suspect := check(evidence):
            return suspect
    return _unexplained(evidence)


def _context_editing(evidence: Evidence) -> Suspect | None:
    cleared = evidence.new.reply.cleared_tokens
    if cleared <= evidence.old.reply.cleared_tokens:
        return None
    detail = f"The provider's context editing cleared {cleared:,} tokens."
    return Suspect("history_changed", detail, evidence.reads.billed, "context_management", "cleared", "server")


def _dropped_thinking(evidence: Evidence) -> Suspect | None:
    if not evidence.new.reply.dropped_thinking:
        return None
    detail = "The provider dropped a thinking block."
    return Suspect("history_changed", detail, evidence.reads.billed, "messages", "removed", "thinking")


def _shrunken_prompt(evidence: Evidence) -> Suspect | None:
    """A request that only grew was billed for much less than it grew by, so the server left something out."""
    old, new = evidence.old, evidence.new
    if not (old.is_measured and new.is_measured and evidence.comparison.shared == len(old.blocks)):
        return None
    if old.layout.unseen_lead or new.layout.unseen_lead or new.prompt.stands_in:
        return None
    added = (new.layout.estimate - old.layout.estimate) * old.layout.total / max(1, old.layout.estimate)
    missing = round(old.layout.total + added - new.layout.total)
    if missing < new.rules.margin_tokens + ESTIMATE_ERROR * added:
        return None
    detail = f"The request only grew, yet its prompt has about {missing:,} tokens too few."
    thinking = [index for index, block in enumerate(old.blocks) if block.form == "thinking"]
    if thinking and not evidence.reads.falls_short_of(old.layout.edges[thinking[0]]):
        detail += " The server drops earlier thinking."
        return Suspect("history_changed", detail, evidence.reads.billed, new.path(thinking[0]), "removed", "thinking")
    if thinking or new.layout.total > old.layout.total:
        return None  # The loss begins ahead of the thinking, or the estimate is the likelier fault.
    return Suspect("history_changed", detail, evidence.reads.billed, "messages", "truncated", "overflow")


def _unlisted_parameter(evidence: Evidence) -> Suspect | None:
    was, now = evidence.old.parameters, evidence.new.parameters
    for name in was | now:
        if name not in evidence.new.rules.parameters and was.get(name) != now.get(name):
            return Suspect("parameter_changed", f"{name} changed.", evidence.reads.billed, name, None, name, name)
    return None


def _unexplained(evidence: Evidence) -> Suspect:
    new, usage = evidence.new, evidence.new.reply.usage
    stored_nothing = usage is not None and not usage.cache_read and not usage.cache_write
    if new.prompt.stands_in:
        variant = "unrecorded"
    elif new.rules.caching == "explicit" and stored_nothing and "markers" not in new.prompt.unrecorded:
        variant = "ignored"
    elif new.rules.advice.get("no_key") and not new.routing:
        variant = "no_key"
    else:
        variant = ""
    detail = unexplained_detail(evidence)
    return Suspect("unexplained", detail, evidence.reads.billed, variant=variant, label=new.model, gap_s=evidence.gap_s)


_CHECKS: tuple[Callable[[Evidence], Suspect | None], ...] = (
    hinted,
    _context_editing,
    _dropped_thinking,
    _shrunken_prompt,
    _unlisted_parameter,
)
"""The first that applies explains the shortfall."""
