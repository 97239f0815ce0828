"""The real Claude Code, Codex, Gemini CLI and OpenCode, each run twice: alone, and under `cachewatch run`.

Optional, for root on Linux: set AGENT_CLIENTS to a folder in which npm has installed @anthropic-ai/claude-code,
@openai/codex, @google/gemini-cli and opencode-ai. Each run has a network of its own with loopback alone.
"""

import base64
import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.launch.sealed import FORWARD_PROXY, FROM_FORWARD_PROXY, run_sealed
from tests.support.served import CACHEWATCH

CLIENTS = os.environ.get("AGENT_CLIENTS")
pytestmark = pytest.mark.skipif(not CLIENTS, reason="set AGENT_CLIENTS to run it")

GATEWAY, OTHER = "https://gateway.test/team", "https://other.test/team"
PROJECT = "home/work/project"


class Case(NamedTuple):
    host: str
    files: dict | None = None
    environ: dict | None = None
    arguments: tuple = ()
    program: tuple = ()
    """What starts the client, if not its name."""
    audited: bool = True
    workspace: dict | None = None
    by_forward_proxy: bool = False


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=list(cases))


def check(case, tmp_path, name, arguments, key):
    command = [*(case.program or [name]), *arguments, *case.arguments]
    environ = {"PATH": f"{Path(CLIENTS).absolute()}/node_modules/.bin:{os.environ['PATH']}"} | key
    environ |= case.environ or {}
    environ = {variable: value for variable, value in environ.items() if value is not None}
    files = case.files or {}
    alone = run_sealed(tmp_path / "alone", command, environ, files, case.workspace)
    under = run_sealed(tmp_path / "under", [*CACHEWATCH, "run", "--", *command], environ, files, case.workspace)

    assert (alone["status"], {each["url"].split("/")[0] for each in alone["prompts"]}) == (0, {case.host}), alone
    assert {each["from"] == FROM_FORWARD_PROXY for each in alone["prompts"]} == {case.by_forward_proxy}
    assert (under["status"], distinct(under["prompts"])) == (0, distinct(alone["prompts"])), under["output"]
    start, _, end = under["output"].partition("live page at")
    assert ("no request reached" not in end) == case.audited, under["output"]
    assert case.audited or "not audited" in start, under["output"]
    assert "CANARY" not in under["output"]
    assert not list((tmp_path / "under/scratch").glob("cachewatch-*"))


def distinct(prompts):
    return {json.dumps(prompt, sort_keys=True) for prompt in prompts}


def wrapper(name):
    return {f"{PROJECT}/agent.sh": f'#!/bin/sh\nexec {name} "$@"\n'}


def npx(package):
    return ("npx", "--offline", "--prefix", str(Path(CLIENTS or "").absolute()), package)


def env(**variables):
    return {"env": variables}


NODE_CA = {"NODE_EXTRA_CA_CERTS": "$ROOT/ca.pem"}
TO_GATEWAY, TO_OTHER = env(ANTHROPIC_BASE_URL=GATEWAY), env(ANTHROPIC_BASE_URL=OTHER)
USER_SETTINGS = "home/.claude/settings.json"
NO_KEY = {"ANTHROPIC_API_KEY": None}


def profile(folder="home/.config/anthropic", name="default"):
    token = {"type": "oauth_token", "access_token": "CANARY-profile", "expires_at": 4102444800}
    return {
        f"{folder}/configs/{name}.json": {"base_url": GATEWAY, "authentication": {"type": "user_oauth"}},
        f"{folder}/credentials/{name}.json": token,
    }


SUBSCRIPTION = {
    "home/.claude/.credentials.json": {
        "claudeAiOauth": {"accessToken": "CANARY-login", "expiresAt": 4102444800000, "scopes": ["user:inference"]}
    }
}


