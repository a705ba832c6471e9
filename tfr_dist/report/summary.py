"""The content of summary.json."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from tfr_dist.arrays import UNKNOWN, Array
from tfr_dist.estimator.adapter import DomainAdapter, Outcome
from tfr_dist.inputs.domains import TrainingData
from tfr_dist.report.scores import score

Summary = dict[str, Any]


def summarise(
    model: DomainAdapter, data: TrainingData, outcome: Outcome, unadapted: Array, target_labels: Array | None
) -> Summary:
    """`target_labels` are the file's own, None on a row without one. They serve only for the score."""
    names = [str(name) for name in data.classes]
    predicted = outcome.target_probabilities.argmax(axis=1)
    summary: Summary = {
        "rows": {
            "source": len(data.source),
            "target": len(data.target),
            "source_without_label": data.n_unlabelled,
            "checked": int((data.checked != UNKNOWN).sum()),
            "empty": model.n_empty_,
        },
        "features": model.n_features_in_,
        "classes": names,
        "source_shares": _shares(names, data.labels),
        "target_shares": dict(zip(names, model.target_shares_.tolist(), strict=True)),
        "unadapted_shares": _shares(names, unadapted),
        "agreement": float(np.mean(predicted == unadapted)),
        "kernel_weights": _kernel_shares(model),
        "duality_gap": _largest_gap(model),
        "homophily": getattr(model, "homophily_", {}),
        "graph_weights": getattr(model, "graph_weights_", {}),
        "graph_recall": getattr(model, "graph_recall_", {}),
        "history": getattr(model, "history_", []),
        "warnings": list(model.warnings_),
    }
    if target_labels is not None and (scored := ~pd.isna(target_labels) & (data.checked == UNKNOWN)).any():
        truth = pd.Index(names).get_indexer(target_labels[scored])
        if (foreign := int((truth < 0).sum())) > 0:
            summary["warnings"].append(
                f"Target rows whose label is no class of the source, such as "
                f"{target_labels[scored][truth < 0][0]!r}: {foreign:,}. They count as wrong in the accuracy."
            )
        summary["scores"] = {
            "rows": int(scored.sum()),
            "adapted": score(names, truth, predicted[scored]),
            "unadapted": score(names, truth, unadapted[scored]),
        }
    return summary


def summarise_mkl(model: Any, data: TrainingData, outcome: Outcome) -> Summary:
    predicted = model.predictor_.readout.scores(outcome.embedding).argmax(axis=1)
    return {
        "rows": {"source": len(data.source), "source_without_label": data.n_unlabelled},
        "classes": [str(name) for name in data.classes],
        "kernel_weights": _kernel_shares(model),
        "dual_objective": float(np.sum(model.dual_objective_)),
        "duality_gap": _largest_gap(model),
        "solver": model.solver_,
        "iterations": model.n_iter_,
        "support_rows": len(model.support_),
        "training_accuracy": float(np.mean(predicted == data.labels)),
        "warnings": list(model.warnings_),
    }


def _kernel_shares(model: Any) -> dict[str, float]:
    """By name, adding up to 1. Where each class has its own weights, they are summed."""
    if not hasattr(model, "kernel_weights_"):
        return {}
    weights, shares = np.atleast_2d(model.kernel_weights_).sum(axis=0), Counter[str]()
    for kernel, share in zip(model.kernels_, (weights / (weights.sum() or 1)).tolist(), strict=True):
        shares[kernel.name] += share
    return dict(shares)


def _largest_gap(model: Any) -> float | None:
    gap = getattr(model, "duality_gap_", None)
    return None if gap is None else float(np.max(gap))


def _shares(names: list[str], labels: Array) -> dict[str, float]:
    return dict(zip(names, (np.bincount(labels, minlength=len(names)) / len(labels)).tolist(), strict=True))
