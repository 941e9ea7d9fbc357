"""Synthetic recordings with known states. Each generator returns (values, states)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

type Array = NDArray[Any]
type LabelledRecording = tuple[Array, Array]


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_states(rng: Generator, k: int, n_segments: int, dwell: float) -> Array:
    """Visit each state once, then random ones, each for 0.5 to 1.5 times ``dwell`` steps."""
    order = list(rng.permutation(k))
    while len(order) < n_segments:
        order.append((order[-1] + rng.integers(1, k)) % k)
    return np.repeat(order, (dwell * rng.uniform(0.5, 1.5, len(order))).astype(int))


def sample_varied_states(rng: Generator, k: int, min_dwell: float, max_segments: int = 40) -> Array:
    n_segments = round(sample_log_uniform(rng, k + 1, max_segments))
    return sample_states(rng, k, n_segments, sample_log_uniform(rng, min_dwell, 6 * min_dwell))


def make_red_noise(rng: Generator, shape: Any, autocorrelation: float) -> Array:
    """Return AR(1) noise of unit variance."""
    return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], rng.normal(size=shape))


def make_sine(rng: Generator, periods: Array, jitter: float = 0.03) -> Array:
    return np.sin(
        np.cumsum(2 * np.pi / periods * (1 + jitter * make_red_noise(rng, len(periods), 0.95)))
    )


def make_pump(rng: Generator) -> LabelledRecording:
    """Recurring levels with a first-order lag, and noise that increases with the level."""
    k = rng.integers(2, 5)
    states = sample_states(rng, k, rng.integers(20, 150), sample_log_uniform(rng, 50, 500))
    levels = np.cumsum(rng.uniform(1, 3, k))[states]
    lag = rng.uniform(0, 0.7)
    noise = make_red_noise(rng, len(states), rng.uniform(0, 0.7)) * sample_log_uniform(
        rng, 0.02, 0.4
    )
    return lfilter([1 - lag], [1, -lag], levels - levels[0]) + noise * (0.3 + states / k), states


def make_low_contrast_levels(rng: Generator) -> LabelledRecording:
    states = sample_varied_states(rng, rng.integers(2, 4), 400, 15)
    return states * rng.uniform(0.8, 2) + rng.normal(size=len(states)), states


def make_short_levels(rng: Generator) -> LabelledRecording:
    states = sample_states(rng, 2, rng.integers(60, 300), sample_log_uniform(rng, 15, 50))
    return states * sample_log_uniform(rng, 4, 30) + rng.normal(size=len(states)), states


def make_variance_changes(rng: Generator) -> LabelledRecording:
    states = sample_varied_states(rng, rng.integers(2, 4), 250)
    return rng.uniform(1.8, 4) ** states * make_red_noise(
        rng, len(states), rng.uniform(0, 0.6)
    ), states


def make_period_changes(rng: Generator) -> LabelledRecording:
    k, period = rng.integers(2, 6), sample_log_uniform(rng, 6, 40)
    periods = period * rng.uniform(1.3, 1.8) ** np.arange(k)
    states = sample_varied_states(rng, k, max(6 * periods[-1], 200), 25)
    values = make_sine(rng, periods[states])
    return values + sample_log_uniform(rng, 0.05, 0.6) * rng.normal(size=len(states)), states


def make_waveform_changes(rng: Generator) -> LabelledRecording:
    """Sine, square and sawtooth waves with the same period."""
    period = sample_log_uniform(rng, 15, 120)
    states = sample_varied_states(rng, rng.integers(2, 4), 10 * period, 12)
    phase = np.arange(len(states)) / period % 1
    waveforms = [np.sin(2 * np.pi * phase), 0.7 * np.sign(phase - 0.5), 2.4 * (phase - 0.5)]
    return np.choose(states, waveforms) + sample_log_uniform(rng, 0.03, 0.25) * rng.normal(
        size=len(phase)
    ), states


def make_mixed_changes(rng: Generator) -> LabelledRecording:
    """A sine wave, with one state each for a change of period, level and amplitude."""
    period = sample_log_uniform(rng, 12, 60)
    states = sample_varied_states(rng, rng.integers(3, 5), 12 * period, 20)
    values = make_sine(rng, np.where(states == 1, period / 2.3, period))
    values += sample_log_uniform(rng, 0.05, 0.4) * rng.normal(size=len(states))
    return values * np.where(states == 3, 2.5, 1) + rng.uniform(1.5, 6) * (states == 2), states


def make_rare_state(rng: Generator) -> LabelledRecording:
    """One or two common states, and one that covers 1 to 4% of the steps."""
    k, n_steps, period = (
        rng.integers(1, 3),
        int(sample_log_uniform(rng, 8e3, 6e4)),
        sample_log_uniform(rng, 10, 30),
    )
    states = sample_states(rng, 2, 8, n_steps / 8) * (k - 1)
    count = rng.integers(1, 6)
    length = max(int(len(states) * rng.uniform(0.01, 0.04) / count), 100)
    for start in rng.choice(np.arange(1, len(states) // length - 1, 3), count, replace=False):
        states[start * length : (start + 1) * length] = k
    is_rare, change_type = states == k, rng.integers(3)
    periods = np.where(
        is_rare & (change_type == 0), period / 2.5, period * (1 + 0.7 * (states == k - 2))
    )
    values = make_sine(rng, periods) * rng.choice([1, 1, change_type == 0]) + 0.3 * rng.normal(
        size=len(states)
    )
    return values * np.where(is_rare & (change_type == 1), 4, 1) + 4 * (
        is_rare & (change_type == 2)
    ), states


def make_building_load(rng: Generator) -> LabelledRecording:
    """Electrical load with a daily cycle whose peak height and width depend on the state."""
    per_day, k = rng.choice([24, 48, 96]), rng.integers(2, 4)
    states = np.repeat(
        sample_states(rng, k, rng.integers(k + 1, 9), sample_log_uniform(rng, 20, 60)), per_day
    )
    hours = np.arange(len(states)) % per_day * 24 / per_day
    peaks, widths = rng.permutation([(13, 4.0, 5), (12, 2.5, 2), (15, 6.0, 3.5)])[states].T[1:]
    daily_profile = peaks * np.exp(-(((hours - 13) / widths) ** 2))
    daily_profile *= np.repeat(rng.uniform(0.9, 1.1, len(states) // per_day), per_day)
    return 2 + daily_profile + 0.2 * make_red_noise(rng, len(states), 0.7), states


def make_machine(rng: Generator) -> LabelledRecording:
    """Two state-dependent channels, plus random-walk and white-noise channels."""
    k = rng.integers(2, 4)
    states = sample_varied_states(rng, k, 150)
    n_steps = len(states)
    flow = states * sample_log_uniform(rng, 3, 12) + make_red_noise(rng, n_steps, 0.3)
    vibration = (1 + states * rng.uniform(0, 1)) * rng.normal(size=n_steps)
    walks = rng.normal(size=(rng.integers(1, 4), n_steps)).cumsum(axis=1)
    walks += rng.normal(size=walks.shape)
    return np.vstack([flow, vibration, walks, rng.normal(size=(rng.integers(4), n_steps))]), states


def make_smooth_drift(rng: Generator, n_steps: int) -> Array:
    """Return a smooth random curve of unit variance, with a few extrema."""
    autocorrelation = 1 - sample_log_uniform(rng, 3, 30) / n_steps
    path = lfilter([1], [1, -autocorrelation], make_red_noise(rng, 2 * n_steps, autocorrelation))[
        n_steps:
    ]
    return (path - path.mean()) / path.std()


def make_room_sensors(rng: Generator) -> LabelledRecording:
    """A binary light channel, and slow channels that mix its lagged effect with larger drift."""
    states = sample_states(rng, 2, rng.integers(5, 25), sample_log_uniform(rng, 200, 800))
    n_steps, lag = len(states), sample_log_uniform(rng, 0.002, 0.02)
    light = states * (1 + 0.1 * make_smooth_drift(rng, n_steps)) + 0.05 * make_red_noise(
        rng, n_steps, 0.9
    )
    slow_channels = [
        rng.uniform(0, 2) * lfilter([lag], [1, lag - 1], states)
        + make_smooth_drift(rng, n_steps)
        + sample_log_uniform(rng, 0.005, 0.2)
        * np.exp(make_smooth_drift(rng, n_steps) / 2)
        * rng.normal(size=n_steps)
        for _ in range(rng.integers(2, 7))
    ]
    return np.vstack([light, *slow_channels]), states


def make_drifting_baseline(rng: Generator) -> LabelledRecording:
    """Period or variance changes on a random-walk baseline."""
    values, states = (make_period_changes, make_variance_changes)[rng.integers(2)](rng)
    drift = rng.normal(size=len(states)).cumsum() + np.linspace(0, 200, len(states))
    return values / values.std() + sample_log_uniform(rng, 0.5, 3) * drift / drift.std(), states


def make_wearable(rng: Generator) -> LabelledRecording:
    """Nine channels: a rest state, and gaits that differ in period, offset and amplitude."""
    k, period = rng.integers(3, 6), sample_log_uniform(rng, 25, 70)
    states = sample_varied_states(rng, k, 8 * period, 20)
    n_steps = len(states)
    periods = (
        period * rng.uniform(0.5, 1.2, k)[states] / (1 + 0.04 * make_red_noise(rng, n_steps, 0.99))
    )
    phase = np.cumsum(2 * np.pi / periods)
    values = rng.normal(size=(9, k))[:, states] * rng.uniform(0, 1)
    amplitude = (states > 0) * (1 + 0.15 * make_red_noise(rng, n_steps, 0.99))
    for harmonic in (1, 2, 3):
        gains, phases = rng.uniform(0, 2 / harmonic, (9, k)), rng.uniform(0, 7, (9, k))
        values += amplitude * gains[:, states] * np.sin(harmonic * phase + phases[:, states])
    return values + 0.2 * rng.normal(size=values.shape), states


def make_corrupted_recording(rng: Generator) -> LabelledRecording:
    """A recording with missing values, long gaps and spikes. A long gap has the state -1."""
    values, states = (make_pump, make_period_changes, make_variance_changes, make_mixed_changes)[
        rng.integers(4)
    ](rng)
    n_steps = len(states)
    values[rng.integers(n_steps, size=n_steps // 2000 + 1)] = 50 * values.std()
    values[rng.random(n_steps) < 0.02] = np.nan
    for start in rng.integers(n_steps, size=2):
        values[start : start + n_steps // 25], states[start : start + n_steps // 25] = np.nan, -1
    return values, states


def make_level_ladder(rng: Generator) -> LabelledRecording:
    """Up to ten levels with even or very uneven spacing, visited once or repeatedly."""
    k = round(sample_log_uniform(rng, 2, 10))
    n_segments = round(k * rng.choice([1, rng.uniform(1, 5)], p=[0.25, 0.75]))
    states = sample_states(rng, k, n_segments, sample_log_uniform(rng, 60, 800))
    spacings = sample_log_uniform(rng, 4, 20) * np.exp(rng.uniform(0, rng.choice([0.1, 1, 6]), k))
    noise = make_red_noise(rng, len(states), rng.choice([0, rng.uniform(0, 0.7)]))
    # The noise is uniform, absent in the lowest state, or absent.
    noise *= (1, states > 0, 0)[rng.choice(3, p=[0.75, 0.2, 0.05])]
    values = np.cumsum(spacings)[states] + noise
    values[rng.random(len(states)) < rng.choice([0, rng.uniform(0, 0.7)], p=[0.8, 0.2])] = np.nan
    n_noise_channels = rng.choice([0, 2, 12], p=[0.8, 0.15, 0.05])
    return np.vstack([values, rng.normal(size=(n_noise_channels, len(states)))]), states


def make_counter(rng: Generator) -> LabelledRecording:
    """The running total of a noisy rate with a level for each state, of one sign or both."""
    k = rng.integers(2, 5)
    n_segments = round(k * rng.choice([1, rng.uniform(1, 5)]))
    states = sample_states(rng, k, n_segments, sample_log_uniform(rng, 80, 600))
    rates = np.cumsum(rng.uniform(1, 3, k))
    rates -= rng.choice([0, rates[0], rates.mean()])
    noise = sample_log_uniform(rng, 0.03, 1.5) * rng.normal(size=len(states))
    return np.cumsum(rates[states] + noise), states


def make_slope_changes(rng: Generator) -> LabelledRecording:
    """A continuous piecewise linear trend under noise of 2 to 40% of a segment's change in rise."""
    k, dwell = rng.integers(2, 5), sample_log_uniform(rng, 100, 1200)
    states = sample_states(rng, k, k + rng.choice([0, 0, 1, 3]), dwell)
    states = rng.choice([states, np.sort(states)])
    slopes = np.cumsum(rng.uniform(0.8, 1.5, k))
    slopes = rng.choice([-1, 1]) * (slopes - rng.uniform(0, slopes.mean()))
    noise = dwell * sample_log_uniform(rng, 0.02, 0.4) * rng.normal(size=len(states))
    return np.cumsum(slopes[states]) + noise, states


