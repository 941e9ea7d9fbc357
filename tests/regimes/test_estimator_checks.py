"""scikit-learn's estimator checks, for which a row is a time step."""

import numpy as np
from sklearn.utils import estimator_checks

from randomnet import Regimes

# These checks fit on fewer steps than a recording needs.
TOO_SHORT = [
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_estimators_dtypes",
    "check_estimators_fit_returns_self",
    "check_estimators_overwrite_params",
    "check_f_contiguous_array_estimator",
    "check_fit2d_1feature",
    "check_fit2d_1sample",
    "check_readonly_memmap_input",
]
# These need a label that is independent of the other rows, or a fixed orientation of the array.
INAPPLICABLE = [
    "check_fit2d_predict1d",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_n_features_in_after_fitting",
]


class TiledRegimes(Regimes):
    """Repeats the rows, so that the arrays of the checks are long enough."""

    def fit(self, X, y=None):
        return super().fit(np.tile(X, (30, 1)))

    def predict(self, X):
        return super().predict(np.tile(X, (30, 1)))[: len(X)]


def test_scikit_learn_checks():
    results = estimator_checks.check_estimator(Regimes(), on_fail=None, on_skip=None)
    failures = {
        item["check_name"]: item["exception"] for item in results if item["status"] == "failed"
    }
    assert set(failures) == {*TOO_SHORT, *INAPPLICABLE}
    for name in failures:
        assert "too short" in str(failures[name])
    for name in TOO_SHORT:
        getattr(estimator_checks, name)("Regimes", TiledRegimes())
