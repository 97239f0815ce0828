"""Each alert under `promtool test rules`. A scenario states every alert that fires; all others must be silent."""

import re
import subprocess
from dataclasses import dataclass, field

import pytest
import yaml

from tests.support.requirements import CHECKOUT, require_program

RULES_FILE = CHECKOUT / "config/prometheus/rules.yml"
(GROUP,) = yaml.safe_load(RULES_FILE.read_text())["groups"]
ALERTS = {rule["alert"].removeprefix("Cachewatch"): rule for rule in GROUP["rules"] if "alert" in rule}
WHO = {"app": "shop", "model": "claude"}
LONG_AGO = "-1000000x200"


def series(name, values, instance="a", **labels):
    """One sample a minute, in promtool's notation: `0+5x3` is 0 5 10 15, and `_x3` is three missing samples."""
    pairs = ",".join(f'{key}="{value}"' for key, value in {"job": "cachewatch", "instance": instance, **labels}.items())
    return {"series": f"{name if name == 'up' else f'cachewatch_{name}'}{{{pairs}}}", "values": values}


def shop(name, values, **labels):
    return series(f"{name}_total", values, **WHO, **labels)


def proxy(instance="a", up="1x200", started=LONG_AGO):
    return [series("up", up, instance), series("start_time_seconds", started, instance)]


@dataclass
class Scenario:
    name: str
    traffic: list
    firing: dict = field(default_factory=dict)
    """The labels and the summary of each alert."""
    proxies: list = field(default_factory=proxy)
    minute: int = 30


READS_ZERO = {"CacheReadsZero": (WHO, "Cache reads stay zero for shop on claude.")}
HITS = shop("rounds", "0+10x200", verdict="hit")
CLOCK = {"cause": "system_changed", "kind": "timestamp"}
READS_FALL = [
    shop("input_tokens", "0+90000x20 1840000+40000x40", state="read"),
    shop("input_tokens", "0+10000x20 260000+60000x40", state="written"),
]
OK_AUDITS = series("audits_total", "0+100x200", result="ok")

