"""Methods to compare TFR with. All take `views`, `store`, `block_rows` and `random_state` as it does."""

from tfr_dist.baselines.metric_learning import CDML, IGML
from tfr_dist.baselines.source_mkl import SourceMKL
from tfr_dist.baselines.subspaces import SubspaceAlignment, TrFLDA
from tfr_dist.baselines.tca import JDA, SSTCA, TCA
from tfr_dist.estimators.base import NoAdaptation

__all__ = ["CDML", "IGML", "JDA", "SSTCA", "TCA", "NoAdaptation", "SourceMKL", "SubspaceAlignment", "TrFLDA"]
