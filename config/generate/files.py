"""Each generated file and what it should hold."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from cachewatch.config import Config
from cachewatch.outputs.metrics import Metrics

from . import alerts, dashboard

CHECKOUT = Path(__file__).resolve().parents[2]
TABLE_START = "<!-- Written by `make generate`. -->\n"
TABLE_END = "<!-- End of the generated table. -->\n"


def generated_files() -> dict[Path, str]:
    rules = yaml.dump(alerts.rules(), Dumper=_BlockDumper, sort_keys=False, width=1000)
    board = json.dumps(dashboard.build(), cls=JSONEncoder, indent=2, sort_keys=True)
    metrics_page, alerts_page = CHECKOUT / "docs/metrics.md", CHECKOUT / alerts.DOCS
    return {
        CHECKOUT / "config/prometheus/rules.yml": f"# Written by `make generate` from config/generate/.\n{rules}",
        CHECKOUT / "config/grafana/dashboards/cachewatch.json": f"{board}\n",
        metrics_page: _with_table(metrics_page, ("Metric", "Type", "Labels", "Meaning"), _metric_rows()),
        alerts_page: _with_table(alerts_page, ("Alert", "Severity", "Fires when", "For"), _alert_rows()),
    }


def _metric_rows() -> Iterable[Sequence[str]]:
    metrics = Metrics(Config())
    for family in metrics.registry.collect():
        name = family.name + ("_total" if family.type == "counter" else "")
        yield f"`{name}`", family.type, ", ".join(metrics.labels_by_metric.get(name, ())), family.documentation


def _alert_rows() -> Iterable[Sequence[str]]:
    for alert in alerts.ALERTS:
        wait = f"{alert.for_minutes} min" if alert.for_minutes else "at once"
        yield f"[{alert.name}](#{alert.name.lower()})", alert.severity, alert.condition, wait


def _with_table(page: Path, heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    before, _, after = re.split(f"{re.escape(TABLE_START)}((?s:.*)){re.escape(TABLE_END)}", page.read_text("utf-8"))
    table = "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))
    return f"{before}{TABLE_START}\n{table}\n{TABLE_END}{after}"


class _BlockDumper(yaml.SafeDumper):
    """Writes an expression of several lines as it was laid out."""


_BlockDumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None),
)