SCENARIOS = [
    Scenario("no traffic", []),
    Scenario("zero reads go on", [shop("cache_zero_reads", "0+1x200")], READS_ZERO),
    Scenario("one agent among healthy ones is warned", [HITS, shop("cache_warnings", "1x25 2x9")], READS_ZERO),
    Scenario("a warning's series has just appeared", [shop("cache_warnings", "_x30 1")], READS_ZERO),
    Scenario("a burst of zero reads has just appeared", [shop("cache_zero_reads", "_x28 3 3 3")], READS_ZERO),
    Scenario(
        "a warning came before the proxy's first scrape",
        [shop("cache_warnings", "_x30 1")],
        READS_ZERO,
        proxy(started="_x30 1790"),
    ),
    Scenario(
        "the same count is reached again after a restart",
        [shop("cache_warnings", "1x40")],
        READS_ZERO,
        proxy(started="-1000000x27 1650x9"),
    ),
    Scenario(
        "zero reads add up over replicas",
        [shop("cache_zero_reads", "0x25 2x9"), shop("cache_zero_reads", "0x25 2x9", instance="b")],
        READS_ZERO,
        proxy("a") + proxy("b"),
    ),
    Scenario("a new Prometheus finds old counts", [shop("cache_warnings", "7x9")], minute=2),
    Scenario("idle after zero reads", [shop("cache_zero_reads", "0+1x9 9x30"), shop("cache_warnings", "_x3 1x40")]),
    Scenario("two zero reads", [shop("cache_zero_reads", "_x29 0 2")]),
    Scenario("scattered zero reads among hits", [HITS, shop("cache_zero_reads", "0+1x200")]),
    *(
        Scenario(
            f"nothing is read and the verdict is {verdict}",
            [
                shop("rounds", "0+10x200", verdict=verdict),
                shop("input_tokens", "0x200", state="read"),
                shop("input_tokens", "0+90000x200", state="uncached"),
                shop("cache_zero_reads", "0x200"),
            ],
        )
        for verdict in ("uncacheable", "unknown", "cold")
    ),
    Scenario(
        "faults halve the share from cache",
        [*READS_FALL, shop("cache_lost_tokens", "_x20 0+50000x40")],
        {"CacheShareDropped": (WHO, "The share of input read from cache has dropped for shop on claude.")},
        minute=50,
    ),
    Scenario(
        "an accepted finding halves the share",
        [*READS_FALL, *(shop(f"cache_{it}_tokens", "_x20 0+50000x40") for it in ("lost", "accepted"))],
        minute=50,
    ),
    Scenario(
        "a fault halves the share that an accepted finding had left",
        [
            shop("input_tokens", "0+50000x20 1020000+20000x40", state="read"),
            shop("input_tokens", "0+50000x20 1080000+80000x40", state="written"),
            shop("cache_lost_tokens", "0+40000x20 870000+70000x40"),
            shop("cache_accepted_tokens", "0+40000x60"),
        ],
        {"CacheShareDropped": (WHO, "The share of input read from cache has dropped for shop on claude.")},
        minute=50,
    ),
    Scenario("cold starts or compactions halve the share", READS_FALL, minute=50),
    Scenario(
        "the share was always low",
        [
            shop("input_tokens", "0+40000x200", state="read"),
            shop("input_tokens", "0+60000x200", state="written"),
            shop("cache_lost_tokens", "0+50000x200"),
        ],
        minute=50,
    ),
    Scenario(
        "a timestamp keeps breaking the prefix",
        [shop("cache_misses", "_x29 2 4", **CLOCK)],
        {"VolatilePrefix": (WHO | CLOCK, "A changing timestamp keeps breaking the cached prefix of shop on claude.")},
    ),
    Scenario(
        "the first finding reopens",
        [series("finding_changes_total", "_x30 1", app="shop", change="reopened")],
        {"FindingReopened": ({"app": "shop"}, "A finding of shop that was fixed is back.")},
    ),
    Scenario(
        "a finding is fixed, and one reopened a while ago",
        [
            series("finding_changes_total", "_x30 1", app="shop", change="fixed"),
            series("finding_changes_total", "_x5 1x30", app="shop", change="reopened"),
        ],
    ),
    Scenario("the date changes once", [shop("cache_misses", "_x25 1x9", **CLOCK)]),
    Scenario(
        "compactions are frequent and dear",
        [
            shop("cache_misses", "0+5x200", cause="history_changed", kind="compacted"),
            shop("cache_deliberate_usd", "0+5x200"),
        ],
    ),
    Scenario(
        "misses cost six dollars an hour",
        [shop("cache_lost_usd", "0+0.1x200")],
        {"DollarsLost": (WHO, "Cache misses cost shop on claude $6.00 in the last hour.")},
        minute=90,
    ),
    Scenario("misses cost three dollars an hour", [shop("cache_lost_usd", "0+0.05x200")], minute=110),
    Scenario(
        "half of the input cost is ballast",
        [shop("ballast_usd", "0+0.5x200"), shop("input_cost_usd", "0+1x200")],
        {"BallastHigh": (WHO, "Much of the input cost of shop on claude is probably ballast.")},
    ),
    Scenario("a tenth of it is", [shop("ballast_usd", "0+0.5x200"), shop("input_cost_usd", "0+5x200")]),
    Scenario("half of a few cents is", [shop("ballast_usd", "0+0.005x200"), shop("input_cost_usd", "0+0.01x200")]),
    Scenario(
        "the window stays full",
        [shop("window_rounds", "_x27 1+1x9", state="full")],
        {"WindowNearlyFull": (WHO, "The context window is nearly full for shop on claude.")},
    ),
    Scenario(
        "the window fills once",
        [shop("window_rounds", "0+5x200", state="near"), shop("window_rounds", "_x27 1x9", state="full")],
    ),
    *(
        Scenario(
            f"audits are {result}",
            [OK_AUDITS, series("audits_total", "0+5x200", result=result)],
            {
                "AuditsLost": (
                    {"instance": "a", "result": result},
                    f"a relays requests that it does not audit ({result}).",
                )
            },
        )
        for result in ("dropped", "unparsed")
    ),
    Scenario(
        "one audit is unparsed and many are ignored",
        [
            OK_AUDITS,
            series("audits_total", "0x25 1x9", result="unparsed"),
            series("audits_total", "0+500x200", result="ignored"),
        ],
    ),
    Scenario(
        "one replica is down",
        [],
        {"ProxyDown": ({"job": "cachewatch", "instance": "b"}, "Prometheus cannot reach b.")},
        proxy("a") + proxy("b", up="1x20 0x20"),
    ),
    Scenario(
        "there is no target",
        [],
        {"ProxyDown": ({"job": "cachewatch"}, "Prometheus cannot reach any cachewatch proxy.")},
        proxies=[],
    ),
    Scenario("one scrape fails", [], proxies=proxy(up="1x29 0")),
]


def expectation(scenario, name):
    rule, alerts = ALERTS[name], []
    if name in scenario.firing:
        labels, summary = scenario.firing[name]
        alerts = [
            {"exp_labels": labels | rule["labels"], "exp_annotations": rule["annotations"] | {"summary": summary}}
        ]
    return {"eval_time": f"{scenario.minute}m", "alertname": rule["alert"], "exp_alerts": alerts}


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_exactly_the_expected_alerts_fire(scenario, tmp_path):
    case = {
        "interval": "1m",
        "input_series": scenario.proxies + scenario.traffic,
        "alert_rule_test": [expectation(scenario, name) for name in ALERTS],
    }
    file = tmp_path / "case.yml"
    file.write_text(yaml.safe_dump({"rule_files": [str(RULES_FILE)], "evaluation_interval": "1m", "tests": [case]}))
    check = subprocess.run([require_program("promtool"), "test", "rules", file], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr


def test_every_alert_fires_in_some_scenario():
    assert {name for scenario in SCENARIOS for name in scenario.firing} == set(ALERTS)


@pytest.mark.parametrize("name", ALERTS)
def test_every_alert_links_to_a_section_of_the_docs(name):
    page, anchor = ALERTS[name]["annotations"]["docs"].split("#")
    assert anchor in re.findall(r"^## (.+)$", (CHECKOUT / page).read_text().lower(), re.MULTILINE)
