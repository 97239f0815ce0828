"""A fix is in the client's own terms, and asks for nothing that the host or the model lacks."""

import ast
import re
from typing import get_args

import pytest

from cachewatch.apis.clients import CLIENTS
from cachewatch.diagnosis.client_advice import listed
from cachewatch.diagnosis.fixes import _FIXES
from cachewatch.diagnosis.program_fixes import PROGRAM_FIXES
from cachewatch.vocabulary import Cause
from tests.support.agents import Agent, Item, prose, tool, with_line

CLAUDE_CODE = "claude-cli/2.1.358 (external, cli)"
CODEX = "codex_exec/0.177.3"
LONG_MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def client(user_agent, *arguments, **fields):
    return Agent(*arguments, headers={"user-agent": user_agent}, **fields)


def culprit_of(audit):
    """The client's. A test that dictates a read of nothing may leave a part unexplained."""
    [culprit] = [culprit for culprit in audit.cache.causes if culprit.cause != "unexplained"]
    return culprit


def unmarked(agent):
    agent.marks = ()
    agent.send(read=0)
    return culprit_of(agent.work().send(read=0))


def paused(agent, pause_s=900):
    return culprit_of(agent.warmed().work().send(read=0, after_s=pause_s))


def test_the_listed_clients_are_recognised_and_their_python_is_valid():
    assert {settings.client for settings in listed().settings} | listed().programs.keys() == set(CLIENTS)
    arguments = [
        code
        for settings in listed().settings
        for text in settings.advice.values()
        for code in re.findall(r"[Pp]ass `([^`]+)`", text)
    ]
    assert len(arguments) > 10
    for code in arguments:
        assert ast.parse(f"call({code})", mode="eval").body.keywords, code


def test_every_cause_has_fixes_for_code_and_for_programs():
    assert _FIXES.keys() == PROGRAM_FIXES.keys() == set(get_args(Cause))
    for cause, fixes in PROGRAM_FIXES.items():
        assert "" in fixes
        assert {key.partition("with ")[0].strip() for key in fixes} - {""} <= _FIXES[cause].keys(), cause


@pytest.mark.parametrize(
    ("user_agent", "mark", "longer"),
    [
        ("curl/8.5.0", 'Put `"cache_control": {"type": "ephemeral"}` on', 'Set `"ttl": "1h"`'),
        ("Anthropic/Python 2.25.0", "to messages.create", "for every cache_control"),
        ("langchain-anthropic/1.9.3", "AnthropicPromptCachingMiddleware()", 'Middleware(ttl="1h")'),
        ("pydantic-ai/2.82.0", '{"cache": True}', '{"cache": "1h"}'),
        ("litellm/1.114.2", "cache_control_injection_points=", "anthropic_prompt_caching_ttl"),
        ("ai/7.1.5 ai-sdk-provider-utils/5.0.1", "providerOptions: {anthropic", "ttl: '1h'"),
        (CLAUDE_CODE, "DISABLE_PROMPT_CACHING", "CLAUDE_CODE_PROMPT_CACHE_TTL=1h"),
        ("opencode/1.19.5 ai-sdk/provider-utils/4.0.1", "markers that OpenCode sends", "opencode.json"),
    ],
)
def test_each_client_is_told_its_own_setting(user_agent, mark, longer):
    assert mark in unmarked(client(user_agent)).fix
    assert longer in paused(client(user_agent)).fix
    assert client(user_agent).warmed().audits[-1].cache.causes == ()


@pytest.mark.parametrize("user_agent", ["pydantic-ai/2.82.0", "litellm/1.114.2", "Anthropic/Python 2.25.0"])
def test_a_setting_for_another_api_gives_way_to_the_wire_form(user_agent):
    assert "cachePoint" in unmarked(client(user_agent, "bedrock-converse")).fix


def test_the_openai_sdk_is_not_given_openais_setting_for_claude():
    agent = client("OpenAI/Python 3.76.1", "openai-chat", "anthropic/claude-sonnet-4.5", host="openrouter.ai")
    fix = unmarked(agent).fix
    assert "cache_control" in fix
    assert "prompt_cache" not in fix


@pytest.mark.parametrize(
    ("api", "model", "fields", "start"),
    [
        ("openai-responses", "gpt-5.6-sol", {}, 'Pass `prompt_cache_options={"ttl": "12h"}`'),
        ("openai-chat", "gpt-5.6-sol", {}, "No lifetime on offer"),
        ("openai-chat", "gpt-5.2", {}, "No lifetime on offer"),
        ("openai-chat", "gpt-5.2", {"prompt_cache_retention": "in_memory"}, 'Pass `prompt_cache_retention="24h"`'),
    ],
)
def test_a_longer_lifetime_is_advised_only_where_there_is_one(api, model, fields, start):
    pause_s = 900 if fields else 7200
    assert paused(client("OpenAI/Python 3.76.1", api, model, fields=fields), pause_s).fix.startswith(start)


