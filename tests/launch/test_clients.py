"""Where each client's requests would go. Nothing here opens a socket."""

import json

import pytest

from cachewatch.config import Config
from cachewatch.launch.clients import plan_launch

PROXY = "http://proxy/app/a"
GATEWAY = "https://gateway.test/team"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return lambda *command, config=None, **environ: plan_launch(
        command, {"HOME": str(tmp_path)} | environ, Config(**config or {})
    )


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
        return path

    return write_file


def test_any_command_gets_the_base_urls_and_keeps_its_arguments(plan):
    planned = plan("python", "agent.py", KEPT="1")
    assert planned.child_command(PROXY) == ["python", "agent.py"]
    assert planned.child_environ(PROXY).items() >= {
        ("ANTHROPIC_BASE_URL", f"{PROXY}/anthropic"),
        ("OPENAI_BASE_URL", f"{PROXY}/openai/v1"),
        ("GOOGLE_GEMINI_BASE_URL", f"{PROXY}/gemini"),
        ("ENABLE_TOOL_SEARCH", "true"),
        ("KEPT", "1"),
    }


def test_existing_base_urls_are_chained_to(plan):
    planned = plan("python", OPENAI_BASE_URL=f"{GATEWAY}/v2/", ANTHROPIC_BASE_URL=GATEWAY)
    assert planned.upstreams == {"openai": f"{GATEWAY}/v2", "anthropic": GATEWAY}
    assert planned.child_environ(PROXY)["OPENAI_BASE_URL"] == f"{PROXY}/openai"
    assert "ENABLE_TOOL_SEARCH" not in planned.child_environ(PROXY)


def test_the_upstream_option_takes_everything(plan):
    environ = plan("python", config={"upstream": GATEWAY}, OPENAI_BASE_URL="http://other.test").child_environ(PROXY)
    assert (environ["ANTHROPIC_BASE_URL"], environ["OPENAI_BASE_URL"]) == (PROXY, f"{PROXY}/v1")


def test_the_users_own_choice_of_tool_search_stands(plan):
    assert plan("claude", ENABLE_TOOL_SEARCH="false").child_environ(PROXY)["ENABLE_TOOL_SEARCH"] == "false"


def test_a_base_url_that_cannot_be_chained_to_is_left_as_it_is(plan):
    planned = plan("python", OPENAI_BASE_URL="https://me:CANARY@gateway.test")
    assert planned.child_environ(PROXY)["OPENAI_BASE_URL"] == "https://me:CANARY@gateway.test"
    [notice] = planned.notices
    assert "OPENAI_BASE_URL" in notice
    assert "CANARY" not in notice


def test_a_base_url_in_dotenv_is_not_displaced(plan, write):
    write("project/.env", f"# ANTHROPIC_BASE_URL=x\nexport OPENAI_BASE_URL = {GATEWAY}\n")
    planned = plan("python")
    assert set(planned.url_variables) == {"ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"}
    assert ".env" in planned.notices[0]


@pytest.mark.parametrize(
    ("given", "expected"), [({}, "127.0.0.1"), ({"no_proxy": "corp"}, "corp,127.0.0.1"), ({"NO_PROXY": "*"}, "*")]
)
def test_loopback_is_exempt_from_forward_proxies(plan, given, expected):
    environ = plan("python", **given).child_environ(PROXY)
    assert environ["NO_PROXY"] == environ["no_proxy"] == expected


def test_opencode_gets_a_version_unless_it_had_a_base_url(plan):
    assert plan("opencode").url_variables["ANTHROPIC_BASE_URL"] == "/anthropic/v1"
    assert plan("opencode", ANTHROPIC_BASE_URL=f"{GATEWAY}/v1").url_variables["ANTHROPIC_BASE_URL"] == "/anthropic"


