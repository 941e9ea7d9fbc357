"""Selection of the candidate window lengths, and of the landmark windows for each."""

import numpy as np
from numpy.fft import irfft, rfft

from randomnet._typing import Float32Array, Int64Array
from randomnet.compute.parallel import make_slices
from randomnet.regimes import tuning
from randomnet.regimes.encoding import compute_receptive_field, compute_window_statistics
from randomnet.regimes.recordings import (
    ConcatenatedRecordings,
    WindowGrid,
    build_window_grid,
    count_windows,
)
from randomnet.series.statistics import compute_window_starts, z_normalise

_PERIOD_BLOCK_STEPS, _PERIOD_BLOCK_COUNT = 1 << 15, 8
_REFERENCE_WINDOWS = 64
_CHUNK_VALUES = 1 << 20


def estimate_period(data: ConcatenatedRecordings) -> int:
    """Return the lag of the first autocorrelation peak within 15% of the highest, or 0 if none."""
    n_steps = data.values.shape[1]
    size = min(n_steps, _PERIOD_BLOCK_STEPS)
    starts = compute_window_starts(n_steps, min(n_steps // size, _PERIOD_BLOCK_COUNT))
    fft_length = 2 << (size - 1).bit_length()
    power = sum(
        (abs(rfft(z_normalise(data.values[:, start : start + size]), fft_length)) ** 2).sum(axis=0)
        for start in starts
    )
    autocovariance = irfft(power, fft_length)[: size // 8 + 2]
    heights = (autocovariance - np.minimum.accumulate(autocovariance)) / (autocovariance[0] or 1)
    peaks = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    if not len(peaks) or heights[peaks].max() < max(0.05, 8 / np.sqrt(size)):
        return 0
    return int(peaks[np.argmax(heights[peaks] >= 0.85 * heights[peaks].max())])


def list_window_lengths(data: ConcatenatedRecordings, period: int) -> list[int]:
    """Return ``MIN_WINDOW``, then lengths of the form ``period * 2**i`` that fit the data."""
    minimum, lengths = tuning.MIN_FILTER_WINDOW, [tuning.MIN_WINDOW]
    window = minimum * 2 ** (np.log2(period / minimum) % 1) if period else minimum
    while window <= tuning.MAX_AUTO_WINDOW:
        runs = data.find_runs(round(window))
        if (np.diff(runs) // window).sum() < tuning.MIN_WINDOW_COUNT:
            break
        lengths.append(round(window))
        window *= 2
    return lengths


def compute_hop(window: int) -> int:
    return int(window / tuning.HOPS_PER_WINDOW + 0.5)


def sample_landmark_grid(
    data: ConcatenatedRecordings, window: int, rng: np.random.Generator
) -> WindowGrid:
    """Return the training windows of this length: one per hop, each with a random offset."""
    runs, hop = _sample_landmark_runs(data, window, rng), compute_hop(window)
    receptive_field = compute_receptive_field(window)
    grid = build_window_grid(runs, receptive_field, hop)
    # Evenly spaced windows would alias with a periodic signal, and the alias would resemble states.
    starts = grid.starts + rng.integers(hop, size=len(grid.starts))
    return grid._replace(starts=np.minimum(starts, runs[grid.run_indices, 1] - receptive_field))


def _sample_landmark_runs(
    data: ConcatenatedRecordings, window: int, rng: np.random.Generator
) -> Int64Array:
    """Return all runs, or blocks of them: 3/4 evenly spaced, and 1/4 around outlying windows."""
    runs, receptive_field = data.find_runs(window), compute_receptive_field(window)
    n_windows = int(count_windows(runs, receptive_field, window).sum())
    if n_windows <= tuning.LANDMARK_WINDOWS:
        return runs

    def extract_statistics(indices: Int64Array) -> Float32Array:
        starts = build_window_grid(runs, receptive_field, window, indices).starts
        return compute_window_statistics(data.extract_windows(starts, window))

    block_size = tuning.WINDOWS_PER_BLOCK
    n_blocks = tuning.LANDMARK_WINDOWS // block_size
    n_outlier_blocks = n_blocks // 4
    block_starts = compute_window_starts(n_windows, n_blocks - n_outlier_blocks)
    selected = np.add.outer(block_starts, np.arange(block_size)).ravel()
    references = extract_statistics(rng.choice(selected, _REFERENCE_WINDOWS))
    distances = np.empty(n_windows, np.float32)
    chunk_windows = _CHUNK_VALUES // (window * len(data.values) + len(references)) + 1
    for chunk in make_slices(n_windows, chunk_windows):
        indices = np.arange(chunk.start - 1, min(chunk.stop, n_windows) + 1).clip(0, n_windows - 1)
        padded = _compute_nearest_distances(references, extract_statistics(indices))
        # One outlying window is a spike, whereas three consecutive ones may be a regime.
        distances[chunk] = np.min([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    for _ in range(n_outlier_blocks):
        distances[selected] = -np.inf
        block = distances.argmax() + np.arange(-block_size // 2, block_size // 2)
        selected = np.union1d(selected, block.clip(0, n_windows - 1))
    starts, run_indices, _ = build_window_grid(runs, receptive_field, window, selected)
    is_first = np.r_[True, (np.diff(starts) > window) | (np.diff(run_indices) > 0)]
    return np.column_stack([starts[is_first], starts[np.roll(is_first, -1)] + receptive_field])


def _compute_nearest_distances(references: Float32Array, queries: Float32Array) -> Float32Array:
    """Return each query's squared distance to the nearest reference, in reference deviations."""
    scale = references.std(axis=0) + np.float32(0.01)
    references, queries = references / scale, queries / scale
    nearest = ((references**2).sum(axis=1)[:, None] - 2 * references @ queries.T).min(axis=0)
    return np.asarray(nearest + (queries**2).sum(axis=1))
