"""`cachewatch serve`"""

from pathlib import Path

import click

from cachewatch.cli.options import config_option, data_dir_option, log_format_option, record_option, upstream_option


@click.command()
@click.option("--listen", metavar="HOST:PORT", help="Where agents connect.  [default: 127.0.0.1:8788]")
@click.option("--admin-listen", metavar="HOST:PORT", help="Web page, API and metrics.  [default: 127.0.0.1:8789]")
@click.option(
    "--ingest-listen", metavar="HOST:PORT", help="Also receive OTLP/HTTP and LiteLLM's logs, as on 127.0.0.1:4318."
)
@upstream_option
@data_dir_option
@config_option
@log_format_option
@record_option
def serve(config_file: Path | None, **flags: object) -> None:
    """Relay LLM requests unchanged, and audit each one."""
    from cachewatch.config import load_config

    config = load_config(config_file, **flags)

    from cachewatch.service.foreground import serve_until_signalled
    from cachewatch.service.loop import allow_many_streams, run_loop

    allow_many_streams()
    raise SystemExit(run_loop(serve_until_signalled(config)))
