"""Whether a job is large enough to repay the start of local workers. Only the files' sizes are looked at."""

from tfr_dist.data.files.file import File, locate
from tfr_dist.errors import InputError
from tfr_dist.runs.jobs import ApplyJob, Job
from tfr_dist.runs.sweep.grid import SweepJob

# Threads share the arithmetic and the encoder as well as processes do, but take turns at parsing and
# counting terms. For this much text those take a few seconds, as does the start of a cluster.
SMALL_BYTES = 32 * 2**20
# About what text shrinks by.
COMPRESSION = 4
PACKED_ENDINGS = (".parquet", ".npz", ".xlsx", ".xlsm", ".xlsb", ".ods")
# Much of a small trial is Python, whatever it reads.
LEAST_TRIAL_BYTES = 2 * 2**20


def is_small(job: Job) -> bool:
    try:
        return _work(job) <= SMALL_BYTES
    except InputError:  # the run will say what is wrong, and needs no workers for that
        return True


def _work(job: Job) -> float:
    if isinstance(job, ApplyJob):
        return _bytes_at(job.input)
    if isinstance(job, SweepJob):
        tasks = [(max(1, task.folds), sum(map(_bytes_at, task.files.values()))) for task in job.grid.tasks]
        return len(job.grid.setups) * sum(fits * max(size, LEAST_TRIAL_BYTES) for fits, size in tasks)
    sizes = []

    def measure(location: str) -> str:
        sizes.append(_bytes_at(location))
        return location

    job.with_inputs(measure)
    return sum(sizes)


def _bytes_at(location: str) -> float:
    return sum(map(_unpacked_bytes, locate(location)))


def _unpacked_bytes(file: File) -> float:
    if file.size is None:
        return float("inf")
    return file.size * (COMPRESSION if file.compression or file.ending in PACKED_ENDINGS else 1)
