"""Randomised principal component analysis (PCA), of a view's features or of the time steps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from randomnet._typing import Float32Array, Float64Array
from randomnet.compute.blocks import (
    allocate_aligned,
    from_blocks,
    project_blocks,
    round_up,
    to_blocks,
    to_weight_tiles,
)
from randomnet.compute.jit import kernel, reduction, subkernel
from randomnet.compute.simd import (
    LANES,
    REGISTER_TILE_ROWS,
    broadcast_vector,
    load,
    simd_sqrt,
    store,
)

# The components of each view of the pattern similarity, and the landmarks that they are fitted on.
N_VIEW_COMPONENTS = 24
PCA_SAMPLE_SIZE = 256
# The components of the similarities that compare series step by step.
N_STEP_COMPONENTS = 16
# A step component that is no stronger than white noise retains this fraction of its variance.
MIN_RETAINED_VARIANCE = 0.05

_N_OVERSAMPLES = 8
_N_POWER_ITERATIONS = 2


@dataclass(frozen=True)
class Components:
    """The affine map ``features @ matrix + offsets``."""

    matrix: Float32Array  # (n_features, n_components)
    offsets: Float32Array  # (n_components,)

    @cached_property
    def _packed_matrix(self) -> Float32Array:
        return to_weight_tiles(self.matrix, self.offsets)

    @property
    def width(self) -> int:
        """The number of output columns: the components, zero-padded to whole register tiles."""
        return round_up(len(self.offsets), REGISTER_TILE_ROWS)

    def project_blocks(self, features: Float32Array) -> Float32Array:
        """Map blocks of features to blocks of scores."""
        return project_blocks(features, self._packed_matrix)

    def transform(self, features: Float32Array, weight: float, floor: float = 1e-6) -> Float32Array:
        """Project blocks, and multiply each series by ``sqrt(weight / (squared norm + floor))``."""
        scores = project_blocks(features, self._packed_matrix)
        _normalise_scores(scores, float(weight), float(floor))
        return scores


@dataclass(frozen=True)
class StepComponents:
    """Components of the time steps, with the ``weight`` and ``floor`` of their normalisation."""

    components: Components
    floor: float
    weight: float

    @property
    def width(self) -> int:
        return self.components.width

    def transform(self, series: Float32Array) -> Float32Array:
        """Map (n_series, n_channels, n_steps) to scores of shape (n_series, width)."""
        blocks = to_blocks(series.reshape(len(series), -1))
        return from_blocks(self.components.transform(blocks, self.weight, self.floor), len(series))


def fit_components(
    features: Float32Array, n_series: int, standardise: bool, rng: np.random.Generator
) -> Components:
    """Fit a half-whitened randomised PCA to one view's features.

    Each component is divided by the square root of its standard deviation. The strongest direction
    then does not dominate, and unlike with full whitening, noise stays weaker than signal.

    Parameters
    ----------
    features : ndarray of shape (n_blocks, n_features, LANES)
    n_series : int
        The number of series in the blocks. At most ``PCA_SAMPLE_SIZE`` are used.
    standardise : bool
        Whether to scale each feature to unit variance first.
    rng : Generator

    Returns
    -------
    Components
        With at most ``N_VIEW_COMPONENTS`` components.
    """
    if len(features) > (max_blocks := PCA_SAMPLE_SIZE // LANES):
        # The last block holds the far landmarks, and is always in the sample.
        features = features[np.arange(1, max_blocks + 1) * len(features) // max_blocks - 1]
        n_series = max_blocks * LANES - (-n_series % LANES)
    n_features = features.shape[1]
    centred, (means, gains) = (
        allocate_aligned(n_features, len(features) * LANES),
        allocate_aligned(2, n_features),
    )
    _centre_features(features, n_series, standardise, centred, means, gains)
    centred = centred[:, :n_series]

    # A few linear combinations of the series preserve the leading components and their variances.
    rank = min(N_VIEW_COMPONENTS, *centred.shape)
    basis = (rng.random((rank, n_series), np.float32) - np.float32(0.5)) @ centred.T @ centred
    _normalise_basis(basis, np.empty(rank, np.float32))
    sketch = centred @ basis.T
    eigenvalues, rotation = _compute_gram_eigenpairs(sketch, rank)
    deviations = np.sqrt(eigenvalues / n_series)
    rotation *= 1 / np.sqrt(eigenvalues * deviations * deviations.sum())
    if len(eigenvalues):
        matrix = sketch @ rotation.astype(np.float32)
    else:
        matrix = np.zeros((n_features, 1), np.float32)
    matrix *= gains[:, None]
    return Components(matrix, -means @ matrix)


def fit_step_components(
    series: Float32Array, softness: float, rng: np.random.Generator
) -> StepComponents:
    """Fit a PCA with a feature for each time step, and shrink the components at the noise level.

    Parameters
    ----------
    series : ndarray of shape (n_series, n_channels, n_steps)
    softness : float
        At 0, scores keep only a series' direction from the mean. Large values keep its distance.
    rng : Generator

    Returns
    -------
    StepComponents
        With at most ``N_STEP_COMPONENTS`` components.
    """
    rows = series.reshape(len(series), -1)
    n_series, n_features = rows.shape
    mean = rows.mean(axis=0)
    rows = rows - mean
    # Half-standardise the steps, so that a few with high variance do not dominate.
    deviations = np.sqrt(np.einsum("ij,ij->j", rows, rows) / n_series)
    gains = (deviations + 0.1 * deviations.mean() + np.float32(1e-6)) ** -0.5
    rows *= gains
    axes, eigenvalues = compute_principal_axes(rows, N_STEP_COMPONENTS, rng)

    rank = len(eigenvalues)
    shrinkage = np.ones(rank)
    degrees_of_freedom = (n_series - 1 - rank) * (n_features - rank)
    if min(n_series, n_features) >= 1.5 * rank and degrees_of_freedom > 0:
        # The Marchenko-Pastur edge, for white noise with the variance of the residuals.
        noise_variance = max(float(np.vdot(rows, rows)) - eigenvalues.sum(), 0) / degrees_of_freedom
        edge = noise_variance * (n_series**0.5 + n_features**0.5) ** 2
        shrinkage = np.sqrt(np.maximum(1 - edge / eigenvalues, MIN_RETAINED_VARIANCE))
    axes[:, :rank] *= shrinkage / (np.sqrt(eigenvalues @ shrinkage**2 / n_series) + 1e-3)
    matrix = gains[:, None] * axes
    return StepComponents(Components(matrix, -mean @ matrix), softness + 1e-3, 1 + softness)


def compute_principal_axes(
    rows: Float32Array, n_components: int, rng: np.random.Generator
) -> tuple[Float32Array, Float64Array]:
    """Compute the leading principal axes by randomised SVD with power iterations.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_features)
        Centred data.
    n_components : int
        The maximum rank of the result.
    rng : Generator

    Returns
    -------
    axes : ndarray of shape (n_features, max(rank, 1))
    squared_singular_values : ndarray of shape (rank,)
    """
    n_features, basis_size = rows.shape[1], n_components + _N_OVERSAMPLES
    if n_features <= 2 * basis_size:
        basis = np.eye(n_features, dtype=np.float32)
    else:
        # Weak factors are just above the noise, and need several iterations to separate from it.
        basis = (rng.random((basis_size, len(rows)), np.float32) - np.float32(0.5)) @ rows
        squared_norms = np.empty(basis_size, np.float32)
        for _ in range(_N_POWER_ITERATIONS):
            _normalise_basis(basis, squared_norms)
            basis = (basis @ rows.T) @ rows
        _normalise_basis(basis, squared_norms)
    eigenvalues, rotation = _compute_gram_eigenpairs(rows @ basis.T, n_components)
    axes = np.zeros((n_features, max(1, len(eigenvalues))), np.float32)
    axes[:, : len(eigenvalues)] = basis.T @ rotation.astype(np.float32)
    return axes, eigenvalues


def project_on_sketch(
    rows: Float32Array, gains: Float32Array, sketch: Float32Array
) -> Float32Array:
    """Project ``rows * gains`` on an orthonormal basis of its product with ``sketch``."""
    basis = (sketch.T @ rows) * gains
    _normalise_basis(basis, np.empty(len(basis), np.float32))
    return rows @ (basis * gains).T


def _compute_gram_eigenpairs(
    matrix: Float32Array, max_rank: int
) -> tuple[Float64Array, Float64Array]:
    """Return the eigenpairs of ``matrix.T @ matrix`` above rounding error, largest first."""
    matrix64 = matrix.astype(np.float64)
    values, vectors = np.linalg.eigh(matrix64.T @ matrix64)
    tolerance = max(values[-1] * 1e-10, 1e-30)
    rank = min(max_rank, len(values) - values.searchsorted(tolerance, "right"))
    return values[::-1][:rank], vectors[:, ::-1][:, :rank]


@kernel
def _normalise_scores(scores: Float32Array, weight: float, floor: float) -> None:
    block_size = scores.shape[1] * LANES
    for start in range(0, len(scores) * block_size, block_size):
        squared_norm = broadcast_vector(floor)
        for offset in range(start, start + block_size, LANES):
            squared_norm += load(scores, offset) * load(scores, offset)
        gain = simd_sqrt(weight / squared_norm)
        for offset in range(start, start + block_size, LANES):
            store(scores, offset, load(scores, offset) * gain)


@kernel
def _centre_features(
    blocks: Float32Array, n_series: int, standardise: bool, centred: Float32Array,
    means: Float32Array, gains: Float32Array,
) -> None:  # fmt: skip
    """Transpose ``blocks`` into ``centred``, which has a row for each feature."""
    for feature in range(len(centred)):
        for block in range(len(blocks)):
            vector = load(blocks, (block * len(centred) + feature) * LANES)
            store(centred, feature * centred.shape[1] + block * LANES, vector)
        row = centred[feature, :n_series]
        mean = _sum_row(row) / np.float32(n_series)
        for series in range(n_series):
            row[series] -= mean
        means[feature], gains[feature] = mean, 1
        if standardise:
            deviation = np.sqrt(_compute_dot(row, row) / n_series)
            gains[feature] = 1 / deviation if deviation > 1e-4 * abs(mean) + 1e-6 else 0
            _scale_row(row, gains[feature])


@kernel
def _normalise_basis(rows: Float32Array, squared_norms: Float32Array) -> None:
    """Orthonormalise in place, by modified Gram-Schmidt with pivoting. Dependent rows become 0."""
    for row in range(len(rows)):
        squared_norms[row] = _compute_dot(rows[row], rows[row])
    for rank in range(len(rows)):
        pivot = rank
        for row in range(rank, len(rows)):
            pivot = row if squared_norms[row] > squared_norms[pivot] else pivot
        axis, pivot_row = rows[rank], rows[pivot]
        squared_norms[rank], squared_norms[pivot] = squared_norms[pivot], squared_norms[rank]
        for index in range(len(axis) * (pivot > rank)):
            axis[index], pivot_row[index] = pivot_row[index], axis[index]
        squared_norms[rank] *= squared_norms[rank] > 1e-10 * squared_norms[0] + 1e-30
        _scale_row(axis, np.float32(squared_norms[rank] ** -0.5 if squared_norms[rank] else 0))
        for row in range(rank + 1, len(rows)):
            squared_norms[row] = _subtract_multiple(rows[row], axis, _compute_dot(rows[row], axis))


@reduction
def _subtract_multiple(row: Float32Array, axis: Float32Array, factor: np.float32) -> np.float32:
    """Subtract ``factor * axis`` from ``row``, and return its new squared norm."""
    total = np.float32(0)
    for index in range(len(row)):
        row[index] -= factor * axis[index]
        total += row[index] * row[index]
    return total


@subkernel
def _scale_row(row: Float32Array, factor: np.float32) -> None:
    for index in range(len(row)):
        row[index] *= factor


@reduction
def _sum_row(row: Float32Array) -> np.float32:
    total = np.float32(0)
    for index in range(len(row)):
        total += row[index]
    return total


@reduction
def _compute_dot(left: Float32Array, right: Float32Array) -> np.float32:
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return total
