"""Audits and the proxy's health as Prometheus metrics. Names and labels are public: docs/metrics.md lists them."""

from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from cachewatch.config import Config
from cachewatch.outputs.excused_ballast import BallastExcuses
from cachewatch.outputs.labels import NONE, BoundedNames, LabelBudget, Labels, Scope
from cachewatch.outputs.series import Counters, Distribution
from cachewatch.records import Audit, CacheReport, Culprit, FindingNews, WindowReport
from cachewatch.vocabulary import RESULTS

FIRST_BYTE_BOUNDS_S = (0.05, 0.25, 0.5, 1, 2, 4, 8, 16, 60)
DURATION_BOUNDS_S = (0.25, 1, 2.5, 5, 10, 30, 60, 180, 600)
OUTPUT_BOUNDS_TOKENS = (50, 200, 1000, 2000, 5000, 10_000, 25_000, 50_000, 200_000)
FILL_BOUNDS = (0.05, 0.1, 0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)

Table = TypeVar("Table", Counters, Distribution)


class Metrics:
    """Update from one thread. `render` may run in another, and should: its time grows with the number of series."""

    def __init__(self, config: Config) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.labels_by_metric: dict[str, Labels] = {}
        self._budget = LabelBudget(config.limits.label_values, config.metrics.tags)
        self._apps_with_news = BoundedNames(config.limits.label_values)
        self._excuses = BallastExcuses()
        self._upstreams = BoundedNames(config.limits.label_values)
        self._declare_prompt()
        self._declare_cache()
        self._declare_findings()
        self._declare_ballast()
        self._declare_inserts()
        self._declare_window()
        self._declare_health()

    def render(self) -> tuple[bytes, str]:
        """The body of a scrape and its content type."""
        return generate_latest(self.registry), CONTENT_TYPE_PLAIN_0_0_4

    def count_request(self, upstream: str, outcome: str) -> None:
        self._requests.add((self._upstreams.label(upstream), outcome))

    def observe(self, audit: Audit) -> None:
        self.count_result(audit)
        self.add_figures(audit)

    def count_result(self, audit: Audit) -> None:
        self._audits.add((audit.result,))

    def observe_finding(self, news: FindingNews) -> None:
        change = "fixed" if news.state == "fixed" else "reopened"
        self._finding_changes.add((self._apps_with_news.label(news.app), change))

    def add_figures(self, audit: Audit) -> None:
        if audit.result != "ok" and not audit.is_usage_only:
            return
        scope = self._budget.scope(audit.app, audit.model, audit.tags)
        self._observe_assumed(scope, audit)
        if audit.is_usage_only:
            self._observe_bill(scope.labels, audit)
            return
        self._observe_prompt(scope.labels, audit)
        self._observe_tools(scope, audit)
        self._observe_ballast(scope, audit)
        self._observe_inserts(scope, audit)
        if audit.cache and not audit.estimated:
            self._observe_cache(scope.labels, audit.cache)
        self._forgotten.add(scope.labels, audit.forgotten)
        if audit.warning:
            self._warnings.add(scope.labels)
        if audit.window:
            self._observe_window(scope.labels, audit.window)

    def _register(self, table: Table) -> Table:
        self.registry.register(table)
        self.labels_by_metric[table.name] = table.labels
        return table

    def _totals(self, name: str, meaning: str, *labels: str) -> Counters:
        return self._register(Counters(f"cachewatch_{name}_total", meaning, self._budget.scope_labels + labels))

    def _distribution(self, name: str, meaning: str, bounds: tuple[float, ...], *labels: str) -> Distribution:
        return self._register(Distribution(f"cachewatch_{name}", meaning, self._budget.scope_labels + labels, bounds))

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"cachewatch_{name}", meaning, registry=self.registry)

    def _declare_prompt(self) -> None:
        totals, distribution = self._totals, self._distribution
        self._rounds = totals("rounds", "Audited requests.", "verdict")
        self._input = totals("input_tokens", "Input tokens that the provider billed.", "section", "state")
        self._estimated = totals("estimated_input_tokens", "Input tokens of replies without usage.", "section")
        self._output = totals("output_tokens", "Output tokens that the provider billed.")
        self._resent = totals("resent_tokens", "Input tokens that the round before had already sent.")
        self._cost = totals("cost_usd", "Price of billed input and output.", "verdict")
        self._assumed_cost = totals(
            "assumed_cost_usd", "The part of the cost that rests on a predecessor's prices.", "assumed_from"
        )
        self._input_cost = totals("input_cost_usd", "Price of billed input.")
        self._unpriced = totals("unpriced_rounds", "Billed requests that add no dollars: the model has no price.")
        self._first_byte = distribution(
            "first_byte_seconds", "Time to the first byte of the reply.", FIRST_BYTE_BOUNDS_S, "verdict"
        )
        self._duration = distribution("duration_seconds", "Time to the end of the reply.", DURATION_BOUNDS_S, "verdict")

    def _observe_prompt(self, scope: Labels, audit: Audit) -> None:
        by_verdict = (*scope, audit.cache.verdict if audit.cache else "unknown")
        self._rounds.add(by_verdict)
        self._first_byte.add(by_verdict, audit.first_byte_s)
        self._duration.add(by_verdict, audit.duration_s)
        self._resent.add(scope, audit.resent_tokens)
        if audit.estimated:
            for section, tokens in audit.sections.items():
                self._estimated.add((*scope, section), tokens.total)
        else:
            self._observe_bill(scope, audit)

    def _observe_bill(self, scope: Labels, audit: Audit) -> None:
        for section, tokens in audit.sections.items():
            self._input.add((*scope, section, "read"), tokens.read)
            self._input.add((*scope, section, "written"), tokens.written)
            self._input.add((*scope, section, "uncached"), tokens.uncached)
        self._output.add(scope, audit.usage.output if audit.usage else 0)
        self._cost.add((*scope, audit.cache.verdict if audit.cache else "unknown"), audit.cost_usd)
        self._input_cost.add(scope, audit.input_usd)
        self._unpriced.add(scope, audit.cost_usd is None)

    def _observe_assumed(self, scope: Scope, audit: Audit) -> None:
        if audit.assumed_from and not audit.estimated:
            self._assumed_cost.add(self._budget.predecessor(scope, audit.assumed_from), audit.cost_usd)

    def _declare_cache(self) -> None:
        totals = self._totals
        self._misses = totals("cache_misses", "Misses, each under its first culprit.", "cause", "kind")
        self._lost_tokens = totals(
            "cache_lost_tokens", "Tokens that a fault kept from being read, shared among culprits.", "cause", "kind"
        )
        self._lost_usd = totals(
            "cache_lost_usd", "Price of lost tokens as billed, less their price as a read.", "cause", "kind"
        )
        self._deliberate_usd = totals("cache_deliberate_usd", "Cache cost of rare, large rewrites, which is no loss.")
        self._zero_reads = totals("cache_zero_reads", "Misses that read next to nothing, and not by design.")
        self._warnings = totals("cache_warnings", "Runs of zero reads, one for each cache_read_zero log event.")
        self._forgotten = totals("forgotten_rounds", "Requests not judged, as the round before had been forgotten.")

    def _observe_cache(self, scope: Labels, cache: CacheReport) -> None:
        self._zero_reads.add(scope, cache.zero_read)
        if cache.verdict == "miss":
            self._observe_miss(scope, cache.causes or (Culprit("unexplained"),))
        for culprit in cache.causes:
            if culprit.deliberate:
                self._deliberate_usd.add(scope, culprit.lost_usd)
            elif culprit.lost_tokens:
                labels = _by_cause(scope, culprit)
                self._lost_tokens.add(labels, culprit.lost_tokens)
                self._lost_usd.add(labels, culprit.lost_usd)
                if culprit.accepted:
                    self._accepted_tokens.add(labels, culprit.lost_tokens)
                    self._accepted_usd.add(labels, culprit.lost_usd)

    def _observe_miss(self, scope: Labels, culprits: tuple[Culprit, ...]) -> None:
        first = _by_cause(scope, culprits[0])
        self._misses.add(first)
        # The zero tells the alert that these misses are accepted, and not that an older proxy lacks this metric.
        self._unaccepted_misses.add(first, 0)
        if unaccepted := next((culprit for culprit in culprits if not culprit.accepted), None):
            self._unaccepted_misses.add(_by_cause(scope, unaccepted))

    def _declare_findings(self) -> None:
        totals, by_cause = self._totals, ("cause", "kind")
        self._unaccepted_misses = totals(
            "cache_unaccepted_misses", "Misses, each under its first culprit that is not accepted.", *by_cause
        )
        self._accepted_tokens = totals("cache_accepted_tokens", "The lost tokens of accepted findings.", *by_cause)
        self._accepted_usd = totals("cache_accepted_usd", "The lost dollars of accepted findings.", *by_cause)
        self._finding_changes = self._register(
            Counters("cachewatch_finding_changes_total", "Findings that were fixed or reopened.", ("app", "change"))
        )

    def _declare_ballast(self) -> None:
        totals, by_tool = self._totals, ("tool", "server")
        self._ballast_tokens = totals("ballast_tokens", "Input tokens that are probably dead weight.", "kind")
        self._ballast_usd = totals("ballast_usd", "Price of ballast in the state it was billed in.", "kind")
        self._excused_usd = totals("ballast_excused_usd", "The part of ballast's price that raises no alert.", "reason")
        self._tool_ballast_tokens = totals("tool_ballast_tokens", "Ballast by tool and MCP server.", *by_tool, "kind")
        self._tool_ballast_usd = totals("tool_ballast_usd", "Price of ballast by tool.", *by_tool, "kind")
        self._tool_ballast_rounds = totals("tool_ballast_rounds", "Rounds that carried ballast.", *by_tool, "kind")
        self._polling = totals("polling_rounds", "Rounds of a loop that adds almost nothing and resends everything.")
        self._heartbeats = totals("heartbeat_rounds", "Rounds that only repeat a message and its answer.")
        self._definition_tokens = totals("tool_definition_tokens", "Definition tokens, in every round.", *by_tool)
        self._result_tokens = totals("tool_result_tokens", "Tool output tokens, in every round.", *by_tool)
        self._calls = totals("tool_calls", "Tool calls, each counted once.", *by_tool)
        self._definitions = totals("tool_definitions", "Tool definitions sent, in every round.")
        self._output_sizes = self._distribution(
            "tool_output_tokens", "Size of each tool output when first sent.", OUTPUT_BOUNDS_TOKENS
        )

    def _observe_ballast(self, scope: Scope, audit: Audit) -> None:
        billed = not audit.estimated
        self._polling.add(scope.labels, audit.polling)
        self._heartbeats.add(scope.labels, audit.heartbeat)
        for kind, amount in audit.ballast.items():
            self._ballast_tokens.add((*scope.labels, kind), amount.tokens)
            self._ballast_usd.add((*scope.labels, kind), amount.usd if billed else None)
        for reason, usd in self._excuses.observe(audit).items():
            if usd:
                self._excused_usd.add((*scope.labels, reason), usd)
        carried = set()
        for ballast in audit.ballast_by_tool:
            labels = (*self._budget.tool(scope, ballast.tool, ballast.server), ballast.kind)
            self._tool_ballast_tokens.add(labels, ballast.tokens)
            self._tool_ballast_usd.add(labels, ballast.usd if billed else None)
            carried.add(labels)
        for labels in carried:
            self._tool_ballast_rounds.add(labels)

    def _observe_tools(self, scope: Scope, audit: Audit) -> None:
        definitions = 0
        for tool in audit.tools:
            labels = self._budget.tool(scope, tool.name, tool.server)
            if tool.definition_tokens:
                definitions += 1
                self._definition_tokens.add(labels, tool.definition_tokens)
            if tool.result_tokens:
                self._result_tokens.add(labels, tool.result_tokens)
            if tool.new_calls:
                self._calls.add(labels, tool.new_calls)
            for size in tool.new_outputs:
                self._output_sizes.add(scope.labels, size)
        self._definitions.add(scope.labels, definitions)

    def _declare_inserts(self) -> None:
        self._insert_tokens = self._totals(
            "insert_tokens", "Tokens of instruction files, skill lists and MCP servers, in every round.", "kind", "name"
        )
        self._insert_usd = self._totals("insert_usd", "Price of inserts as billed.", "kind", "name")

    def _observe_inserts(self, scope: Scope, audit: Audit) -> None:
        for insert in audit.inserts:
            labels = self._budget.insert(scope, insert.kind, insert.name)
            self._insert_tokens.add(labels, insert.tokens)
            self._insert_usd.add(labels, None if audit.estimated else insert.usd)

    def _declare_window(self) -> None:
        self._fill = self._distribution("window_fill_ratio", "Share of the context window in use.", FILL_BOUNDS)
        self._window_rounds = self._totals("window_rounds", "Rounds by window state: ok, near or full.", "state")
        self._window_events = self._totals("window_events", "Times that an agent made room.", "kind")
        self._window_freed = self._totals("window_freed_tokens", "Tokens freed by making room.", "kind")

    def _observe_window(self, scope: Labels, window: WindowReport) -> None:
        if window.size_tokens:
            self._fill.add(scope, window.used_tokens / window.size_tokens)
        if window.state:
            self._window_rounds.add((*scope, window.state))
        if window.event:
            self._window_events.add((*scope, window.event.kind))
            self._window_freed.add((*scope, window.event.kind), window.event.tokens_freed)

    def _declare_health(self) -> None:
        registry = self.registry
        self._requests = self._register(
            Counters("cachewatch_requests_total", "Relayed requests.", ("upstream", "outcome"))
        )
        self._audits = self._register(Counters("cachewatch_audits_total", "Audits, finished or not.", ("result",)))
        for result in RESULTS:
            self._audits.add((result,), 0)
        self.in_flight = self._gauge("requests_in_flight", "Requests being relayed.")
        self.queue_bytes = self._gauge("queue_bytes", "Size of the exchanges that wait for their audit.")
        self.queue_age = self._gauge("queue_age_seconds", "How long the oldest waiting audit has waited.")
        self.state_bytes = self._gauge("state_bytes", "Size of what the audit holds in memory.")
        self.conversations = self._gauge("conversations", "Conversations that are remembered, in memory or stored.")
        self.worker_restarts = Counter(
            "cachewatch_worker_restarts_total", "Times that the audit worker died or hung.", registry=registry
        )
        self.history_errors = Counter(
            "cachewatch_history_errors_total", "Failed writes to the history or the sketches.", registry=registry
        )
        self._gauge("start_time_seconds", "When the counters began, in seconds since the epoch.").set_to_current_time()


def _by_cause(scope: Labels, culprit: Culprit) -> Labels:
    return (*scope, culprit.cause, culprit.kind or NONE)
