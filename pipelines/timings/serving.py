"""A saved model in a new process: how soon it gives its first label, and how quickly the next ones."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipelines.markdown import print_header, print_row
from pipelines.measure import measure
from pipelines.tasks import SUITES
from tfr_dist import TFR

DOCUMENTS = 300
SCRIPT = """
import json, sys, time
model, documents, out = sys.argv[1:]
import tfr_dist
label, times = tfr_dist.load(model).{method}, []
for document in json.load(open(documents)):
    label([document])
    times.append(time.time())
json.dump(times, open(out, "w"))
"""


def print_serving(repeats: int) -> None:
    task = next(own for own in SUITES["work"]() if own.name.startswith("airline_sentiment"))
    model = TFR().fit(task.source, task.source_labels, task.target, report=False)
    print_header(
        "model file", "method", "MB on disk", "first label, s", "a tweet, median ms", "peak memory, MB"
    )
    with TemporaryDirectory() as folder:
        documents, out = Path(folder, "documents.json"), Path(folder, "times.json")
        documents.write_text(json.dumps(list(task.source[:DOCUMENTS])))
        for name, method in (("saved", "predict"), ("exported", "predict"), ("exported", "predictions")):
            (model.export if name == "exported" else model.save)(file := Path(folder, f"{name}.tfr"))
            figures = []
            for _ in range(repeats):
                start, script = time.time(), SCRIPT.format(method=method)
                found = measure([sys.executable, "-c", script, file, documents, out], {"TFR_CACHE": ""})
                times = json.loads(out.read_text())
                figures.append([times[0] - start, 1000 * np.median(np.diff(times)), found.peak_bytes / 1e6])
            first, each, memory = np.median(figures, axis=0)
            size = f"{file.stat().st_size / 1e6:.0f}"
            print_row(name, f"`{method}`", size, f"{first:.2f}", f"{each:.1f}", f"{memory:.0f}")