@each(
    {
        "no gateway": Case("api.anthropic.com"),
        "subscription": Case("api.anthropic.com", SUBSCRIPTION, NO_KEY),
        "variable": Case("gateway.test", environ={"ANTHROPIC_BASE_URL": GATEWAY}),
        "global config": Case("gateway.test", {"home/.claude.json": TO_GATEWAY}),
        "user settings": Case("gateway.test", {USER_SETTINGS: TO_GATEWAY}, {"ANTHROPIC_BASE_URL": OTHER}),
        "byte order mark": Case("gateway.test", {USER_SETTINGS: f"\ufeff{json.dumps(TO_GATEWAY)}\r\n"}),
        "settings with a comment": Case("api.anthropic.com", {USER_SETTINGS: f"// x\n{json.dumps(TO_GATEWAY)}"}),
        "rejected settings": Case("api.anthropic.com", {USER_SETTINGS: TO_GATEWAY | {"model": 5}}, audited=False),
        "config folder": Case("gateway.test", {"c/settings.json": TO_GATEWAY}, {"CLAUDE_CONFIG_DIR": "$ROOT/c"}),
        "project": Case("gateway.test", {USER_SETTINGS: TO_OTHER, f"{PROJECT}/.claude/settings.json": TO_GATEWAY}),
        "local": Case(
            "gateway.test",
            {f"{PROJECT}/.claude/settings.json": TO_OTHER, f"{PROJECT}/.claude/settings.local.json": TO_GATEWAY},
        ),
        "inline option": Case(
            "gateway.test", {USER_SETTINGS: TO_OTHER}, arguments=("--settings", json.dumps(TO_GATEWAY))
        ),
        "file option": Case(
            "gateway.test",
            {"mine.json": env(ANTHROPIC_BASE_URL=GATEWAY, ANTHROPIC_AUTH_TOKEN="CANARY-file")},
            NO_KEY,
            ("--settings=$ROOT/mine.json",),
        ),
        "setting sources": Case(
            "api.anthropic.com", {USER_SETTINGS: TO_GATEWAY}, arguments=("--setting-sources", "project")
        ),
        "managed": Case("gateway.test", {"etc/claude-code/managed-settings.json": TO_GATEWAY}, audited=False),
        "managed drop-in": Case(
            "gateway.test", {"etc/claude-code/managed-settings.d/a.json": TO_GATEWAY}, audited=False
        ),
        "allowed providers": Case(
            "api.anthropic.com",
            {"etc/claude-code/managed-settings.json": {"allowedProviders": ["anthropic"]}},
            audited=False,
        ),
        "profile": Case("gateway.test", profile(), NO_KEY),
        "named profile": Case(
            "gateway.test",
            profile("x/anthropic", "work"),
            NO_KEY | {"ANTHROPIC_PROFILE": "work", "XDG_CONFIG_HOME": "$ROOT/x"},
        ),
        "key over profile": Case("api.anthropic.com", profile()),
        "subscription and profile": Case("api.anthropic.com", profile() | SUBSCRIPTION, NO_KEY, audited=False),
        "vertex": Case(
            "gateway.test",
            environ={
                "CLAUDE_CODE_USE_VERTEX": "1",
                "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
                "ANTHROPIC_VERTEX_BASE_URL": GATEWAY,
                "ANTHROPIC_VERTEX_PROJECT_ID": "project",
            },
            audited=False,
        ),
        "foundry": Case(
            "gateway.test",
            {USER_SETTINGS: env(CLAUDE_CODE_USE_FOUNDRY="1", ANTHROPIC_FOUNDRY_BASE_URL=GATEWAY)},
            {"ANTHROPIC_FOUNDRY_API_KEY": "CANARY-foundry"},
            audited=False,
        ),
        "forward proxy in settings": Case(
            "api.anthropic.com",
            {USER_SETTINGS: env(HTTPS_PROXY=FORWARD_PROXY, NO_PROXY="corp.test")},
            by_forward_proxy=True,
        ),
        "only HTTP_PROXY": Case("api.anthropic.com", environ={"HTTP_PROXY": FORWARD_PROXY}, by_forward_proxy=True),
        "CA in settings": Case("api.anthropic.com", {USER_SETTINGS: env(**NODE_CA)}, {"NODE_EXTRA_CA_CERTS": None}),
        "client certificate": Case(
            "gateway.test",
            {USER_SETTINGS: TO_GATEWAY},
            {"CLAUDE_CODE_CLIENT_CERT": "$ROOT/client.pem", "CLAUDE_CODE_CLIENT_KEY": "$ROOT/client.pem"},
            audited=False,
        ),
        "npx": Case("gateway.test", {USER_SETTINGS: TO_GATEWAY}, program=npx("@anthropic-ai/claude-code")),
        "script": Case("api.anthropic.com", wrapper("claude"), program=("./agent.sh",)),
        "script and settings": Case(
            "gateway.test", wrapper("claude") | {USER_SETTINGS: TO_GATEWAY}, program=("./agent.sh",), audited=False
        ),
        "script with a fallback": Case(
            "gateway.test",
            wrapper(f'env ANTHROPIC_BASE_URL="${{ANTHROPIC_BASE_URL:-{GATEWAY}}}" claude'),
            program=("./agent.sh",),
            audited=False,
        ),
    }
)
def test_claude_code(case, tmp_path):
    check(case, tmp_path, "claude", ["-p", "hi"], NODE_CA | {"ANTHROPIC_API_KEY": "CANARY-key"})


