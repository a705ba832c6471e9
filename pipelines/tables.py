"""Measure the docs' figures again, and write them into the pages.

A page marks each place with the command that prints it:

    <!-- python -m pipelines.speed work -->
    <!-- end -->
"""

import argparse
import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
PLACE = re.compile(
    r"^<!-- (?P<command>python -m pipelines\..+?) -->\n(?P<body>(?s:.*?))^<!-- end -->$", re.MULTILINE
)
STAMP = re.compile(r" at commit (\w+),")
PRODUCT = "tfr_dist"


def git(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, text=True, check=False)


def is_current(body: str) -> bool:
    """Whether the package is as it was when these figures were measured."""
    stamp = STAMP.search(body)
    return stamp is not None and git("diff", "--quiet", stamp[1], "--", PRODUCT).returncode == 0


def machine() -> str:
    described = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", described.read_text()) if described.exists() else None
    return (
        f"{os.cpu_count()} cores of {named[1] if named else platform.machine()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB and Python {platform.python_version()}"
    )


def measured(command: str) -> str:
    """What the command prints, with its stamp."""
    if git("status", "--porcelain", "--", PRODUCT, "pipelines").stdout:
        sys.exit(
            f"Commit your changes to {PRODUCT} and pipelines first: the figures are stamped with the commit."
        )
    commit = git("rev-parse", "--short", "HEAD").stdout.strip()
    words = [sys.executable, *shlex.split(command)[1:]]
    printed = subprocess.run(words, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    body = re.sub(r"\n{3,}", "\n\n", printed.strip())
    return f"{body}\n\n<sub>`{command}` at commit {commit}, on {machine()}.</sub>\n"


def write(page: Path, command: str, body: str) -> None:
    """The page is read afresh, since it may have been edited during a long measurement."""
    place = f"<!-- {command} -->\n{body}<!-- end -->"
    text = PLACE.sub(
        lambda found: place if found["command"] == command else found[0], page.read_text("utf-8")
    )
    page.write_text(text, "utf-8")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pipelines.tables",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("pages", nargs="*", type=Path, metavar="PAGE", help="default: all of docs/")
    parser.add_argument("--only", default="", metavar="TEXT", help="only commands that contain this")
    parser.add_argument("--again", action="store_true", help="also those measured on the package as it is")
    parser.add_argument("--list", action="store_true", help="only name the commands that would run")
    options, failed = parser.parse_args(arguments), []
    for page in options.pages or sorted((ROOT / "docs").glob("*.md")):
        for command, body in PLACE.findall(page.read_text("utf-8")):
            if options.only not in command or (is_current(body) and not options.again):
                continue
            print(f"{page.name}: {command}", flush=True)
            try:
                if not options.list:
                    write(page, command, measured(command))
            except subprocess.CalledProcessError:
                failed.append(command)
    if failed:
        sys.exit("These failed, and their figures are unchanged:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