def test_the_user_of_a_program_is_not_told_to_send_what_only_the_program_can():
    culprit = paused(client(CODEX, "openai-responses", "gpt-5.6-sol"), 7200)
    assert culprit.fix.startswith("No setting of Codex covers this pause.")
    assert culprit.remedy is None


@pytest.mark.parametrize(("user_agent", "remedy"), [(CLAUDE_CODE, None), ("curl/8.5.0", "trim_in_steps")])
def test_no_saving_is_promised_for_what_a_program_does_by_itself(user_agent, remedy):
    agent = client(user_agent).warmed(8)
    agent.history[3].text = "[cleared]"
    assert culprit_of(agent.work().send(read="head")).remedy == remedy


def test_a_clock_in_a_programs_prompt_points_to_its_instruction_file():
    agent = client(CODEX, "openai-responses")
    for minute in range(2):
        agent.system = [with_line(agent.system[0], 1, f"Time: 2020-01-02 10:0{minute}:00")]
        audit = agent.work().send(read=0)
    assert "AGENTS.md" in culprit_of(audit).fix


@pytest.mark.parametrize(
    ("api", "model", "effort", "for_tools", "for_effort"),
    [
        ("anthropic", "claude-opus-5-5", "output_config", ["tool_addition", "tool_removal"], ["output_config.effort"]),
        ("anthropic", "claude-sonnet-4-5", "output_config", [], []),
        ("openai-responses", "gpt-6-sol", "reasoning", ["configuration_update"], ["configuration_update"]),
        ("openai-responses", "gpt-5.6-sol", "reasoning", [], []),
    ],
)
def test_the_cache_safe_way_to_change_tools_or_effort_is_named_where_the_model_has_one(
    api, model, effort, for_tools, for_effort
):
    def ways(audit):
        return re.findall(r"`(tool_\w+|output_config.effort|configuration_update)`", culprit_of(audit).fix)

    agent = Agent(api, model).warmed()
    added, removed = [*agent.tools, tool("fetch")], agent.tools[1:]
    for tools in (added, removed):
        agent.tools = tools
        assert ways(agent.work().send(read=0)) == for_tools
    agent.fields = {effort: {"effort": "low"}}
    assert ways(agent.work().send(read=0)) == for_effort


@pytest.mark.parametrize(("host", "is_named"), [("", True), ("openrouter.ai", False)])
def test_allowed_tools_is_named_only_at_a_host_that_takes_it(host, is_named):
    agent = Agent("openai-responses", host=host).warmed()
    agent.tools = agent.tools[1:]
    assert ("allowed_tools" in culprit_of(agent.work().send(read=0)).fix) == is_named


@pytest.mark.parametrize(("model", "is_warned"), [("claude-opus-5-5", True), ("claude-sonnet-4-5", False)])
def test_advice_to_trim_warns_where_thinking_is_bound_to_the_history(model, is_warned):
    agent = Agent(model=model).warmed(8)
    agent.history[3].text = "[cleared]"
    fix = culprit_of(agent.work().send(read="head")).fix
    assert ("`context_management`" in fix) == ("prefix_mismatch_behavior" in fix) == is_warned


def out_of_reach(agent):
    agent.warmed()
    agent.history += [Item("assistant", "Go on."), *(Item("user", f"Note {number}.") for number in range(30))]
    return culprit_of(agent.send(read="head")).fix


def test_a_marker_ahead_of_long_lived_ones_must_be_long_lived():
    assert "Keep the `ttl`" in out_of_reach(Agent(marker=LONG_MARKER))
    assert "ttl" not in out_of_reach(Agent())


@pytest.mark.parametrize("marked_tools", [1, 2])
def test_a_fifth_marker_is_not_advised(marked_tools):
    marked = {"input_schema": {"type": "object"}, "cache_control": {"type": "ephemeral"}}
    tools = [{"name": f"tool_{number}", **marked} for number in range(marked_tools)]
    fix = out_of_reach(Agent(tools=[], fields={"tools": tools}))
    assert ("give up one of them" in fix) == (marked_tools == 2)


def test_the_advice_for_a_first_round_still_serves_a_conversation_that_goes_on():
    first = client("pydantic-ai/2.82.0", marks=())
    second = first.fork(history=[Item("user", prose("another task", 3))], time=first.time + 10)
    first.send(read=0)
    fix = culprit_of(second.send(read=0)).fix
    assert fix.index("anthropic_cache_instructions") < fix.index('{"cache": True}')
