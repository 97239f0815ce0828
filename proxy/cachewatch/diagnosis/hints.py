"""What explains a shortfall when the prompt was not recorded: the provider's own diagnosis, or a hint of the source."""

from cachewatch.diagnosis.evidence import Evidence
from cachewatch.diagnosis.suspect import Suspect
from cachewatch.vocabulary import Cause

_CAUSE_OF_DIAGNOSIS: dict[str, tuple[Cause, str]] = {
    "model_changed": ("model_changed", "the model"),
    "tools_changed": ("tools_changed", "the tools"),
    "system_changed": ("system_changed", "the system prompt"),
    "messages_changed": ("history_changed", "an earlier message"),
}


def hinted(evidence: Evidence) -> Suspect | None:
    new, offset = evidence.new, evidence.reads.billed
    if not new.prompt.stands_in:
        return None
    diagnosis = new.reply.diagnosis
    if diagnosis and diagnosis.reason in _CAUSE_OF_DIAGNOSIS:
        cause, part = _CAUSE_OF_DIAGNOSIS[diagnosis.reason]
        return Suspect(cause, f"The provider says that {part} changed. How was not recorded.", offset, label="provider")
    for hint in new.prompt.hints:
        # Tools and the system prompt lie in the opening, so a read past it clears them.
        if hint.cause == "history_changed" or offset < new.layout.edges[new.opening_end]:
            return Suspect(hint.cause, hint.detail, offset, variant=hint.variant, label=hint.variant)
    return None


def unexplained_detail(evidence: Evidence) -> str:
    old, new = evidence.old, evidence.new
    if not new.prompt.stands_in:
        return "Nothing visible in the request explains this miss."
    detail = "The prompt was not recorded, and nothing that was explains this miss."
    if (fewer := old.layout.prompt_tokens - new.layout.prompt_tokens) > 0:
        return f"{detail} The prompt had {fewer:,} tokens fewer than the one before."
    return detail