def make_shifts_on_trend(rng: Generator) -> LabelledRecording:
    states = sample_states(rng, 2, rng.choice([2, 2, 3, 5]), sample_log_uniform(rng, 200, 1200))
    shift = sample_log_uniform(rng, 2.5, 20)
    trend = np.linspace(0, rng.choice([-1, 1]) * shift * rng.uniform(0.8, 2.5), len(states))
    return trend + shift * states + rng.normal(size=len(states)), states


def make_daily_activities(rng: Generator) -> LabelledRecording:
    """An accelerometer in states of very unequal length, with changes of posture and fidgeting."""
    k, period = rng.integers(3, 8), sample_log_uniform(rng, 12, 40)
    order = sample_states(rng, k, k + rng.integers(4), 2)
    order = order[np.diff(order, prepend=-1) != 0]
    states = np.repeat(order, (period * (8 + 25 * rng.lognormal(0, 0.9, len(order)))).astype(int))
    n_steps = len(states)
    intensity = rng.lognormal(-1, 1.2, k)[states] * np.exp(
        0.3 * make_red_noise(rng, n_steps, 0.995)
    )
    phase = np.cumsum(2 * np.pi / (period * rng.uniform(0.7, 1.3, k))[states])
    gait = np.sin(phase + rng.uniform(0, 7, (3, k))[:, states]) * rng.integers(2, size=k)[states]
    posture_indices = np.cumsum(rng.random(n_steps) < 0.03 / period)
    postures = rng.normal(0, rng.uniform(0, 0.3), (3, n_steps))[:, posture_indices]
    fidgeting = 4 * np.maximum(make_red_noise(rng, n_steps, 0.99) - 1.8, 0)
    values = rng.normal(0, rng.uniform(0.1, 0.8), (3, k))[:, states] + postures + intensity * gait
    return values + (intensity / 2 + fidgeting) * make_red_noise(rng, (3, n_steps), 0.7), states


