"""An official SDK's loop through the proxy to a real inference server with a real cache.

Optional: set LLAMA_SERVER to llama.cpp's `llama-server` and LLAMA_MODEL to any small GGUF chat model.
"""

import os
from datetime import UTC, datetime

import openai
import pytest

from cachewatch.config import Config
from cachewatch.service.service import Service
from tests.support.servers import eventually, free_address, get_json, running

SERVER, MODEL = os.environ.get("LLAMA_SERVER"), os.environ.get("LLAMA_MODEL")
pytestmark = pytest.mark.skipif(not (SERVER and MODEL), reason="set LLAMA_SERVER and LLAMA_MODEL to run it")

ROUNDS = 5
RULES = "".join(f"Shelf {number} holds the books whose call numbers begin with {number}00.\n" for number in range(30))


@pytest.fixture(scope="module")
def llama_url():
    address = free_address()
    host, port = address.split(":")
    one_small_slot = ("--ctx-size", "4096", "--parallel", "1", "--threads", "1", "--cache-ram", "0")
    with running(SERVER, "--model", MODEL, "--host", host, "--port", port, "--offline", *one_small_slot):
        yield f"http://{address}"


async def audits_of_a_loop(llama_url, system_prompt, log_file):
    await eventually("llama-server", lambda: get_json(f"{llama_url}/health"))
    config = Config(listen="127.0.0.1:0", admin_listen="127.0.0.1:0", upstream=llama_url, history={"enabled": False})
    audits, history = [], []
    async with (
        Service(config, audits.append, log_file=log_file) as proxy,
        openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="fake") as client,
    ):
        for number in range(ROUNDS):
            history.append({"role": "user", "content": f"What is on shelf {number}?"})
            messages = [{"role": "system", "content": system_prompt()}, *history]
            reply = await client.chat.completions.create(model="local", messages=messages, max_tokens=8, temperature=0)
            history.append({"role": "assistant", "content": reply.choices[0].message.content})
    return audits


async def test_a_stable_prompt_is_read_from_cache(llama_url, tmp_path):
    audits = await audits_of_a_loop(llama_url, lambda: RULES, tmp_path / "log")
    assert [audit.cache.verdict for audit in audits[1:]] == ["hit"] * (ROUNDS - 1)
    assert all(audit.usage.cache_read > 0.9 * audit.usage.input_total for audit in audits[1:])
    assert "cache_read_zero" not in (tmp_path / "log").read_text()


async def test_a_clock_in_the_prompt_brings_one_warning_that_names_its_line(llama_url, tmp_path):
    await audits_of_a_loop(llama_url, lambda: f"Now: {datetime.now(UTC).isoformat()}\n{RULES}", tmp_path / "log")
    (warning,) = [line for line in (tmp_path / "log").read_text().splitlines() if "cache_read_zero" in line]
    assert "system_changed (timestamp) at messages[0].content line 1" in warning
