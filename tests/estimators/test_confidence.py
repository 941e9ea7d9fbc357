"""The calibration of confidences and probabilities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix

from randomnet import LSTMClusterer, RandomNet
from tests.shapes import make_clusters


@pytest.fixture(scope="module", params=[RandomNet(3), LSTMClusterer(3, max_steps=60)], ids=repr)
def model(request):
    return request.param.fit(make_clusters([60, 60, 60], length=96)[0])


def test_confidence_decreases_with_missing_values(model):
    series, means = make_clusters([20, 20, 20], length=96, seed=1)[0], []
    for stride in (1, 4, 16):
        sparse = np.where(np.arange(96) % stride, np.nan, series)
        means.append(model.assign(sparse).confidence.mean())
    assert means[0] > 0.9 and means[0] > means[1] > means[2] and means[2] < 0.65


def test_confidence_is_low_for_outliers(model):
    series = make_clusters([5, 5, 5], length=96, seed=1)[0]
    for outliers in (series * 100, series * 0, series + 50):
        assert model.assign(outliers).confidence.max() < 0.7


def test_largest_probability_equals_confidence(model):
    series = make_clusters([20, 20, 20, 20], length=96, noise=0.5, seed=1)[0]
    series[::3, 10:] = np.nan
    assignment, probabilities = model.assign(series), model.predict_proba(series)
    assert_array_equal(probabilities.argmax(axis=1), assignment.cluster)
    assert_allclose(probabilities.max(axis=1), assignment.confidence, rtol=1e-6)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.min() >= 0


def test_confidence_is_1_with_a_single_cluster():
    series = make_clusters([30])[0]
    assert_array_equal(RandomNet(1).fit(series).assign(series * 100).confidence, 1)


def measure_refit_agreement(sizes, noise, k):
    series, queries = (make_clusters(sizes, noise=noise, seed=seed)[0] for seed in (0, 1))
    assignment = RandomNet(k).fit(series).assign(queries)
    rng, agreements = np.random.default_rng(0), []
    for seed in range(1, 9):
        rows = np.unique(rng.integers(len(series), size=len(series)))
        labels = RandomNet(k, random_state=seed).fit(series[rows]).predict(queries)
        confusion = confusion_matrix(labels, assignment.cluster)
        _, label_map = linear_sum_assignment(confusion, maximize=True)
        agreements.append(label_map[labels] == assignment.cluster)
    return assignment.confidence, np.mean(agreements, axis=0)


def test_confidence_matches_the_agreement_rate_of_bootstrap_refits():
    cases = [([80, 80], 2.2, 2), ([80, 80], 1, 3), ([40] * 4, 2, 4), ([25] * 6, 1.5, 6)]
    cases += [([160], 1, 3), ([50] * 3, 2.5, 5)]
    confidence, agreement = np.hstack([measure_refit_agreement(*case) for case in cases])
    terciles = np.array_split(np.argsort(confidence), 3)
    assert agreement[terciles[0]].mean() < agreement[terciles[2]].mean() - 0.2
    for rows in terciles:
        assert confidence[rows].mean() == pytest.approx(agreement[rows].mean(), abs=0.1)


@pytest.mark.parametrize("varied_property", ["level", "scale"])
def test_confidence_is_low_near_the_boundaries_on_a_continuum(varied_property):
    def make_series(magnitudes, seed):
        shape = make_clusters([len(magnitudes)], noise=0.1, seed=seed)[0]
        column = magnitudes[:, None]
        return shape + column if varied_property == "level" else shape * column

    model = RandomNet(3).fit(make_series(np.random.default_rng(0).uniform(1, 4, 400), 0))
    magnitudes = np.linspace(1, 4, 1200)
    assignment = model.assign(make_series(magnitudes, 1))
    ranges = sorted(
        (magnitudes[assignment.cluster == cluster] for cluster in range(3)), key=np.median
    )
    boundaries = magnitudes[np.cumsum([len(members) for members in ranges[:2]])]
    distances = abs(magnitudes[:, None] - boundaries).min(axis=1)
    assert assignment.confidence[distances < 0.04].mean() < 0.7
    assert assignment.confidence[distances > 0.35].mean() > 0.9
