"""The kernels behind the scorer's inputs, against plain NumPy and scikit-learn."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from randomnet.regimes.decoding import compute_centre_costs, decode_labels
from randomnet.regimes.discriminant import _multiply_banded, mask_interior_windows
from randomnet.regimes.indices import _sum_residual_products, compute_pair_indices
from randomnet.regimes.labels import compute_adjusted_rand_indices
from tests.regimes.synthetic import make_noise

LABELS = np.repeat([0, 1, 2, 0], 500)
RUN_INDICES = np.zeros(len(LABELS), np.int64)


def compute_indices_of_levels(levels):
    centres = np.array([[levels[label == LABELS].mean()] for label in range(3)])
    costs = compute_centre_costs(levels[:, None], centres)
    return compute_pair_indices(costs, LABELS, mask_interior_windows(LABELS), RUN_INDICES)


def test_adjusted_rand_indices_match_scikit_learn():
    rng = np.random.default_rng(0)
    first, second = rng.integers(3, size=(2, 30)), rng.integers(5, size=(3, 30))
    expected = [[adjusted_rand_score(row, other) for other in second] for row in first]
    assert_allclose(compute_adjusted_rand_indices(first, second), expected)


def test_banded_product_matches_dense_product():
    bands, rows = make_noise((6, 3)).astype("f4"), make_noise((6, 2), 1).astype("f4")
    matrix = np.diag(bands[1:, 0], -1) + np.diag(bands[:, 1]) + np.diag(bands[:-1, 2], 1)
    assert_allclose(_multiply_banded(bands, rows), matrix @ rows, atol=1e-6)


def test_interior_mask_keeps_all_windows_of_a_short_regime():
    labels = np.repeat([0, 1, 0], [5, 3, 5])
    assert np.flatnonzero(~mask_interior_windows(labels)).tolist() == [3, 4, 8, 9]


def test_residual_products_match_numpy():
    points, means, sums = make_noise((2000, 2)), make_noise((3, 2), 1), np.zeros((2, 2))
    is_interior = mask_interior_windows(LABELS)
    _sum_residual_products(points, means, LABELS, is_interior, RUN_INDICES, sums)
    residuals = (points - means[LABELS]) * is_interior[:, None]
    assert_allclose(sums, [(residuals**2).sum(0), (residuals[5:] * residuals[:-5]).sum(0)])


def test_pair_indices_measure_planted_steps():
    indices = compute_indices_of_levels(np.array([0, 8, 40])[LABELS] + make_noise(2000))
    assert_allclose(np.exp(indices.min_separation), 8, rtol=0.05)
    assert_allclose(np.exp(indices.mean_separation), (8 * 32 * 40) ** (1 / 3), rtol=0.1)
    assert_allclose([indices.min_abruptness, indices.mean_abruptness], 1, atol=0.2)
    assert abs(indices.max_drift) < 0.1


def test_pair_indices_measure_planted_drift():
    indices = compute_indices_of_levels(np.sin(np.arange(2000) / 320) + 0.001 * make_noise(2000))
    assert abs(indices.mean_abruptness) < 0.1
    assert indices.mean_drift > 0.95


def test_max_cost_prevents_a_switch_at_a_spike():
    costs = np.tile([0.0, 1], (20, 1))
    costs[10] = 1000, 0
    assert decode_labels(costs, RUN_INDICES[:20], 2).sum() == 1
    assert decode_labels(costs, RUN_INDICES[:20], 2, max_cost=3).sum() == 0
