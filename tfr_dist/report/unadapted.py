"""The yardstick: no adaptation, on the features that the fit used."""

from tfr_dist.arrays import Array
from tfr_dist.baselines.unadapted import class_scores, source_svm
from tfr_dist.blocks.features import Features


def unadapted_labels(features: Features, labels: Array) -> Array:
    """For each target row, the position of its class."""
    features.workspace.progress.begin("Comparing with no adaptation")
    return class_scores(source_svm(features, labels), features, features.layout.target_shards).argmax(axis=1)
