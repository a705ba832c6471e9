"""Methods to compare TFR with."""

from tfr_dist.baselines.source_mkl import SourceMKL
from tfr_dist.baselines.unadapted import NoAdaptation

__all__ = ["NoAdaptation", "SourceMKL"]