def make_idle_plant(rng: Generator) -> LabelledRecording:
    """A mostly idle plant with several loads, seen through stepped, noisy and lagging channels."""
    k = rng.integers(2, 6)
    loads = sample_states(rng, k, rng.integers(k + 1, 25), sample_log_uniform(rng, 60, 300))
    shifts = np.array_split(loads, rng.integers(1, 5))
    idle_lengths = (len(loads) / len(shifts) * rng.uniform(0.3, 4, len(shifts))).astype(int)
    states = np.concatenate(
        [np.pad(shift, (0, length)) for shift, length in zip(shifts, idle_lengths, strict=True)]
    )
    n_steps, channels = len(states), []
    for kind in [0, *rng.integers(3, size=rng.integers(2, 9))]:
        response = np.r_[0, np.cumsum(rng.uniform(0.1, 1, k - 1))][states] / k
        noise, drift = rng.normal(size=n_steps), make_smooth_drift(rng, n_steps)
        lag = sample_log_uniform(rng, 0.002, 0.03)
        variants = (
            response + rng.uniform(0, 0.04) * drift + sample_log_uniform(rng, 0.002, 0.05) * noise,
            (response + 0.02) * noise**2,
            lfilter([lag], [1, lag - 1], response) + rng.uniform(0.02, 0.3) * drift + 0.005 * noise,
        )
        channels.append(variants[kind])
    return np.array(channels), states


