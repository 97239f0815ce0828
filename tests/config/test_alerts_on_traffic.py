"""From requests to alerts: the real auditor and metrics give the series that `promtool test rules` judges."""

import json
import re
import subprocess
from collections import defaultdict

import pytest

from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.outputs.metrics import Metrics
from tests.support.agents import START, Agent, Item, prose, tool, with_line
from tests.support.requirements import CHECKOUT, require_program
from tests.support.scrape import Scrape

RULES_FILE = CHECKOUT / "config/prometheus/rules.yml"
MINUTES_APART = 4
RUNS = 6
"""Enough for an alert that waits 15 minutes."""
CROWD = 400
"""Each run stands for this many, so that its cents reach the thresholds."""
SMALL_CROWDS = {"accepted": 30}
"""Its unused tools pass the threshold at the price of a miss, but not at that of a read."""
TARGET = 'job="cachewatch",instance="a"'
TOOLS = ("read", "write", "search")


def short_run(auditor, app, number, *, calls=TOOLS, clock=False, counter=False):
    """Its tools are most of its prompt."""
    agent = Agent(auditor=auditor, tools=[tool(name, 120) for name in TOOLS], time=START + 60 * MINUTES_APART * number)
    agent.history = [Item("user", prose(f"task {number}", 3))]
    for step in range(len(calls) + 1):
        agent.system = [prose("system", 20), prose("rules", 20)]
        if clock:
            agent.system[0] = with_line(agent.system[0], 2, f"Time: 2026-11-03T10:0{number}:0{step}Z")
        if counter:
            agent.system[1] = with_line(agent.system[1], 9, f"This is step {10 * number + step} of the work.")
        if step:
            agent.work(calls[step - 1], output=prose(f"{number} {step}", 2))
        read = "all" if step else "head"
        if clock or number == step == 0:
            read = 0
        yield agent.send(read=read, app=app, tags={"release": f"v{number % 2}"})


APPS = {
    "uses-all": {},
    "uses-one": {"calls": ["read"] * 3},
    "clock": {"calls": ["read"] * 3, "clock": True},
    "accepted": {"calls": ["read"] * 3, "clock": True},
    "beside": {"clock": True, "counter": True},
}
FAULT = {"CacheReadsZero", "VolatilePrefix", "DollarsLost"}
FIRING = {"uses-one": {"BallastHigh"}, "clock": FAULT | {"BallastHigh"}, "beside": FAULT}


def accepted_clock(app):
    *_, audit = short_run(Auditor(), app, 0, **APPS[app])
    [finding] = {culprit.finding for culprit in audit.cache.causes if culprit.kind == "timestamp"}
    return {"finding": finding, "reason": "known"}


def input_series(tags):
    config = Config(metrics={"tags": tags}, accepted=[accepted_clock("accepted"), accepted_clock("beside")])
    auditor, metrics = Auditor(config), Metrics(config)
    in_rules = set(re.findall(r"cachewatch_\w+_total", RULES_FILE.read_text()))
    values = defaultdict(lambda: ["_"] * RUNS)
    for number in range(RUNS):
        for app, habits in APPS.items():
            for audit in short_run(auditor, app, number, **habits):
                metrics.observe(audit)
        for sample in Scrape(metrics.render()[0].decode()).samples:
            if sample.name in in_rules:
                labels = ",".join(f'{key}="{value}"' for key, value in sample.labels.items())
                crowd = SMALL_CROWDS.get(sample.labels.get("app"), CROWD)
                values[f"{sample.name}{{{TARGET},{labels}}}"][number] = f"{sample.value * crowd:f}"
    values[f"up{{{TARGET}}}"] = ["1"] * RUNS
    values[f"cachewatch_start_time_seconds{{{TARGET}}}"] = ["0"] * RUNS
    return [{"series": series, "values": " ".join(samples)} for series, samples in values.items()]


@pytest.mark.parametrize("tags", [[], ["release"]])
def test_accepted_findings_and_tools_that_are_called_in_the_end_fire_nothing(tags, tmp_path):
    firing = [f'{{alertname="Cachewatch{name}",app="{app}"}}' for app, names in FIRING.items() for name in names]
    ballast, spent = (f"app_model:cachewatch_{name}_usd:growth60m" for name in ("ballast", "input"))
    expected = {
        'group by (alertname, app) (ALERTS{alertstate="firing"})': firing,
        # Every app is past the thresholds by its totals, so it is silent only for what is excused.
        f"group by (app) ({ballast} / {spent} > 0.3 and {ballast} > 2)": [f'{{app="{app}"}}' for app in APPS],
    }
    checks = [
        {
            "expr": expr,
            "eval_time": f"{MINUTES_APART * (RUNS - 1)}m",
            "exp_samples": [{"labels": labels, "value": 1} for labels in samples],
        }
        for expr, samples in expected.items()
    ]
    interval = f"{MINUTES_APART}m"
    case = {"interval": interval, "input_series": input_series(tags), "promql_expr_test": checks}
    file = tmp_path / "case.json"
    file.write_text(json.dumps({"rule_files": [str(RULES_FILE)], "evaluation_interval": interval, "tests": [case]}))
    check = subprocess.run([require_program("promtool"), "test", "rules", file], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr
