import socket

import pytest
from msgspec.structs import replace
from structlog.testing import capture_logs

from cachewatch.config import Config
from cachewatch.outputs import webhook
from cachewatch.outputs.webhook import Webhook
from cachewatch.records import Audit, CacheReport, Culprit, ZeroReadWarning
from tests.support.receiver import webhook_receiver

CLOCK = Culprit("system_changed", "timestamp", "system[0].text", 3, fix="Move it.", before="canary", after="canary")
WARNED = Audit(app="shop", model="claude", cache=CacheReport("miss", causes=(CLOCK,)))
WARNED = replace(WARNED, warning=ZeroReadWarning(3, 27000, 0.25))


def config(url, **settings):
    return Config(warnings={"webhook_url": f"{url}/secret", **settings})


async def post(url, *audits):
    hook = Webhook(config(url))
    for audit in audits:
        hook.observe(audit)
    await hook.close()


async def test_a_warning_is_posted_without_prompt_text():
    async with webhook_receiver() as receiver:
        await post(receiver.url, replace(WARNED, warning=None), WARNED)
    (body,) = receiver.posts["secret"]
    assert body["text"].splitlines() == [
        "cachewatch: no cache reads for 3 requests in a row (app shop, model claude)",
        "Lost so far: 27,000 tokens, $0.25",
        "Cause: system_changed (timestamp) at system[0].text line 3",
        "Fix: Move it.",
    ]
    assert "canary" not in str(body)


async def test_a_name_cannot_mention_link_or_format():
    async with webhook_receiver() as receiver:
        await post(receiver.url, replace(WARNED, app="<!channel> & *co*\nFix: x"))
    (body,) = receiver.posts["secret"]
    assert "(app &lt;!channel&gt; &amp; *co*\\nFix: x, model" in body["text"]
    assert body["mrkdwn"] is False


async def test_warnings_past_the_rate_limit_are_counted_in_the_next_post():
    times = iter([0, 10, 20, 3599, 3600])
    async with webhook_receiver() as receiver:
        hook = Webhook(config(receiver.url, webhook_per_hour=2), clock=lambda: next(times))
        for _ in range(5):
            hook.observe(WARNED)
            await hook.close()
    assert ["held back 2 earlier" in body["text"] for body in receiver.posts["secret"]] == [False, False, True]


@pytest.mark.parametrize("status", [302, 404, 500])
async def test_a_refusal_is_logged_without_the_url(status):
    async with webhook_receiver(status) as receiver:
        with capture_logs() as logs:
            await post(receiver.url, WARNED)
    assert logs == [{"event": "webhook_failed", "status": status, "log_level": "warning"}]


async def test_a_silent_receiver_is_given_up_on(monkeypatch):
    monkeypatch.setattr(webhook, "POST_TIMEOUT_S", 0.1)
    async with webhook_receiver() as receiver:
        receiver.answering.clear()
        with capture_logs() as logs:
            await post(receiver.url, WARNED)
    assert [entry["error"] for entry in logs] == ["TimeoutError"]


@pytest.mark.parametrize("template", ["http://127.0.0.1:{port}", "http://127.0.0.1:no-port"])
async def test_a_url_that_leads_nowhere_is_not_logged(template):
    with socket.socket() as closed, capture_logs() as logs:
        closed.bind(("127.0.0.1", 0))
        await post(template.format(port=closed.getsockname()[1]), WARNED)
    assert [entry["event"] for entry in logs] == ["webhook_failed"]
    assert "secret" not in str(logs)
