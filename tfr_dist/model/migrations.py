"""What older model files meant. An encoder's old hash needs its files, so `ModelFiles` computes that."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

# By stored type, the value of a field that an older file lacks, where today's default means something else.
ABSENT_FIELDS: dict[str, dict[str, Any]] = {
    "Words": {"marks": False, "normalise": False},
    "Characters": {"normalise": False},
    "Embedding": {"normalise": False, "excerpts": 0},
}


def migrated_fields(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    return ABSENT_FIELDS.get(kind, {}) | fields


def migrated_attributes(state: Mapping[str, Any]) -> dict[str, Any]:
    fitted = dict(state["fitted"])
    if predictor := fitted.get("predictor_"):
        fitted.setdefault("sources_", [])  # version 1 had one source
        if state["estimator"] == "NoAdaptation":  # before version 3, an SVM was not marked as uncalibrated
            fitted["predictor_"] = replace(predictor, readout=replace(predictor.readout, is_calibrated=False))
    return fitted
