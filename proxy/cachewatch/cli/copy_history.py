"""`cachewatch copy-history`: a SQLite history into the PostgreSQL database of `history.url`."""

from pathlib import Path

import click

from cachewatch.cli.messages import say
from cachewatch.cli.options import config_option, data_dir_option
from cachewatch.errors import UserError
from cachewatch.text import plural


@click.command("copy-history")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@data_dir_option
@config_option
def copy_history(file: Path | None, data_dir: Path | None, config_file: Path | None) -> None:
    """Copy a SQLite history into the database of history.url.

    FILE is a history or its folder; by default, the one in the data folder. It is only read.
    Running this again counts nothing twice.
    """
    from cachewatch.config import load_config
    from cachewatch.history import copying, database
    from cachewatch.sketches.copying import OtherKey, copy_sketches

    config = load_config(config_file, data_dir=data_dir)
    address = database.history_of(config)
    if isinstance(address, Path):
        raise UserError("say where to copy it: set history.url, or CACHEWATCH_HISTORY__URL")
    file = file or database.history_path(config)
    if file.is_dir():
        file /= database.FILE_NAME
    if not file.exists():
        raise UserError(f"there is no history at {file}; name the file or its folder")

    copied = copying.copy_history(file, address)
    there = copied.audits - copied.added
    say(f"copied {plural(copied.added, 'audit')} to {address}" + (f"; {there:,} had been counted" if there else ""))
    try:
        copy_sketches(config, file.parent, address)
    except OtherKey:
        say("the fleet has another digest key, so conversations that are under way will start anew there")
