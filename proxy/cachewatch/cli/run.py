"""`cachewatch run`"""

import os
from contextlib import suppress
from pathlib import Path

import click

from cachewatch.cli.gate import Gate, gate_options
from cachewatch.cli.messages import say
from cachewatch.cli.options import (
    config_option,
    data_dir_option,
    log_format_option,
    record_option,
    source_option,
    tag_option,
    upstream_option,
)
from cachewatch.tags import PROJECT

ANY_FREE_PORT = "127.0.0.1:0"


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--app", metavar="NAME", help="The app label of its requests.  [default: the command's name]")
@click.option(
    "--admin-listen", metavar="HOST:PORT", default=ANY_FREE_PORT, help="The web page.  [default: a free port]"
)
@tag_option("Label its requests, as in release=v2. `project` is this folder's name unless you set it.")
@upstream_option
@data_dir_option
@config_option
@click.option(
    "--log-file", type=click.Path(dir_okay=False, path_type=Path), help="[default: a new file in the data folder]"
)
@log_format_option
@record_option
@source_option
@gate_options
def run(
    command: tuple[str, ...],
    app: str | None,
    tags: tuple[tuple[str, str], ...],
    config_file: Path | None,
    log_file: Path | None,
    source: Path | None,
    gate: Gate,
    **flags: object,
) -> None:
    """Run an agent through the proxy, then say what to fix first."""
    from cachewatch.config import load_config
    from cachewatch.launch.child import CannotStart
    from cachewatch.launch.clients import plan_launch
    from cachewatch.launch.nothing_audited import why_nothing_was_audited
    from cachewatch.launch.session import new_log_file, run_session
    from cachewatch.reports.session import summarise_session
    from cachewatch.reports.terminal import printing
    from cachewatch.reports.text import print_brief
    from cachewatch.service.loop import run_loop

    config = load_config(config_file, listen=ANY_FREE_PORT, tags=dict(tags), **flags)
    config = config.model_copy(update={"tags": config.tags | {PROJECT: config.tags.get(PROJECT) or _folder_name()}})
    config = config.model_copy(update={"ingest_listen": None})  # That port is for `serve`.
    plan = plan_launch(command, os.environ, config)
    click.get_current_context().call_on_close(plan.close)
    for notice in (*plan.notices, *plan.changes):
        say(notice)
    # Clients drop dot segments from a URL's path.
    label = (app or plan.program).strip(".") or "run"
    try:
        session = run_session(plan, label, log_file or new_log_file(config, say), say, source or Path())
        status, observed, problems = run_loop(session)
    except CannotStart as error:
        say(str(error))
        raise SystemExit(error.status) from None

    tally = observed.tally
    summary, mended = summarise_session(observed, config)
    failures = gate.failures(tally)
    # The terminal may have hung up; the exit status still counts. Standard output is the command's alone.
    with suppress(OSError):
        with printing(stderr=True) as console:
            print_brief(summary, console, mended)
        for problem in problems:
            say(problem)
        if not tally.audited:
            say(why_nothing_was_audited(plan, status, tally))
        for failure in failures:
            say(f"gate failed: {failure}")
    raise SystemExit(status or int(bool(failures)))


def _folder_name() -> str:
    """Empty at the root, and in a folder that has been removed."""
    with suppress(OSError):
        return Path.cwd().name
    return ""
