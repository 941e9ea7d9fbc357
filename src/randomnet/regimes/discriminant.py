"""Linear discriminants between regimes, evaluated by leave-block-out cross-validation.

Overlapping windows are correlated, so any labelling can be fitted. Each window is therefore
predicted only from windows that do not overlap it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from randomnet._typing import BoolArray, Float32Array, Float64Array, Int64Array
from randomnet.compute.jit import kernel
from randomnet.regimes import tuning
from randomnet.regimes.decoding import compute_centre_costs
from randomnet.regimes.labels import compute_class_means, compute_rolling_sums
from randomnet.regimes.window_features import WindowFeatures, compute_whitening_matrix

# Beyond this many independent windows, the ridge decays as 1 / sqrt(n_windows).
_RIDGE_DECAY_WINDOWS = 50
_WITHIN_CLASS_RIDGE = 0.02


@dataclass(frozen=True)
class Discriminant:
    """``features @ matrix + offsets`` is each regime's squared distance, up to a common term."""

    matrix: Float64Array
    offsets: Float64Array

    def compute_costs(self, features: Float32Array) -> Float64Array:
        return np.asarray(features @ self.matrix + self.offsets)


class CrossValidation(NamedTuple):
    """Held-out predictions of the one-hot labels, whitened by their within-regime covariance."""

    costs: Float64Array  # (n_windows, n_regimes), as in ``compute_centre_costs``.
    whitening: Float64Array
    is_above_chance: BoolArray  # For each pair of regimes.


class LabelRegression:
    """Ridge regression of one-hot labels on the windows, factorised once for all labellings."""

    def __init__(self, windows: WindowFeatures) -> None:
        points, n_windows = windows.points, len(windows.points)
        decay = min(1, _RIDGE_DECAY_WINDOWS * tuning.HOPS_PER_WINDOW / n_windows) ** 0.5
        self._windows = windows
        ridge = tuning.REGRESSION_RIDGE * decay
        self._whitening = compute_whitening_matrix(points.T @ points, ridge)
        intercept = np.full(n_windows, n_windows**-0.5)
        self._basis = np.c_[points @ self._whitening, intercept].astype(np.float32)
        # Leaving out a block b turns its residuals r into (I - H_bb)^-1 r, for the hat matrix H.
        blocks = _make_sliding_view(self._basis, tuning.HOLDOUT_RADIUS)
        identity = np.eye(blocks.shape[2]) * (1 + 1e-5)
        shape = (n_windows, len(identity), 1)
        centre_column = np.broadcast_to(identity[:, [tuning.HOLDOUT_RADIUS]], shape)
        weights = np.linalg.solve(identity - blocks.transpose(0, 2, 1) @ blocks, centre_column)
        self._residual_weights = np.ascontiguousarray(weights[..., 0], np.float32)

    def predict_held_out(self, labels: Int64Array) -> CrossValidation:
        """Predict each window's label without the windows within ``HOLDOUT_RADIUS`` hops."""
        one_hot = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        residuals = one_hot - self._basis @ (self._basis.T @ one_hot)
        predicted = one_hot - _multiply_banded(self._residual_weights, residuals)
        is_interior = mask_interior_windows(labels)
        means = compute_class_means(predicted[is_interior], labels[is_interior])[0]
        centred = (predicted - means[labels])[is_interior]
        covariance = centred.T @ centred / len(centred) + 1e-4 * np.eye(len(means))
        whitening = compute_whitening_matrix(covariance, _WITHIN_CLASS_RIDGE)
        margins = np.diag(means)[:, None] - means
        costs = compute_centre_costs(predicted @ whitening, means @ whitening)
        return CrossValidation(costs, whitening, margins + margins.T > 0)

    def fit_discriminant(self, labels: Int64Array) -> Discriminant:
        """Fit a nearest-centroid rule to the whitened predictions, as a map of raw features."""
        windows, held_out = self._windows, self.predict_held_out(labels)
        one_hot, is_interior = np.eye(labels.max() + 1)[labels], mask_interior_windows(labels)
        weights = self._whitening @ (self._basis[:, :-1].T @ one_hot) @ held_out.whitening
        centres = compute_class_means(windows.points[is_interior] @ weights, labels[is_interior])[0]
        matrix = -2 * windows.gains[:, None] * (weights @ centres.T)
        return Discriminant(matrix, (centres**2).sum(axis=1) - windows.mean @ matrix)


