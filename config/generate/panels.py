"""What the dashboard shows, row by row. How a panel is drawn is in dashboard.py."""

from dataclasses import dataclass
from typing import Literal

from cachewatch.outputs.labels import TAG_PREFIX

from . import thresholds as limit
from .promql import growth, per_second

TAG_FILTERS = {"tag1": "Tag", "tag2": "Second tag"}
"""The variable and the title of each. One variable holds a key, and another, NAME_value, some of its values."""
BY_APP = 'app=~"$app"'
# The prefix stands outside the variable, so that the matcher is still valid, and matches all, when there is no key.
BY_TAGS = tuple(f'{TAG_PREFIX}${{{name}}}=~"${{{name}_value}}"' for name in TAG_FILTERS)
FILTERS = (BY_APP, 'model=~"$model"', *BY_TAGS)
TOP = 12
BY_NAME = ("tool_ballast", "tool_result", "tool_definition_", "insert_")


@dataclass(frozen=True)
class Panel:
    style: Literal["number", "bars", "lines", "stack"]
    title: str
    advice: str
    unit: str
    queries: dict[str, str]
    """Expressions by legend."""
    colors: tuple[tuple[float | None, str], ...] = ((None, "blue"),)
    """Each colour with the value at which it begins."""


def selected(metric: str, *matchers: str) -> str:
    return f"cachewatch_{metric}{{{', '.join((*FILTERS, *matchers))}}}"


def total(metric: str, *matchers: str, by: str = "") -> str:
    """Over the dashboard's time range."""
    # Series by name are many, and at each evaluation interval a month of them would pass Prometheus's limit of samples.
    step = "$__rate_interval" if metric.startswith(BY_NAME) else ""
    return f"sum by ({by}) ({growth(selected(metric, *matchers), '${__range_s}', step)})"


def rate(metric: str, *matchers: str, by: str = "") -> str:
    return f"sum by ({by}) ({per_second(selected(metric, *matchers), '$__rate_interval')})"


def quantile(share: float, histogram: str, *matchers: str, by: str) -> str:
    return f"histogram_quantile({share}, {rate(f'{histogram}_bucket', *matchers, by=f'le, {by}')})"


def top(expr: str) -> str:
    return f"sort_desc(topk({TOP}, {expr} > 0))"


def dollars(metric: str) -> str:
    """Zero where the model has a price and nothing was counted; no value where it has none."""
    return f"{total(metric)} or 0 * sum(last_over_time({selected('cost_usd_total')}[${{__range_s}}s]))"


def assumed(metric: str) -> str:
    """The dollars of models with an assumed price. There is no value, and so nothing is shown, if there are none."""
    by = "app, model"
    return f"sum({total(metric, by=by)} and {total('assumed_cost_usd_total', by=by)} > 0)"


def findings(change: str, by: str = "") -> str:
    """A finding belongs to an app, whatever the models and tags of its requests."""
    counter = f'cachewatch_finding_changes_total{{{BY_APP}, change=~"{change}"}}'
    return f"sum by ({by}) ({growth(counter, '${__range_s}')})"


def median_and_tail(histogram: str) -> dict[str, str]:
    return {
        f"{{{{verdict}}}} {name}": quantile(share, histogram, 'verdict=~"hit|miss"', by="verdict")
        for name, share in (("median", 0.5), ("p95", 0.95))
    }


READ = 'state="read"'
MEAN_DEFINITION = f"{total('tool_definition_tokens_total')} / {total('tool_definitions_total')}"
MEAN_OUTPUT = f"{total('tool_output_tokens_sum')} / {total('tool_output_tokens_count')}"

OVERVIEW = (
    Panel(
        "number",
        "Share from cache",
        "Input tokens read from cache, out of all billed input. If it is low, look at the causes of misses below.",
        "percentunit",
        {"share": f"{total('input_tokens_total', READ)} / {total('input_tokens_total')}"},
        ((None, "red"), (limit.POOR_SHARE_FROM_CACHE, "yellow"), (limit.GOOD_SHARE_FROM_CACHE, "green")),
    ),
    Panel(
        "number",
        "Dollars lost",
        "What misses cost beyond the price of a read, deliberate rewrites aside. Fix the dearest cause first.",
        "currencyUSD",
        {"lost": dollars("cache_lost_usd_total"), "of it assumed": assumed("cache_lost_usd_total")},
        ((None, "green"), (limit.NOTABLE_LOST_USD, "red")),
    ),
    Panel(
        "number",
        "Spend",
        "Billed input and output at list prices, assumed ones included. Models under Unpriced requests are missing.",
        "currencyUSD",
        {"spend": total("cost_usd_total"), "of it assumed": f"{total('assumed_cost_usd_total')} > 0"},
    ),
    Panel(
        "number",
        "Ballast",
        "The price of input that was probably dead weight. A tool counts until its first call. Check it by tool below.",
        "currencyUSD",
        {"ballast": dollars("ballast_usd_total"), "of it assumed": assumed("ballast_usd_total")},
    ),
)

