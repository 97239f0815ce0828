"""Starts each proxy under test, and reads the CPU time and memory of all its processes. Linux only."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.scrape import Scrape
from tests.support.servers import free_address

NGINX = """daemon off; pid {folder}/pid; error_log stderr; events {{}}
http {{ access_log off; client_max_body_size 0; client_body_buffer_size 2m;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  upstream provider {{ server {upstream}; keepalive 8; }}
  server {{ listen {address}; location / {{
    proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }} }} }}
"""
LITELLM = """model_list:
  - model_name: claude-sonnet-4-6
    litellm_params: {{model: anthropic/claude-sonnet-4-6, api_base: "http://{upstream}", api_key: fake}}
general_settings: {{master_key: sk-fake-benchmark-key-0123456789}}
"""
HEADERS = {"content-type": "application/json", "x-api-key": "sk-fake-benchmark-key-0123456789"}


@dataclass
class Target:
    name: str
    address: str
    process: subprocess.Popen
    admin: str = ""

    def _processes(self):
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def cpu_s_by_process(self):
        # The kernel's per-process clock, since /proc counts in ticks of 10 ms.
        return [time.clock_gettime(~process.pid << 3 | 2) for process in self._processes()]

    def cpu_s(self):
        return sum(self.cpu_s_by_process())

    def resident_mb(self):
        return sum(process.memory_info().rss for process in self._processes()) / 1e6

    async def send(self, session, body, usage=(0, 0), **headers):
        """Seconds to the first byte of the reply's body."""
        headers = (
            HEADERS | {"x-usage": "{},{}".format(*usage)} | {f"x-{name}": str(value) for name, value in headers.items()}
        )
        started = time.perf_counter()
        async with session.post(f"http://{self.address}/v1/messages", data=body, headers=headers) as reply:
            first = await reply.content.readany()
            waited = time.perf_counter() - started
            assert b"message_stop" in first + await reply.content.read(), (self.name, reply.status, first)
        return waited

    async def ready(self, session, body, usage=(0, 0)):
        async with asyncio.timeout(120):
            while True:
                try:
                    return await self.send(session, body, usage)
                except OSError:
                    assert self.process.poll() is None, f"{self.name} did not start"
                    await asyncio.sleep(0.01)

    async def counts(self, session, metric, label):
        async with session.get(f"http://{self.admin}/metrics") as reply:
            lines = [line for line in (await reply.text()).split("\n") if line.startswith(f"cachewatch_{metric}{{")]
        counts = {}
        for family in text_string_to_metric_families("\n".join(lines)):
            for sample in family.samples:
                counts[sample.labels[label]] = counts.get(sample.labels[label], 0) + int(sample.value)
        return counts

    async def gauge(self, session, metric):
        async with session.get(f"http://{self.admin}/metrics") as reply:
            return Scrape(await reply.text()).total(metric)

    async def drained(self, session, requests):
        """Waits until that many requests are accounted for, and gives the count by result."""
        async with asyncio.timeout(300):
            while sum((results := await self.counts(session, "audits_total", "result")).values()) < requests:
                await asyncio.sleep(0.2)
        return {result: count for result, count in results.items() if count}


def installed(name):
    return shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")


@contextmanager
def start(name, upstream="", **variables):
    address, admin = free_address(), free_address()
    port = address.split(":")[1]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yaml")
        config.write_text(
            (NGINX if name == "nginx" else LITELLM).format(folder=folder, upstream=upstream, address=address)
        )
        peer = [sys.executable, "-m", "tests.benchmarks.peers", port]
        serve = ["serve", "--listen", address, "--admin-listen", admin, "--data-dir", folder]
        command = {
            "direct": peer,
            "bare relay": [*peer, f"http://{upstream}"],
            "cachewatch": [sys.executable, "-m", "cachewatch", *serve, "--upstream", f"http://{upstream}"],
            "nginx": [installed("nginx"), "-c", config, "-e", "stderr"],
            "litellm": [installed("litellm"), "--config", config, "--host", "127.0.0.1", "--port", port],
        }[name]
        # LiteLLM would otherwise fetch these tables from the internet.
        offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
        with Path(folder, "log").open("wb") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | offline | variables)
        try:
            yield Target(name, address, process, admin)
        finally:
            process.terminate()
            process.wait()
