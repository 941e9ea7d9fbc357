"""Level jumps and trends. Without a jump, any split of a drifting level resembles two regimes."""

import numpy as np

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.compute.parallel import make_slices
from randomnet.regimes import tuning
from randomnet.regimes.recordings import ConcatenatedRecordings

_MIN_BLOCKS, _MAX_BLOCKS = 24, 1 << 16
# The _N_CANDIDATES largest differences are each compared with those within _LOCAL_RADIUS blocks.
_N_CANDIDATES, _LOCAL_RADIUS = 16, 10
_MAD_TO_STD = 1.48
# A trend is estimated from the differences of _TREND_BLOCKS block means, _TREND_LAG blocks apart.
_TREND_BLOCKS, _TREND_LAG = 32, 3
_CHUNK_STEPS = 1 << 18


def has_level_jumps(values: Float32Array) -> bool:
    """Return whether a channel has a level jump when averaged over blocks of 1, 2, 4, ... steps.

    A jump survives a median filter of 3 blocks, and exceeds both the channel's standard deviation
    and ``JUMP_THRESHOLD`` robust deviations of the differences.
    """
    while len(values) >= _MIN_BLOCKS:
        sums = values[:_MAX_BLOCKS]
        differences = sums[2:] - sums[:-2]
        slope = np.median(differences)
        differences = abs(differences - slope)
        filtered = np.median([sums[:-2], sums[1:-1], sums[2:]], axis=0)
        jump_sizes = abs(filtered[2:] - filtered[:-2] - slope)
        candidates = np.argpartition(jump_sizes, -_N_CANDIDATES)[-_N_CANDIDATES:]
        neighbours = candidates[:, None] + np.arange(-_LOCAL_RADIUS, _LOCAL_RADIUS + 1)
        local_medians = np.median(differences.take(neighbours, mode="wrap"), axis=1)
        noise = _MAD_TO_STD * np.maximum(local_medians, np.median(differences))
        deviation = values[:: -(-len(values) // _MAX_BLOCKS)].std()
        if (jump_sizes[candidates] > np.maximum(tuning.JUMP_THRESHOLD * noise, deviation)).any():
            return True
        values = values[:-1:2] + values[1::2]  # The test is scale-invariant, so sums suffice.
    return False


def estimate_trend(values: Float32Array, ends: Int64Array) -> float:
    """Return the slope per step that a channel keeps between its jumps, or 0 if it has none."""
    recording = max(np.split(values, ends[:-1]), key=len)
    if not (size := len(recording) // _TREND_BLOCKS):
        return 0.0
    means = recording[: size * _TREND_BLOCKS].reshape(_TREND_BLOCKS, size).mean(axis=1)
    differences = (means[_TREND_LAG:] - means[:-_TREND_LAG]) / _TREND_LAG
    errors = abs(differences - np.median(differences))
    between_jumps = differences[errors <= 3 * _MAD_TO_STD * np.median(errors)]
    slope, deviation = between_jumps.mean(), between_jumps.std()
    # Detrending would turn a sawtooth into a staircase of a much larger range.
    is_sawtooth = (means - slope * np.arange(_TREND_BLOCKS)).std() > 3 * means.std()
    is_steady = abs(slope) > tuning.TREND_THRESHOLD * deviation
    # A slight trend hides no jump, and would be extrapolated far in a longer recording.
    is_slight = abs(slope) * _TREND_BLOCKS < means.std()
    return float(slope / size) if is_steady and not is_sawtooth and not is_slight else 0.0


def remove_trends(data: ConcatenatedRecordings, trends: Float64Array) -> None:
    """Subtract each channel's slope times the steps since its recording's start, in place."""
    for recording in np.split(data.values, data.ends[:-1], axis=1):
        for steps in make_slices(recording.shape[1], _CHUNK_STEPS):
            recording[:, steps] -= trends[:, None] * np.arange(steps.start, steps.stop)
