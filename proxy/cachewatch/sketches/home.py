"""Where the configuration keeps the sketches, and under which key."""

from pathlib import Path

from cachewatch.config import Config
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.sketches.fleet_key import key_at
from cachewatch.sketches.key import DigestKey, key_in

Home = Path | DatabaseAddress
"""A folder, or the database of a fleet."""


def home_beside(history: Path | DatabaseAddress) -> Home:
    return history.parent if isinstance(history, Path) else history


def key_of(config: Config, home: Home) -> DigestKey:
    """Raises UserError."""
    if setting := config.history.digest_key:
        return DigestKey(bytes.fromhex(setting.get_secret_value()))
    return key_in(home) if isinstance(home, Path) else key_at(home)
