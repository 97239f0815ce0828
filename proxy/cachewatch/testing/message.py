"""The words with which a watched test fails."""

from collections.abc import Iterator

from cachewatch.cli.gate import Gate
from cachewatch.summary.findings import Finding, beyond_title
from cachewatch.summary.totals import Summary
from cachewatch.text import plural, printable

MAX_FINDINGS = 10

NO_CALLS = (
    "cachewatch: no call to a model was answered through httpx or httpx2, so nothing was checked.\n"
    "A mock of the SDK's own methods sends no request: mock the transport instead.\n"
    "google-genai's async client uses aiohttp, unless it is given an `httpx_async_client`."
)


def describe_failure(reasons: list[str], summary: Summary, gate: Gate) -> str:
    findings = [finding for finding in summary.findings if _matters(finding, gate)]
    lines = [f"cachewatch: {'; '.join(reasons)}"]
    for finding in findings[:MAX_FINDINGS]:
        lines += ["", *_describe(finding)]
    if len(findings) > MAX_FINDINGS:
        lines += ["", f"And {plural(len(findings) - MAX_FINDINGS, 'smaller finding')}."]
    if summary.notes:
        lines += ["", *summary.notes]
    return "\n".join(map(printable, lines))


def _matters(finding: Finding, gate: Gate) -> bool:
    is_named = finding.cause in gate.fail_on or finding.kind in gate.fail_on
    return finding.state != "accepted" and (finding.nature == "loss" or (finding.nature == "note" and is_named))


def _describe(finding: Finding) -> Iterator[str]:
    yield f"{finding.source}: {finding.title}" if finding.source else finding.title
    facts = [f"finding {finding.id}", finding.label, finding.place, finding.reach]
    if finding.nature == "loss":
        facts.append(f"{plural(finding.cost.tokens, 'token')} lost ({finding.basis})")
    yield "  " + "; ".join(filter(None, facts))
    if detail := beyond_title(finding.detail, finding.title):
        yield f"  {detail}"
    for label, excerpt in (("before", finding.before), ("after ", finding.after)):
        if excerpt is not None:
            yield f"  {label}  {excerpt}"
    if finding.fix:
        yield f"  Fix: {finding.fix}"
    yield f'  To accept it, put under `accepted:` in the config: - {{finding: "{finding.id}", reason: "say why"}}'
