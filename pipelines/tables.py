"""Measure the docs' stale figures, store them in pipelines/results, and write them into the pages.

A page marks each place with the command that prints it:

    <!-- python -m pipelines.timings work -->
    <!-- end -->
"""

import argparse
import re
import shlex
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from fnmatch import fnmatchcase
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

from pipelines import accuracy, markdown, records
from pipelines.datasets import MissingDataError
from pipelines.measurements import Fits, Measurement, Present, Printed
from pipelines.records import Record

PLACE = re.compile(
    r"^<!-- (?P<command>python -m pipelines\..+?) -->\n(?P<body>(?s:.*?))^<!-- end -->$", re.MULTILINE
)


class Place:
    """What a page shows under one command."""

    def __init__(self, command: str) -> None:
        self.command, name = command, command.removeprefix("python -m pipelines.")
        script, *arguments = shlex.split(name)
        self.table = accuracy.Table.of(accuracy.parse(arguments)) if script == "accuracy" else None
        self.measurements = self.table.measurements() if self.table else [Printed(name)]

    def body(self) -> str | None:
        """From the stored results, unless one of them is missing."""
        stored = {own: own.stored() for own in self.measurements}
        if not all(stored.values()):
            return None
        stamped = [record for own, record in stored.items() if isinstance(own, Fits | Printed)]
        text = (
            "\n".join(self.table.lines(stored=True)) if self.table else markdown.spell(stamped[0]["printed"])
        )

        def listed(key: str) -> str:
            return " and ".join(dict.fromkeys(record.get(key) or record["commit"] for record in stamped))

        when = (
            f"dated {listed('date')}"
            if self.measurements[0].is_dated
            else f"spot-checked at {listed('checked')}"
        )
        stamp = f"`{self.command}`, measured at {listed('commit')}, {when}, on {listed('machine')}."
        return f"{text}\n\n<sub>{stamp}</sub>\n"


def pages() -> list[Path]:
    return sorted(page for folder in ("benchmarks", "docs") for page in (records.ROOT / folder).rglob("*.md"))


def rendered(text: str, place: Callable[[str], Place] = Place) -> str:
    def filled(found: re.Match[str]) -> str:
        return f"<!-- {found['command']} -->\n{place(found['command']).body() or found['body']}<!-- end -->"

    return PLACE.sub(filled, text)


def render(place: Callable[[str], Place] = Place) -> None:
    """Each page is read afresh, since it may have been edited during a long measurement."""
    with records.exclusively():
        for page in pages():
            text = page.read_text("utf-8")
            if (filled := rendered(text, place)) != text:
                records.replace_text(page, filled)


def measurements() -> list[Measurement]:
    """All that the pages need, once each, and those of the accuracy tables first."""
    commands = [found["command"] for page in pages() for found in PLACE.finditer(page.read_text("utf-8"))]
    named = {own.name: own for command in commands for own in Place(command).measurements}
    return sorted(named.values(), key=lambda own: isinstance(own, Printed))


def _remove_others(known: Sequence[Measurement]) -> None:
    """The results that no page shows any longer."""
    for path in set(records.ROOT.glob("pipelines/results/*/*.json")) - {own.path for own in known}:
        path.unlink()


def _attempt(own: Measurement, head: Record) -> tuple[str, bool]:
    try:
        own.measure(head)
    except Exception:
        traceback.print_exc()
        return own.name, False
    return own.name, True


def _attempts(work: dict[Measurement, Record], jobs: int) -> Iterator[tuple[str, bool]]:
    if jobs == 1:
        yield from map(_attempt, work, work.values())
        return
    pool = ProcessPoolExecutor(jobs, get_context("spawn"))
    try:
        # A timing has the machine to itself.
        shared = [pool.submit(_attempt, own, head) for own, head in work.items() if not own.is_dated]
        yield from (done.result() for done in as_completed(shared))
    finally:
        pool.shutdown(cancel_futures=True)
    yield from (_attempt(own, head) for own, head in work.items() if own.is_dated)


def measure(chosen: Sequence[Measurement], jobs: int, *, again: bool, timings: bool) -> None:
    if not records.is_committed():
        sys.exit(
            "Commit your changes to tfr_dist and pipelines first: the figures are stamped with the commit."
        )
    present, now, work, failed = Present(), records.provenance(), {}, []
    for own in chosen:
        is_due = timings if own.is_dated else again and own.checks and _is_older(own, now)
        if reason := own.why_stale(present) or (is_due and "it was asked for"):
            print(f"{own.name}: {reason}", flush=True)
            work[own] = now | own.basis(present)
        elif own.checks and _is_older(own, now):
            with records.exclusively():
                records.write(own.path, own.stored() | {"checked": now["commit"]})
    # A stopped round leaves the pages agreeing with the results.
    render_pages = partial(render, cache(Place))
    render_pages()
    for at, (name, has_worked) in enumerate(_attempts(work, jobs), 1):
        print(f"{at} of {len(work)} {'measured' if has_worked else 'failed'}: {name}", flush=True)
        failed += [] if has_worked else [name]
        render_pages()
    if failed:
        sys.exit("These failed, and their figures are unchanged:\n" + "\n".join(failed))


def _is_older(own: Measurement, now: Record) -> bool:
    return own.stored().get("package") != now["package"]


def stale(chosen: Sequence[Measurement], present: Present) -> Iterator[str]:
    for own in chosen:
        if reason := own.why_stale(present):
            seconds = own.stored().get("seconds")
            yield f"{own.name}: {reason}" + (f" (it last took {seconds} s)" if seconds else "")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pipelines.tables",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="such as 'accuracy work' or 'paper *'")
    parser.add_argument("--list", action="store_true", help="only name what is stale, and why")
    parser.add_argument("--render", action="store_true", help="only write the stored results into the pages")
    parser.add_argument("--again", action="store_true", help="also what was measured on an older package")
    parser.add_argument("--timings", action="store_true", help="also the timings, which are never stale")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes that measure at once")
    options, known = parser.parse_args(arguments), measurements()
    for name in options.names:
        if not any(fnmatchcase(own.name, name) for own in known):
            parser.error(f"nothing is named {name!r}; choose from:\n" + "\n".join(own.name for own in known))
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    chosen = [own for own in known if any(fnmatchcase(own.name, name) for name in options.names or ["*"])]
    try:
        if options.render:
            render()
        elif options.list:
            for line in stale(chosen, Present()):
                print(line, flush=True)
        else:
            _remove_others(known)
            measure(chosen, options.jobs, again=options.again, timings=options.timings)
    except MissingDataError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
