import json

import pytest
from click.testing import CliRunner

from cachewatch.cli.main import main
from cachewatch.tokens.encoder import count_tokens
from tests.support.agents import APIS, Agent, prose

TEXT = prose("page", 100)
PAGE = "<!doctype html><script>" + "track(1);" * 3000 + f"</script>\n<div><p>{TEXT}</p></div>"
SPEC = {"name": "find", "description": prose("find", 5)}


@pytest.fixture
def count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def count(*contents, options=("--format", "json")):
        for number, content in enumerate(contents):
            (tmp_path / f"f{number}").write_bytes(content if isinstance(content, bytes) else content.encode())
        result = CliRunner().invoke(main, ["count", *(f"f{number}" for number in range(len(contents))), *options])
        return json.loads(result.output) if options else result

    return count


@pytest.mark.parametrize(
    "tools",
    [
        [{"type": "function", "function": SPEC | {"parameters": {}}}],
        {"tools": [SPEC | {"input_schema": {}}]},
        {"jsonrpc": "2.0", "result": {"tools": [SPEC | {"inputSchema": {}, "icons": ["x" * 900]}]}},
    ],
    ids=["openai", "anthropic", "mcp"],
)
def test_tool_lists(count, tools):
    [weight] = count(json.dumps(tools, indent=4))["files"]
    assert (weight["kind"], weight["definitions"][0]["name"]) == ("tools", "find")
    assert weight["tokens"] == pytest.approx(count_tokens(SPEC["description"]) + 15, abs=8)


@pytest.mark.parametrize("api", APIS)
def test_a_request_has_definitions_beside_outputs(count, api):
    [weight] = count(Agent(api).work(output=TEXT).exchange().request_body)["files"]
    assert [item["name"] for item in weight["definitions"]] == ["read", "write", "search"]
    assert weight["outputs"] == [{"name": "read", "tokens": count_tokens(TEXT)}]


def test_a_page_is_counted_raw_and_extracted_and_in_definitions(count):
    [weight] = count(PAGE)["files"]
    assert (weight["tokens"], weight["extracted_tokens"]) == (count_tokens(PAGE), count_tokens(" ".join(TEXT.split())))
    output = " ".join(count(PAGE, options=()).output.split())
    assert f"this page weighs as much as {round(weight['tokens'] / 200)} tool definitions" in output
    assert "tiktoken" in output


def test_other_json_is_text_and_line_ends_do_not_count(count):
    files = count(json.dumps(SPEC), '{"messages": [1]}', TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"))["files"]
    assert ({weight["kind"] for weight in files}, files[2]["tokens"]) == ({"text"}, files[3]["tokens"])


@pytest.mark.parametrize(("content", "cause"), [(b"\x89PNG\xff", "not UTF-8"), (b"[" * 9000, "nested deeper")])
def test_bad_files_name_their_cause(count, content, cause):
    result = count(content, options=())
    assert (result.exit_code, cause in result.output) == (2, True)


def test_a_tool_name_stays_text(count):
    output = count(json.dumps([{"name": "[red]\x1b[2J", "parameters": {}}]), options=()).output
    assert "[red]\\x1b[2J" in output


@pytest.mark.parametrize(
    ("text", "warns"), [('[{"name": "a", "parameters": {}},]', True), ('{"a": 1}', False), ("[INFO] started", False)]
)
def test_json_with_a_mistake_is_not_taken_for_text_in_silence(text, warns):
    assert ("not one valid JSON value" in CliRunner().invoke(main, ["count", "-"], input=text).stdout) == warns


def request_for(model):
    return json.dumps({"model": model, "messages": [{"role": "user", "content": TEXT}]})


def test_a_request_is_priced_as_configured(count, tmp_path):
    (tmp_path / "own.yaml").write_text("models: {house: {price: {input: 7, output: 9}, context_window: 5000}}")
    [weight] = count(request_for("house"), options=("--format", "json", "--config", "own.yaml"))["files"]
    priced = weight["priced"]
    assert priced["estimated_tokens"] == pytest.approx(count_tokens(TEXT), rel=0.2)
    assert (priced["input_usd"], priced["window_tokens"]) == (pytest.approx(priced["estimated_tokens"] * 7e-6), 5000)


def test_a_price_that_is_assumed_is_marked(count):
    output = " ".join(count(request_for("claude-haiku-4-9"), options=()).output.split())
    assert "with no cache. Its price and window are assumed from claude-haiku-4-5." in output
