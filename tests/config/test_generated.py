import json
import re

import pytest

from cachewatch.config import Config
from cachewatch.outputs.metrics import Metrics
from config.generate.files import generated_files
from tests.support.requirements import CHECKOUT

GENERATED = generated_files()
DASHBOARD = json.loads((CHECKOUT / "config/grafana/dashboards/cachewatch.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_the_committed_file_is_current(path):
    assert path.read_text(encoding="utf-8") == GENERATED[path], "run `make generate`"


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_every_metric_that_is_named_is_exported(path):
    suffixes = {"counter": ["_total"], "gauge": [""], "histogram": ["", "_bucket", "_sum", "_count"]}
    exported = {f.name + suffix for f in Metrics(Config()).registry.collect() for suffix in suffixes[f.type]}
    # The names of recording rules have a colon on either side.
    assert set(re.findall(r"(?<!:)\bcachewatch_\w+", path.read_text(encoding="utf-8"))) <= exported


def test_every_panel_has_a_unit_a_legend_and_advice():
    for panel in PANELS:
        assert panel["fieldConfig"]["defaults"]["unit"] and panel["description"], panel["title"]
        assert all(target["legendFormat"] for target in panel["targets"]), panel["title"]
        assert panel["type"] != "timeseries" or panel["options"]["legend"]["showLegend"], panel["title"]


def test_every_query_about_traffic_obeys_both_filters():
    scoped = {name for name, labels in Metrics(Config()).labels_by_metric.items() if "app" in labels}
    selectors = [
        (re.sub("_(bucket|sum|count)$", "", name), matchers)
        for panel in PANELS
        for target in panel["targets"]
        for name, matchers in re.findall(r"(cachewatch_\w+)(\{.*?\})?", target["expr"])
    ]
    assert {name for name, matchers in selectors if 'app=~"$app", model=~"$model"' in matchers} == {
        name for name, _ in selectors if name in scoped
    }
    assert [name for name, matchers in selectors if name in scoped and "$app" not in matchers] == []


def test_no_panels_overlap():
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in DASHBOARD["panels"])
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert len(cells) == len(set(cells))
