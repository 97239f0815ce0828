from cachewatch.records import ToolUse
from tests.support.audits import audit, summary_of


def test_outputs_are_set_beside_definitions_per_tool_and_server():
    first = ToolUse("fetch", "web", 200, 1000, 0.25, 19, (1000,) * 19), ToolUse("crawl", "web", 400, 0, 0.1)
    second = ToolUse("fetch", "web", 200, 23_600, 0.5, 1, (22_600,)), ToolUse("clock", None, 100, 0, 0.01)
    tools = summary_of(audit(tools=first), audit(tools=second)).billed.tools

    fetch, crawl, _ = tools.by_tool
    assert (fetch.definition_tokens, fetch.calls, fetch.cost.usd) == (200, 20, 0.75)
    assert (fetch.output_median, fetch.output_p95, fetch.output_largest, fetch.factor) == (1000, 1000, 22_600, 113)
    assert (crawl.calls, crawl.output_median, crawl.factor) == (0, None, None)
    [web] = tools.by_server
    assert (web.tools, web.definition_tokens, web.calls, web.cost.usd) == (2, 600, 20, 0.85)
    assert tools.comparison.sentence.endswith("1,000 (5.0×); the largest, from fetch, is 22,600 (113×).")


def test_there_is_no_comparison_without_an_output():
    assert summary_of(audit(tools=(ToolUse("fetch", None, 200),))).billed.tools.comparison is None
