"""What TFR and its yardsticks score on one task. Scores are percentages."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import f1_score
from sklearn.svm import LinearSVC

from pipelines.encoder_script import MODEL, TOKENS, classify
from pipelines.tasks import Task
from tfr_dist import TFR, TFRWarning
from tfr_dist.views import Embedding

SURE = 0.95


def score(task: Task, predictions: np.ndarray) -> dict[str, float]:
    """Macro-F1 is over the classes that the target has."""
    labels, own = task.scored(task.target_labels), task.scored(predictions)
    f1 = f1_score(labels, own, labels=np.unique(labels), average="macro")
    return {"accuracy": _percent(np.mean(labels == own)), "macro_f1": _percent(f1)}


def _percent(share: Any) -> float:
    return round(100 * float(share), 3)


def plain_score(task: Task) -> dict[str, float]:
    source, target = task.matrices()
    return score(task, LinearSVC(random_state=0).fit(source, task.source_labels).predict(target))


def encoder_score(task: Task) -> dict[str, float]:
    """The encoder script's library and model, through the cache."""
    view = Embedding(MODEL, backend="sentence-transformers", max_tokens=TOKENS)
    return score(task, classify(view.identity().embed([*task.source, *task.target]), task.source_labels))


def fitted(task: Task, settings: Mapping[str, Any], *, report: bool = False) -> TFR:
    with warnings.catch_warnings(action="ignore", category=TFRWarning):
        return TFR(**settings).fit(task.source, task.source_labels, task.target, report=report)


def tfr_figures(task: Task, settings: Mapping[str, Any], *, unadapted: bool = False) -> dict[str, Any]:
    """All from one fit. The sure rows are those with a confidence of at least `SURE`."""
    model = fitted(task, settings, report=unadapted)
    confidence = task.scored(model.target_proba_.max(axis=1))
    is_right = task.scored(model.transduction_ == task.target_labels)
    others = score(task, model.unadapted_.transduction_) if unadapted else {}
    return {
        **score(task, model.transduction_),
        "confidence": _percent(confidence.mean()),
        "rows": len(is_right),
        "sure": int(np.sum(confidence >= SURE)),
        "sure_and_right": int(is_right[confidence >= SURE].sum()),
        "strong": model.adaptation_ == "strong",
        "warned": any("empty" not in note for note in model.warnings_),
        **{f"unadapted_{name}": value for name, value in others.items()},
    }
