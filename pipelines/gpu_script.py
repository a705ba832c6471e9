"""The encoder script as one would write it for a GPU: in half precision, and in large batches."""

from collections.abc import Sequence

import numpy as np

from pipelines.encoder_script import MODEL, PROMPT, TOKENS, classify
from pipelines.plain import run_script

BATCH_DOCUMENTS = 512


def label(source: Sequence[str], labels: np.ndarray, target: Sequence[str]) -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(MODEL).half()  # the library takes the first card
    encoder.max_seq_length = TOKENS
    vectors = encoder.encode([*source, *target], prompt=PROMPT, batch_size=BATCH_DOCUMENTS)
    return classify(vectors.astype(np.float32), labels)


if __name__ == "__main__":
    run_script(label, "gpu_script")
