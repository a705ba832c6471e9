"""The `tfr` command: parsing and printing only. Heavy imports wait until a command runs."""

import warnings
from typing import Any

import click

from tfr_dist._version import __version__
from tfr_dist.cli import reports, review
from tfr_dist.cli.commands import demo, fit, mkl, next_, predict, sweep, transform
from tfr_dist.cli.jobs import JOB, cancel, status, submit
from tfr_dist.cli.options import Commands, write_sections
from tfr_dist.cli.output import printable
from tfr_dist.errors import explain

SECTIONS = {
    "Everyday commands": "demo fit review update audit ask doubts explain predict",
    "Month after month": "next report compare export",
    "On a cluster": "submit status cancel",
    "Research commands": "sweep mkl transform",
}


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Without the file and the line that it came from."""
    click.echo(printable(f"Warning: {message}"), err=True)


class _Commands(Commands):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {name: (name, command.get_short_help_str(100)) for name, command in self.commands.items()}
        write_sections(formatter, SECTIONS, rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except KeyboardInterrupt:
            if (
                ctx.invoked_subcommand not in (submit.name, next_.name, *submit.commands)
                or JOB not in ctx.meta
            ):
                raise
            from tfr_dist.runs.status import how_to_go_on

            click.echo(f"\nStopped. {how_to_go_on(ctx.meta[JOB])}", err=True)
            raise click.exceptions.Exit(1) from None
        except Exception as error:
            if (message := explain(error)) is None:
                raise
            if job := ctx.meta.get(JOB):
                from tfr_dist.runs.status import message_for

                message = message_for(job, error) or message
            raise click.ClickException(printable(message)) from error


COMPUTING = [fit, predict, transform, sweep, mkl]
REVIEWING = [review.audit, review.update, review.review, review.ask, review.doubts, review.explain]
LASTING = [next_, reports.report, reports.compare, reports.export]
for command in COMPUTING:
    submit.add_command(command)


@click.group(
    cls=_Commands,
    commands=[demo, *COMPUTING, *REVIEWING, *LASTING, submit, status, cancel],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="tfr")
def main() -> None:
    """Label documents from a new domain, given labelled ones from another."""
