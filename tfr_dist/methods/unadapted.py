"""No adaptation: a linear SVM trained on the source alone."""

import os
from collections.abc import Mapping

import numpy as np

from tfr_dist.kernels.features import Features
from tfr_dist.methods.base import DomainAdapter
from tfr_dist.methods.dataset import Dataset
from tfr_dist.methods.heads import LargestScore
from tfr_dist.methods.linear_svm import class_scores, svm_bytes, train_svm
from tfr_dist.methods.plan import Plan, plan_on_driver
from tfr_dist.methods.result import Learned
from tfr_dist.runtime.workspace import Resources
from tfr_dist.settings import require_positive
from tfr_dist.views.base import View


class NoAdaptation(DomainAdapter):
    """A linear SVM on the source. The target adds only to the vocabulary and the term weights.

    Checked target rows, if there are any, then correct it. A source of over 50,000 rows is sampled.
    The probabilities are a softmax of the margins, and are not calibrated.

    Parameters
    ----------
    C : float, default=1.0
        The SVM's penalty on errors.
    views, store, block_rows, random_state
        As for `TFR`.

    Attributes
    ----------
    classes_, transduction_, target_proba_, target_shares_, to_check_, unadapted_, warnings_
        As for `TFR`, and so are `n_features_in_` and `n_empty_`.

    See Also
    --------
    tfr_dist.TFR : Keeps one of these as `unadapted_`.
    SourceMKL : No adaptation either, but with learned kernels.

    Examples
    --------
    >>> from tfr_dist.baselines import NoAdaptation
    >>> source, labels = [[1, 5], [0, 6], [1, 7], [5, 1], [6, 0], [7, 1]], list("aaabbb")
    >>> target = [[1, 6], [2, 7], [6, 1], [7, 2]]
    >>> NoAdaptation().fit(source, labels, target).transduction_.tolist()
    ['a', 'a', 'b', 'b']
    """

    _rules = DomainAdapter._rules | {"C": require_positive}

    def __init__(
        self,
        *,
        C: float = 1.0,
        views: Mapping[str, View] | None = None,
        store: "str | os.PathLike[str] | None" = None,
        block_rows: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(views, store, block_rows, random_state)
        self.C = C

    def _method_name(self) -> str:
        return "none"

    def _takes_checked(self) -> bool:
        return True

    def _plan(self, data: Dataset, resources: Resources) -> Plan:
        size = data.size()
        plan = plan_on_driver(size, resources, self.block_rows, "linear", svm_bytes(size))
        return plan.check(resources, "Use a smaller `max_features`, or fit on a sample of the rows.")

    def _learn(self, features: Features, data: Dataset, plan: Plan) -> Learned:
        features.workspace.progress.begin("Training on the source")
        svm = train_svm(features, data, self.C, plan.driver_memory)
        return Learned(
            svm,
            LargestScore(np.zeros(len(data.classes)), 1.0, is_calibrated=False),
            class_scores(svm, features),
        )
