"""The title and the fix of a candidate, for the client and the model that have it. The texts are in the YAML file."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2
import msgspec

from cachewatch.cache.rules import Destination, Rulebook
from cachewatch.config import Config
from cachewatch.diagnosis.client_advice import program_of
from cachewatch.summary.counters import Cost
from cachewatch.summary.figures import Figure
from cachewatch.summary.rows import CandidateKind, Sender

MAX_SETTING_ENTRIES = 8
"""The costliest. A longer list is folded by the terminal, and can no longer be pasted."""
FROM_THE_START = "Do it between conversations: a change of tools breaks the cache."

_SAFE_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
"""Needs no quoting in a shell or a settings file. No provider takes a tool with another name."""


class _Kind(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    fix: str
    for_program: str = ""


class _ToolSetting(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    source: str
    checked: date
    fix: str
    keep: str = ""


class _Listed(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    kinds: dict[CandidateKind, _Kind]
    clearing: str
    unused_tools: dict[str, _ToolSetting]


class Removable(NamedTuple):
    """One tool that was never called, or a whole MCP server."""

    server: str | None
    tools: Mapping[str, Cost]
    is_whole_server: bool

    @property
    def name(self) -> str:
        return f"MCP server {self.server}" if self.is_whole_server else next(iter(self.tools))

    @property
    def cost(self) -> Figure:
        return Figure.together(self.tools.values())


@cache
def _listed() -> _Listed:
    return msgspec.yaml.decode(files(__package__).joinpath("ballast_advice.yaml").read_bytes(), type=_Listed)


@cache
def _template(text: str) -> jinja2.Template:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined)
    environment.filters["prefixed"] = lambda name, prefix: prefix + name
    return environment.from_string(text)


def _rendered(text: str, **values: object) -> str:
    return " ".join(_template(text).render(values).split())


@cache
def _rulebook() -> Rulebook:
    return Rulebook(Config.model_construct())


def title_of(kind: CandidateKind) -> str:
    return _listed().kinds[kind].title


def bound_thinking(api: str, model: str) -> str:
    """The warning against editing the history, if this model rejects that."""
    return _rulebook().rules(Destination(model, api=api)).advice["bound_thinking"]


def fix_for(kind: CandidateKind, sender: Sender) -> str:
    texts, program = _listed().kinds[kind], program_of(sender.client)
    if program and texts.for_program:
        return _rendered(texts.for_program, instructions=program.instructions)
    clearing = f"{_listed().clearing} {bound_thinking(sender.api, sender.model)}"
    return _rendered(texts.fix, clearing=clearing, api=sender.api)


def fix_for_unused(client: str, removable: Sequence[Removable]) -> str:
    """`removable` has the costliest first. Empty if the client's user can remove none of them."""
    setting = _listed().unused_tools.get(client)
    if setting is None:
        return f"{_listed().kinds['unused_tools'].fix} {FROM_THE_START}"
    chosen = [each for each in removable if _can_name(each.tools, setting)][:MAX_SETTING_ENTRIES]
    if not chosen:
        return ""
    picked: dict[str, list[str]] = {}
    for each in chosen:
        if each.server and not each.is_whole_server:
            picked.setdefault(each.server, []).append(each.name.partition(each.server)[2].lstrip("_"))
    fix = _rendered(
        setting.fix,
        names=[tool for each in chosen for tool in each.tools],
        tools=[each.name for each in chosen if not each.server],
        servers=[each.server for each in chosen if each.is_whole_server],
        picked=picked,
        picked_names=[each.name for each in chosen if each.server and not each.is_whole_server],
    )
    saved = Figure.together(cost for each in chosen for cost in each.tools.values())
    if len(chosen) < len(removable) and saved.usd:
        fix += f" These come to {saved.dollars}."
    return f"{fix} {FROM_THE_START}"


def _can_name(tools: Collection[str], setting: _ToolSetting) -> bool:
    return all(_SAFE_NAME.fullmatch(tool) and not re.fullmatch(setting.keep, tool) for tool in tools)
