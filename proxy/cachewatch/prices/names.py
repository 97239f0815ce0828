"""How model names are built: a seller's wrapping, a line, a version and a date. Names here are in lower case."""

import re
from collections.abc import Iterator

MAJOR_VERSIONS_BACK = 2
"""A line that was last listed longer ago than this says little of today's price."""
HIGHEST_MINOR = 9

_DATE = re.compile(r"([@-](\d{8}|\d{4}-\d\d-\d\d|latest|default)|-\d\d-\d\d(\d\d)?|-\d{4})(-v\d(:\d)?)?$")
_PREVIEW = re.compile(r"-(preview|exp|beta)\b.*")
# A size such as `70b`, a date and the `4o` of a name are no versions.
_VERSION = re.compile(r"(?<![\d.])([1-9]\d?)(?:([.-])(\d|[1-9]\d)(?![\da-z]))?(?![\da-z.])")
_BEDROCK_PROFILE = re.compile(r"(?:[a-z-]+\.)?(?:anthropic|openai)\.")
_WRAPPING = re.compile(r"^([a-z-]+\.)?(anthropic|openai|xai)[.-]|^databricks-|(?<!claude)-v\d(:\d)?$|@.*|\[1m\]$")
_ROUTING = re.compile(r":[a-z]+$")
"""OpenRouter's `:nitro`, `:floor` and the like choose a host for the same model."""
_VERSION_FIRST = re.compile(r"^claude-([4-9](?:\.\d+)?)-([a-z]+)")
_GEOGRAPHY = re.compile(r"^(us|eu|apac|jp|au|ca)\.")
_SMALL_SIZES = {"lite", "mini", "nano"}


def undated(model: str) -> str:
    return _DATE.sub("", model)


def unwrapped(model: str) -> str:
    """As its maker calls it."""
    bare = _WRAPPING.sub("", _ROUTING.sub("", model.rpartition("/")[2]))
    return _VERSION_FIRST.sub(r"claude-\2-\1", bare)


def without_geography(model: str) -> str:
    """A regional profile of Bedrock costs what the model costs in one region. A global one can cost less."""
    return _GEOGRAPHY.sub("", model)


def is_smaller(model: str, listed_name: str) -> bool:
    """A `flash-lite` is of another line than a `flash`, at a fraction of its price."""
    return any(f"-{size}" in model and size not in listed_name for size in _SMALL_SIZES)


def in_profile_of(requested: str, answered: str) -> str:
    """Bedrock answers with the bare name, but the price depends on the profile that was asked for."""
    profile = _BEDROCK_PROFILE.match(requested.rpartition("/")[2])
    if profile and answered.startswith(("claude-", "gpt-")):
        return profile[0] + answered
    return answered


def version_of(model: str) -> tuple[int, int] | None:
    found = _VERSION.search(undated(model))
    return (int(found[1]), int(found[3] or 0)) if found else None


def earlier_names(model: str) -> Iterator[str]:
    """What the versions before this one would be called, the latest first."""
    model = undated(model)
    found = _VERSION.search(model)
    if found is None:
        return
    line, variant = model[: found.start()], model[found.end() :]
    # A preview follows a finished model, and the other way round.
    finished = _PREVIEW.sub("", variant)
    variants = dict.fromkeys((finished, variant, f"{finished}-preview"))
    # A whole number does not show how its line writes a version. The rules expect the maker's spelling.
    separators = found[2] or ("-." if "claude" in line else ".-")
    for version in _earlier_versions(int(found[1]), int(found[3] or 0), separators):
        for each in variants:
            yield f"{line}{version}{each}"


def _earlier_versions(major: int, minor: int, separators: str) -> Iterator[str]:
    for earlier_major in range(major, max(0, major - MAJOR_VERSIONS_BACK - 1), -1):
        highest = minor - 1 if earlier_major == major else HIGHEST_MINOR
        for earlier_minor in range(highest, 0, -1):
            yield from (f"{earlier_major}{separator}{earlier_minor}" for separator in separators)
        if highest >= 0:
            yield str(earlier_major)