class TestClaudeCode:
    SETTINGS = json.dumps({"env": {"ANTHROPIC_BASE_URL": GATEWAY}})

    def test_a_base_url_in_the_users_settings_is_chained_to(self, plan, write):
        write(".claude/settings.json", self.SETTINGS)
        planned = plan("/opt/claude", "-p", "hi")
        override = json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{PROXY}/claude"}})
        assert planned.child_command(PROXY) == ["/opt/claude", "--settings", override, "-p", "hi"]
        assert (planned.upstreams, "ENABLE_TOOL_SEARCH" in planned.variables) == ({"claude": GATEWAY}, False)

    @pytest.mark.parametrize(("folder", "arguments"), [("project/.claude", []), (".claude", ["--settings=mine.json"])])
    def test_other_settings_are_left_to_decide(self, plan, write, folder, arguments):
        write(f"{folder}/settings.json", self.SETTINGS)
        planned = plan("claude", *arguments)
        assert (planned.insertion, planned.upstreams, len(planned.notices)) == (None, {}, 1)

    @pytest.mark.parametrize("content", ["{", "[]", '{"env": null}'])
    def test_odd_settings_change_nothing(self, plan, write, content):
        write(".claude/settings.json", content)
        assert plan("claude").child_command(PROXY) == ["claude"]


class TestCodex:
    PROVIDER = f'[model_providers.mine]\nbase_url = "{GATEWAY}"\n'

    @pytest.fixture
    def codex(self, write):
        def with_login(answer, status=0):
            program = write("bin/codex", f"#!/bin/sh\necho '{answer}' >&2\nexit {status}\n")
            program.chmod(0o700)
            return str(program)

        return with_login

    @pytest.mark.parametrize(
        ("login", "upstream"),
        [
            ("Logged in using ChatGPT", "https://chatgpt.com/backend-api/codex"),
            ("API key configured - ***", "https://api.openai.com/v1"),
        ],
    )
    def test_the_login_decides_the_default_host(self, plan, codex, login, upstream):
        planned = plan(codex(login), "exec", "hi", OPENAI_BASE_URL=GATEWAY)
        assert planned.child_command(PROXY)[1:] == ["-c", f'openai_base_url="{PROXY}/codex"', "exec", "hi"]
        assert planned.upstreams["codex"] == upstream

    def test_without_a_login_only_exec_with_a_key_is_redirected(self, plan, codex):
        program = codex("Not logged in", 1)
        assert plan(program, CODEX_API_KEY="k").insertion is None
        assert plan(program, "exec", CODEX_API_KEY="k").upstreams == {"codex": "https://api.openai.com/v1"}

    @pytest.mark.parametrize(
        ("opening", "arguments"),
        [
            ('model_provider = "mine"\n', []),
            ("", ["exec", "-c", "model_provider=mine"]),
            ("", ['--config=model_provider="mine"']),
            ("", ["-p", "work"]),
            ('profile = "old"\n[profiles.old]\nmodel_provider = "mine"\n', []),
        ],
    )
    def test_a_custom_provider_is_chained_to(self, plan, write, opening, arguments):
        write(".codex/config.toml", opening + self.PROVIDER)
        write(".codex/work.config.toml", 'model_provider = "mine"')
        planned = plan("codex", *arguments)
        assert f'model_providers.mine.base_url="{PROXY}/codex"' in planned.child_command(PROXY)
        assert planned.upstreams == {"codex": GATEWAY}

    def test_our_override_follows_the_users(self, plan):
        planned = plan("codex", "exec", "-c", f"openai_base_url={GATEWAY}", "--", "-cat")
        assert planned.child_command(PROXY)[4:] == ["-c", f'openai_base_url="{PROXY}/codex"', "--", "-cat"]
        assert planned.upstreams == {"codex": GATEWAY}

    @pytest.mark.parametrize("content", ["not toml", 'model_provider = "ollama"'])
    def test_an_unknown_destination_is_left_alone(self, plan, write, content):
        write(".codex/config.toml", content)
        planned = plan("codex")
        assert (planned.insertion, len(planned.notices)) == (None, 1)
