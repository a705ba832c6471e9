"""scikit-learn's checks of an estimator, for TFR given a target."""

import inspect

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from tfr_dist import TFR
from tfr_dist.kernels import Gaussian, Linear

EXPECTED_FAILURES = {
    "check_supervised_y_2d": "a column of labels is accepted without a DataConversionWarning",
    "check_n_features_in_after_fitting": "another width is refused, but not in scikit-learn's words",
    "check_complex_data": "complex numbers are refused, but not in scikit-learn's words",
    "check_estimators_empty_data_messages": "zero features are refused, but not in scikit-learn's words",
    "check_fit2d_predict1d": "a flat array is refused, but not in scikit-learn's words",
    "check_requires_y_none": "a missing y is refused, but not in scikit-learn's words",
}
STRICT = (
    {"xfail_strict": True} if "xfail_strict" in inspect.signature(parametrize_with_checks).parameters else {}
)


class TFRWithTarget(TFR):
    """The checks know of no target, so the source stands in for one."""

    def fit(self, X, y=None):
        # Several checks set n_components on any estimator that has it. The default embedding refuses that.
        given, self.n_components = self.n_components, None
        try:
            return super().fit(X, y, X)
        finally:
            self.n_components = given

    def fit_transform(self, X, y=None):
        return self.fit(X, y).transform(X)


@pytest.mark.slow
@parametrize_with_checks(
    [TFRWithTarget([Linear(), Gaussian(1)])], expected_failed_checks=lambda _: EXPECTED_FAILURES, **STRICT
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
