"""Why a selection has no requests, with what the history does have."""

from pathlib import Path

from cachewatch.history.database import Place
from cachewatch.history.reader import Reader, Selection

NAMED = 20


def why_empty(reader: Reader, selection: Selection, place: Place) -> str:
    """Empty if there is no more to say than that nothing matched."""
    if isinstance(place, Path) and not place.exists():
        return f"there is no history at {place} yet; `cachewatch serve` and `cachewatch run` write it"
    for key, value in selection.tags:
        if not reader.tag_values(key, Selection(tags=((key, value),)), 1):
            values = reader.tag_values(key, Selection(), NAMED)
            known = [f"{key}={other}" for other in values] or [f"{other}=…" for other in reader.tag_keys(NAMED)]
            return f"no request has the tag {key}={value}; the history has: {', '.join(known) or 'no tags'}"
    if selection.app is not None:
        return f"no request of the app {selection.app!r}; the history has: {', '.join(reader.apps(NAMED)) or 'none'}"
    return ""