def wrap_single_regime(
    make_values: Callable[[Generator, int], Array],
) -> Callable[[Generator], LabelledRecording]:
    def make_recording(rng: Generator) -> LabelledRecording:
        n_steps = int(sample_log_uniform(rng, 300, 30_000))
        return make_values(rng, n_steps), np.zeros(n_steps, int)

    return make_recording


def _make_white_noise(rng: Generator, n_steps: int) -> Array:
    shape = rng.choice([1, 1, 3]), n_steps
    variants = rng.normal(size=shape), rng.standard_t(3, shape), rng.poisson(0.5, shape)
    return np.asarray(variants[rng.integers(3)], float)


def _make_steady_cycle(rng: Generator, n_steps: int) -> Array:
    values = make_sine(
        rng, np.full(n_steps, sample_log_uniform(rng, 8, n_steps / 5)), rng.choice([0, 0.03])
    )
    deviation = rng.choice([0, sample_log_uniform(rng, 0.005, 0.7)], p=[0.3, 0.7])
    return values ** rng.choice([1, 1, 5]) + deviation * rng.normal(size=n_steps)


def _make_modulated_signal(rng: Generator, n_steps: int) -> Array:
    periods = sample_log_uniform(rng, 8, 40) * np.exp(
        rng.uniform(0, 0.2) * make_smooth_drift(rng, n_steps)
    )
    values = rng.integers(2) * make_sine(rng, periods) + 0.3 * rng.normal(size=n_steps)
    return values * np.exp(rng.uniform(0, 0.3) * make_smooth_drift(rng, n_steps))


