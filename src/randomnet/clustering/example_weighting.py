"""Kernels of the views and the candidate partitions, and their weights given labelled examples.

The classes are modelled by a Gaussian process whose covariance is the weighted sum of the kernels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.clustering.candidates import HEAT_KERNEL_RATE, Embedding
from randomnet.clustering.selection import Candidate

# The variance of an example's label noise, against 1 for the sum of the kernels.
NOISE_VARIANCE = 0.05
# A blend's prior weight is proportional to exp(score / SCORE_TEMPERATURE).
SCORE_TEMPERATURE = 0.2
# The prior weight of the result without examples, against 1 for the views and 1 for the blends.
PARTITION_PRIOR_WEIGHT = 0.5
# The prior weights count as this many observations, against one for each example and class.
PRIOR_SAMPLE_SIZE = 20
# Limits on the work, which do not affect the result below them: the examples that set the weights,
# the landmarks that centre a kernel, and the fixed-point iterations.
_MAX_WEIGHTING_EXAMPLES, _MAX_CENTRING_ROWS, _N_ITERATIONS = 256, 256, 10


class Examples(NamedTuple):
    """The labelled landmarks."""

    indices: Int64Array  # Among the landmarks.
    labels: Int64Array  # Class numbers from 0, one for each name.

    @property
    def n_classes(self) -> int:
        return int(self.labels.max(initial=-1)) + 1

    @property
    def targets(self) -> Float64Array:
        """One-hot rows with zero mean."""
        return np.eye(self.n_classes)[self.labels] - 1 / self.n_classes


class Kernel(NamedTuple):
    """A centred kernel over the landmarks, with a mean variance of 1."""

    points: Float32Array  # (n_landmarks, n_features), centred.
    prior_weight: float
    # Only a Gaussian kernel has these: half of each row's share of the centring, and the scale.
    offsets: Float32Array | None = None
    scale: float = 1

    def compute_block(self, rows: Int64Array, columns: Int64Array) -> Float32Array:
        if self.offsets is None:
            return self.points[rows] @ self.points[columns].T
        block = _compute_gaussian(self.points[rows], self.points[columns])
        block -= self.offsets[rows, None] + self.offsets[columns]
        block *= np.float32(self.scale)
        return block


def build_view_kernels(views: Sequence[Float32Array]) -> list[Kernel]:
    """Build a Gaussian kernel of each view's features. Their prior weights sum to 1."""
    kernels = []
    for features in views:
        # At a mean squared distance of 1, no bandwidth is left to choose.
        points = _standardise_points(features) * np.float32(0.5**0.5)
        references = select_evenly(len(points), _MAX_CENTRING_ROWS)
        means = _compute_gaussian(points, points[references]).mean(axis=1)
        scale = 1 / max(1 - float(means.mean()), 1e-3)
        kernels.append(Kernel(points, 1 / len(views), means - means.mean() / 2, scale))
    return kernels


def build_blend_kernels(
    embeddings: Sequence[Embedding], candidates: Sequence[Candidate]
) -> list[Kernel]:
    """Build a kernel of each blend: its graph's heat kernel plus its candidates' co-association.

    The candidates have one k. The prior weights follow their scores, and sum to 1.
    """
    k, features, scores = candidates[0].k, [], []
    for embedding in embeddings:
        blend_candidates = [
            candidate for candidate in candidates if candidate.blend == embedding.blend
        ]
        one_hot = np.hstack([np.eye(k, dtype=np.float32)[item.labels] for item in blend_candidates])
        spectrum = embedding.eigenvalues
        times = spectrum[: embedding.eigenvectors.shape[1]].clip(spectrum[1]) / (spectrum[k] + 1e-6)
        diffused = embedding.eigenvectors * np.exp(-HEAT_KERNEL_RATE * times).astype(np.float32)
        diffused /= np.linalg.norm(diffused, axis=1, keepdims=True) + np.float32(1e-9)
        parts = [_standardise_points(diffused), _standardise_points(one_hot)]
        features.append(_standardise_points(np.hstack(parts)))
        scores.append(max(candidate.score for candidate in blend_candidates))
    weights = np.exp((np.array(scores) - max(scores)) / SCORE_TEMPERATURE)
    return list(map(Kernel, features, (weights / weights.sum()).tolist(), strict=True))


def build_partition_kernel(labels: Int64Array) -> Kernel:
    """Build the co-association kernel of the result without examples."""
    one_hot = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    return Kernel(_standardise_points(one_hot), PARTITION_PRIOR_WEIGHT)


def fit_kernel_weights(kernels: Sequence[Kernel], examples: Examples) -> Float64Array:
    """Maximise the examples' marginal likelihood under a gamma prior, by multiplicative updates.

    Parameters
    ----------
    kernels : sequence of Kernel
    examples : Examples

    Returns
    -------
    array of shape (n_kernels,)
        It sums to 1. With fewer than two classes it is the prior.
    """
    weights = prior = _normalise_weights(np.array([kernel.prior_weight for kernel in kernels]))
    if examples.n_classes < 2:
        return prior
    subset = select_evenly(len(examples.indices), _MAX_WEIGHTING_EXAMPLES)
    rows, targets = examples.indices[subset], examples.targets[subset]
    targets *= np.sqrt((examples.n_classes - 1) / (targets**2).sum(axis=1).mean())
    blocks = np.array([kernel.compute_block(rows, rows).ravel() for kernel in kernels], float)
    for _ in range(_N_ITERATIONS):
        precision = np.linalg.inv(add_noise(1 + (weights @ blocks).reshape(len(rows), -1)))
        coefficients = precision @ targets
        # The two terms of the gradient: each kernel's fit to the labels, and its complexity.
        fits = np.maximum(blocks @ (coefficients @ coefficients.T).ravel(), 0)
        costs = np.maximum((examples.n_classes - 1) * blocks @ precision.ravel(), 0)
        weights = (fits * weights + PRIOR_SAMPLE_SIZE * prior) / (costs + PRIOR_SAMPLE_SIZE)
    return _normalise_weights(weights)


def compute_covariance(
    kernels: Sequence[Kernel], weights: Float64Array, rows: Int64Array, columns: Int64Array
) -> Float32Array:
    """Return a block of the weighted sum of the kernels."""
    covariance = np.zeros((len(rows), len(columns)), np.float32)
    for kernel, weight in zip(kernels, weights.tolist(), strict=True):
        covariance += weight * kernel.compute_block(rows, columns)
    return covariance


def add_noise(covariance: Float32Array | Float64Array) -> Float64Array:
    """Return the covariance of noisy labels."""
    return covariance + NOISE_VARIANCE * np.eye(len(covariance))


def _compute_gaussian(first: Float32Array, second: Float32Array) -> Float32Array:
    exponents: Float32Array = first @ (2 * second.T)
    exponents -= np.einsum("ij,ij->i", first, first)[:, None]
    exponents -= np.einsum("ij,ij->i", second, second)
    return np.exp(exponents, out=exponents)


def _standardise_points(points: Float32Array) -> Float32Array:
    """Centre, and scale to a mean squared norm of 1 unless the points are constant."""
    centred: Float32Array = points - points.mean(axis=0)
    variance = float(np.vdot(centred, centred)) / len(points)
    return centred * np.float32(variance**-0.5 if variance > 1e-8 else 0)


def _normalise_weights(weights: Float64Array) -> Float64Array:
    return np.asarray(weights / weights.sum())


def select_evenly(n_items: int, max_count: int) -> Int64Array:
    """A stride over the landmarks includes some of the distant ones, which come last."""
    count = min(n_items, max_count)
    return np.arange(count) * n_items // count
