"""The command group: one line per command, and the one place where a UserError becomes a message."""

import click

from cachewatch import __version__
from cachewatch.cli.audit import audit
from cachewatch.cli.count import count
from cachewatch.cli.demo import demo, demo_traffic
from cachewatch.cli.report import report
from cachewatch.cli.run import run
from cachewatch.cli.serve import serve
from cachewatch.errors import UserError
from cachewatch.text import printable


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UserError as error:
            click.echo("cachewatch: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cachewatch")
def main() -> None:
    """See what fills your LLM prompts, why the cache missed, and what each fix would save."""


main.add_command(audit)
main.add_command(report)
main.add_command(count)
main.add_command(demo)
main.add_command(demo_traffic)
main.add_command(serve)
main.add_command(run)
