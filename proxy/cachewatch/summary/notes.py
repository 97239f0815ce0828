"""What a total leaves out or rests on, said wherever the total is shown."""

from cachewatch.summary.counters import Cost, total_of
from cachewatch.summary.figures import Figure
from cachewatch.summary.ledger import OTHER, Basis, Ledger
from cachewatch.summary.tally import Tally
from cachewatch.text import plural
from cachewatch.vocabulary import ERRORS, OMISSIONS, RESULTS, Result

NAMED_MODELS = 3

_BASES: dict[Basis, str] = {
    "billed": "billed by the provider's usage",
    "estimated": "estimated with tiktoken, as the replies gave no usage",
    "predicted": "predicted from the cache rules and not billed, as there was no reply",
}


def caveats(tally: Tally) -> list[str]:
    notes = []
    if tally.main_basis != "billed":
        notes.append(f"These figures are {_BASES[tally.main_basis]}.")
    for basis, ledger in tally.ledgers.items():
        if basis != tally.main_basis:
            lost = f", {Figure.of(ledger.lost).dollars} lost" if ledger.lost.count else ""
            figures = f"{plural(ledger.spend.count, 'request')} ({Figure.of(ledger.spend).dollars}{lost})"
            notes.append(f"Not in the totals: {figures}, {_BASES[basis]}.")
    if tally.main.spend.unpriced:
        notes.append(_unpriced(tally.main))
    if tally.main.assumed:
        notes.append(_assumed(tally.main))
    notes += _omitted(tally)
    for (asked, answering), cost in _costliest(tally.main.fallbacks):
        requests = f"{plural(cost.count, 'request')} to {asked} ({Figure.of(cost).dollars})"
        notes.append(f"{requests} fell back to {answering}, which has a cache and a price of its own.")
    if unknown := tally.main.verdicts.get("unknown"):
        notes.append(f"Cache use is unknown for {plural(unknown, 'request')}, left out of the share from cache.")
    if tally.forgotten:
        notes.append(
            f"{plural(tally.forgotten, 'request')} could not be judged, because the round before had been forgotten, "
            "so the loss may be higher. If room ran out, raise history.max_bytes, or limits.memory_bytes where there "
            "is no history. It also happens when sketches are damaged or out of reach, or a replica is behind."
        )
    if (None, OTHER) in tally.main.tools or any(tool == OTHER for _, _, tool in tally.main.ballast_by_tool):
        notes.append(f"There are too many tools to list: part of a tool's figures may be in the row {OTHER}.")
    for result in RESULTS:
        # Probes and token counts are routine: worth a word only when they are all there is.
        if result in tally.results and result != "ok" and (result != "ignored" or not tally.audited):
            notes.append(_not_audited(tally, result))
    if tally.unstored.count:
        notes.append(
            f"Not in the totals: {plural(tally.unstored.count, 'audit')} ({Figure.of(tally.unstored).dollars}) "
            "that could not be stored in the history. The log says why."
        )
    if tally.unfetched > 0:
        notes.append(
            f"Not in the totals: {plural(tally.unfetched, 'call')} in the background with no reply yet. "
            "Such a call counts once the client fetches its reply through the same running proxy."
        )
    if tally.errors:
        notes.append(_errors(tally.errors))
    return notes


def describe_error(error: str) -> str:
    return ERRORS.get(error) or f"answered with {error.replace('_', ' ')}"


def _not_audited(tally: Tally, result: Result) -> str:
    requests, counted = tally.results[result], tally.usage_only.get(result, 0)
    example = f" (for example: {tally.reasons[result]})" if result in tally.reasons else ""
    note = f"Not audited: {plural(requests, 'request')} {result}{example}."
    if counted:
        whose = "The usage" if counted == requests else f"The usage of {counted:,}"
        return f"{note} {whose} is in the spend, as section unseen; misses and ballast are missing."
    return note


def _errors(errors: dict[str, int]) -> str:
    ranked = sorted(errors.items(), key=lambda item: (-item[1], item[0]))
    kinds = "; ".join(f"{count:,} {describe_error(error)}" for error, count in ranked)
    note = f"{plural(sum(errors.values()), 'call')} went wrong: {kinds}."
    if errors.keys() & ERRORS.keys():
        return f"{note} A reply that is not whole may have been billed for more than it shows."
    return note


def _unpriced(ledger: Ledger) -> str:
    ranked = sorted(ledger.models.items(), key=lambda item: (item[0] == OTHER, -item[1].unpriced, item[0]))
    models = [model or "(unnamed)" for model, cost in ranked if cost.unpriced]
    rest = " and others" if len(models) > NAMED_MODELS else ""
    return (
        f"Dollars leave out {plural(ledger.spend.unpriced, 'request')} with no known price "
        f"({', '.join(models[:NAMED_MODELS])}{rest}). Set prices under `models` in the configuration."
    )


def _assumed(ledger: Ledger) -> str:
    models = [f"{model} as {predecessor}" for (model, predecessor), _ in _costliest(ledger.assumed)]
    rest = " and others" if len(ledger.assumed) > len(models) else ""
    return (
        f"{Figure.of(total_of(ledger.assumed.values())).dollars} of the spend is assumed: a model that is in no list "
        f"yet has its predecessor's price, window and rules ({', '.join(models)}{rest})."
    )


def _omitted(tally: Tally) -> list[str]:
    """Requests with no price have no spend that could be wrong."""
    notes = []
    for omission, words in OMISSIONS.items():
        figure = Figure.of(total_of(ledger.omitted.get(omission) or Cost() for ledger in tally.ledgers.values()))
        if figure.usd:
            requests = f"{plural(figure.requests, 'request')} ({figure.dollars})"
            notes.append(f"The telemetry of {requests} leaves out {words}.")
    return notes


def _costliest(by_models: dict[tuple[str, str], Cost]) -> list[tuple[tuple[str, str], Cost]]:
    return sorted(by_models.items(), key=lambda item: item[1].weight, reverse=True)[:NAMED_MODELS]