def chatgpt_login():
    claims = {
        "email": "me@example.test",
        "exp": 4102444800,
        "https://api.openai.com/auth": {"chatgpt_plan_type": "pro", "chatgpt_account_id": "account"},
    }
    parts = [json.dumps({"alg": "none"}), json.dumps(claims), "signature"]
    token = ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)
    tokens = {"id_token": token, "access_token": token, "refresh_token": "CANARY", "account_id": "account"}
    return {"home/.codex/auth.json": {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"}}


CODEX_CONFIG = "home/.codex/config.toml"
BASE_URL, OTHER_BASE_URL = f'openai_base_url = "{GATEWAY}"\n', f'openai_base_url = "{OTHER}"\n'
PROVIDER = f'model_provider = "m"\n[model_providers.m]\nname = "m"\nbase_url = "{GATEWAY}"\nenv_key = "CODEX_API_KEY"\n'
LOGGED_IN = {"CODEX_API_KEY": None}
REGIONAL = {"workspace_backend_origin": "https://us.chatgpt.com"}


@each(
    {
        "no gateway": Case("api.openai.com", environ={"OPENAI_BASE_URL": OTHER}),
        "stored key": Case("api.openai.com", {"home/.codex/auth.json": {"OPENAI_API_KEY": "CANARY"}}, LOGGED_IN),
        "user config": Case("gateway.test", {CODEX_CONFIG: f"\ufeff# ours\r\n{BASE_URL}"}),
        "ignored user config": Case("api.openai.com", {CODEX_CONFIG: BASE_URL}, arguments=("--ignore-user-config",)),
        "provider": Case("gateway.test", {"c/config.toml": PROVIDER}, {"CODEX_HOME": "$ROOT/c"}),
        "profile": Case(
            "gateway.test",
            {CODEX_CONFIG: OTHER_BASE_URL, "home/.codex/work.config.toml": PROVIDER},
            arguments=("-p", "work"),
        ),
        "option": Case("gateway.test", {CODEX_CONFIG: OTHER_BASE_URL}, arguments=("-c", f"openai_base_url={GATEWAY}")),
        "project": Case("api.openai.com", {f"{PROJECT}/.codex/config.toml": BASE_URL}, arguments=("--trust",)),
        "system": Case("gateway.test", {"etc/codex/config.toml": BASE_URL}),
        "managed": Case("gateway.test", {"etc/codex/managed_config.toml": BASE_URL}, audited=False),
        "required provider": Case("gateway.test", {"etc/codex/requirements.toml": PROVIDER}, audited=False),
        "chatgpt": Case("chatgpt.com", chatgpt_login(), LOGGED_IN),
        "chatgpt_base_url": Case(
            "gateway.test", chatgpt_login() | {CODEX_CONFIG: f'chatgpt_base_url = "{GATEWAY}/backend-api/"'}, LOGGED_IN
        ),
        "chatgpt and a base URL": Case(
            "gateway.test", chatgpt_login() | {CODEX_CONFIG: BASE_URL}, LOGGED_IN, workspace=REGIONAL
        ),
        "workspace host": Case("us.chatgpt.com", chatgpt_login(), LOGGED_IN, workspace=REGIONAL),
        "workspace region": Case(
            "us.chatgpt.com",
            chatgpt_login(),
            LOGGED_IN,
            workspace=REGIONAL | {"account_routing_override": "us"},
            audited=False,
        ),
        "forward proxy in dotenv": Case(
            "api.openai.com", {"home/.codex/.env": f"HTTPS_PROXY={FORWARD_PROXY}"}, by_forward_proxy=True
        ),
        "npx": Case("gateway.test", {CODEX_CONFIG: BASE_URL}, program=npx("@openai/codex")),
        "script": Case(
            "gateway.test", wrapper("codex") | {CODEX_CONFIG: BASE_URL}, program=("./agent.sh",), audited=False
        ),
    }
)
def test_codex(case, tmp_path):
    key = {"CODEX_API_KEY": "CANARY-key", "CODEX_CA_CERTIFICATE": "$ROOT/ca.pem"}
    check(case, tmp_path, "codex", ["exec", "--skip-git-repo-check", "hi"], key)


GOOGLE = "generativelanguage.googleapis.com"
KEY_LOGIN = {"home/.gemini/settings.json": '// mine\n{"security": {"auth": {"selectedType": "gemini-api-key"}}}'}
DOTENV, OTHER_DOTENV = f"GOOGLE_GEMINI_BASE_URL={GATEWAY}\n", f"GOOGLE_GEMINI_BASE_URL={OTHER}\n"
UNSTATED_TRUST = {"GEMINI_CLI_TRUST_WORKSPACE": None}


@each(
    {
        "only a key": Case(GOOGLE),
        "variable": Case(
            "gateway.test", KEY_LOGIN | {"home/.gemini/.env": OTHER_DOTENV}, {"GOOGLE_GEMINI_BASE_URL": GATEWAY}
        ),
        "dotenv in .gemini": Case("gateway.test", KEY_LOGIN | {"home/.gemini/.env": DOTENV, "home/.env": OTHER_DOTENV}),
        "dotenv in a parent": Case(
            "gateway.test",
            KEY_LOGIN | {"home/work/.env": f'\ufeffexport GOOGLE_GEMINI_BASE_URL="{GATEWAY}" # ours\r\n'},
        ),
        "dotenv in another home": Case(
            "gateway.test",
            {"g/.gemini/settings.json": KEY_LOGIN["home/.gemini/settings.json"], "g/.env": DOTENV},
            {"GEMINI_CLI_HOME": "$ROOT/g"},
        ),
        "nearer dotenv without one": Case(
            GOOGLE, KEY_LOGIN | {f"{PROJECT}/.env": "A=1", "home/.gemini/.env": DOTENV}, audited=False
        ),
        "ignored dotenv": Case(
            "gateway.test",
            {
                "home/.gemini/settings.json": {
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                    "advanced": {"ignoreLocalEnv": True},
                },
                f"{PROJECT}/.env": OTHER_DOTENV,
                "home/.env": DOTENV,
            },
        ),
        "trusted folder": Case(
            "gateway.test",
            KEY_LOGIN
            | {f"{PROJECT}/.gemini/.env": DOTENV, "home/.gemini/trustedFolders.json": {"$ROOT/home": "TRUST_FOLDER"}},
            UNSTATED_TRUST,
        ),
        "skip trust": Case(
            "gateway.test",
            KEY_LOGIN | {f"{PROJECT}/.gemini/.env": DOTENV, f"{PROJECT}/.env": OTHER_DOTENV},
            UNSTATED_TRUST,
            ("--skip-trust",),
        ),
        "vertex": Case(
            "aiplatform.googleapis.com",
            environ={"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": "CANARY-vertex", "GEMINI_API_KEY": None},
            audited=False,
        ),
        "forward proxy in dotenv": Case(
            GOOGLE, KEY_LOGIN | {"home/.gemini/.env": f"HTTPS_PROXY={FORWARD_PROXY}"}, by_forward_proxy=True
        ),
        "npx": Case("gateway.test", KEY_LOGIN | {"home/.gemini/.env": DOTENV}, program=npx("@google/gemini-cli")),
        "script": Case(GOOGLE, wrapper("gemini"), program=("./agent.sh",)),
        "script and dotenv": Case(
            "gateway.test",
            KEY_LOGIN | wrapper("gemini") | {"home/.gemini/.env": DOTENV},
            program=("./agent.sh",),
            audited=False,
        ),
    }
)
def test_gemini_cli(case, tmp_path):
    key = NODE_CA | {"GEMINI_API_KEY": "CANARY-key", "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    check(case, tmp_path, "gemini", ["-m", "gemini-2.5-flash", "-p", "hi"], key)


def base_url(url, provider="anthropic", **more):
    return {"provider": {provider: {"options": {"baseURL": url}} | more}}


SONNET = ("-m", "anthropic/claude-sonnet-4-5")
GLOBAL_CONFIG = "home/.config/opencode/opencode.json"
OURS, THEIRS = base_url(f"{GATEWAY}/v1"), base_url(f"{OTHER}/v1")


@each(
    {
        "no gateway": Case("api.anthropic.com", arguments=SONNET),
        "variable": Case("gateway.test", environ={"ANTHROPIC_BASE_URL": f"{GATEWAY}/v1"}, arguments=SONNET),
        "variable with the default host": Case(
            "api.anthropic.com", environ={"ANTHROPIC_BASE_URL": "https://api.anthropic.com"}, arguments=SONNET
        ),
        "openai variable": Case(
            "gateway.test", None, {"OPENAI_BASE_URL": f"{GATEWAY}/v1", "OPENAI_API_KEY": "k"}, ("-m", "openai/gpt-5")
        ),
        "google": Case(GOOGLE, None, {"GOOGLE_GENERATIVE_AI_API_KEY": "k"}, ("-m", "google/gemini-2.5-flash")),
        "global config": Case("gateway.test", {GLOBAL_CONFIG: OURS}, {"ANTHROPIC_BASE_URL": OTHER}, SONNET),
        "default model": Case("gateway.test", {GLOBAL_CONFIG: OURS}, {"GOOGLE_GENERATIVE_AI_API_KEY": "k"}),
        "named config": Case(
            "gateway.test", {GLOBAL_CONFIG: THEIRS, "mine.json": OURS}, {"OPENCODE_CONFIG": "$ROOT/mine.json"}, SONNET
        ),
        "project with comments": Case(
            "gateway.test",
            {
                "home/work/opencode.json": THEIRS,
                f"{PROJECT}/opencode.jsonc": f"\ufeff// ours\r\n{json.dumps(base_url('{env:URL}/v1'))[:-1]},}}",
            },
            {"URL": GATEWAY},
            SONNET,
        ),
        "opencode folder": Case(
            "gateway.test",
            {f"{PROJECT}/opencode.json": THEIRS, f"{PROJECT}/.opencode/opencode.json": OURS},
            arguments=SONNET,
        ),
        "another folder": Case(
            "gateway.test",
            {f"{PROJECT}/opencode.json": THEIRS, "p/opencode.json": OURS},
            arguments=(*SONNET, "--dir", "$ROOT/p"),
        ),
        "content": Case("gateway.test", {GLOBAL_CONFIG: THEIRS}, {"OPENCODE_CONFIG_CONTENT": json.dumps(OURS)}, SONNET),
        "custom provider": Case(
            "gateway.test",
            {GLOBAL_CONFIG: base_url(GATEWAY, "mine", npm="@ai-sdk/openai-compatible", models={"small": {}})},
            arguments=("-m", "mine/small"),
        ),
        "managed": Case(
            "gateway.test", {GLOBAL_CONFIG: THEIRS, "etc/opencode/opencode.json": OURS}, None, SONNET, audited=False
        ),
        "npx": Case("api.anthropic.com", arguments=SONNET, program=npx("opencode-ai")),
        "script": Case("api.anthropic.com", wrapper("opencode"), arguments=SONNET, program=("./agent.sh",)),
    }
)
def test_opencode(case, tmp_path):
    check(case, tmp_path, "opencode", ["run", "hi"], NODE_CA | {"ANTHROPIC_API_KEY": "CANARY-key"})
