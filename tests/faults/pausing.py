"""The command as a process group of its own, which stands still where a test wants to strike."""

import os
import select
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

# Not from the harness, whose imports would come before the command's own.
ROOT = Path(__file__).parents[2]


@contextmanager
def paused_at(stage, *arguments, steps=0, through=()):
    """After so many steps of that stage. A line on its standard input lets it go on."""
    command = [*through, sys.executable, "-m", __name__, stage, *map(str, (steps, *arguments))]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as driver:
        try:
            assert driver.stdout.readline() == "paused\n", driver.stderr.read()
            yield driver
        finally:
            driver.kill()


def _main(stage, steps, *arguments):
    from tfr_dist.cli import main
    from tfr_dist.runtime import progress

    class Pausing(progress._Lines):
        has_paused = False

        def begin(self, stage, total=None):
            super().begin(stage, total)
            self.pause()

        def advance(self):
            super().advance()
            self.pause()

        def pause(self):
            if (self._stage, self._done) == (stage, int(steps)) and not self.has_paused:
                self.has_paused = True
                # Not `input`, which swallows a Ctrl-C that comes while it flushes its prompt.
                print("paused", flush=True)
                while not select.select([sys.stdin], [], [], 0.1)[0]:
                    pass

    progress._Lines = Pausing
    main(arguments)


if __name__ == "__main__":
    _main(*sys.argv[1:])
