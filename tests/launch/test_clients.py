"""Where each client's requests would go. Nothing here opens a socket."""

import json
import os
import sys
from pathlib import Path

import pytest

from cachewatch.launch import gemini_cli
from cachewatch.launch.nothing_audited import why_nothing_was_audited
from cachewatch.summary.tally import Tally

PROXY = "http://proxy/app/a"
GATEWAY = "https://gateway.test/team"
FAKE_CODEX = """#!{python}
import json, sys
if "app-server" not in sys.argv:
    print({answer!r}, file=sys.stderr)
    sys.exit({status})
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        print(json.dumps(dict(id=message["id"], result={result!r})), flush=True)
"""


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

    def test_it_restores_what_it_can_and_says_the_rest(self, plan):
        planned = plan("claude")
        assert planned.child_environ(PROXY)["CLAUDE_CODE_GATEWAY_HINT_HEADERS"] == "1"
        [change] = planned.changes
        assert "managed settings" in change
        behind_a_gateway = plan("claude", ANTHROPIC_BASE_URL=GATEWAY)
        assert (behind_a_gateway.changes, "CLAUDE_CODE_GATEWAY_HINT_HEADERS" in behind_a_gateway.variables) == (
            [],
            False,
        )

    @pytest.mark.parametrize(
        ("name", "content"),
        [
            ("etc/managed-settings.json", SETTINGS),
            ("etc/managed-settings.d/10.json", {"allowedProviders": ["anthropic"]}),
            (".claude/remote-settings.json", SETTINGS),
            (".claude/settings.json", {"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}),
            (".claude/settings.json", {"env": {"CLAUDE_CODE_CLIENT_CERT": "me.pem"}}),
            (".claude/settings.json", {"env": {"HTTPS_PROXY": "http://a\0b"}}),
            (".claude/settings.json", {"env": {"ANTHROPIC_PROFILE": "work"}}),
            (".claude/settings.json", {"env": {"HTTPS_PROXY": "socks5://me:CANARY@proxy.test"}}),
        ],
    )
    def test_what_cannot_be_followed_is_left_alone(self, plan, write, name, content):
        write(name, content)
        planned = plan("claude")
        [notice] = planned.notices
        assert ("ANTHROPIC_BASE_URL" in planned.child_environ(PROXY), "CANARY" in notice) == (False, False)

    def test_a_trusted_project_is_followed(self, plan, write):
        write("project/.claude/settings.local.json", self.SETTINGS)
        write(".claude.json", {"projects": {os.getcwd(): {"hasTrustDialogAccepted": True}}})
        assert plan("npx", "-y", "@anthropic-ai/claude-code@latest").child_command(PROXY)[3] == "--settings"

    def test_a_key_in_a_settings_file_stays_out_of_the_arguments(self, plan, write):
        path = write("mine.json", {"model": "m", "env": {"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_API_KEY": "CANARY"}})
        planned = plan("claude", "--settings", str(path), "-p", "hi")
        planned.write_files(PROXY)
        command = planned.child_command(PROXY)
        copy = Path(command[4])
        variables = {"ANTHROPIC_BASE_URL": f"{PROXY}/claude", "ANTHROPIC_API_KEY": "CANARY"}
        assert (json.loads(copy.read_text()), "CANARY" in str(command)) == ({"model": "m", "env": variables}, False)
        planned.close()
        assert not copy.exists()

    def test_its_own_forward_proxy_becomes_the_relays(self, plan, write):
        write(".claude/settings.json", {"env": {"HTTPS_PROXY": "http://proxy.test", "NO_PROXY": "corp"}})
        planned = plan("claude")
        assert planned.relay_variables == {"https_proxy": "http://proxy.test", "no_proxy": "corp"}
        assert json.loads(planned.child_command(PROXY)[2])["env"]["NO_PROXY"] == "corp,127.0.0.1"


class TestCodex:
    PROVIDER = f'[model_providers.mine]\nbase_url = "{GATEWAY}"\n'

    @pytest.fixture
    def codex(self, write):
        def with_login(answer, status=0, **result):
            script = FAKE_CODEX.format(python=sys.executable, answer=answer, status=status, result=result)
            return str(write("bin/codex", script, 0o700))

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

    def test_a_workspaces_host_is_chained_to_unless_it_needs_its_header(self, plan, codex):
        routing = {"backendOrigin": "https://us.gateway.test", "accountRoutingOverride": "NO_CONSTRAINT"}
        planned = plan(codex("Logged in using ChatGPT", workspaceRouting=routing))
        assert planned.upstreams == {"codex": "https://us.gateway.test/backend-api/codex"}
        planned = plan(codex("Logged in using ChatGPT", workspaceRouting=routing | {"accountRoutingOverride": "us"}))
        assert (planned.insertion, "us.gateway.test" in planned.notices[0]) == (None, True)

    @pytest.mark.parametrize("line", ['CODEX_HOME=/corp exec real "$@"', 'exec real -c model_provider=corp "$@"'])
    def test_a_script_of_the_same_name_that_configures_it_gets_no_override(self, plan, write, line):
        write("bin/codex", f"#!/bin/sh\n{line}\n", 0o700)
        planned = plan("codex", "exec", CODEX_API_KEY="k")
        assert (planned.insertion, len(planned.notices)) == (None, 1)

    def test_a_workspace_that_does_not_answer_is_left_alone(self, plan, write):
        planned = plan(str(write("bin/codex", "#!/bin/sh\necho Logged in using ChatGPT\n", 0o700)))
        assert (planned.insertion, "--upstream" in planned.notices[0]) == (None, True)

    def test_the_systems_file_is_followed_and_the_managed_one_is_not_overridden(self, plan, write):
        write("etc/config.toml", f'\ufeffopenai_base_url = "{GATEWAY}"\r\n')
        assert plan("codex").upstreams == {"codex": GATEWAY}
        write("etc/managed_config.toml", f'openai_base_url = "{GATEWAY}"')
        assert plan("codex").insertion is None


class TestGeminiCli:
    VARIABLE = "GOOGLE_GEMINI_BASE_URL"

    @pytest.mark.parametrize("name", [".gemini/.env", ".env", "project/.gemini/.env"])
    def test_its_dotenv_file_is_chained_to_only_in_a_trusted_folder(self, plan, write, name):
        write(name, f"\ufeff# ours\r\n\r\n{self.VARIABLE}='{GATEWAY}'\r\n")
        assert self.VARIABLE not in plan("gemini").url_variables
        write(".gemini/trustedFolders.json", {os.getcwd(): "TRUST_PARENT"})
        planned = plan("gemini")
        assert (planned.upstreams, planned.notices) == ({"gemini": GATEWAY}, [])

    def test_with_only_a_key_it_gets_a_login_or_no_base_url(self, plan, monkeypatch, tmp_path):
        monkeypatch.setattr(gemini_cli, "ROOT_FOLDERS", ())
        planned = plan("gemini", GEMINI_API_KEY="k")
        assert (self.VARIABLE in planned.url_variables, "selectedType" in planned.notices[0]) == (False, True)

        monkeypatch.setattr(gemini_cli, "ROOT_FOLDERS", (tmp_path,))
        monkeypatch.setattr(gemini_cli, "_belongs_to_root", lambda path: True)
        planned = plan("gemini", GEMINI_API_KEY="k")
        planned.write_files(PROXY)
        defaults = Path(planned.child_environ(PROXY)["GEMINI_CLI_SYSTEM_DEFAULTS_PATH"])
        assert json.loads(defaults.read_text()) == {"security": {"auth": {"selectedType": "gemini-api-key"}}}

    def test_settings_of_the_wrong_type_are_left_for_it_to_report(self, plan, write):
        write("project/.env", "A=1")
        write(
            ".gemini/settings.json", {"advanced": {"excludedEnvVars": 3}, "security": {"auth": {"selectedType": [1]}}}
        )
        assert self.VARIABLE in plan("gemini", GEMINI_CLI_TRUST_WORKSPACE="true").url_variables

    def test_a_google_login_is_named_at_the_start_and_at_the_end(self, plan, write):
        write(".gemini/settings.json", '{"security": {"auth": {"selectedType": "oauth-personal"}}} // mine')
        planned = plan("gemini")
        assert "Google login" in planned.notices[0]
        assert "Google login" in why_nothing_was_audited(planned, 0, Tally())


class TestOpenCode:
    def test_a_configured_base_url_is_replaced_and_the_users_content_stays(self, plan, write):
        write("project/opencode.jsonc", '{"provider": {"mine": {"options": {"baseURL": "{env:URL}/v1"},}}} // ours')
        planned = plan("opencode", URL=GATEWAY, OPENCODE_CONFIG_CONTENT='{"share": "disabled"}')
        assert planned.upstreams == {"opencode-0": "https://gateway.test"}
        assert json.loads(planned.child_environ(PROXY)["OPENCODE_CONFIG_CONTENT"]) == {
            "share": "disabled",
            "provider": {"mine": {"options": {"baseURL": f"{PROXY}/opencode-0/team/v1"}}},
        }

    def test_google_is_redirected_only_where_that_cannot_change_the_default_model(self, plan):
        planned = plan("opencode", "run", "-m", "google/gemini-2.5-flash")
        assert f"{PROXY}/gemini/v1beta" in planned.child_environ(PROXY)["OPENCODE_CONFIG_CONTENT"]
        planned = plan("opencode", GEMINI_API_KEY="k")
        assert (planned.templates, "--model" in planned.notices[0]) == ({}, True)

    def test_a_script_that_starts_it_gets_the_version_too(self, plan, write):
        write("project/package.json", {"scripts": {"agent": "opencode run"}})
        assert plan("npm", "run", "agent").url_variables["ANTHROPIC_BASE_URL"] == "/anthropic/v1"


class TestAnyCommand:
    @pytest.mark.parametrize(
        ("name", "content"),
        [
            (".env", f"\ufeffOPENAI_BASE_URL={GATEWAY}\r\n"),
            ("project/.env.local", f"OPENAI_BASE_URL: {GATEWAY}"),
            ("project/src/app/.env", f"openai_base_url={GATEWAY}"),
            ("tools/.env", f"OPENAI_API_BASE={GATEWAY}"),
            ("tools/agent.py", f'os.environ.setdefault("OPENAI_BASE_URL", "{GATEWAY}")'),
            ("tools/agent.py", 'OpenAI(base_url=os.getenv("OPENAI_BASE_URL") or GATEWAY)'),
        ],
    )
    def test_a_base_url_that_it_may_load_is_not_displaced(self, plan, write, name, content):
        script = write("tools/agent.py", "")
        write(name, content)
        planned = plan("python", str(script))
        [notice] = planned.notices
        assert ("OPENAI_BASE_URL" in planned.url_variables, "export OPENAI_BASE_URL" in notice) == (False, True)
        assert plan("python", str(script), OPENAI_BASE_URL=GATEWAY).upstreams == {"openai": GATEWAY}

    @pytest.mark.parametrize("arguments", [["main.py"], ["-m", "app"]])
    def test_a_fallback_in_an_imported_module_is_not_displaced(self, plan, write, arguments):
        write("project/main.py", "import os, app.llm as llm")
        write("project/app/__main__.py", "from app import llm")
        write("project/app/llm.py", "from .settings import URL")
        write("project/app/settings.py", f'from . import llm\nURL = os.getenv("OPENAI_BASE_URL", "{GATEWAY}")')
        planned = plan("python", *arguments)
        assert ("OPENAI_BASE_URL" in planned.url_variables, "settings.py" in planned.notices[0]) == (False, True)

    def test_templates_and_defaults_are_no_reason_for_doubt(self, plan, write):
        write("project/.env.example", f"OPENAI_BASE_URL={GATEWAY}")
        write("project/.env", "OPENAI_BASE_URL=https://api.openai.com/v1\nANTHROPIC_BASE_URL=\nOPENAI_API_KEY=k")
        write("project/agent.py", 'print(os.environ.get("OPENAI_BASE_URL", "unset"))')
        planned = plan("python", "agent.py")
        assert (planned.notices, len(planned.url_variables)) == ([], 3)

    def test_a_dotenv_pipe_is_not_read(self, plan):
        os.mkfifo(".env")
        planned = plan("python")
        assert (planned.url_variables, len(planned.notices)) == ({}, 1)

    def test_each_spelling_keeps_its_own_host(self, plan):
        planned = plan("python", OPENAI_API_BASE=f"{GATEWAY}/v1", ANTHROPIC_API_URL="https://other.test")
        assert planned.upstreams == {
            "openai_api_base": "https://gateway.test",
            "anthropic_api_url": "https://other.test",
        }
        assert planned.url_variables["OPENAI_API_BASE"] == "/openai_api_base/team/v1"
        assert "OPENAI_BASE_URL" not in planned.url_variables

    @pytest.mark.parametrize(
        "environ",
        [
            {"LANGSMITH_GATEWAY": "true"},
            {"ANTHROPIC_PROXY": "http://proxy.test"},
            {"SSL_CERTIFICATE": "me.pem"},
            {"NODE_TLS_REJECT_UNAUTHORIZED": "0"},
        ],
    )
    def test_a_connection_that_the_relay_would_change_is_left_alone(self, plan, environ):
        planned = plan("python", **environ)
        assert "ANTHROPIC_BASE_URL" not in planned.child_environ(PROXY)
        assert next(iter(environ)) in planned.notices[0]

    def test_what_a_base_url_changes_in_a_framework_is_said_once(self, plan, write):
        write("project/agent.py", "from agents import Agent\nimport langchain_openai\n")
        [change] = plan("python", "agent.py").changes
        assert ("cache key" in change, "stream_usage" in change) == (True, True)
        assert plan("python", "agent.py", OPENAI_BASE_URL=GATEWAY).changes == []

    def test_vertex_mode_is_mentioned(self, plan):
        assert "Vertex AI" in plan("python", GOOGLE_GENAI_USE_VERTEXAI="True").notices[0]
