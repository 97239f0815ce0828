"""Why a miss happened: every culprit that the evidence supports, and none that it does not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from xxhash import xxh3_64_hexdigest

from cachewatch.cache.bill import Bill
from cachewatch.conversations.comparison import Change
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.evidence import Evidence
from cachewatch.diagnosis.fixes import describe_change, fix_for
from cachewatch.records import Culprit
from cachewatch.text import duration, printable
from cachewatch.vocabulary import ACCIDENTAL_KINDS, Cause, Kind, Level

MAX_CULPRITS = 10

_CAUSE_OF_LEVEL: dict[Level, Cause] = {
    "tools": "tools_changed",
    "system": "system_changed",
    "messages": "history_changed",
}


@dataclass(frozen=True, slots=True)
class Suspect:
    cause: Cause
    detail: str
    offset: int = 0
    path: str | None = None
    kind: Kind | None = None
    variant: str = ""
    """Selects a more specific fix."""
    change: Change | None = None
    total: bool = False
    """It loses the whole prefix, so other culprits cost nothing more this time."""
    missing_tokens: int | None = None


def find(evidence: Evidence, bill: Bill) -> tuple[Culprit, ...]:
    suspects = [suspect for check in _CERTAIN for suspect in check(evidence)]
    if not suspects:
        suspects = next(filter(None, (list(check(evidence)) for check in _LAST_RESORT)))
    suspects.sort(key=lambda suspect: (not suspect.total, suspect.offset))
    distinct: dict[str, Suspect] = {}
    for suspect in suspects:
        distinct.setdefault(_finding(evidence.new, suspect), suspect)
    suspects = list(distinct.values())[:MAX_CULPRITS]
    # Each culprit is charged up to the next one: what fixing them in order would recover.
    starts = [evidence.reusable if suspects[0].total else suspect.offset for suspect in suspects[1:]]
    cuts = [evidence.read, *(min(max(start, evidence.read), evidence.reusable) for start in starts), evidence.reusable]
    return tuple(
        _culprit(evidence.new, suspect, end - start, bill.known(bill.above_read_usd(start, end)), evidence.gap_s)
        for suspect, start, end in zip(suspects, cuts, cuts[1:], strict=False)
    )


def too_short(new: Round, tokens: int) -> Culprit:
    return _culprit(new, _below_minimum(new, tokens), 0, None, None)


def _culprit(new: Round, suspect: Suspect, lost_tokens: int, lost_usd: float | None, gap_s: float | None) -> Culprit:
    text = suspect.change.text if suspect.change else None
    return Culprit(
        suspect.cause,
        suspect.kind,
        suspect.path and printable(suspect.path),
        text.line if text else None,
        text.column if text else None,
        suspect.offset,
        lost_tokens,
        lost_usd,
        suspect.detail,
        fix_for(new, suspect.cause, suspect.kind, suspect.variant),
        deliberate=suspect.kind == "compacted",
        finding=_finding(new, suspect),
        missing_tokens=suspect.missing_tokens,
        gap_s=gap_s if suspect.cause in ("expired", "concurrent", "unexplained") else None,
        before=printable(text.before) if text else None,
        after=printable(text.after) if text else None,
    )


def _finding(new: Round, suspect: Suspect) -> str:
    """Positions in the history and the tool list shift from request to request; the culprit does not."""
    change = suspect.change
    place: object = suspect.path if suspect.cause in ("parameter_changed", "scope_changed") else new.model
    if change:
        label = change.text.label if change.text else 0
        edited_tool = (
            change.block.name if change.block and change.level == "tools" and change.text and change.text.line else ""
        )
        place = (change.path if change.level == "system" else edited_tool, label if change.level != "messages" else 0)
    identity = (new.namespace[1], new.api, suspect.cause, suspect.kind, suspect.variant, place)
    return xxh3_64_hexdigest(ascii(identity).encode())[:12]


def _model(evidence: Evidence) -> Iterator[Suspect]:
    old, new = evidence.old, evidence.new
    # A reply may spell the same model another way, or name none.
    if old.model != new.model and (old.requested_model != new.requested_model or (old.reply.model and new.reply.model)):
        yield Suspect("model_changed", f"The model went from {old.model} to {new.model}.", path="model", total=True)


def _scope(evidence: Evidence) -> Iterator[Suspect]:
    old, new = evidence.old.scope, evidence.new.scope
    for name in dict.fromkeys([*new, *old]):
        # A reply that merely omits a header says nothing; a request that omits its key does.
        comparable = (name in old and name in new) or name == "prompt_cache_key"
        if comparable and name != "credential" and old.get(name) != new.get(name):
            yield Suspect(
                "scope_changed", f"The {name} changed, and with it the cache.", path=name, variant=name, total=True
            )
            return


def _expiry(evidence: Evidence) -> Iterator[Suspect]:
    gap_s, lifetime_s, old = evidence.gap_s, evidence.lifetime_s, evidence.old
    if gap_s is None or lifetime_s is None or gap_s <= lifetime_s:
        return
    if old.rules.caching == "explicit":
        if not old.breakpoints or evidence.read_all_stored:
            return
    elif evidence.read and any(_changes(evidence)):
        return  # Here a lifetime is only a lower bound, and the entry was still there.
    downgraded = bool(old.breakpoints) and old.breakpoints[-1][1] > lifetime_s
    beyond = gap_s > (old.rules.long_lifetime_s or 0)
    yield Suspect(
        "expired",
        f"{duration(gap_s)} passed since the prefix was last used, and it lives {duration(lifetime_s)}.",
        evidence.read,
        variant="downgraded" if downgraded else "beyond" if beyond else "",
        total=True,
    )


def _changes(evidence: Evidence) -> Iterator[Suspect]:
    old, starts_afresh = evidence.old, evidence.starts_afresh
    for change in evidence.comparison.changes:
        is_billing = change.block is not None and change.block.form == "billing"
        undone = _CAUSE_OF_LEVEL[change.level] in evidence.earlier_causes and change.level != "messages"
        if (evidence.was_read(change.offset) and not undone) or (is_billing and evidence.server.ignores_billing_line):
            continue
        volatile_head = change.level != "messages" and change.kind in ACCIDENTAL_KINDS
        if starts_afresh and change.old_offset >= evidence.reusable + (128 if volatile_head else -128):
            continue  # Where two conversations part is no fault.
        # With little behind it, a change matters only if it spoils the entry that ends after it.
        entry_end = old.rules.min_tokens if old.rules.caching == "implicit" else old.marked_tokens
        spoils_entry = change.old_offset < entry_end and not evidence.read_all_stored
        if evidence.reusable - change.old_offset >= min(evidence.material, evidence.lost / 4) or spoils_entry:
            detail, variant = describe_change(change, evidence.new)
            yield Suspect(
                _CAUSE_OF_LEVEL[change.level], detail, change.offset, change.path, change.kind, variant, change
            )


def _server_edits(evidence: Evidence) -> Iterator[Suspect]:
    new = evidence.new
    if new.reply.cleared_tokens > evidence.old.reply.cleared_tokens:
        detail = f"The provider's context editing cleared {new.reply.cleared_tokens:,} tokens."
        yield Suspect("history_changed", detail, evidence.read, "context_management", "cleared", "server")
    if new.reply.dropped_thinking:
        yield Suspect(
            "history_changed",
            "The provider dropped a thinking block.",
            evidence.read,
            "messages",
            "removed",
            "thinking",
        )


def _parameters(evidence: Evidence, documented: bool = True) -> Iterator[Suspect]:
    old, new = evidence.old, evidence.new
    if evidence.was_read(new.head_tokens) and "parameter_changed" not in evidence.earlier_causes:
        return
    was, now = old.prompt.parameters, new.prompt.parameters
    for name, parameter in (was | now).items():
        if parameter.documented == documented and was.get(name) != now.get(name):
            yield Suspect("parameter_changed", f"{name} changed.", evidence.read, name, variant=name)


def _breakpoints(evidence: Evidence) -> Iterator[Suspect]:
    old, new, rules = evidence.old, evidence.new, evidence.new.rules
    if rules.caching == "implicit":
        if new.prompt.only_marked and old.prompt.only_marked and new.api == "gemini":
            yield Suspect("no_breakpoint", "The request switches caching off.", variant="off")
        return
    if not new.breakpoints or not old.breakpoints:
        which = "The request before this one had" if new.breakpoints else "The request has"
        yield Suspect("no_breakpoint", f"{which} no cache breakpoint.", evidence.read)
        return
    marked = min(old.marked_tokens, new.marked_tokens)
    if marked < rules.min_tokens and not evidence.read and not (old.reply.usage and old.reply.usage.cache_write):
        yield _below_minimum(new, marked)
    elif evidence.reusable - marked >= evidence.material + marked * 0.02 or evidence.read_all_stored:
        last = min(old.breakpoints[-1][0], new.breakpoints[-1][0]) - 1
        detail = f"The last breakpoint leaves {evidence.reusable - marked:,} resent tokens behind it."
        if new.asks_for_summary and new.breakpoints[-1][0] < old.breakpoints[-1][0]:
            yield Suspect("breakpoint_misplaced", detail, marked, new.path(last), "compacted")
        else:
            yield Suspect("breakpoint_misplaced", detail, marked, new.path(last), variant="behind")
    elif evidence.starts_afresh and _parts_before_first_breakpoint(evidence):
        yield _late_breakpoint(evidence)


def _parts_before_first_breakpoint(evidence: Evidence) -> bool:
    """A fork is exempt: the rounds that it grew from had breakpoints of their own."""
    new = evidence.new
    real = (change.index for change in evidence.comparison.changes if change.kind not in ACCIDENTAL_KINDS)
    parting = min(real, default=len(new.blocks))
    is_fork = any(block.role == "assistant" for block in new.blocks[:parting])
    return parting < min(new.breakpoints[0][0], evidence.old.breakpoints[0][0]) and not is_fork


def _late_breakpoint(evidence: Evidence) -> Suspect:
    new = evidence.new
    detail = "No breakpoint ends the part that the requests share: it comes after content that differs."
    path = new.path(new.breakpoints[-1][0] - 1)
    return Suspect("breakpoint_misplaced", detail, evidence.reusable, path, variant="late")


def _below_minimum(new: Round, tokens: int) -> Suspect:
    missing = new.rules.min_tokens - tokens
    needs = "needs" if new.rules.source else "is assumed to need"
    marker_is_early = new.layout.prompt_tokens >= new.rules.min_tokens
    return Suspect(
        "below_minimum",
        f"The {'marked prefix' if marker_is_early else 'prompt'} is {missing:,} tokens short of the "
        f"{new.rules.min_tokens:,} that {new.model} {needs} to cache anything.",
        variant="early" if marker_is_early else "",
        missing_tokens=missing,
    )


def _concurrency(evidence: Evidence) -> Iterator[Suspect]:
    gap_s, old = evidence.gap_s, evidence.old
    already_cached = old.reply.usage is not None and old.reply.usage.cache_read >= evidence.reusable - evidence.material
    if gap_s is not None and old.first_byte_s is not None and gap_s < old.first_byte_s and not already_cached:
        detail = "It started before the reply to a request with the same prefix had begun, so nothing was stored yet."
        yield Suspect("concurrent", detail, evidence.read)


def _unreachable_entry(evidence: Evidence) -> Iterator[Suspect]:
    old, new, shared = evidence.old, evidence.new, evidence.comparison.shared
    if new.rules.caching == "implicit":
        return
    entry = max((end for end, _ in old.breakpoints if end <= shared), default=0)
    if evidence.reusable - old.layout.edges[entry] * bool(entry) >= evidence.material:
        yield _late_breakpoint(evidence)
        return
    nearest = min((end for end, _ in new.breakpoints if end >= entry), default=entry)
    forms = [block.form for block in new.blocks[entry:nearest]]
    # Only Anthropic's own API is known to count a run of calls, or of results, as one position.
    merged = ("call", "result") if new.host == "api.anthropic.com" else ()
    positions = sum(1 if form in merged else len(list(run)) for form, run in groupby(forms))
    if new.rules.look_back and positions >= new.rules.look_back:
        detail = f"The breakpoint moved {positions} positions, and the provider looks back {new.rules.look_back}."
        yield Suspect("breakpoint_misplaced", detail, evidence.read, new.path(nearest - 1), variant="look_back")


def _first_image(evidence: Evidence) -> Iterator[Suspect]:
    old, new = evidence.old, evidence.new
    has_image = [any(block.media and block.media.kind == "image" for block in side.blocks) for side in (old, new)]
    if new.rules.look_back and has_image[0] != has_image[1] and not evidence.was_read(new.head_tokens):
        detail = "The prompt's first image invalidates all cached messages."
        yield Suspect("parameter_changed", detail, evidence.read, "images", variant="images")


def _credential(evidence: Evidence) -> Iterator[Suspect]:
    old, new = evidence.old.scope, evidence.new.scope
    same_account = any(name in new for name in ("anthropic-workspace-id", "openai-organization"))
    if old.get("credential") != new.get("credential") and not same_account and not evidence.read:
        detail = "The credential changed. A key of another workspace or organization has another cache."
        yield Suspect("scope_changed", detail, path="credential")


def _unexplained(evidence: Evidence) -> Iterator[Suspect]:
    new, usage = evidence.new, evidence.new.reply.usage
    variant = ""
    if new.rules.caching == "explicit" and usage and not usage.cache_read and not usage.cache_write:
        variant = "ignored"
    elif new.rules.routes_by_key and not new.prompt.cache_key:
        variant = "no_key"
    elif not new.rules.source:
        variant = "engine"
    yield Suspect("unexplained", "Nothing visible in the request explains this miss.", evidence.read, variant=variant)


Check = Callable[[Evidence], Iterator[Suspect]]

_CERTAIN: tuple[Check, ...] = (_model, _scope, _expiry, _parameters, _changes, _server_edits, _breakpoints)
_LAST_RESORT: tuple[Check, ...] = (
    _unreachable_entry,
    _concurrency,
    _first_image,
    _credential,
    lambda evidence: _parameters(evidence, documented=False),
    _unexplained,
)
"""In order, the first that applies. These need not cause a miss, so they are blamed only when nothing else is."""
