"""The shipped configuration in real Prometheus and Alertmanager, around the real proxy under the demo's traffic.

Only addresses, intervals and the choice of receiver differ from the shipped files.
"""

import re
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest
import yaml

from cachewatch.config import Config
from cachewatch.demo import prompts
from cachewatch.demo.agent import Thread, broken_run, fixed_run, long_run
from cachewatch.demo.provider import SimulatedProvider
from cachewatch.demo.traffic import send
from cachewatch.service.service import Service
from cachewatch.summary.lives import CLEAN_ROUNDS
from tests.support.dashboard import filled_in, panels, query_of, variables
from tests.support.receiver import webhook_receiver
from tests.support.requirements import CHECKOUT, require_program
from tests.support.scrape import Scrape
from tests.support.servers import eventually, free_address, get_json, running

CONFIG = CHECKOUT / "config"


def alertmanager_command(folder, address, receiver_url):
    settings = yaml.safe_load((CONFIG / "alertmanager/alertmanager.yml").read_text())
    receivers = {receiver["name"]: receiver for receiver in settings["receivers"]}
    (folder / "slack_url").write_text(f"{receiver_url}/slack")
    receivers["slack"]["slack_configs"][0]["api_url_file"] = str(folder / "slack_url")
    receivers["webhook"]["webhook_configs"][0]["url"] = f"{receiver_url}/webhook"
    routes = [{"receiver": "webhook", "continue": True}, {"receiver": "slack"}]
    settings["route"] |= {"group_wait": "0s", "routes": routes}
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(settings))
    return (
        require_program("prometheus-alertmanager"),
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alertmanager",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    )


def prometheus_command(folder, address, alertmanager, target):
    settings = yaml.safe_load((CONFIG / "prometheus/prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["rule_files"] = [str(CONFIG / "prometheus" / name) for name in settings["rule_files"]]
    settings["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [alertmanager]
    settings["scrape_configs"][0]["static_configs"][0]["targets"] = [target]
    del settings["scrape_configs"][0]["dns_sd_configs"]  # It would ask a name server.
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    return (
        require_program("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/prometheus",
        f"--web.listen-address={address}",
    )


class Stack:
    def __init__(self, proxy, prometheus, receiver):
        self.proxy, self.receiver, self._prometheus = proxy, receiver, prometheus

    async def query(self, expr, **tags):
        return (await self._get("query", query=filled_in(expr, **tags)))["result"]

    async def shown(self, title, **tags):
        [series] = await self.query(query_of(title), **tags)
        return float(series["value"][1])

    async def options(self, name, **tags):
        """What a variable of the dashboard offers, by the calls that Grafana makes for it."""
        variable = variables()[name]
        query = re.fullmatch(r"label_(?:names|values)\((\w+)(?:, (\w+))?\)", filled_in(variable["query"], **tags))
        metric, label = query.groups()
        found = await self._get(f"label/{label}/values" if label else "labels", **{"match[]": metric})
        pattern = variable.get("regex", "/(.*)/").strip("/")
        return [match[1] for text in found if (match := re.search(pattern, text))]

    async def _get(self, path, **params):
        return (await get_json(f"http://{self._prometheus}/api/v1/{path}", **params))["data"]

    async def play(self, *runs):
        """Returns once Prometheus has scraped the result and every rule has seen it."""
        for run in runs:
            await send(self.proxy.url, run)
        await self.proxy.drain()
        await self._scraped_and_evaluated()

    async def _scraped_and_evaluated(self):
        now = time.time()
        await eventually("a scrape", lambda: self.query(f"timestamp(cachewatch_start_time_seconds) > {now}"))
        # Rules of a group run in order, so the second evaluation from now begins after a whole one.
        for _ in range(2):
            later = f"timestamp(instance_result:cachewatch_audits:growth15m) > {time.time()}"
            await eventually("an evaluation", lambda later=later: self.query(later))

    async def posted(self, receiver_name, *words):
        async def find():
            return [post for post in self.receiver.posts[receiver_name] if all(word in str(post) for word in words)]

        return (await eventually(f"a post to {receiver_name} with {words}", find))[0]


@pytest.fixture
async def stack(tmp_path):
    prometheus, alertmanager = free_address(), free_address()
    async with SimulatedProvider() as provider, webhook_receiver() as receiver:
        listeners = {"listen": "127.0.0.1:0", "admin_listen": "127.0.0.1:0"}
        config = Config(**listeners, upstream=provider.url, data_dir=tmp_path, metrics={"tags": ["release", "git.ref"]})
        async with Service(config) as proxy:
            with ExitStack() as programs:
                target = proxy.admin_url.removeprefix("http://")
                programs.enter_context(running(*alertmanager_command(tmp_path, alertmanager, receiver.url)))
                programs.enter_context(running(*prometheus_command(tmp_path, prometheus, alertmanager, target)))
                yield Stack(proxy, prometheus, receiver)


async def test_healthy_traffic_fires_nothing_and_zero_reads_reach_both_receivers(stack):
    await stack.play(fixed_run(1), long_run(), fixed_run(2))
    assert await stack.query("ALERTS") == []
    assert stack.receiver.posts == {}

    app = "<!channel> & co"
    await stack.play(replace(r, headers=r.headers | {"x-cachewatch-app": app}) for r in broken_run())
    (alert,) = (await stack.posted("webhook", "CachewatchCacheReadsZero"))["alerts"]
    assert (alert["status"], alert["labels"]["app"]) == ("firing", app)
    slack = await stack.posted("slack", "CachewatchCacheReadsZero")
    assert "Cache reads stay zero for &lt;!channel&gt; &amp; co on claude-sonnet-4-5." in str(slack)
    assert "<!channel>" not in str(slack)
    await stack.posted("webhook", "CachewatchVolatilePrefix", "timestamp")


def relapse():
    """A clock is in the prompt, is taken out for long enough to count as fixed, and comes back."""
    for has_clock, rounds in ((True, 3), (False, CLEAN_ROUNDS + 2), (True, 3)):
        agent = Thread("relapse", prompts.ROLE, prompts.TICKET_TOOLS, has_clock)
        yield agent.ask(f"Take on task {agent.session}.")
        for number in range(rounds):
            yield agent.call("read_file", f"File {number}.", path=f"{number}.txt")


def on_an_unlisted_model():
    agent = Thread("early", prompts.ROLE, prompts.TICKET_TOOLS, has_clock=True)
    for request in (agent.ask("Begin."), agent.call("run_tests", "All pass.")):
        headers = request.headers | {"x-cachewatch-tags": "release=v1,git.ref=main"}
        yield replace(request, headers=headers, body=request.body | {"model": "claude-sonnet-5-99"})


async def test_the_demo_fills_every_panel(stack):
    # A rate needs two scrapes with traffic between them.
    await stack.play(broken_run(1), fixed_run(1))
    await stack.play(broken_run(2), fixed_run(2), long_run(1))
    await stack.play(long_run(2), on_an_unlisted_model(), relapse())

    values = {}
    for panel in panels():
        for target in panel["targets"]:
            result = await stack.query(target["expr"])
            assert result, panel["title"]
            for series in result:
                assert series["value"][1] not in ("NaN", "+Inf"), panel["title"]
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(series["metric"]), panel["title"]
            values.setdefault(panel["title"], float(result[0]["value"][1]))

    # The first row is exact, although each series was first seen with counts in it.
    counted = await Scrape.of(stack.proxy.admin_url)
    share = counted.total("input_tokens_total", state="read") / counted.total("input_tokens_total")
    assert values["Share from cache"] == pytest.approx(share)
    assert values["Dollars lost"] == pytest.approx(counted.total("cache_lost_usd_total"))
    assert values["Spend"] == pytest.approx(counted.total("cost_usd_total"))
    assert values["Ballast"] == pytest.approx(counted.total("ballast_usd_total"))

    assumed = counted.total("cost_usd_total", app="early") / counted.total("cost_usd_total")
    assert values["Spend at assumed prices"] == pytest.approx(assumed)
    assert (values["Findings fixed"], values["Findings reopened"]) == (1, 1)
    [alert] = await stack.query('ALERTS{alertname="CachewatchFindingReopened", alertstate="firing"}')
    assert alert["metric"]["app"] == "relapse"

    assert await stack.options("tag1") == await stack.options("tag2") == ["git_ref", "release"]
    assert await stack.options("tag1_value", tag1="release") == ["none", "v1", "v2"]
    assert await stack.options("tag2_value", tag2="git_ref") == ["main", "none"]
    v1 = {"tag1": "release", "tag1_value": "v1"}
    assert await stack.shown("Spend", **v1) == pytest.approx(counted.total("cost_usd_total", tag_release="v1"))
    assert await stack.shown("Spend at assumed prices", **v1, tag2="git_ref", tag2_value="main") == pytest.approx(1)

    for expr in re.findall(r"```promql\n(.*?)```", (CHECKOUT / "docs/metrics.md").read_text(), re.DOTALL):
        assert await stack.query(expr), expr


async def test_totals_add_up_over_real_restarts(tmp_path):
    prometheus, admin = free_address(), free_address()
    totals = {"Dollars lost": "cache_lost_usd_total", "Spend": "cost_usd_total"}
    expected = dict.fromkeys(totals, 0)
    async with SimulatedProvider() as provider:
        config = Config(listen="127.0.0.1:0", admin_listen=admin, upstream=provider.url, data_dir=tmp_path)
        with running(*prometheus_command(tmp_path, prometheus, free_address(), admin)):
            # The second process counts more than the first, so that its series do not fall.
            for runs in ([broken_run(1)], [broken_run(2), broken_run(3)], []):
                async with Service(config) as proxy:
                    stack = Stack(proxy, prometheus, receiver=None)
                    await stack.play(*runs)
                    counted = await Scrape.of(proxy.admin_url)
                    for title, metric in totals.items():
                        expected[title] += counted.total(metric)
                        assert await stack.shown(title) == pytest.approx(expected[title])
            # No tag is chosen here, so the totals above were asked for with empty variables.
            assert await stack.options("tag1") == await stack.options("tag1_value") == []
    assert min(expected.values()) > 0
