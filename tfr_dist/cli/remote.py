"""tfr submit, tfr status and tfr cancel"""

import click

from tfr_dist.cli.jobs import SUBMIT_TO
from tfr_dist.cli.options import SCHEDULER_HELP
from tfr_dist.cli.output import print_findings, say

LOG_LINES = 15


@click.group()
@click.option("--scheduler", "--scheduler-file", required=True, metavar="ADDRESS", help=SCHEDULER_HELP)
@click.help_option("-h", "--help")
@click.pass_context
def submit(context: click.Context, scheduler: str) -> None:
    """Start a command on the scheduler's host, and return. This machine may then disconnect."""
    context.meta[SUBMIT_TO] = scheduler


@click.command()
@click.argument("run")
@click.option("--log", "whole_log", is_flag=True, help="Show the whole log.")
@click.help_option("-h", "--help")
def status(run: str, whole_log: bool) -> None:
    """Show where a RUN stands. The exit status is 1 if it failed or died."""
    from tfr_dist.runs.folder import SUMMARY, find_run

    folder, attempt = find_run(run)
    now = folder.status.read(attempt)
    say(f"State: {now.state}")
    if now.state != "finished":
        say(f"Stage: {now.stage}" + (f" ({now.done} of {now.total})" if now.total else ""))
    say(f"Driver: process {now.pid} on {now.host}\n")
    say("\n".join(now.log if whole_log else now.log[-LOG_LINES:]))
    if now.state == "finished" and folder.is_finished:
        print_findings(folder.read_json(SUMMARY))
    if now.error:
        say(f"\nError: {now.error}")
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("run")
@click.help_option("-h", "--help")
def cancel(run: str) -> None:
    """Stop a RUN. Its finished work is kept for --resume."""

    from tfr_dist.runs import folder

    state = folder.cancel(run).state
    say("Cancelled." if state == "cancelled" else f"There was nothing to cancel: the run has {state}.")