STANDING = (
    Panel(
        "number",
        "Findings fixed",
        "Enough requests that could have shown them did not. Only the app filter applies.",
        "short",
        {"fixed": f"{findings('fixed')} or vector(0)"},
    ),
    Panel(
        "number",
        "Findings reopened",
        "They were fixed and came back. The proxy's page has them first. Only the app filter applies.",
        "short",
        {"reopened": f"{findings('reopened')} or vector(0)"},
        ((None, "green"), (1, "red")),
    ),
    Panel(
        "number",
        "Dollars lost that are accepted",
        "The part of Dollars lost that the config accepts. It raises no alert, so check here that it stays small.",
        "currencyUSD",
        {"accepted": dollars("cache_accepted_usd_total")},
    ),
    Panel(
        "number",
        "Spend at assumed prices",
        "The share of Spend that rests on a predecessor's prices. Every dollar figure of those models is assumed.",
        "percentunit",
        {"assumed": f"({dollars('assumed_cost_usd_total')}) / ({total('cost_usd_total')} > 0)"},
        ((None, "green"), (limit.NOTABLE_ASSUMED_SHARE, "yellow")),
    ),
)

DETAILS = (
    Panel(
        "bars",
        "Findings fixed and reopened, by app",
        "Guard one that reopens with a test. Only the app filter applies.",
        "short",
        {"{{app}}: {{change}}": top(findings("fixed|reopened", by="app, change"))},
    ),
    Panel(
        "bars",
        "Assumed spend by model",
        "These models are in no price list yet. Give each its price under models in the config.",
        "currencyUSD",
        {"{{model}}, priced as {{assumed_from}}": top(total("assumed_cost_usd_total", by="model, assumed_from"))},
    ),
)

INSERTS = (
    Panel(
        "bars",
        "Dollars by instruction file, skill list and MCP server",
        "A coding agent adds these to every request. Shorten the top one, or switch it off.",
        "currencyUSD",
        {"{{name}} ({{kind}})": top(total("insert_usd_total", by="name, kind"))},
    ),
    Panel(
        "stack",
        "Insert tokens per minute by kind",
        "A step up without more traffic means that a file grew, or that a skill or a server was added.",
        "short",
        {"{{kind}}": f"60 * {rate('insert_tokens_total', by='kind')}"},
    ),
)

PROMPT = (
    Panel(
        "stack",
        "Input tokens per minute by section",
        "What fills the prompts. Trim the largest section first.",
        "short",
        {"{{section}}": f"60 * {rate('input_tokens_total', by='section')}"},
    ),
    Panel(
        "bars",
        "Input tokens by section and state",
        "Tools and system should be nearly all read. If they are written or uncached, look for a changing prefix.",
        "short",
        {"{{section}} {{state}}": top(total("input_tokens_total", by="section, state"))},
    ),
    Panel(
        "lines",
        "Share from cache by app",
        "A healthy agent loop stays high. Match a fall with a release, then open that app on the proxy's page.",
        "percentunit",
        {"{{app}}": f"{rate('input_tokens_total', READ, by='app')} / {rate('input_tokens_total', by='app')}"},
    ),
)

MISSES = (
    Panel(
        "stack",
        "Misses per minute by cause and kind",
        "Each miss under its first culprit. The proxy's page and log give the path, the line and the fix.",
        "short",
        {"{{cause}} ({{kind}})": f"60 * {rate('cache_misses_total', by='cause, kind')}"},
    ),
    Panel(
        "bars",
        "Dollars lost by cause and kind",
        "Start at the top. Move a timestamp, id or counter behind the last breakpoint.",
        "currencyUSD",
        {"{{app}}: {{cause}} ({{kind}})": top(total("cache_lost_usd_total", by="app, cause, kind"))},
    ),
    Panel(
        "lines",
        "Time to first byte, hits and misses",
        "The gap is the wait that fixing a miss would save. Compare within one app and model.",
        "s",
        median_and_tail("first_byte_seconds"),
    ),
)

BALLAST = (
    Panel(
        "stack",
        "Ballast tokens per minute by kind",
        "Drop unused tools, extract text from HTML, cap large outputs. Removing history breaks the cache once.",
        "short",
        {"{{kind}}": f"60 * {rate('ballast_tokens_total', by='kind')}"},
    ),
    Panel(
        "bars",
        "Ballast dollars by tool",
        "Priced as billed, so cached ballast is cheap. Change what the top tool returns, or stop offering it.",
        "currencyUSD",
        {"{{tool}} ({{kind}})": top(total("tool_ballast_usd_total", by="tool, kind"))},
    ),
    Panel(
        "bars",
        "Ballast tokens by MCP server",
        "Disconnect a server that is never called, or defer the loading of its tools.",
        "short",
        {"{{server}} ({{kind}})": top(total("tool_ballast_tokens_total", 'server!="none"', by="server, kind"))},
    ),
)

