"""SetFit as its manual shows it, on the encoder of a default fit: read, train on pairs, label, write."""

import sys
from collections.abc import Sequence
from tempfile import TemporaryDirectory

import numpy as np

from pipelines.encoder_script import MODEL, PROMPT, TOKENS
from pipelines.plain import run_script

# Each gives every row a partner of its class and one of another. SetFit's own default is every pair, which
# for a thousand rows is days of a processor's time.
PAIRINGS = 2


def label(source: Sequence[str], labels: np.ndarray, target: Sequence[str]) -> np.ndarray:
    try:
        from datasets import Dataset
        from setfit import SetFitModel, Trainer, TrainingArguments
    except ImportError:
        sys.exit("The comparison with SetFit needs that package: pip install -e '.[bench]'")

    classes, codes = np.unique(labels, return_inverse=True)
    model = SetFitModel.from_pretrained(MODEL, device="cpu")
    model.model_body.max_seq_length = TOKENS
    rows = Dataset.from_dict({"text": [PROMPT + text for text in source], "label": codes})
    with TemporaryDirectory() as scratch:
        settings = TrainingArguments(scratch, num_iterations=PAIRINGS, save_strategy="no", report_to="none")
        Trainer(model, settings, rows).train()
    return classes[model.predict([PROMPT + text for text in target], as_numpy=True)]


if __name__ == "__main__":
    run_script(label, "setfit_script")
