"""What one would write with a sentence encoder and no adaptation: read, embed, logistic regression, write.

It is a yardstick for speed too, so it imports nothing that such a script would not.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from pipelines.plain import run_script

MODEL, PROMPT, TOKENS = "intfloat/e5-small-v2", "query: ", 128


def classify(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The rows of `vectors` are the source's, then the target's. Returns the target's labels."""
    vectors = vectors - vectors.mean(axis=0)
    vectors /= np.sqrt(np.square(vectors).sum(axis=1).mean())
    model = LogisticRegression(C=3, class_weight="balanced", max_iter=1000)
    return model.fit(vectors[: len(labels)], labels).predict(vectors[len(labels) :])


def label(source: Sequence[str], labels: np.ndarray, target: Sequence[str]) -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(MODEL, device="cpu")
    encoder.max_seq_length = TOKENS
    return classify(encoder.encode([*source, *target], prompt=PROMPT, convert_to_numpy=True), labels)


if __name__ == "__main__":
    run_script(label, "encoder_script")
