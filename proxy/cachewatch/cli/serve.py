"""`cachewatch serve`"""

from pathlib import Path

import click

from cachewatch.cli.options import config_option, data_dir_option


@click.command()
@click.option("--listen", metavar="HOST:PORT", help="Where agents connect.  [default: 127.0.0.1:8788]")
@click.option("--admin-listen", metavar="HOST:PORT", help="Web page, API and metrics.  [default: 127.0.0.1:8789]")
@click.option("--upstream", metavar="URL", help="Send every path to this server, in place of /anthropic, /openai, ...")
@data_dir_option
@config_option
@click.option("--log-format", type=click.Choice(["console", "json"]), help="[default: console]")
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write each request and reply to this file, with prompts but without credentials.",
)
def serve(config_file: Path | None, **flags: object) -> None:
    """Relay LLM requests unchanged, and audit each one."""
    from cachewatch.config import load_config

    config = load_config(config_file, **flags)

    from cachewatch.service.foreground import serve_until_signalled
    from cachewatch.service.loop import allow_many_streams, run_loop

    allow_many_streams()
    raise SystemExit(run_loop(serve_until_signalled(config)))
