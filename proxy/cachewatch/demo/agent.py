"""The scripted agent: the requests of its runs, in order. The script plays the model's part as well as the tools'."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cachewatch.demo import prompts, results
from cachewatch.demo.prompt_cache import Json

MODEL = "claude-sonnet-4-5"
BROKEN_APP = "demo-broken"
FIXED_APP = "demo-fixed"
LONG_APP = "demo-long"
BROKEN_RELEASE = "v1"
FIXED_RELEASE = "v2"
BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
INCIDENT_HOSTS = 9
LOG_LINES = 800
"""Nine such logs fill the model's window of 200,000 tokens to between `near` and `full`."""


@dataclass(frozen=True)
class ScriptedRequest:
    headers: dict[str, str]
    body: Json


@dataclass
class Thread:
    """One conversation, with breakpoints where the provider advises: after the system prompt and at the end."""

    app: str
    role: str
    tools: list[Json]
    has_clock: bool = False
    parent: "Thread | None" = None
    session: str = field(default_factory=lambda: uuid.uuid4().hex)
    messages: list[Json] = field(default_factory=list)

    def ask(self, text: str) -> ScriptedRequest:
        self._append("user", {"type": "text", "text": text})
        return self._request()

    def say(self, text: str) -> None:
        self._append("assistant", {"type": "text", "text": text})

    def call(self, tool: str, result: str, **arguments: str) -> ScriptedRequest:
        call_id = f"toolu_{uuid.uuid4().hex[:24]}"
        self._append("assistant", {"type": "tool_use", "id": call_id, "name": tool, "input": arguments})
        self._append("user", {"type": "tool_result", "tool_use_id": call_id, "content": result})
        return self._request()

    def _append(self, role: str, block: Json) -> None:
        earlier = self.messages.pop()["content"] if self.messages and self.messages[-1]["role"] == role else []
        self.messages.append({"role": role, "content": [*earlier, block]})

    def _request(self) -> ScriptedRequest:
        # The one difference between the broken agent and the fixed one.
        clock = f"Current time: {datetime.now(UTC).isoformat(timespec='microseconds')}\n" if self.has_clock else ""
        *history, last = self.messages
        *blocks, last_block = last["content"]
        body = {
            "model": MODEL,
            "max_tokens": 1024,
            "stream": True,
            "tools": self.tools,
            "system": [{"type": "text", "text": f"{self.role}{clock}\n{prompts.HANDBOOK}", **BREAKPOINT}],
            "messages": [*history, last | {"content": [*blocks, last_block | BREAKPOINT]}],
        }
        headers = {"x-cachewatch-app": self.app, "x-session-id": self.session, "anthropic-version": "2023-06-01"}
        if self.app != LONG_APP:
            headers["x-cachewatch-tags"] = f"release={BROKEN_RELEASE if self.has_clock else FIXED_RELEASE}"
        if self.parent:
            headers["x-parent-session-id"] = self.parent.session
        return ScriptedRequest(headers, body)


def broken_run(ticket: int = 1, app: str = BROKEN_APP) -> Iterator[ScriptedRequest]:
    return _fix_a_ticket(Thread(app, prompts.ROLE, prompts.TICKET_TOOLS, has_clock=True), ticket)


def fixed_run(ticket: int = 1) -> Iterator[ScriptedRequest]:
    return _fix_a_ticket(Thread(FIXED_APP, prompts.ROLE, prompts.TICKET_TOOLS), ticket)


def _fix_a_ticket(agent: Thread, ticket: int) -> Iterator[ScriptedRequest]:
    """Carries an MCP server that it never calls, reads one file twice and takes a page as raw HTML."""
    source = "checkout/pricing/totals.py"
    yield agent.ask(f"Ticket {ticket}: a customer's card was charged two cents more than the invoice shows.")
    agent.say("The charge and the invoice should be equal. I will start with how the total is worked out.")
    yield agent.call("read_file", results.PRICING_SOURCE, path=source)
    yield agent.call("run_tests", results.report_of_tests(failing=True), target="tests/pricing")

    task = f"For ticket {ticket}, list every place that rounds an amount of money."
    surveyor = Thread(agent.app, prompts.SURVEYOR_ROLE, prompts.SURVEY_TOOLS, agent.has_clock, parent=agent)
    yield surveyor.ask(task)
    yield surveyor.call("search_code", results.ROUNDING_MATCHES, pattern="to_cents")
    yield surveyor.call("read_file", results.INVOICE_SOURCE, path="checkout/invoices/render.py", lines="56-59")
    yield agent.call("delegate", "totals.py:25 rounds each line; invoices/render.py:58 rounds only the sum.", task=task)

    yield agent.call("search_code", results.ROUNDING_MATCHES, pattern="to_cents", folder="checkout")
    agent.say("The two disagree about when to round. The wiki should say which is right.")
    yield agent.call("fetch_page", results.wiki_page(), path="/wiki/checkout/rounding")
    yield agent.call("read_file", results.PRICING_SOURCE, path=source)
    gross = "net * (1 + rate_for(country, line.sku))"
    yield agent.call("edit_file", "Replaced 1 passage.", path=source, old=f"to_cents({gross})", new=gross)
    yield agent.call("run_tests", results.report_of_tests(failing=False), target="tests")
    agent.say("Each line was rounded before the lines were added up. The total is now rounded once, and tests pass.")
    yield agent.ask("Thanks. Write two sentences that support can send to the customer.")


def long_run(ticket: int = 1) -> Iterator[ScriptedRequest]:
    """Keeps whole logs until the window is nearly full, polls while it carries them, and then compacts."""
    agent = Thread(LONG_APP, prompts.ROLE, prompts.INCIDENT_TOOLS)
    yield agent.ask(f"Incident {ticket}: about one payment in twelve has timed out since this morning. Find out why.")
    for number in range(1, INCIDENT_HOSTS + 1):
        host = f"checkout-{number}"
        yield agent.call("read_logs", results.request_log(host, LOG_LINES), host=host, since="15m")
    agent.say("Only new connections time out, and release 412 made the pool smaller. A canary will tell.")
    for status in ("pending", "pending", "running", "running"):
        yield agent.call("canary_status", status, release="413")
    yield agent.ask(prompts.SUMMARY_REQUEST)

    agent.messages.clear()
    yield agent.ask(prompts.SUMMARY)
    yield agent.call("canary_status", "finished: no timeouts in 2,000 payments", release="413")
