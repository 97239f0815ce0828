import json
import re
from types import SimpleNamespace

import pytest

from cachewatch.config import Config
from cachewatch.outputs.metrics import Metrics
from cachewatch.service.ingest import Ingest
from cachewatch.service.receiver import Receiver
from config.generate.files import generated_files
from tests.support.requirements import CHECKOUT

GENERATED = generated_files()
DASHBOARD = json.loads((CHECKOUT / "config/grafana/dashboards/cachewatch.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_the_committed_file_is_current(path):
    assert path.read_text(encoding="utf-8") == GENERATED[path], "run `make generate`"


def registry_with_telemetry():
    config = Config()
    registry = Metrics(config).registry
    Receiver("127.0.0.1:0", config, Ingest(config, SimpleNamespace(), registry), registry)
    return registry


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_every_metric_that_is_named_is_exported(path):
    suffixes = {"counter": ["_total"], "gauge": [""], "histogram": ["", "_bucket", "_sum", "_count"]}
    exported = {f.name + suffix for f in registry_with_telemetry().collect() for suffix in suffixes[f.type]}
    # The names of recording rules have a colon on either side.
    assert set(re.findall(r"(?<!:)\bcachewatch_\w+", path.read_text(encoding="utf-8"))) <= exported


def test_every_panel_has_a_unit_a_legend_and_advice():
    for panel in PANELS:
        assert panel["fieldConfig"]["defaults"]["unit"] and panel["description"], panel["title"]
        assert all(target["legendFormat"] for target in panel["targets"]), panel["title"]
        assert panel["type"] != "timeseries" or panel["options"]["legend"]["showLegend"], panel["title"]


def test_every_query_obeys_each_filter_that_its_metric_has_a_label_for():
    labels_by_metric = Metrics(Config(metrics={"tags": ["team"]})).labels_by_metric
    filters = {
        'app=~"$app"': "app",
        'model=~"$model"': "model",
        'tag_${tag1}=~"${tag1_value}"': "tag_team",
        'tag_${tag2}=~"${tag2_value}"': "tag_team",
    }
    selectors = [
        (re.sub("_(bucket|sum|count)$", "", name), matchers)
        for panel in PANELS
        for target in panel["targets"]
        for name, matchers in re.findall(r'(cachewatch_\w+)(\{.*?"\})?', target["expr"])
    ]
    for name, matchers in selectors:
        for matcher, label in filters.items():
            assert (matcher in matchers) == (label in labels_by_metric.get(name, ())), (name, matcher)


def test_every_variable_that_is_used_is_defined_before():
    defined = {"__range_s", "__rate_interval", "__field", "__all"}
    for part in (*DASHBOARD["templating"]["list"], *PANELS):
        assert set(re.findall(r"\$\{?(\w+)", json.dumps(part))) <= defined
        defined.add(part.get("name"))


def test_no_panels_overlap():
    cells = [
        (x, y)
        for place in (panel["gridPos"] for panel in DASHBOARD["panels"])
        for x in range(place["x"], place["x"] + place["w"])
        for y in range(place["y"], place["y"] + place["h"])
    ]
    assert len(cells) == len(set(cells))
