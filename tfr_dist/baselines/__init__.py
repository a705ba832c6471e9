"""Methods to compare TFR with."""

from tfr_dist.baselines.unadapted import NoAdaptation

__all__ = ["NoAdaptation"]
