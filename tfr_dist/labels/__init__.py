"""The kinds of label. Each has its `Targets`, its heads, its `Guesses` and its `Scorer`, in one file."""

from tfr_dist.labels.base import Targets
from tfr_dist.labels.classes import Classes
from tfr_dist.labels.numbers import Numbers
from tfr_dist.labels.tags import Tags

TASKS: dict[str, type[Targets]] = {kind.task: kind for kind in (Classes, Tags, Numbers)}
