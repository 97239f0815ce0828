"""Findings and candidates that are not worth a card each. People get one line for them, and the JSON keeps them all."""

from collections.abc import Sequence
from typing import NamedTuple

from cachewatch.summary.candidates import Candidate
from cachewatch.summary.figures import Figure, effect
from cachewatch.summary.findings import Finding
from cachewatch.text import dollars, plural

NAMED_MODELS = 3
MIN_CANDIDATE_SHARE = 0.01
"""Of the spend. The costliest candidate is shown whatever its share."""


class FoldedFindings(NamedTuple):
    listed: list[Finding]
    line: str


class FoldedCandidates(NamedTuple):
    listed: list[Candidate]
    line: str


def fold_findings(findings: Sequence[Finding], spend: Figure) -> FoldedFindings:
    listed, too_short, worthless = [], [], []
    for finding in findings:
        if finding.nature == "note" and finding.cause == "below_minimum":
            too_short.append(finding)
        # Where the models are free, every miss is worth nothing in dollars, and still costs time.
        elif finding.nature != "note" and _is_worth_nothing(finding.cost) and (spend.usd or not finding.cost.tokens):
            worthless.append(finding)
        else:
            listed.append(finding)
    parts = []
    if too_short:
        requests = plural(sum(finding.cost.requests for finding in too_short), "request")
        parts.append(f"{requests} too short to cache{_what_is_short(too_short)}")
    if worthless:
        parts.append(f"{plural(len(worthless), 'finding')} worth less than $0.0001")
    return FoldedFindings(listed, f"Also: {'; '.join(parts)}." if parts else "")


def _is_worth_nothing(cost: Figure) -> bool:
    return cost.usd is not None and not cost.partly_unpriced and effect(cost.usd) == "none"


def _what_is_short(notes: Sequence[Finding]) -> str:
    ranked = sorted(notes, key=lambda note: -note.cost.requests)
    models = list(dict.fromkeys(model for note in ranked for model in note.models))
    facts = models[:NAMED_MODELS]
    if len(models) > NAMED_MODELS:
        facts[-1] += " and others"
    if len(notes) == 1 and notes[0].missing_tokens:
        facts.append(f"the latest by {plural(notes[0].missing_tokens, 'token')}")
    return f" ({', '.join(facts)})" if facts else ""


def fold_candidates(candidates: Sequence[Candidate], spend: Figure) -> FoldedCandidates:
    least_usd = (spend.usd or 0) * MIN_CANDIDATE_SHARE
    small = [it for it in candidates[1:] if it.cost.usd is not None and it.cost.usd < least_usd]
    listed = [it for it in candidates if it not in small]
    kinds = ", ".join(f"{it.kind} ({dollars(it.cost.usd)})" for it in small)
    return FoldedCandidates(
        listed, f"Also, each under {MIN_CANDIDATE_SHARE:.0%} of the spend: {kinds}." if small else ""
    )
