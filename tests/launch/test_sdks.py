"""The official Python SDKs under the real `cachewatch run`, with a maker and a gateway on loopback."""

import asyncio
import json
import ssl
import sys
from asyncio.subprocess import PIPE, STDOUT

import pytest
import trustme
from aiohttp.test_utils import TestServer

from tests.launch.stand_in import StandIn
from tests.support.served import CACHEWATCH

ASK_CLAUDE = """
import anthropic
client = anthropic.Anthropic({})
client.messages.create(model="claude-sonnet-4-5", max_tokens=9, messages=[dict(role="user", content="hi")])
"""
ASK_OPENAI = """
import dotenv, openai
dotenv.load_dotenv()
openai.OpenAI().chat.completions.create(model="gpt-5", messages=[dict(role="user", content="hi")])
"""


@pytest.fixture
async def server():
    stand_in = StandIn()
    async with TestServer(stand_in.app) as listening:
        stand_in.url = f"http://127.0.0.1:{listening.port}"
        yield stand_in


@pytest.fixture
def run(server, write, tmp_path):
    async def run_script(script, **environ):
        makers = dict.fromkeys(("anthropic", "openai", "gemini"), f"{server.url}/maker")
        # A request that went straight to a real host would end at the stand-in, which opens no tunnel.
        environ |= {"HOME": str(tmp_path), "CACHEWATCH_UPSTREAMS": json.dumps(makers), "HTTPS_PROXY": server.url}
        process = await asyncio.create_subprocess_exec(
            *(*CACHEWATCH, "run", "--", sys.executable, write("code/app/agent.py", script)),
            env=environ | {"NO_PROXY": "127.0.0.1"},
            cwd=write("project/notes", "").parent,
            stdout=PIPE,
            stderr=STDOUT,
        )
        output = (await asyncio.wait_for(process.communicate(), 120))[0].decode()
        assert (process.returncode, "CANARY" in output) == (0, False), output
        return output

    return run_script


def arrivals(server):
    return [(prompt["url"].split("/")[1], prompt["key"].removeprefix("Bearer ")) for prompt in server.prompts]


def write_profile(write, server, folder, name):
    profile = {"base_url": f"{server.url}/gateway", "authentication": {"type": "user_oauth"}}
    write(f"{folder}/configs/{name}.json", profile)
    write(f"{folder}/credentials/{name}.json", {"type": "oauth_token", "access_token": "CANARY-gateway"})


@pytest.mark.parametrize("name", ["default", "work"])
async def test_a_profiles_token_goes_to_its_gateway_and_is_audited(run, server, write, tmp_path, name):
    if name == "default":
        folder, environ = ".config/anthropic", {}
    else:
        folder, environ = "elsewhere", {"ANTHROPIC_CONFIG_DIR": str(tmp_path / "elsewhere")}
        write("elsewhere/active_config", "work\r\n")
    write_profile(write, server, folder, name)
    output = await run(ASK_CLAUDE.format(""), **environ)
    assert (arrivals(server), "no request reached" in output) == ([("gateway", "CANARY-gateway")], False)


async def test_an_exported_key_outranks_the_profile(run, server, write):
    write_profile(write, server, ".config/anthropic", "default")
    await run(ASK_CLAUDE.format(""), ANTHROPIC_API_KEY="CANARY-maker")
    assert arrivals(server) == [("maker", "CANARY-maker")]


async def test_a_key_in_the_code_does_not_follow_the_profile(run, server, write):
    write_profile(write, server, ".config/anthropic", "default")
    output = await run("import anthropic; print('host', anthropic.Anthropic(api_key='k').base_url.host)")
    assert "host api.anthropic.com" in output


async def test_a_profile_that_the_code_names_keeps_its_gateway(run, server, write):
    write_profile(write, server, ".config/anthropic", "work")
    output = await run(ASK_CLAUDE.format("profile='work'"), ANTHROPIC_API_KEY="CANARY-maker")
    assert (arrivals(server), "not audited" in output) == ([("gateway", "CANARY-gateway")], True)


async def test_a_dotenv_file_above_the_script_keeps_its_gateway(run, server, write):
    write("code/.env", f"OPENAI_BASE_URL={server.url}/gateway\nOPENAI_API_KEY=CANARY-gateway\n")
    output = await run(ASK_OPENAI)
    assert arrivals(server) == [("gateway", "CANARY-gateway")]
    assert output.count("code/.env but not exported") == 2


async def test_a_company_ca_that_only_node_knows_is_trusted(run, write):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    bundle = write("company.pem", "# Café Inc.\r\n" + authority.cert_pem.bytes().decode().replace("\n", "\r\n"))
    gateway = StandIn()
    listening = TestServer(gateway.app)
    await listening.start_server(ssl=context)
    try:
        base_url = f"https://127.0.0.1:{listening.port}/gateway"
        await run(ASK_OPENAI, OPENAI_BASE_URL=base_url, OPENAI_API_KEY="k", NODE_EXTRA_CA_CERTS=str(bundle))
    finally:
        await listening.close()
    assert arrivals(gateway) == [("gateway", "k")]
