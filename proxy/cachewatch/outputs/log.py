"""What the log says about an audit. Fields are picked one by one, so prompt text has no way in."""

import json

import structlog

from cachewatch.records import Audit, CacheReport, Culprit, FindingNews, ZeroReadWarning

MAX_UNPRICED_NOTICES = 100
"""Clients choose model names, so the set of those already mentioned needs an end."""

_NO_REPORT = CacheReport(verdict="unknown")


class AuditLog:
    def __init__(self) -> None:
        self._log = structlog.get_logger().bind()
        self._unpriced: set[str] = set()

    def observe(self, audit: Audit) -> None:
        if audit.result != "ok":
            self._not_audited(audit)
            return
        self._request(audit)
        if audit.warning:
            self._zero_reads(audit, audit.warning)
        if audit.usage and audit.cost_usd is None and audit.model:
            self._no_price(audit.model)

    def _not_audited(self, audit: Audit) -> None:
        # Probes and token counts come by the dozen and are of no interest. A provider's error is.
        if audit.result == "ignored" and (audit.status or 0) < 400:
            return
        write = self._log.info if audit.result == "ignored" else self._log.warning
        write(
            "not_audited", seq=audit.seq, app=audit.app, status=audit.status, result=audit.result, reason=audit.reason
        )

    def _request(self, audit: Audit) -> None:
        cache, usage = audit.cache or _NO_REPORT, audit.usage
        self._log.info(
            "request",
            **_identity(audit),
            api=audit.api,
            round=audit.round,
            verdict=cache.verdict,
            input_tokens=audit.input_tokens,
            estimated=usage is None,
            cache_read=usage and usage.cache_read,
            cache_write=usage and usage.cache_write,
            output_tokens=usage and usage.output,
            resent_tokens=audit.resent_tokens,
            cost_usd=audit.cost_usd,
            **({"assumed_from": audit.assumed_from} if audit.assumed_from else {}),
            **({"omitted": list(audit.omitted)} if audit.omitted else {}),
            lost_tokens=cache.lost_tokens,
            lost_usd=cache.lost_usd,
            **(_place(cache.causes[0]) if cache.causes else {}),
            first_byte_s=audit.first_byte_s and round(audit.first_byte_s, 4),
            duration_s=audit.duration_s and round(audit.duration_s, 4),
            outcome=audit.outcome,
        )

    def _zero_reads(self, audit: Audit, warning: ZeroReadWarning) -> None:
        culprits = [culprit for culprit in (audit.cache or _NO_REPORT).causes if not culprit.accepted]
        causes = [_place(culprit) | {"detail": culprit.detail, "fix": culprit.fix} for culprit in culprits]
        self._log.warning(
            "cache_read_zero",
            **_identity(audit),
            requests=warning.requests,
            lost_tokens=warning.lost_tokens,
            lost_usd=warning.lost_usd,
            **(causes[0] if causes else {}),
            causes=causes,
        )

    def _no_price(self, model: str) -> None:
        if model in self._unpriced or len(self._unpriced) >= MAX_UNPRICED_NOTICES:
            return
        self._unpriced.add(model)
        entry = f"{json.dumps(model)}: {{price: {{input: N, output: N, cache_read: N, cache_write: N}}}}"
        fix = f"add `models: {{{entry}}}` to the config file, in USD per million tokens"
        self._log.info("model_unpriced", model=model, fix=fix)


def log_finding(news: FindingNews) -> None:
    log = structlog.get_logger()
    if news.state == "fixed":
        log.info("finding_fixed", finding=news.finding, app=news.app, title=news.title, detail=news.detail)
    else:
        fields = {"finding": news.finding, "app": news.app, "title": news.title, "place": news.detail, "fix": news.fix}
        log.warning("finding_reopened", **fields)


def _identity(audit: Audit) -> dict[str, object]:
    return {"seq": audit.seq, "app": audit.app, "model": audit.model, "conversation": audit.conversation}


def _place(culprit: Culprit) -> dict[str, object]:
    return {name: getattr(culprit, name) for name in ("cause", "kind", "path", "line", "column", "finding")}
