"""What every worker of one service starts from."""

from pathlib import Path
from typing import NamedTuple

from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.history.database import history_path
from cachewatch.sketches.key import ONLY_IN_MEMORY, DigestKey, key_in


class Setup(NamedTuple):
    config: Config
    key: DigestKey
    sketch_folder: Path | None
    """None keeps the sketches in memory."""
    problem: str | None = None
    """Why they are kept there, although there is a history."""


def set_up(config: Config) -> Setup:
    if not config.history.enabled:
        return Setup(config, DigestKey(), None)
    folder = history_path(config).parent
    try:
        return Setup(config, key_in(folder), folder)
    except UserError as error:
        return Setup(config, DigestKey(), None, f"{error}. {ONLY_IN_MEMORY}")
