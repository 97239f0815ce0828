"""What every worker of one service starts from."""

from pathlib import Path
from typing import NamedTuple

from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.history.database import history_of
from cachewatch.sketches.home import Home, home_beside, key_of
from cachewatch.sketches.key import ONLY_IN_MEMORY, DigestKey

UNTIL_IT_IS_BACK = "Until it is back, this replica judges by its own memory alone, and the loss may be understated."


class Setup(NamedTuple):
    config: Config
    key: DigestKey
    sketch_home: Home | None
    """None keeps the sketches in memory."""
    problem: str | None = None
    """Why they are kept there, although there is a history."""

    @property
    def awaits_key(self) -> bool:
        """The fleet's key lies in a database that was away."""
        return self.problem is not None and self.config.history.url is not None


def set_up(config: Config) -> Setup:
    """With `history.url`, it may wait some seconds for the database."""
    if not config.history.enabled:
        return Setup(config, DigestKey(), None)
    home = home_beside(history_of(config))
    try:
        return Setup(config, key_of(config, home), home)
    except UserError as error:
        outcome = ONLY_IN_MEMORY if isinstance(home, Path) else UNTIL_IT_IS_BACK
        return Setup(config, DigestKey(), None, f"{error}. {outcome}")
