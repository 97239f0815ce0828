"""What the intake needs of the configuration, and the words for what becomes of a record."""

from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:  # The decoder's process starts sooner without the configuration's libraries.
    from cachewatch.config import Config

Fate = Literal["taken", "late", "failed", "empty", "other", "unreadable"]
"""`late`: its call had been given out. `failed`: of a call that ended in an error, with no usage.
`empty`: of a call, but with neither usage nor prompt. `other`: of no call to a model."""


class Settings(NamedTuple):
    hold_s: float
    memory_bytes: int
    body_bytes: int
    tag_keys: frozenset[str]
    default_tags: dict[str, str]


def settings_of(config: "Config", default_tags: dict[str, str]) -> Settings:
    ingest = config.ingest
    tag_keys = frozenset((*ingest.tags, *config.metrics.tags))
    return Settings(ingest.hold_s, int(ingest.memory_bytes), int(ingest.body_bytes), tag_keys, default_tags)