def _make_smooth_curve(rng: Generator, n_steps: int) -> Array:
    """Return a curve of unit variance: a ramp, part of a slow cycle, or a smooth random one."""
    time = np.linspace(0, 1, n_steps)
    cycle = np.sin(rng.uniform(0, 7) + sample_log_uniform(rng, 2, 25) * time)
    curve = (time, -time, cycle, make_smooth_drift(rng, n_steps))[rng.integers(4)]
    return (curve - curve.mean()) / curve.std()


def _make_gradual_change(rng: Generator, n_steps: int) -> Array:
    curve = _make_smooth_curve(rng, n_steps)
    factors = np.interp(curve, [curve.min(), curve.max()], [1, sample_log_uniform(rng, 1.5, 10)])
    noise = make_red_noise(rng, n_steps, rng.choice([0, rng.uniform(0, 0.7)]))
    chirp = make_sine(rng, rng.uniform(8, 30) * np.sqrt(factors)) + 0.2 * noise
    swelling = factors * make_sine(rng, np.full(n_steps, rng.uniform(8, 60))) + 0.3 * noise
    return (factors * noise, factors * noise, chirp, swelling)[rng.integers(4)]


def _make_awkward_noise(rng: Generator, n_steps: int) -> Array:
    """Skewed, sparse, rounded or accumulated noise."""
    noise = rng.normal(size=n_steps)
    variants = (
        np.exp(rng.uniform(0.5, 2) * noise),
        rng.poisson(sample_log_uniform(rng, 0.005, 0.2), n_steps),
        np.round(sample_log_uniform(rng, 0.05, 0.5) * noise.cumsum()),
        np.cumsum(1 + sample_log_uniform(rng, 0.01, 2) * noise),
    )
    return np.asarray(variants[rng.integers(4)], float)


