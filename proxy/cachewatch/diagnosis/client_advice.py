"""The terms of a fix in the client's own settings. The facts are in client_advice.yaml; no client is named here."""

import re
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.resources import files

import msgspec


class Program(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A finished agent. Its user can change its settings, but not its prompts, history or markers."""

    name: str
    instructions: str
    """The file in which its user writes instructions."""


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    client: str
    instead_of: str
    source: str
    checked: date
    advice: dict[str, str]
    api: str = ""


class Listed(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    programs: dict[str, Program]
    settings: list[Settings]


@cache
def listed() -> Listed:
    return msgspec.yaml.decode(files(__package__).joinpath("client_advice.yaml").read_bytes(), type=Listed)


def program_of(client: str | None) -> Program | None:
    return listed().programs.get(client or "")


def own_terms(client: str, api: str, wire_forms: Mapping[str, str]) -> dict[str, str]:
    """The client's settings for those wire forms that a request's host and model have."""
    terms = {}
    for settings in listed().settings:
        if settings.client != client or not re.search(settings.api, api):
            continue
        for term, text in settings.advice.items():
            if re.search(settings.instead_of, wire_forms.get(term, "")):
                terms[term] = text
    return terms


def can_choose_lifetime(client: str | None) -> bool:
    if program_of(client) is None:
        return True
    return any(settings.client == client and "longer" in settings.advice for settings in listed().settings)
