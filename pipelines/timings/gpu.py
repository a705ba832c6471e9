"""Time a fit that embeds every row on a GPU, against a script on the same card and the processor's fit."""

import sys
from functools import partial

from pipelines.markdown import print_header, print_row
from pipelines.stitched import SOURCE_ROWS, write_stitched
from pipelines.timings.harness import corpus_job
from tfr_dist import ResourceError, using_device
from tfr_dist.runtime.devices import local_cards
from tfr_dist.views.pretrained import EXTRA, has_library


def print_gpu(repeats: int, rows: int = 200_000, source_rows: int = SOURCE_ROWS) -> None:
    try:
        with using_device("cuda"):
            cards = local_cards()
    except ResourceError as error:
        sys.exit(f"This timing needs a GPU: {error}")
    if len(cards) > 1:
        sys.exit("The script uses one card, so the fit must too. Name one in CUDA_VISIBLE_DEVICES.")
    if not has_library():
        sys.exit(f"The script needs sentence-transformers: {EXTRA}")
    with corpus_job(partial(write_stitched, rows=rows, source_rows=source_rows)) as job:
        script, on_card = job.against("gpu_script", repeats, "--embed", "--device", "cuda")
        timings = {
            "pipelines.gpu_script": script,
            "tfr fit --embed --device cuda": on_card,
            "tfr fit --embed --device cpu": job.fit("--embed", "--device", "cpu"),  # once, for its accuracy
        }
    print_header(f"{rows:,} documents", "seconds", "peak memory, GiB", "accuracy", "times the script")
    for name, own in timings.items():
        print_row(f"`{name}`", *own.cells, f"{own.seconds / script.seconds:.2f}")
