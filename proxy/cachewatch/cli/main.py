"""The command group: one line per command, and the one place where an error becomes a message."""

import sys

import click

from cachewatch import __version__
from cachewatch.cli.audit import audit
from cachewatch.cli.compare import compare
from cachewatch.cli.copy_history import copy_history
from cachewatch.cli.count import count
from cachewatch.cli.demo import demo, demo_traffic
from cachewatch.cli.messages import say
from cachewatch.cli.report import report
from cachewatch.cli.run import run
from cachewatch.cli.scan import scan
from cachewatch.cli.serve import serve
from cachewatch.collector import collect_seldom
from cachewatch.errors import UserError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UserError as error:
            say(*str(error).split("\n"))
        except BrokenPipeError:
            raise  # The reader has seen enough, as `head` does. click leaves quietly.
        except OSError as error:
            say(f"cannot go on: {error}")  # Most often a full disk under a redirection.
            sys.stdout = None  # Or Python would fail again as it exits, on what is still buffered.
        raise SystemExit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cachewatch")
def main() -> None:
    """See what fills your LLM prompts, why the cache missed, and what each fix would save."""
    collect_seldom()


main.add_command(audit)
main.add_command(scan)
main.add_command(report)
main.add_command(compare)
main.add_command(count)
main.add_command(demo)
main.add_command(demo_traffic)
main.add_command(serve)
main.add_command(run)
main.add_command(copy_history)
