"""The rules of the cache that serves a request. The facts are in rules.yaml; no provider is named here.

Three layers apply, each over the one before: the data file, what the server's replies have shown, the configuration.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec

from cachewatch.config import CacheRule, Config, Model
from cachewatch.lru import Lru
from cachewatch.vocabulary import Caching, DropsThinking, Level

MARGIN_TOKENS = 512
"""Healthy reads of recorded runs stop up to this far short of the block before: frames and tails are not stored."""
NEGLIGIBLE_TOKENS = 128
"""Servers that match token by token read a chat template's opening even when all else is lost."""
MAX_REMEMBERED = 1000

_CONDITIONS = ("model", "host", "path", "api", "provider")
_NO_FIELDS = {*_CONDITIONS, "marked", "source", "checked"}


@dataclass(frozen=True, slots=True)
class Rules:
    """`config.CacheRule` says what each field means."""

    caching: Caching
    min_tokens: int
    block_tokens: int = 1
    margin_tokens: int = MARGIN_TOKENS
    look_back: int | None = None
    joins_tool_runs: bool = False
    lifetime_s: float | None = None
    long_lifetime_s: float | None = None
    long_write_factor: float = 1.0
    ignores_markers: bool = False
    strips_billing_line: bool = False
    drops_thinking: DropsThinking = "never"
    keeps_thinking_if: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, Level] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    routing_headers: Sequence[str] = ()
    scope_headers: Sequence[str] = ()
    account_headers: Sequence[str] = ()
    model_headers: Sequence[str] = ()
    assumed: bool = True
    learns: bool = True
    advice: Mapping[str, str] = field(default_factory=dict)

    @property
    def needs_markers(self) -> bool:
        return self.caching in ("explicit", "boundary")

    @property
    def heeds_markers(self) -> bool:
        """A marker makes an entry in the cache."""
        return self.needs_markers and not self.ignores_markers

    @property
    def tolerance_tokens(self) -> int:
        """The one tolerance: a read that falls less short than this is how the cache works, and no miss."""
        return self.block_tokens + self.margin_tokens

    def whole_blocks(self, tokens: int) -> int:
        return tokens - tokens % self.block_tokens


class Destination(NamedTuple):
    """What selects the rules of a request."""

    model: str
    requested_model: str = ""
    host: str = ""
    path: str = ""
    api: str = ""
    provider: str = ""
    """Whom an aggregator passed the request to."""
    marked: bool = False
    """The server is sent cache markers."""
    predecessor: str = ""
    """Of a model that is in no price list yet."""


Learnt = tuple[tuple[str, Any], ...]
"""Fields of the rules, as a server's replies have shown them."""


class Rulebook:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._resolved: Lru[tuple[Destination, Learnt], Rules] = Lru(MAX_REMEMBERED)

    def rules(self, destination: Destination, learnt: Learnt = ()) -> Rules:
        return self._resolved.get((destination, learnt)) or self._resolve(destination, learnt)

    def _resolve(self, destination: Destination, learnt: Learnt) -> Rules:
        # A new model has its predecessor's rules, unless a later entry already covers its own name.
        as_predecessor = destination._replace(model=destination.predecessor or destination.model)
        fields = _apply({}, listed_rules(), destination, as_predecessor)
        if destination.predecessor:
            fields["assumed"] = True
        # Users know a model by the name that they ask for, which can be an alias.
        as_asked = destination._replace(model=destination.requested_model or destination.model)
        configured = _apply({}, self._config.cache_rules, destination, as_asked)
        configured |= _older_keys(settings_for(self._config.models, destination.model, destination.requested_model))
        if configured.get("learns", fields.get("learns", True)):
            # A server that now and then reads a smaller block than is listed still has the listed one.
            block_tokens = max(fields["block_tokens"], dict(learnt).get("block_tokens", 1))
            fields |= dict(learnt) | {"block_tokens": block_tokens}
        if "min_tokens" in configured:
            fields["assumed"] = False
        return self._resolved.setdefault((destination, learnt), Rules(**_merged(fields, configured)))


@cache
def listed_rules() -> tuple[CacheRule, ...]:
    entries = msgspec.yaml.decode(files(__package__).joinpath("rules.yaml").read_bytes())
    return tuple(CacheRule(**entry) for entry in entries)


def _apply(fields: dict[str, Any], entries: Iterable[CacheRule], *destinations: Destination) -> dict[str, Any]:
    for entry in entries:
        if any(_matches(entry, destination) for destination in destinations):
            fields = _merged(fields, entry.model_dump(exclude_unset=True, exclude=_NO_FIELDS))
    return fields


def _matches(entry: CacheRule, destination: Destination) -> bool:
    if entry.marked is not None and entry.marked != destination.marked:
        return False
    for condition in _CONDITIONS:
        pattern = getattr(entry, condition)
        if pattern is not None and not re.search(pattern, getattr(destination, condition), re.IGNORECASE):
            return False
    return True


def _merged(fields: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """A table gains the later keys. Any other value is replaced."""
    merged = dict(fields)
    for name, value in later.items():
        if isinstance(value, dict):
            merged[name] = fields.get(name, {}) | value
        else:
            merged[name] = value
    return merged


def _older_keys(settings: Model) -> dict[str, Any]:
    """The three rules that can also be set beside a model's price."""
    fields = {
        "caching": settings.caching,
        "min_tokens": settings.cache_min_tokens,
        "lifetime_s": settings.cache_lifetime_s,
    }
    return {name: value for name, value in fields.items() if value is not None}


def settings_for(models: dict[str, Model], *names: str) -> Model:
    """An exact name wins over a pattern, and an earlier pattern over a later one. Case does not matter."""
    if not models:
        return _NO_SETTINGS
    wanted = [name.lower() for name in names]
    exact = (settings for name in wanted for key, settings in models.items() if key.lower() == name)
    matching = (settings for key, settings in models.items() if any(fnmatchcase(name, key.lower()) for name in wanted))
    return next(exact, None) or next(matching, _NO_SETTINGS)


_NO_SETTINGS = Model()
