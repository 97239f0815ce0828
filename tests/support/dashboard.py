"""The shipped dashboard's queries, as Grafana would send them for the last hour."""

import json

from tests.support.requirements import CHECKOUT

GRAFANA_VARIABLES = {"$app": ".*", "$model": ".*", "$__rate_interval": "5m", "${__range_s}": "3600"}
NO_TAGS = {"tag1": "", "tag1_value": ".*", "tag2": "", "tag2_value": ".*"}
"""Grafana gives a variable without options the empty text, or its value for All if it has one."""


def _dashboard():
    return json.loads((CHECKOUT / "config/grafana/dashboards/cachewatch.json").read_text())


def panels():
    return [panel for panel in _dashboard()["panels"] if panel["type"] != "row"]


def variables():
    return {variable["name"]: variable for variable in _dashboard()["templating"]["list"]}


def query_of(title):
    [panel] = [panel for panel in panels() if panel["title"] == title]
    return panel["targets"][0]["expr"]


def filled_in(expr, **tags):
    for name, value in (NO_TAGS | tags).items():
        expr = expr.replace(f"${{{name}}}", value)
    for variable, value in GRAFANA_VARIABLES.items():
        expr = expr.replace(variable, value)
    return expr
