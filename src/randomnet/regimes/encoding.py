"""Window features: principal components of dilated filter counts, and summary statistics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from randomnet._typing import Float32Array, Int64Array
from randomnet.compute.blocks import from_blocks
from randomnet.compute.parallel import make_slices
from randomnet.compute.simd import LANES
from randomnet.features.components import Components, compute_principal_axes
from randomnet.features.dilated import DilatedFilters, compute_margin, draw_filters
from randomnet.features.signals import Signal, make_signal
from randomnet.regimes import tuning
from randomnet.regimes.recordings import ConcatenatedRecordings, WindowGrid

STATISTICS = ("level", "spread", "roughness", "slope")
_MAX_BATCH_VALUES = 1 << 19
_MAX_BATCH_WINDOWS = 2048
# The filters' thresholds are drawn from at most this many windows.
_THRESHOLD_SAMPLE_SIZE = 256
# The filter count grows as sqrt(n_channels), up to this factor.
_MAX_FILTER_FACTOR = 4


def compute_window_statistics(windows: Float32Array) -> Float32Array:
    """Return each channel's mean, sqrt(standard deviation) and sqrt(mean absolute difference)."""
    steps = np.ascontiguousarray(windows.transpose(2, 0, 1))
    means, mean_differences = steps.mean(axis=0), abs(np.diff(steps, axis=0)).mean(axis=0)
    steps = steps - means
    variances = np.einsum("twc,twc->wc", steps, steps) / len(steps)
    return np.hstack([means, variances**0.25, np.sqrt(mean_differences)])


def compute_window_slopes(windows: Float32Array) -> Float32Array:
    """Return each channel's least-squares slope, per window length."""
    length = windows.shape[2]
    offsets = np.arange(length, dtype=np.float32) - (length - 1) / 2
    weights = offsets * length / (offsets @ offsets)
    return np.asarray(np.einsum("wct,t->wc", windows, weights))


def compute_receptive_field(window: int) -> int:
    """Return the number of steps that the features of a window of this length depend on."""
    return window + 2 * _compute_window_margin(window) + 1


def _compute_window_margin(window: int) -> int:
    return compute_margin(window) if window >= tuning.MIN_FILTER_WINDOW else 0


@dataclass(frozen=True)
class WindowEncoder:
    """Counts filter activations over ``window`` steps, with ``margin`` steps of context a side."""

    window: int
    margin: int
    filters: tuple[DilatedFilters, ...]  # On the values, and on their first differences.
    components: tuple[Components, ...]
    has_slopes: bool = False  # Models of format 2 have none.

    @property
    def receptive_field(self) -> int:
        return self.window + 2 * self.margin + 1

    def split_batches(self, n_windows: int, n_channels: int) -> list[slice]:
        """Split the windows into batches whose temporary arrays stay small."""
        size = min(_MAX_BATCH_VALUES // (self.receptive_field * n_channels), _MAX_BATCH_WINDOWS)
        return make_slices(n_windows, LANES * max(1, size // LANES))

    def encode_windows(self, data: ConcatenatedRecordings, starts: Int64Array) -> Float32Array:
        """Return features of shape (n_windows, n_features): components, then statistics."""
        return self.project_features(*self.extract_raw_features(data, starts))

    def extract_raw_features(
        self, data: ConcatenatedRecordings, starts: Int64Array
    ) -> tuple[Float32Array, ...]:
        """Return the statistics in row layout, then each filter set's counts in block layout."""
        windows = data.extract_windows(starts, self.receptive_field)
        pairs = zip(self.filters, _iter_signals(windows, self.margin), strict=False)
        counts = (filter_set.transform(signal) for filter_set, signal in pairs)
        unpadded = windows[..., self.margin + 1 : self.receptive_field - self.margin]
        slopes = [compute_window_slopes(unpadded)] if self.has_slopes else []
        return np.hstack([compute_window_statistics(unpadded), *slopes]), *counts

    def project_features(self, statistics: Float32Array, *counts: Float32Array) -> Float32Array:
        """Project each filter set's counts on its components, and append the statistics."""
        scores = [
            from_blocks(pca.project_blocks(set_counts), len(statistics))[:, : len(pca.offsets)]
            for pca, set_counts in zip(self.components, counts, strict=True)
        ]
        return np.hstack([*scores, statistics])


def fit_window_encoder(
    data: ConcatenatedRecordings, grid: WindowGrid, window: int, rng: np.random.Generator
) -> tuple[WindowEncoder, Float32Array]:
    """Draw random dilated filters and fit PCA to their counts.

    Parameters
    ----------
    data : ConcatenatedRecordings
    grid : WindowGrid
        The training windows.
    window : int
        The window length in steps, without the margins.
    rng : numpy.random.Generator

    Returns
    -------
    encoder : WindowEncoder
    features : array of shape (n_windows, n_features)
        The encoding of ``grid``.
    """
    margin, n_windows = _compute_window_margin(window), len(grid.starts)
    n_channels = len(data.values)
    max_sample_size = max(LANES, 8 * _MAX_BATCH_VALUES // (grid.length * n_channels))
    sample = grid.starts[:: -(-n_windows // min(_THRESHOLD_SAMPLE_SIZE, max_sample_size))]
    n_filters = round(tuning.FILTER_COUNT * min(n_channels**0.5, _MAX_FILTER_FACTOR))
    signals = _iter_signals(data.extract_windows(sample, grid.length), margin) if margin else ()
    filters = tuple(draw_filters(n_filters, 1, signal, len(sample), rng) for signal in signals)
    encoder = WindowEncoder(window, margin, filters, (), has_slopes=True)
    batches = (
        encoder.extract_raw_features(data, grid.starts[batch])
        for batch in encoder.split_batches(n_windows, n_channels)
    )
    statistics, *counts = map(np.concatenate, zip(*batches, strict=True))
    components = []
    for set_counts in counts:
        rows = from_blocks(set_counts, n_windows)[:: -(-n_windows // tuning.PCA_SAMPLE_SIZE)]
        mean = rows.mean(axis=0)
        axes = compute_principal_axes(rows - mean, tuning.N_COMPONENTS, rng)[0]
        # Convert counts to fractions of the window, and sums over the filters to means.
        axes /= window * np.sqrt(len(mean))
        components.append(Components(axes, -mean @ axes))
    encoder = replace(encoder, components=tuple(components))
    return encoder, encoder.project_features(statistics, *counts)


def _iter_signals(windows: Float32Array, margin: int) -> Iterator[Signal]:
    for values in (windows[..., 1:], np.diff(windows)):
        yield make_signal(values, margin, pad=False)
