"""The Jinja environment. Every value is made printable and then escaped, so users' text stays text."""

from functools import cache
from importlib.resources import files
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from cachewatch import __version__, text
from cachewatch.summary import figures, findings
from cachewatch.vocabulary import SECTIONS, STATES
from cachewatch.web import charts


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
    formats = (text.dollars, text.duration, text.plural, charts.compact, charts.share_of, findings.title_of)
    for function in (*formats, figures.percent, figures.number, figures.times, figures.moment, figures.when):
        environment.filters[function.__name__] = function
    environment.filters |= {"effect": figures.effect, "segment": lambda value: quote(value, safe="")}
    environment.globals |= {"charts": charts, "SECTIONS": SECTIONS, "STATES": STATES, "version": __version__}
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def static(name: str) -> str:
    return files("cachewatch.web").joinpath("static", name).read_text(encoding="utf-8")