GENERATORS: dict[str, Callable[[Generator], LabelledRecording]] = {
    "pump": make_pump,
    "faint levels": make_low_contrast_levels,
    "brief levels": make_short_levels,
    "spreads": make_variance_changes,
    "rhythms": make_period_changes,
    "shapes": make_waveform_changes,
    "mixture": make_mixed_changes,
    "rare": make_rare_state,
    "building": make_building_load,
    "machine": make_machine,
    "room": make_room_sensors,
    "drifting": make_drifting_baseline,
    "wearable": make_wearable,
    "damaged": make_corrupted_recording,
    "ladder": make_level_ladder,
    "counter": make_counter,
    "slopes": make_slope_changes,
    "shifts on a trend": make_shifts_on_trend,
    "idle plant": make_idle_plant,
    "activities": make_daily_activities,
    "gradual change": wrap_single_regime(_make_gradual_change),
    "awkward noise": wrap_single_regime(_make_awkward_noise),
    "smooth curve": wrap_single_regime(
        lambda rng, n: (
            _make_smooth_curve(rng, n) + sample_log_uniform(rng, 1e-3, 1) * rng.normal(size=n)
        )
    ),
    "noise": wrap_single_regime(_make_white_noise),
    "red noise": wrap_single_regime(
        lambda rng, n: make_red_noise(rng, n, 1 - sample_log_uniform(rng, 0.01, 0.5))
    ),
    "steady cycle": wrap_single_regime(_make_steady_cycle),
    "wandering spread and rhythm": wrap_single_regime(_make_modulated_signal),
    "random walk": wrap_single_regime(
        lambda rng, n: rng.normal(size=(rng.choice([1, 3]), n)).cumsum(axis=1)
    ),
    "trend": wrap_single_regime(
        lambda rng, n: np.linspace(0, sample_log_uniform(rng, 1, 30), n) + rng.normal(size=n)
    ),
}


def concatenate_archive_series(rng: Generator, series: Array, classes: Array) -> LabelledRecording:
    """Concatenate a dataset's series with one class per segment, as in the TSSB."""
    series = series.reshape(len(series), -1, series.shape[-1])
    class_names = rng.permutation(np.unique(classes))
    k = min(
        len(class_names), rng.choice([1, 2, 3, 4, 5, 6, 7], p=[0.1, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1])
    )
    order = np.arange(k)
    if k > 1 and rng.random() < 0.25:
        order = np.tile(order[:3], rng.integers(2, 4))
    downsample_factor = max(1, round(series.shape[-1] / sample_log_uniform(rng, 30, 250)))
    mean_series_count, pieces, states = sample_log_uniform(rng, 8, 40), [], []
    for state in np.unique(order):
        rows = rng.permutation(np.flatnonzero(classes == class_names[state]))
        positions = np.flatnonzero(order == state)
        for position, segment_rows in zip(
            positions, np.array_split(rows, len(positions)), strict=True
        ):
            for values in series[segment_rows[: round(mean_series_count * rng.uniform(0.6, 1.4))]]:
                values = values[:, np.isfinite(values).all(axis=0)]
                values = values[:, : values.shape[1] // downsample_factor * downsample_factor]
                pieces.append(
                    (position, values.reshape(len(values), -1, downsample_factor).mean(axis=2))
                )
    pieces.sort(key=lambda piece: piece[0])
    states = np.concatenate(
        [np.full(values.shape[1], order[position]) for position, values in pieces]
    )
    return np.hstack([values for _, values in pieces]), np.unique(states, return_inverse=True)[1]
