"""Landmarks: the sample of the input that a model is fitted on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Int64Array
from randomnet.compute.blocks import from_blocks
from randomnet.compute.parallel import ThreadPool, map_chunks
from randomnet.errors import InputError
from randomnet.features.signals import compute_paa, compute_spectrum, make_signal
from randomnet.neighbours.search import find_nearest, pack_references
from randomnet.preprocessing.preprocessor import Preprocessor, fit_preprocessor
from randomnet.series.channel_weights import build_weighted_axes
from randomnet.series.collection import Axes, Reindexer, SeriesCollection
from randomnet.series.statistics import (
    check_finite,
    compute_min_value_count,
    count_values,
    permute_by_content,
)
from randomnet.series.time_axis import TimeAxis
from randomnet.validation import check_enough_series

DEFAULT_LANDMARK_COUNT = 2000
LANDMARKS_PER_CLUSTER = 30
MIN_LANDMARKS_PER_CLUSTER = 4
# Very long series get fewer landmarks, down to MIN_LANDMARKS, to stay within this many values.
MAX_TOTAL_VALUES = 16_000_000
MIN_LANDMARKS = 256
# A random sample misses rare groups, so one landmark in this many is a series distant from it.
LANDMARKS_PER_DISTANT_SERIES = 20
# The distance is that to the neighbour of this rank among this many sampled series.
DISTANT_NEIGHBOUR_RANK = 3
DISTANT_REFERENCE_COUNT = 200
# A distant landmark's weight is the sampling rate raised to this power.
DISTANT_WEIGHT_EXPONENT = 0.5


class Landmarks(NamedTuple):
    """Series with enough values: the random sample in random order, then any distant series."""

    rows: Int64Array  # Their indices in the input.
    weights: Float32Array  # Their vote weights in the classification of other series.
    values: NDArray[Any]  # (n_landmarks, n_channels, n_steps), raw, with the channels sorted.
    axes: Axes
    channel_order: list[int] | None  # The input's index of each channel, if they were reordered.
    is_exhaustive: bool  # Every series with enough values is a landmark.

    @property
    def axis(self) -> TimeAxis:
        return self.axes.axis


class _Candidates(NamedTuple):
    """Series from which those with the lowest keys are selected."""

    keys: NDArray[Any]
    rows: Int64Array
    values: NDArray[Any]


def draw_landmarks(
    data: SeriesCollection,
    n_clusters: int,
    rng: np.random.Generator,
    threads: ThreadPool,
    channel_weights: Any = None,
) -> Landmarks:
    """Draw a bottom-k hash sample of the series, and add those with the largest k-NN distance.

    Parameters
    ----------
    data : SeriesCollection
        It is read in chunks. The result does not depend on the chunk size.
    n_clusters : int
        More clusters get more landmarks.
    rng : numpy.random.Generator
    threads : ThreadPool
    channel_weights
        As in :class:`randomnet.RandomNet`.

    Returns
    -------
    Landmarks
    """
    axes, (n_series, _, n_steps) = build_weighted_axes(data, channel_weights), data.values.shape
    reindexer, n_channels = axes.match_collection(data), sum(axes.repeats) or axes.n_channels
    max_count = max(MAX_TOTAL_VALUES // (n_channels * n_steps), MIN_LANDMARKS)
    count = min(max(DEFAULT_LANDMARK_COUNT, LANDMARKS_PER_CLUSTER * n_clusters), max_count)
    count = max(count, MIN_LANDMARKS_PER_CLUSTER * n_clusters)
    # A few more landmarks cost less than two more passes over the input.
    is_exhaustive = n_series <= count * 1.15

    sample_chunk = partial(_sample_chunk, reindexer, int(rng.integers(1 << 62)))
    scan = partial(_scan_chunks, data, threads)
    rate = 1.0 if is_exhaustive else 1.2 * count / n_series
    n_distant = count // LANDMARKS_PER_DISTANT_SERIES
    sample_size = n_series if is_exhaustive else count - n_distant
    if is_exhaustive and isinstance(data.values, np.ndarray):  # Chunks would only be joined again.
        sample = sample_chunk(rate, data.values, 0)
    else:
        sample = scan(partial(sample_chunk, rate), sample_size, "Sampling")
    if len(sample.rows) < sample_size and rate < 1:  # Many series are empty.
        sample = scan(partial(sample_chunk, 1.0), sample_size, "Sampling")
    if not len(sample.rows):
        raise InputError("The series hold no values: every one is empty or NaN.")
    order = permute_by_content(sample.values, rng)
    value_counts = count_values(sample.values == sample.values)[order]
    min_values = compute_min_value_count(value_counts)
    order = order[value_counts >= min_values]
    rows, values = sample.rows[order], sample.values[order]
    check_enough_series(n_clusters, len(rows), "series with enough data")
    if is_exhaustive:
        weights = np.ones(len(rows), np.float32)
        return Landmarks(rows, weights, values, axes, reindexer.channels, True)

    search = _fit_distant_search(values, data.axis, reindexer, min_values, n_distant)
    distant = scan(search, n_distant, "Looking for rare groups")
    is_usable = count_values(distant.values == distant.values) >= min_values
    is_added = is_usable & ~np.isin(distant.rows, rows)
    rows = np.r_[rows, distant.rows[is_added]]
    values = np.concatenate([values, distant.values[is_added]])
    # A sampled landmark represents many series, and a distant one little more than itself.
    distant_weight = (count / n_series) ** DISTANT_WEIGHT_EXPONENT
    weights = np.where(np.isin(rows, distant.rows), distant_weight, 1).astype(np.float32)
    return Landmarks(rows, weights, values, axes, reindexer.channels, False)


def _sample_chunk(
    reindexer: Reindexer,
    salt: int,
    rate: float,
    chunk: NDArray[Any],
    start: int,
) -> _Candidates:
    """Select the non-empty series whose key, uniform in [0, 1], is at most ``rate``."""
    check_finite(chunk, start)
    stop = start + len(chunk)
    # An xorshift-multiply hash of the row index, so that keys do not depend on the chunking.
    hashes = np.arange(start, stop, dtype=np.uint64) + np.uint64(salt)
    for _ in range(3):
        hashes = (hashes ^ (hashes >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = hashes / 2.0**64
    rows = np.flatnonzero(keys <= rate)
    values = chunk if len(rows) == len(chunk) else chunk[rows]
    has_values = (values[..., 0] == values[..., 0]).any(axis=1)
    if not has_values.all():
        has_values = (values == values).any(axis=(1, 2))
        rows, values = rows[has_values], values[has_values]
    return _Candidates(keys[rows], start + rows, reindexer.transform(values))


def _scan_chunks(
    data: SeriesCollection,
    threads: ThreadPool,
    find_candidates: Callable[..., _Candidates],
    count: int,
    stage: str,
) -> _Candidates:
    """Keep the ``count`` candidates with the lowest keys over all chunks, in bounded memory."""
    batches: list[_Candidates] = []
    n_buffered, reduce_batches = 0, partial(_select_lowest_keys, count=count)
    for batch in map_chunks(find_candidates, data.values, threads, stage, reduce_batches):
        # In a huge input most batches are empty. The first is kept for the arrays' shapes.
        if len(batch.rows) or not batches:
            batches.append(batch)
        n_buffered += len(batch.rows)
        if n_buffered > 3 * count:
            batches, n_buffered = [reduce_batches(batches)], count
    return reduce_batches(batches)


def _select_lowest_keys(batches: list[_Candidates], count: int) -> _Candidates:
    candidates = batches[0]
    if len(batches) > 1:
        candidates = _Candidates(*map(np.concatenate, zip(*batches, strict=True)))
    if len(candidates.rows) <= count:
        return candidates
    # In input order, so that the result does not depend on the chunking.
    indices = np.sort(np.argsort(candidates.keys, kind="stable")[:count])
    return _Candidates(*(array[indices] for array in candidates))


@dataclass(frozen=True)
class _DistantSearch:
    """Selects the ``count`` series of a chunk farthest from their ``rank``-th reference."""

    reindexer: Reindexer
    preprocessor: Preprocessor
    feature_weights: Float32Array
    references: Float32Array
    rank: int
    count: int

    def __call__(self, chunk: NDArray[Any], start: int) -> _Candidates:
        values = self.reindexer.transform(chunk)
        series, _, usable = self.preprocessor.transform(values)
        features = _compute_coarse_features(series) * self.feature_weights
        _, distances = find_nearest(features, self.references, self.rank)
        rows = np.arange(start, start + len(chunk))
        candidates = _Candidates(-distances[:, -1] * usable, rows, values)
        return _select_lowest_keys([candidates], self.count)


def _fit_distant_search(
    sample: NDArray[Any], axis: TimeAxis, reindexer: Reindexer, min_values: int, count: int
) -> _DistantSearch:
    sample = sample[:DISTANT_REFERENCE_COUNT]
    preprocessor = replace(fit_preprocessor(sample, axis, "auto"), min_values=min_values)
    features = _compute_coarse_features(preprocessor.transform(sample).series)
    # The window means and the spectrum get equal total variance.
    deviations = np.sqrt(features.var(axis=0).reshape(2, -1).sum(axis=1)) + np.float32(1e-3)
    weights: NDArray[Any] = np.repeat(1 / deviations, features.shape[1] // 2)
    references, rank = pack_references(features * weights), min(DISTANT_NEIGHBOUR_RANK, len(sample))
    return _DistantSearch(reindexer, preprocessor, weights, references, rank, count)


def _compute_coarse_features(series: Float32Array) -> Float32Array:
    """Window means, then as many spectral bands: far cheaper than the networks' features."""
    signal = make_signal(series, 0)
    spectrum = compute_spectrum(signal, 16)
    window_means = compute_paa(signal, spectrum.shape[1] // signal.n_channels)
    return from_blocks(np.concatenate([window_means, spectrum], axis=1), len(series))