TOOLS = (
    Panel(
        "lines",
        "Definitions against outputs, tokens per minute",
        "Both are resent in every round. If outputs dominate, cap them before you prune definitions.",
        "short",
        {
            "definitions": f"60 * {rate('tool_definition_tokens_total')}",
            "outputs": f"60 * {rate('tool_result_tokens_total')}",
        },
    ),
    Panel(
        "bars",
        "One definition against one output",
        "Mean sizes in tokens. If an output weighs many definitions, find the tool in the next panel.",
        "short",
        {"definition": MEAN_DEFINITION, "output": MEAN_OUTPUT},
    ),
    Panel(
        "bars",
        "Output tokens carried, by tool",
        "An output counts again in every round that carries it. Make the top tool return less.",
        "short",
        {"{{tool}}": top(total("tool_result_tokens_total", by="tool"))},
    ),
)

WINDOW = (
    Panel(
        "lines",
        "Window fill, p95",
        "The share of the context window in use. Compact or clear old results before it is full.",
        "percentunit",
        {"{{app}}": quantile(0.95, "window_fill_ratio", by="app")},
    ),
    Panel(
        "bars",
        "Making room",
        "Each event rewrites the cache. Prefer a rare compaction to a window that rolls in every round.",
        "short",
        {"{{app}}: {{kind}}": top(total("window_events_total", by="app, kind"))},
    ),
    Panel(
        "stack",
        "Polling rounds per minute",
        "Rounds that add almost nothing and resend everything. Let the tool wait instead of the model.",
        "short",
        {
            "{{app}}": f"60 * {rate('polling_rounds_total', by='app')}",
            "{{app}} (heartbeats)": f"60 * {rate('heartbeat_rounds_total', by='app')}",
        },
    ),
)

HEALTH = (
    Panel(
        "stack",
        "Relayed requests",
        "If requests are unreachable or aborted upstream, check the network and the provider.",
        "reqps",
        {"{{upstream}} {{outcome}}": "sum by (upstream, outcome) (rate(cachewatch_requests_total[$__rate_interval]))"},
    ),
    Panel(
        "stack",
        "Audits by result",
        "Only ok and ignored are normal. For dropped, raise limits.queue_bytes or add a replica; else read the log.",
        "reqps",
        {"{{result}}": "sum by (result) (rate(cachewatch_audits_total[$__rate_interval]))"},
    ),
    Panel(
        "lines",
        "Queue and state",
        "Add a replica if the queue stays above zero. State levels off at limits.memory_bytes.",
        "bytes",
        {"{{instance}} queue": "cachewatch_queue_bytes", "{{instance}} state": "cachewatch_state_bytes"},
    ),
)

LOAD = (
    Panel(
        "lines",
        "Age of the oldest waiting audit",
        "It should return to zero after each burst. If it keeps growing, add a replica.",
        "s",
        {"{{instance}}": "cachewatch_queue_age_seconds"},
    ),
    Panel(
        "lines",
        "Open requests and conversations",
        "If one replica has most of them, check that clients send a session header for the balancer to hash.",
        "short",
        {
            "{{instance}} requests": "cachewatch_requests_in_flight",
            "{{instance}} conversations": "cachewatch_conversations",
        },
    ),
    Panel(
        "lines",
        "Faults in the proxy",
        "Both should be zero. Read the log; for history errors, check the data volume.",
        "short",
        {
            "worker restarts": "sum(increase(cachewatch_worker_restarts_total[$__rate_interval]))",
            "history errors": "sum(increase(cachewatch_history_errors_total[$__rate_interval]))",
        },
    ),
    Panel(
        "lines",
        "Unpriced requests per minute",
        "These are missing from every dollar figure. Give the model a price under models in the config.",
        "short",
        {"{{model}}": f"60 * {rate('unpriced_rounds_total', by='model')}"},
    ),
)

ROWS: dict[str, tuple[tuple[Panel, ...], ...]] = {
    "Is the cache working, and what does it cost?": (OVERVIEW, STANDING, DETAILS),
    "What fills the prompt": (PROMPT, INSERTS),
    "Why the cache missed": (MISSES,),
    "What is resent for nothing": (BALLAST, TOOLS),
    "The context window": (WINDOW,),
    "The proxy's health": (HEALTH, LOAD),
}
