"""The shipped dashboard's queries, as Grafana would send them for the last hour."""

import json

from tests.support.requirements import CHECKOUT

GRAFANA_VARIABLES = {"$app": ".*", "$model": ".*", "$__rate_interval": "5m", "${__range_s}": "3600"}


def panels():
    dashboard = json.loads((CHECKOUT / "config/grafana/dashboards/cachewatch.json").read_text())
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def query_of(title):
    [panel] = [panel for panel in panels() if panel["title"] == title]
    return panel["targets"][0]["expr"]


def filled_in(expr):
    for variable, value in GRAFANA_VARIABLES.items():
        expr = expr.replace(variable, value)
    return expr
