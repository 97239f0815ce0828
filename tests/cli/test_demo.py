import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest
from click.testing import CliRunner

from cachewatch.cli.main import main
from cachewatch.config import Config
from cachewatch.service.service import Service
from tests.support.scrape import Scrape
from tests.support.servers import eventually, free_address, running

CACHEWATCH = (sys.executable, "-m", "cachewatch")


@pytest.fixture
def environment(tmp_path):
    """Every folder that the demo might write to is `tmp_path`."""
    return os.environ | dict.fromkeys(("HOME", "XDG_DATA_HOME", "TMPDIR", "CACHEWATCH_DATA_DIR"), str(tmp_path))


def test_the_demo_prints_the_difference_and_leaves_nothing_behind(environment, tmp_path):
    done = subprocess.run([*CACHEWATCH, "demo", "--exit"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "simulated" in done.stdout
    assert int(re.search(r"Read from cache +0% +(\d+)%", done.stdout)[1]) > 75
    broken_usd, fixed_usd = map(float, re.search(r"Cost +\$([\d.]+) +\$([\d.]+)", done.stdout).groups())
    assert float(re.search(r"saves \$([\d.]+)", done.stdout)[1]) == pytest.approx(broken_usd - fixed_usd, abs=0.011)
    assert re.search(r"fixed +A timestamp changes in the system prompt\s+Not seen in \d+ requests", done.stdout)
    assert re.search(r"system\[0\]\.text,? line 3", " ".join(done.stdout.split()))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_the_demo_keeps_serving_although_the_usual_port_is_taken(environment, tmp_path, stop):
    with ExitStack() as parts:
        with suppress(OSError):
            parts.enter_context(socket.create_server(("127.0.0.1", 8789)))
        demo = parts.enter_context(running(*CACHEWATCH, "demo", env=environment, stdout=subprocess.PIPE, text=True))
        url = next(found[0] for line in demo.stdout if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
        assert set((await Scrape.of(url)).by("app", "rounds_total")) == {"demo-broken", "demo-fixed", "demo-long"}
        demo.send_signal(stop)
        assert demo.wait() == 0
    assert list(tmp_path.iterdir()) == []


async def test_demo_traffic_flows_through_another_proxy():
    provider = free_address()
    config = Config(
        listen="127.0.0.1:0",
        admin_listen="127.0.0.1:0",
        upstreams={"demo": f"http://{provider}"},
        history={"enabled": False},
    )
    async with Service(config) as proxy:

        async def warned():
            return (await Scrape.of(proxy.admin_url)).total("cache_warnings_total", app="demo-broken")

        with running(*CACHEWATCH, "demo-traffic", f"{proxy.url}/demo/", "--provider-listen", provider):
            await eventually("the broken agent's warning", warned)

        command = [*CACHEWATCH, "demo-traffic", f"{proxy.url}/typo", "--provider-listen", "127.0.0.1:0"]
        misrouted = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert misrouted.returncode == 2
    assert "answered 404; does it lead to the simulated provider?" in misrouted.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "--admin-listen", "8789"], "expected HOST:PORT"),
        (["demo-traffic", "not a url", "--provider-listen", "127.0.0.1:0"], "cannot send demo traffic to not a url"),
    ],
)
def test_bad_input_gets_a_message(arguments, message):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert message in result.stderr
