"""`cachewatch run`"""

import os
from contextlib import suppress
from pathlib import Path

import click

from cachewatch.cli.gate import Gate, gate_options
from cachewatch.cli.messages import say
from cachewatch.cli.options import config_option, data_dir_option, log_format_option, record_option, upstream_option

ANY_FREE_PORT = "127.0.0.1:0"


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--app", metavar="NAME", help="The app label of its requests.  [default: the command's name]")
@click.option(
    "--admin-listen", metavar="HOST:PORT", default=ANY_FREE_PORT, help="The web page.  [default: a free port]"
)
@upstream_option
@data_dir_option
@config_option
@click.option(
    "--log-file", type=click.Path(dir_okay=False, path_type=Path), help="[default: a new file in the data folder]"
)
@log_format_option
@record_option
@gate_options
def run(
    command: tuple[str, ...],
    app: str | None,
    config_file: Path | None,
    log_file: Path | None,
    gate: Gate,
    **flags: object,
) -> None:
    """Run an agent through the proxy, then say what to fix first."""
    from cachewatch.config import load_config
    from cachewatch.launch.child import CannotStart
    from cachewatch.launch.clients import plan_launch
    from cachewatch.launch.nothing_audited import why_nothing_was_audited
    from cachewatch.launch.session import new_log_file, run_session
    from cachewatch.reports.terminal import printing
    from cachewatch.reports.text import print_brief
    from cachewatch.service.loop import run_loop

    config = load_config(config_file, listen=ANY_FREE_PORT, **flags)
    plan = plan_launch(command, os.environ, config)
    click.get_current_context().call_on_close(plan.close)
    for notice in (*plan.notices, *plan.changes):
        say(notice)
    # Clients drop dot segments from a URL's path.
    label = (app or plan.program).strip(".") or "run"
    try:
        session = run_session(plan, label, log_file or new_log_file(config, say), say)
        status, tally, problems, excerpts = run_loop(session)
    except CannotStart as error:
        say(str(error))
        raise SystemExit(error.status) from None

    failures = gate.failures(tally)
    # The terminal may have hung up; the exit status still counts. Standard output is the command's alone.
    with suppress(OSError):
        with printing(stderr=True) as console:
            print_brief(tally, console, excerpts)
        for problem in problems:
            say(problem)
        if not tally.audited:
            say(why_nothing_was_audited(plan, status, tally))
        for failure in failures:
            say(f"gate failed: {failure}")
    raise SystemExit(status or int(bool(failures)))
