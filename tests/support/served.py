"""The real `cachewatch serve` process, and requests to send through it."""

import asyncio
import json
import os
import signal
import sys
from contextlib import asynccontextmanager, suppress

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.sockets import PATIENCE_S, fetch, soon, until

CACHEWATCH = (sys.executable, "-m", "cachewatch")
RULES = "\n".join(f"Rule {number}: check each claim against the files before you answer." for number in range(200))
ANTHROPIC_ANSWER = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-5",
    "content": [{"type": "text", "text": "hello"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 120, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": 5},
}


def prompt(text="hi", system="", rounds=1, **fields):
    """The body of an Anthropic request in the given round of a conversation, with a cache marker at its end."""
    messages = []
    for number in range(1, rounds):
        messages += [{"role": "user", "content": f"{text} {number}"}, {"role": "assistant", "content": "Done."}]
    last = {"type": "text", "text": f"{text} {rounds}", "cache_control": {"type": "ephemeral"}}
    messages.append({"role": "user", "content": [last]})
    body = {"model": "claude-sonnet-4-5", "max_tokens": 10, "system": system, "messages": messages}
    return json.dumps(body | fields).encode()


class Served:
    def __init__(self, process, log_path):
        self.process, self.log_path = process, log_path

    def events(self, *names):
        lines = self.log_path.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] in names]

    async def wait_for(self, *names, count=1):
        await until(lambda: self.process.returncode is not None or len(self.events(*names)) >= count)
        assert len(self.events(*names)) >= count, self.log_path.read_text()
        return self.events(*names)

    async def ask(self, body=None, headers=()):
        return await fetch(self.url, "/v1/messages", prompt() if body is None else body, headers)

    async def scrape(self):
        return (await fetch(self.admin_url, "/metrics", b"", method="GET")).body.decode()

    async def metric(self, name, **labels):
        samples = (
            sample for family in text_string_to_metric_families(await self.scrape()) for sample in family.samples
        )
        return sum(s.value for s in samples if s.name == f"cachewatch_{name}" and labels.items() <= s.labels.items())

    async def audits(self, count):
        """Waits until that many exchanges are accounted for."""
        async with asyncio.timeout(PATIENCE_S):
            while await self.metric("audits_total") < count:
                await asyncio.sleep(0.02)

    def worker(self):
        [worker] = psutil.Process(self.process.pid).children()
        return worker

    async def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return await soon(self.process.wait())


@asynccontextmanager
async def serve(upstream_url, folder, *arguments, **settings):
    """Keeps its log and data in `folder`. Settings are CACHEWATCH_* variables, such as limits__body_bytes=10."""
    log_path = folder / "serve.log"
    environ = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    environ = {name: value for name, value in environ.items() if not name.startswith("CACHEWATCH_")}
    with log_path.open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            *(*CACHEWATCH, "serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"),
            *("--upstream", upstream_url, "--data-dir", folder / "data", "--log-format", "json", *arguments),
            env=environ | {f"CACHEWATCH_{name.upper()}": str(value) for name, value in settings.items()},
            stdout=log,
            stderr=log,
        )
    served = Served(process, log_path)
    try:
        [listening] = await served.wait_for("listening")
        served.url, served.admin_url = listening["url"], listening["admin_url"]
        yield served
    finally:
        if process.returncode is None:
            workers = psutil.Process(process.pid).children()
            process.kill()
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
            await process.wait()