class CentroidScorer:
    """Compares each window with regime centroids that exclude its overlapping neighbours.

    It needs fewer windows than ``LabelRegression``, and resolves more levels along one direction.
    """

    def __init__(self, windows: WindowFeatures) -> None:
        whitening = compute_whitening_matrix(windows.noise_covariance, tuning.CENTROID_RIDGE)
        self._points = (windows.points @ whitening).astype(np.float32)
        neighbours = _make_sliding_view(self._points, tuning.INDEPENDENCE_LAG - 1)
        self._neighbour_products = (neighbours.transpose(0, 2, 1) @ self._points[..., None])[..., 0]

    def compute_costs(self, labels: Int64Array) -> Float64Array:
        """Return the negative inner product of each window with each regime's centroid."""
        one_hot = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        sums = self._points @ (self._points.T @ one_hot)
        counts = np.bincount(labels) - compute_rolling_sums(one_hot, tuning.INDEPENDENCE_LAG - 1)
        neighbour_sums = _multiply_banded(self._neighbour_products, one_hot)
        return np.asarray((neighbour_sums - sums) / np.maximum(counts, tuning.HOPS_PER_WINDOW))


def compute_interior_means(points: Float64Array, labels: Int64Array) -> Float64Array:
    """Return each regime's mean over the windows that span no switch."""
    is_interior = mask_interior_windows(labels)
    return compute_class_means(points.compress(is_interior, axis=0), labels[is_interior])[0]


def fit_centroid_discriminant(
    windows: WindowFeatures, gains: Float64Array, labels: Int64Array
) -> Discriminant:
    """Fit a nearest-centroid rule to ``windows.statistics * gains``, as a map of raw features."""
    centres = compute_interior_means(windows.statistics * gains, labels)
    matrix = np.zeros((len(windows.mean), len(centres)))
    matrix[-len(gains) :] = -2 * (centres * gains / windows.deviations).T
    return Discriminant(matrix, (centres**2).sum(axis=1) - windows.mean @ matrix)


def mask_interior_windows(labels: Int64Array) -> BoolArray:
    """Mark the windows that span no switch, and all of a regime that has under two of those."""
    is_interior, counts = np.ones(len(labels), bool), np.zeros(labels.max() + 1, np.int64)
    _mask_switches(labels, tuning.HOPS_PER_WINDOW // 2, counts, is_interior)
    return is_interior


@kernel
def _mask_switches(
    labels: Int64Array, radius: int, counts: Int64Array, is_interior: BoolArray
) -> None:
    for row in range(1, len(labels)):
        if labels[row] != labels[row - 1]:
            for neighbour in range(max(row - radius, 0), min(row + radius, len(labels))):
                is_interior[neighbour] = False
    for row in range(len(labels)):
        counts[labels[row]] += is_interior[row]
    for row in range(len(labels)):
        is_interior[row] |= counts[labels[row]] < 2


def _multiply_banded(bands: Float32Array, rows: Float32Array) -> Float64Array:
    """Multiply by the square matrix whose row ``i`` holds ``bands[i]``, centred on column ``i``."""
    product = np.zeros(rows.shape)
    _accumulate_bands(bands, rows, product)
    return product


@kernel
def _accumulate_bands(bands: Float32Array, rows: Float32Array, product: Float64Array) -> None:
    radius = bands.shape[1] // 2
    for row in range(len(rows)):
        for other in range(max(row - radius, 0), min(row + radius + 1, len(rows))):
            weight = bands[row, other - row + radius]
            for column in range(rows.shape[1]):
                product[row, column] += weight * rows[other, column]


def _make_sliding_view(rows: Float32Array, radius: int) -> Float32Array:
    """Return a zero-padded view of shape (n_rows, n_columns, 2 * radius + 1)."""
    padded = np.zeros((len(rows) + 2 * radius, rows.shape[1]), rows.dtype)
    padded[radius:-radius] = rows
    strides = (*padded.strides, padded.strides[0])
    return np.ndarray((*rows.shape, 2 * radius + 1), padded.dtype, padded, strides=strides)
