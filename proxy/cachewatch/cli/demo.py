"""`cachewatch demo` and `cachewatch demo-traffic`"""

from collections.abc import Coroutine
from contextlib import suppress

import click


def _checked_address(_context: click.Context, _option: click.Parameter, address: str | None) -> str | None:
    from cachewatch.config import split_address

    try:
        if address is not None:
            split_address(address)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return address


def _run_until_stopped(work: Coroutine[object, object, None]) -> None:
    from asyncio import CancelledError

    from cachewatch.service.loop import run_loop

    with suppress(KeyboardInterrupt, CancelledError):
        run_loop(work)


@click.command()
@click.option("--exit", "exit_after", is_flag=True, help="Stop after the results, instead of serving the web page.")
@click.option(
    "--admin-listen",
    metavar="HOST:PORT",
    envvar="CACHEWATCH_ADMIN_LISTEN",
    callback=_checked_address,
    help="Web page, API and metrics.  [default: 127.0.0.1:8789, or a free port]",
)
def demo(exit_after: bool, admin_listen: str | None) -> None:
    """Audit a scripted agent, broken and then fixed. Needs no key."""
    from rich.console import Console

    from cachewatch.demo.tour import run_demo

    _run_until_stopped(run_demo(Console(markup=False, highlight=False), admin_listen, keep_serving=not exit_after))


@click.command("demo-traffic")
@click.argument("proxy_url")
@click.option(
    "--provider-listen",
    metavar="HOST:PORT",
    default="127.0.0.1:8790",
    show_default=True,
    callback=_checked_address,
    help="Where the simulated provider listens.",
)
def demo_traffic(proxy_url: str, provider_listen: str) -> None:
    """Keep sending the demo's traffic to a running proxy.

    PROXY_URL is a base URL that the proxy routes to the simulated provider, which this command serves. The requests
    enter that proxy's history and metrics, under apps named demo-*.
    """
    from cachewatch.demo.traffic import keep_sending
    from cachewatch.text import printable

    click.echo(printable(f"Sending simulated traffic through {proxy_url} to {provider_listen} until Ctrl-C."))
    _run_until_stopped(keep_sending(proxy_url.rstrip("/"), provider_listen))
