"""The Jinja environment. Every value is made printable and then escaped, so users' text stays text."""

import re
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from cachewatch import __version__, text
from cachewatch.conversations.changed_lines import MAX_CHANGED_LINES
from cachewatch.exchange import DEFAULT_APP
from cachewatch.summary import figures, findings, ledger, notes
from cachewatch.vocabulary import SECTIONS, STATES
from cachewatch.web import charts, time_chart
from cachewatch.window.breakdown import sections_in_window

_CODE = re.compile(r"`([^`]+)`")


def with_code(sentence: str) -> Markup:
    """Sets what is between backticks as code. Each part is escaped on its own, so the text can add no markup."""
    parts = _CODE.split(text.printable(sentence))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def visible(changed: str) -> str:
    """A change of spaces alone would look like none."""
    return changed if changed.strip(" ") else "·" * len(changed)


_FILTERS = (
    *(text.dollars, text.duration, text.plural, charts.compact, charts.share_of, with_code, visible),
    *(figures.effect, figures.moment, figures.number, figures.percent, figures.times, figures.when),
    *(findings.beyond_title, findings.title_of, notes.describe_error, ledger.finding_key),
)


def _as_text(value: object) -> object:
    return text.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cachewatch.web"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {function.__name__: function for function in _FILTERS}
    environment.globals |= {"charts": charts, "SECTIONS": SECTIONS, "STATES": STATES, "DEFAULT_APP": DEFAULT_APP}
    environment.globals |= {
        "version": __version__,
        "MAX_CHANGED_LINES": MAX_CHANGED_LINES,
        "time_chart": time_chart,
        "sections_in_window": sections_in_window,
    }
    return environment


def compile_all() -> None:
    for template in _environment().list_templates():
        _environment().get_template(template)


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def static(name: str) -> str:
    return files("cachewatch.web").joinpath("static", name).read_text(encoding="utf-8")
