"""Turns the panels into a Grafana dashboard."""

from itertools import count
from string import ascii_uppercase

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

from cachewatch.outputs.labels import TAG_PREFIX

from .panels import ROWS, TAG_FILTERS, Panel

GRID_WIDTH = 24
TRAFFIC = "cachewatch_rounds_total"
PROMETHEUS = options.DataSourceRef(type_val="prometheus", uid="${datasource}")


def build() -> model.Dashboard:
    board = (
        dashboard.Dashboard("cachewatch")
        .uid("cachewatch")
        .description("What fills your LLM prompts, why the cache missed, and what it cost.")
        .tags(["cachewatch"])
        .time("now-1h", "now")
        .refresh("30s")
        .timezone("browser")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_filter("app", "App", label="app"))
        .with_variable(_filter("model", "Model", label="model"))
    )
    for name, title in TAG_FILTERS.items():
        board.with_variable(_choice(name, title, f"label_names({TRAFFIC})").regex(f"/^{TAG_PREFIX}(.+)$/"))
        board.with_variable(_filter(f"{name}_value", "is", label=f"{TAG_PREFIX}${{{name}}}"))
    ids = count(1)
    for title, lines in ROWS.items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for line in lines:
            for panel in line:
                board.with_panel(_drawn(panel).id(next(ids)).span(GRID_WIDTH // len(line)))
    built = board.build()
    for variable in built.templating.list_val or ():
        # The SDK gives every variable these, but Grafana's schema allows them only on intervals.
        variable.auto = variable.auto_count = variable.auto_min = None
    return built


def _choice(name: str, title: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(title)
        .datasource(PROMETHEUS)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def _filter(name: str, title: str, label: str) -> dashboard.QueryVariable:
    return (
        _choice(name, title, f"label_values({TRAFFIC}, {label})")
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(text="All", value="$__all"))
    )


def _drawn(panel: Panel) -> stat.Panel | bargauge.Panel | timeseries.Panel:
    over_time = panel.style in ("lines", "stack")
    drawn = _chart(stacked=panel.style == "stack") if over_time else _figures(panel)
    drawn.title(panel.title).description(panel.advice).unit(panel.unit).datasource(PROMETHEUS).min(0)
    for letter, (legend, expr) in zip(ascii_uppercase, panel.queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expr).legend_format(legend)
        drawn.with_target(query.range() if over_time else query.instant())
    return drawn


def _chart(stacked: bool) -> timeseries.Panel:
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(options.LegendDisplayMode.LIST)
        .placement(options.LegendPlacement.BOTTOM)
    )
    return (
        timeseries.Panel()
        .height(8)
        .legend(legend)
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
        .fill_opacity(40 if stacked else 0)
        .stacking(common.StackingConfig().mode(options.StackingMode.NORMAL if stacked else options.StackingMode.NONE))
    )


def _figures(panel: Panel) -> stat.Panel | bargauge.Panel:
    steps = [model.Threshold(value=start, color=color) for start, color in panel.colors]
    figures: stat.Panel | bargauge.Panel
    if panel.style == "number":
        figures = stat.Panel().height(4).graph_mode(options.BigValueGraphMode.NONE)
    else:
        figures = (
            bargauge.Panel()
            .height(8)
            .orientation(options.VizOrientation.HORIZONTAL)
            .display_mode(options.BarGaugeDisplayMode.BASIC)
        )
        if len(panel.queries) == 1:
            # Without a display name, Grafana leaves a lone bar unlabelled.
            (legend,) = panel.queries
            figures.display_name(legend.replace("{{", "${__field.labels.").replace("}}", "}"))
    figures.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    figures.thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    return figures
