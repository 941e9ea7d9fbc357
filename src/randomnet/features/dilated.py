"""Random dilated ternary filters, pooled by counting the responses above eight thresholds."""

from dataclasses import dataclass

import numpy as np

from randomnet._typing import Float32Array, Int64Array
from randomnet.compute.blocks import allocate_aligned, check_kernel_inputs
from randomnet.compute.jit import kernel
from randomnet.compute.simd import (
    LANES,
    REGISTER_TILE_ROWS,
    broadcast_rows,
    broadcast_tile,
    load,
    select_if_less,
    store,
)
from randomnet.features.deep import sample_channels
from randomnet.features.signals import PADDING, Signal

# Of a filter's nine weights, three are 1, three are -1 and three are 0.
_FILTER_SIZE = 9
_N_PAIRS = 3
_N_SAMPLED_RESPONSES = 64

# The largest dilation as a fraction of the series' length: that filter spans half of the series.
MAX_RELATIVE_DILATION = 0.5 / (_FILTER_SIZE - 1)
# With several channels, this fraction of the filters combines three. The others read one.
MULTICHANNEL_FILTER_FRACTION = 0.5


@dataclass(frozen=True)
class DilatedFilters:
    """The lag and the channel of each filter's six non-zero weights: the 1s, then the -1s."""

    lags: Int64Array  # (n_filters, 6)
    channels: Int64Array  # (n_filters, 6)
    thresholds: Float32Array  # (n_filters, 8)
    n_windows: int

    def transform(self, signal: Signal) -> Float32Array:
        """Count, for each filter, time window and threshold, the responses above the threshold.

        Returns blocks of shape (n_blocks, n_filters * n_windows * 8, LANES).
        """
        blocks, margin, length, n_channels = signal
        features = allocate_aligned(
            len(blocks), len(self.lags) * self.n_windows * REGISTER_TILE_ROWS, LANES
        )
        offsets = ((self.lags + margin) * n_channels + self.channels) * LANES
        check_kernel_inputs(
            offsets.shape[1:] == (2 * _N_PAIRS,)
            and self.thresholds.shape == (len(offsets), REGISTER_TILE_ROWS)
            and 0 <= offsets.min() <= offsets.max() < (2 * margin + 1) * n_channels * LANES
        )
        _count_exceedances(blocks, length, offsets, self.thresholds, self.n_windows, features)
        return features


def compute_margin(length: int) -> int:
    """Return the padding at each end that dilated filters and branches need for ``length``."""
    return max(PADDING, _FILTER_SIZE // 2 * round(max(1.0, MAX_RELATIVE_DILATION * length)))


def draw_filters(
    n_filters: int, n_windows: int, signal: Signal, n_series: int, rng: np.random.Generator
) -> DilatedFilters:
    """Draw filters with geometrically spaced dilations, and thresholds at response quantiles.

    Parameters
    ----------
    n_filters : int
    n_windows : int
        The number of time windows that are pooled separately.
    signal : Signal
        The training series, with a margin of at least ``compute_margin(signal.length)``.
    n_series : int
        The number of series in ``signal``.
    rng : Generator

    Returns
    -------
    DilatedFilters
    """
    max_dilation = max(1.0, MAX_RELATIVE_DILATION * signal.length)
    dilations = np.rint(max_dilation ** ((np.arange(n_filters) + 0.5) / n_filters))
    taps = rng.random((n_filters, _FILTER_SIZE)).argsort(axis=1)[:, : 2 * _N_PAIRS]
    lags = (taps - _FILTER_SIZE // 2) * dilations.astype(np.int64)[:, None]
    # Each 1 has a -1 in the same channel, so that the channel's level cancels.
    channels = np.zeros_like(lags)
    if signal.n_channels > 1:
        single = sample_channels(n_filters, 1, signal.n_channels, rng)
        multiple = sample_channels(n_filters, _N_PAIRS, signal.n_channels, rng)
        is_multichannel = rng.random((n_filters, 1)) < MULTICHANNEL_FILTER_FRACTION
        channels[:, :_N_PAIRS] = channels[:, _N_PAIRS:] = np.where(
            is_multichannel, multiple, single
        )

    shape = n_filters, _N_SAMPLED_RESPONSES
    series = rng.integers(n_series, size=shape)
    steps = signal.margin + rng.integers(signal.length, size=shape)
    responses = np.empty(shape, np.float32)
    _sample_responses(signal.blocks, series, steps, lags, channels, responses)
    responses.sort(axis=1)
    stride = _N_SAMPLED_RESPONSES // REGISTER_TILE_ROWS
    ranks = np.arange(0, _N_SAMPLED_RESPONSES, stride) + rng.integers(stride, size=(n_filters, 1))
    # Just above the sampled response, so that rounding error never breaks ties of repeated values.
    thresholds = responses[np.arange(n_filters)[:, None], ranks] + np.float32(1e-4)
    return DilatedFilters(lags, channels, thresholds, min(n_windows, signal.length))


@kernel
def _sample_responses(
    blocks: Float32Array, series: Int64Array, steps: Int64Array, lags: Int64Array,
    channels: Int64Array, responses: Float32Array,
) -> None:  # fmt: skip
    for index in range(len(lags)):
        for sample in range(_N_SAMPLED_RESPONSES):
            block, lane = divmod(series[index, sample], LANES)
            total = np.float32(0)
            for tap in range(2 * _N_PAIRS):
                step = steps[index, sample] + lags[index, tap]
                value = blocks[block, step, channels[index, tap], lane]
                total += value if tap < _N_PAIRS else -value
            responses[index, sample] = total


@kernel
def _count_exceedances(
    blocks: Float32Array, length: int, offsets: Int64Array, thresholds: Float32Array,
    n_windows: int, features: Float32Array,
) -> None:  # fmt: skip
    stride = blocks.shape[2] * LANES
    target = 0
    for block in range(len(blocks)):
        for index in range(len(offsets)):
            a, b, c = offsets[index, 0], offsets[index, 1], offsets[index, 2]
            d, e, f = offsets[index, 3], offsets[index, 4], offsets[index, 5]
            filter_thresholds = broadcast_rows(thresholds, index * REGISTER_TILE_ROWS)
            for window in range(n_windows):
                counts = broadcast_tile(0)
                for step in range(window * length // n_windows, (window + 1) * length // n_windows):
                    i = (block * blocks.shape[1] + step) * stride
                    response = load(blocks, i + a) + load(blocks, i + b) + load(blocks, i + c)
                    response -= load(blocks, i + d) + load(blocks, i + e) + load(blocks, i + f)
                    counts = select_if_less(filter_thresholds, response, counts + 1, counts)
                store(features, target, counts)
                target += REGISTER_TILE_ROWS * LANES
