"""A seeded generator of labelled collections, on which the scorer is fitted.

A collection is drawn in three independent steps: a latent structure (groups, a continuum or
nothing), a family that turns it into series, and distortions that real data has. To correct a kind
of wrong result, add its family or its distortion here and refit the scorer.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

Array = NDArray[Any]


class Collection(NamedTuple):
    values: Array  # (series, channel, time)
    classes: Array  # All 0 unless the structure is "groups".
    structure: str  # "groups", "continuum" or "none"


def draw_log_uniform(rng: Generator, low: float, high: float, size: Any = None) -> Any:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def standardise_rows(values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / (centred.std(axis=-1, keepdims=True) + 1e-9)


def draw_smooth_curves(rng: Generator, count: int, length: int, cutoff: float = 0) -> Array:
    """Draw Gaussian process paths with about ``cutoff`` oscillations, at unit pooled variance."""
    cutoff = cutoff or draw_log_uniform(rng, 1, max(2, length / 5))
    amplitudes = 1 / (1 + (np.arange(length + 1) / (2 * cutoff)) ** rng.uniform(1.2, 5))
    spectra = rng.normal(size=(count, length + 1, 2)) @ [1, 1j] * amplitudes
    curves = np.fft.irfft(spectra)[:, :length]
    curves -= curves.mean(axis=1, keepdims=True)
    return curves / (curves.std() + 1e-9)


def draw_pulse_shape(rng: Generator) -> Callable[[Array], Array]:
    shapes = [
        lambda x: np.exp(-(x**2)),
        lambda x: np.exp(-(x**2)),
        lambda x: 1.0 * (abs(x) < 1),
        lambda x: np.exp(-abs(x)) * (x > 0),
        lambda x: (1 + x) * (abs(x) < 1) / 2,
        lambda x: 2 * x * np.exp(-(x**2)),
        lambda x: 1 / (1 + np.exp(-2 * x.clip(-20, 20))),
    ]
    return shapes[rng.integers(len(shapes))]


def draw_templates(rng: Generator, count: int, length: int) -> Array:
    """Draw one curve for each class: smooth paths, sums of pulses, or assorted waveforms."""
    kind, time = rng.random(), np.linspace(0, 1, length)
    if kind < 0.45:
        return draw_smooth_curves(rng, count, length)
    if kind < 0.8:
        size = count, rng.integers(1, 4), 1
        widths = max(draw_log_uniform(rng, 0.02, 0.2), 1 / length) * rng.uniform(0.7, 1.4, size)
        pulses = draw_pulse_shape(rng)((time - rng.uniform(0.05, 0.95, size)) / widths)
        curves = (pulses * rng.normal(rng.choice([0, 3]), 1, size)).sum(axis=1)
        return curves / (curves.std() + 1e-9)
    phases = draw_log_uniform(rng, 0.4, max(1, length / 10), (count, 1)) * time
    phases = (phases + rng.random((count, 1))) % 1
    waveforms = [np.sin(2 * np.pi * phases), phases, abs(phases - 0.5), 1.0 * (phases < 0.5)]
    return standardise_rows(np.choose(rng.integers(4, size=(count, 1)), waveforms))


def draw_noise(rng: Generator, count: int, length: int) -> Array:
    """Draw a stationary process of unit variance: white, heavy-tailed or autocorrelated."""
    size = count, length + 30
    noise = rng.normal(size=size) if rng.random() < 0.8 else rng.standard_t(3, size)
    if rng.random() < 0.35:
        noise = lfilter([1], [1, -rng.uniform(0, 0.97)], noise)
    return noise[:, 30:] / noise.std()


def interpolate_rows(values: Array, positions: Array) -> Array:
    positions = positions.clip(0, values.shape[1] - 1.001)
    left = positions.astype(int)
    low, high = (np.take_along_axis(values, left + offset, axis=1) for offset in (0, 1))
    return low + (high - low) * (positions - left)


def add_variation(rng: Generator, curves: Array, strength: float) -> Array:
    """Add what varies within a class: a few shared modes, an own smooth path, a gain."""
    count, length = curves.shape
    if rng.random() < 0.7:
        rank = rng.integers(1, 7)
        modes = rng.normal(size=(count, rank)) @ draw_smooth_curves(rng, rank, length)
        curves = curves + modes * strength * draw_log_uniform(rng, 0.05, 1) / rank**0.5
    if rng.random() < 0.6:
        paths = draw_smooth_curves(rng, count, length)
        curves = curves + paths * strength * draw_log_uniform(rng, 0.03, 0.8)
    if rng.random() < 0.4:
        curves = curves * rng.lognormal(0, strength * rng.uniform(0, 0.4), (count, 1))
    return curves


# Families. Each takes the classes, the length and a difficulty in (0, 1], and returns the series.


def draw_profiles(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """Each class has a template, perhaps as a variant of a parent's or of a common one."""
    class_count = classes.max() + 1
    templates = draw_templates(rng, class_count, length)
    if class_count > 3 and rng.random() < 0.3:
        parents = draw_templates(rng, rng.integers(2, class_count // 2 + 1), length)
        templates = templates * rng.uniform(0.5, 1) + rng.choice(parents, class_count)
    if rng.random() < 0.4:
        templates = templates + draw_templates(rng, 1, length) * rng.uniform(0, 3)
    curves = add_variation(rng, templates[classes], difficulty)
    noise_level = difficulty * draw_log_uniform(rng, 0.05, 0.6 + length**0.5 / 4)
    return curves + draw_noise(rng, *curves.shape) * noise_level


def draw_warped_profiles(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """Templates that each series shifts and warps in time."""
    count, steps = len(classes), np.arange(length)
    curves = add_variation(
        rng, draw_templates(rng, classes.max() + 1, length)[classes], difficulty / 2
    )
    warps = draw_smooth_curves(rng, count, length, 1) * draw_log_uniform(rng, 0.003, 0.06)
    warps += rng.normal(size=(count, 1)) * draw_log_uniform(rng, 0.005, 0.1)
    positions = steps + warps * length
    if rng.random() < 0.25:
        positions = (positions + rng.uniform(0, length, (count, 1))) % length
    noise_level = difficulty * draw_log_uniform(rng, 0.03, 1)
    return interpolate_rows(curves, positions) + draw_noise(rng, count, length) * noise_level


def draw_gaussian_mixture(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """Gaussian clusters in a space of curves, a few deviations apart."""
    class_count = classes.max() + 1
    rank = int(min(draw_log_uniform(rng, 1.5, 25), length // 2))
    # Farthest-point sampling keeps the closest pair from being much closer than the others.
    pool, chosen = rng.normal(size=(8 * class_count, rank)), [0]
    distances = np.linalg.norm(pool - pool[:, None], axis=2)
    for _ in range(class_count - 1):
        chosen.append(distances[chosen].min(axis=0).argmax())
    closest = np.sort(distances[np.ix_(chosen, chosen)], axis=1)[:, 1].min()
    separation = rng.uniform(4, 7) + 8 * (1 - difficulty) * rng.random() ** 2
    points = pool[chosen][classes] * separation / closest + rng.normal(size=(len(classes), rank))
    basis = np.linalg.qr(draw_smooth_curves(rng, rank, length).T)[0].T * length**0.5
    curves = points @ basis + draw_noise(rng, len(classes), length) * rng.uniform(0, 1)
    return curves / curves.std()


def draw_parametric_curves(
    rng: Generator, parameters: Array, length: int, difficulty: float
) -> Array:
    """Curves whose peak time, width, frequency, slope, level or size follows ``parameters``."""
    time, amounts = np.linspace(0, 1, length), parameters[:, None]
    pulse, width = draw_pulse_shape(rng), max(draw_log_uniform(rng, 0.03, 0.15), 1.5 / length)
    first, second = draw_templates(rng, 2, length)
    curves = [
        lambda: pulse((time - 0.08 - 0.84 * amounts) / width),
        lambda: pulse((time - 0.08 - 0.84 * amounts) / width),
        lambda: pulse((time - 0.5 - (amounts - 0.5) * rng.uniform(0.2, 0.8)) / width),
        lambda: np.sin(2 * np.pi * (2 + amounts * min(rng.uniform(2, 10), length / 8)) * time),
        lambda: pulse((time - 0.5) / (0.03 + 0.3 * amounts)),
        lambda: np.sin(2 * np.pi * (1 + amounts * min(rng.uniform(2, 10), length / 6)) * time),
        lambda: np.sin(2 * np.pi * (rng.integers(1, 5) * time + amounts * rng.uniform(0.5, 0.9))),
        lambda: (amounts - rng.random()) * rng.choice([first, time - 0.5]),
        lambda: first * amounts + second * (1 - amounts),
        lambda: first + amounts * draw_log_uniform(rng, 1, 20),
        lambda: (first - first.min() * rng.integers(2)) * (1 + amounts * rng.uniform(1, 6)),
    ][rng.integers(11)]()
    curves = curves / (curves.std(axis=0).mean() + 1e-9)
    return curves + draw_noise(rng, *curves.shape) * draw_log_uniform(
        rng, 0.03, 0.1 + difficulty / 2
    )


def draw_modes(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """One parameter of a curve has a mode for each class."""
    class_count = classes.max() + 1
    gaps = 1 + rng.exponential(rng.choice([0, 0.5]), class_count)
    separation = rng.uniform(4.5, 7.5) + 10 * (1 - difficulty) * rng.random() ** 2
    parameters = gaps.cumsum()[classes] + rng.normal(size=len(classes)) / separation
    parameters = (parameters - parameters.min()) / np.ptp(parameters)
    return draw_parametric_curves(rng, parameters, length, difficulty / class_count)


def draw_periodic(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """Each class repeats a profile, under noise and slow changes that are the series' own."""
    count, class_count = len(classes), classes.max() + 1
    period = int(rng.choice([7, 12, 24, 24, 48, rng.integers(6, 60)]))
    length = period * int(np.clip(length // period, 3, 30))
    templates = draw_templates(rng, class_count, period)
    if rng.random() < 0.35 and class_count <= period // 3:
        shifts = np.arange(class_count) * rng.integers(2, period // class_count + 1)
        templates = np.array([np.roll(templates[0], shift) for shift in shifts])
    curves = add_variation(rng, templates[classes], difficulty)[:, np.arange(length) % period]
    if rng.random() < 0.5:
        curves += draw_smooth_curves(rng, count, length, 1.5) * difficulty * rng.uniform(0, 2)
    curves += draw_noise(rng, count, length) * difficulty * draw_log_uniform(rng, 0.1, 3)
    if rng.random() < 0.25:  # Each series is recorded for a few cycles of its own.
        span = min(length, int(period * rng.uniform(2, 4)))
        offsets = np.arange(length) - rng.integers(length - span + 1, size=(count, 1))
        curves[(offsets < 0) | (offsets >= span)] = np.nan
    return curves


def draw_seasonal(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """Classes differ in a slow course, under a short cycle at whose start each series differs."""
    count, period, length = len(classes), rng.integers(4, 13), max(length, 120)
    courses = draw_smooth_curves(rng, classes.max() + 1, length, rng.uniform(0.7, 3))[classes]
    phases = (np.arange(length) + rng.integers(period, size=(count, 1))) % period
    cycles = standardise_rows(draw_templates(rng, 1, period))[0][phases] * rng.uniform(0.4, 2)
    noise = draw_noise(rng, count, length) * rng.uniform(0.1, 0.8)
    return add_variation(rng, courses, difficulty / 2) + cycles + noise


def draw_motifs(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """Each class has a short shape, which occurs at any time."""
    count, class_count, length = len(classes), classes.max() + 1, max(length, 64)
    width = int(np.clip(length * draw_log_uniform(rng, 0.06, 0.4), 8, length // 2))
    offsets = np.linspace(-3, 3, width)
    motifs = draw_templates(rng, class_count, width) * np.hanning(width + 2)[1:-1] ** 0.5
    if class_count <= 4 and rng.random() < 0.5:
        pulses = [draw_pulse_shape(rng)(offsets / rng.uniform(0.5, 2.5)) for _ in motifs]
        motifs = 2 * np.array(pulses) * (-1) ** np.arange(class_count)[:, None]
    curves = draw_noise(rng, count, length) * difficulty * draw_log_uniform(rng, 0.05, 0.9)
    for _ in range(rng.choice([1, 1, 2, 3])):
        steps = rng.integers(length - width, size=(count, 1)) + np.arange(width)
        gains = rng.normal(1, 0.15 * difficulty, (count, 1))
        curves[np.arange(count)[:, None], steps] += motifs[classes] * gains
    return curves


def draw_textures(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """Stationary processes whose classes differ in spectrum, frequency or distribution."""
    count, class_count, length = len(classes), classes.max() + 1, max(length, 96)
    noise, kind = rng.normal(size=(count, length)), rng.random()
    if kind < 0.35:
        bin_count = length // 2 + 1
        logs = draw_templates(rng, class_count, bin_count)[classes] * rng.uniform(0.3, 1.5)
        logs += draw_smooth_curves(rng, count, bin_count) * difficulty * rng.uniform(0, 0.4)
        logs -= np.log1p(np.arange(bin_count)) * rng.uniform(0, 1.3)
        curves = np.fft.irfft(np.fft.rfft(noise) * np.exp(logs.clip(-9, 4)), length)
    elif kind < 0.5 and class_count <= 4:
        poles = rng.permutation(np.linspace(rng.uniform(-0.9, 0), 0.9, class_count))
        curves = np.array(
            [lfilter([1], [1, -pole], row) for pole, row in zip(poles[classes], noise, strict=True)]
        )
    elif kind < 0.62 and class_count <= 3:
        skews = np.array([1, -1, 0.01])[classes, None] * rng.uniform(0.35, 1)
        curves = np.expm1(noise * skews) / skews
    else:
        ratios = 1 + rng.uniform(0.15, 1, class_count) * min(1, 4 / class_count)
        cycles = np.minimum(rng.uniform(1.5, 6) * ratios.cumprod(), length / 2.5)[classes, None]
        cycles = cycles * rng.normal(1, 0.03 * difficulty * rng.random(), (count, 1))
        curves = np.sin(2 * np.pi * (cycles * np.arange(length) / length + rng.random((count, 1))))
        curves += noise * draw_log_uniform(rng, 0.1, 0.3 + 1.3 * difficulty)
    return curves / curves.std()


def draw_factor_model(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """Prices or their changes, with a market factor and a factor for each class."""
    count, class_count = len(classes), classes.max() + 1
    loading = draw_log_uniform(rng, 3.5, 12) / length**0.5 / (0.5 + difficulty / 2)
    exposures = rng.normal(1, 0.3 * difficulty, (2, count, 1))
    changes = rng.normal(size=length) * rng.uniform(0, 2) * exposures[0]
    changes += rng.normal(size=(class_count, length))[classes] * loading * exposures[1]
    changes += rng.normal(size=(count, 3)) @ rng.normal(size=(3, length)) * loading * difficulty / 4
    changes += draw_noise(rng, count, length)
    changes *= rng.lognormal(0, rng.uniform(0, 0.5) * difficulty, (count, 1))
    if rng.random() < 0.2:
        return changes / changes.std()
    walks = (changes + rng.normal(0, 0.1 * difficulty * rng.random(), (count, 1))).cumsum(axis=1)
    walks *= draw_log_uniform(rng, 0.05, 0.7) / walks.std()
    return np.exp(walks + rng.normal(0, rng.uniform(0, 1.5), (count, 1)))


def draw_magnitudes(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """All series have one shape, and classes differ in level, size or noise level."""
    count, class_count = len(classes), classes.max() + 1
    steps = draw_log_uniform(rng, 1.5, 30 ** min(1, 2.5 / class_count) + 1) * rng.uniform(
        0.9, 1.1, class_count
    )
    jitter = np.log(steps.min()) * difficulty * rng.choice([0, 0.2]) * rng.random()
    sizes = (steps.cumprod()[classes] * rng.lognormal(0, jitter, count))[:, None]
    shape = draw_templates(rng, 1, length) * rng.choice([0, 1, 1])
    noise, kind = draw_noise(rng, count, length) * draw_log_uniform(rng, 0.1, 1), rng.random()
    if kind < 0.4:
        return sizes * (shape + noise + rng.choice([0, 1, 1]) * rng.uniform(2, 10))
    if kind < 0.65:
        return shape + noise + np.log(sizes) * draw_log_uniform(rng, 2, 20) + rng.uniform(-20, 50)
    # Each series has its own level and trend, which say nothing about its class.
    trends = rng.normal(size=(count, 2)) @ np.vander(np.linspace(-1, 1, length), 2).T
    noise = rng.normal(size=noise.shape) * (sizes / sizes.min()) ** rng.uniform(1, 1.5)
    return (
        noise
        + shape
        + trends * rng.choice([0, 1]) * draw_log_uniform(rng, 0.5, 8)
        + rng.choice([0, 50])
    )


def draw_switched_loads(rng: Generator, classes: Array, length: int, difficulty: float) -> Array:
    """Loads that switch on at any time. Classes differ in power, duty cycle and burst length."""
    count, class_count, length = len(classes), classes.max() + 1, max(length, 96)
    powers, duties, widths = (
        draw_log_uniform(rng, *bounds, class_count)[classes]
        * rng.lognormal(0, difficulty / 3, count)
        for bounds in ((1, 300), (0.03, 0.6), (1, length / 6))
    )
    states = np.array(
        [lfilter([1], [1, -np.exp(-1 / width)], rng.normal(size=length)) for width in widths]
    )
    is_on = states.argsort(axis=1).argsort(axis=1) < length * duties[:, None]
    return powers[:, None] * is_on * rng.lognormal(0, rng.uniform(0.01, 0.3), is_on.shape)


def draw_null(rng: Generator, count: int, length: int) -> Array:
    """Independent draws of one process."""
    size, kind = (count, length), rng.choice([0, 1, 2, 3, 3, 4, 4, 5, 6, 6, 7, 8, 9, 10])
    profile = draw_templates(rng, 1, length) * rng.uniform(0, 4) * (rng.random() < 0.4)
    if kind < 3:
        return draw_noise(rng, *size) + profile + rng.choice([0, 10])
    if kind < 5:
        walks = rng.normal(size=size).cumsum(axis=1) / length**0.5
        prices = np.exp(
            walks * rng.uniform(0.05, 0.6) + rng.normal(0, rng.choice([0, 1]), (count, 1))
        )
        return walks if kind == 3 or rng.random() < 0.3 else prices
    if kind < 7:
        return rng.poisson(
            draw_log_uniform(rng, 0.01, 20 if kind == 5 else 0.3) * np.exp(profile / 4), size
        ).astype(float)
    if kind < 9:
        return rng.lognormal(profile / 3, draw_log_uniform(rng, 0.1, 2), size)
    if kind == 9:
        period = rng.integers(6, 49)
        cycles = draw_templates(rng, 1, period)[:, np.arange(length) % period]
        return (cycles - cycles.min() + 0.5) * rng.lognormal(0, rng.uniform(0.05, 0.5), size)
    return (
        rng.random(size)
        if rng.random() < 0.5
        else 1.0 * (rng.random(size) < rng.uniform(0.05, 0.5))
    )


def draw_continuum(rng: Generator, count: int, length: int, difficulty: float) -> Array:
    """Series that vary smoothly along one or a few parameters with a single mode."""
    kind = rng.random()
    if kind < 0.65:
        parameters = rng.beta(*np.full(2, rng.choice([1, 1, 2, 5])), count)
        return draw_parametric_curves(rng, parameters, length, difficulty)
    template = draw_templates(rng, 1, length) * rng.choice([0, 1, 1])
    noise = draw_noise(rng, count, length) * draw_log_uniform(rng, 0.05, 0.5)
    if kind < 0.85:
        sizes = rng.lognormal(0, rng.uniform(0.4, 1.5), (count, 1))
        return sizes * np.exp(template / 2 + noise)
    rank = rng.integers(1, 5)
    return template + noise + rng.normal(size=(count, rank)) @ draw_smooth_curves(rng, rank, length)


# Each family with its probability, and whether the distortions of level and size would destroy it.
FAMILIES = [
    (draw_profiles, 0.2, False),
    (draw_warped_profiles, 0.12, False),
    (draw_gaussian_mixture, 0.1, False),
    (draw_modes, 0.13, True),
    (draw_periodic, 0.11, False),
    (draw_seasonal, 0.03, False),
    (draw_motifs, 0.06, False),
    (draw_textures, 0.07, False),
    (draw_factor_model, 0.08, True),
    (draw_magnitudes, 0.08, True),
    (draw_switched_loads, 0.02, True),
]


def distort_magnitudes(rng: Generator, curves: Array, classes: Array) -> Array:
    """Give the series levels and sizes, which may or may not depend on their class."""
    count, kind = len(curves), rng.random()
    curves = curves / np.nanstd(curves)
    by_class = rng.normal(size=(classes.max() + 1, 1))[classes] * rng.choice([0, 0, 0.4, 1])
    if kind < 0.4:
        return curves + rng.choice([0, 10])
    if kind < 0.5:
        return (curves - np.nanmean(curves, 1, keepdims=True)) / (
            np.nanstd(curves, 1, keepdims=True) + 1e-9
        )
    if kind < 0.65:
        sizes = rng.lognormal(0, draw_log_uniform(rng, 0.02, 3), (count, 1))
        return (
            curves * sizes + by_class + rng.normal(0, draw_log_uniform(rng, 0.02, 100), (count, 1))
        )
    rates = np.exp(curves.clip(-5, 5) * draw_log_uniform(rng, 0.1, 1) + by_class)
    rates *= rng.lognormal(0, draw_log_uniform(rng, 0.05, 1.8), (count, 1))
    if kind < 0.88:
        return rates
    rates = np.minimum(rates * draw_log_uniform(rng, 0.15, 100), 1e9)
    return np.where(np.isnan(rates), np.nan, rng.poisson(np.nan_to_num(rates)))


def add_inactive_periods(rng: Generator, values: Array) -> Array:
    """Let series start late or end early, with zeros or gaps outside, as products on sale do."""
    count, _, length = values.shape
    steps, is_affected = (
        np.arange(length),
        rng.random((2, count, 1)) < rng.uniform(0, 0.7, (2, 1, 1)),
    )
    starts, ends = rng.uniform(0, 0.45 * length, (2, count, 1)) * is_affected
    is_inactive = ((steps < starts) | (steps >= length - ends))[:, None]
    values = values - np.minimum(np.nanmin(values) - np.nanstd(values) * rng.uniform(0, 3), 0)
    return np.where(is_inactive, rng.choice([0, 0, np.nan]), values)


def accumulate_values(rng: Generator, values: Array) -> Array:
    """Turn values into counter readings, which start anywhere and may be reset."""
    count, _, length = values.shape
    values = np.nan_to_num(values - np.minimum(np.nanmin(values), 0))
    readings = values.cumsum(axis=2)
    resets = rng.integers(length, size=(count, 1, 1))
    is_reset = (np.arange(length) >= resets) & (rng.random((count, 1, 1)) < rng.choice([0, 0.4]))
    starts = rng.random((count, 1, 1)) * readings.max() * rng.choice([0, 1, 100])
    return np.where(is_reset, readings - np.take_along_axis(readings, resets, 2), readings + starts)


def draw_trajectories(rng: Generator, classes: Array, structure: str, difficulty: float) -> Array:
    """Smooth courses with random effects. Classes differ in level, slope, curvature or scatter."""
    count, class_count, length = (
        len(classes),
        classes.max() + 1,
        int(draw_log_uniform(rng, 20, 300)),
    )
    rank = rng.integers(1, 4)
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, length), 3).T
    basis[1:] += basis[1:, :1] * -rng.integers(2)  # All start alike, as changes from a baseline do.
    centres = np.zeros((class_count, 4))
    for axis in rng.choice(4, rank, False, [0.3, 0.45, 0.2, 0.05]):
        centres[:, axis] = rng.permutation(class_count) * rng.uniform(0.5, 1)
    spreads = (
        draw_log_uniform(rng, 0.02, 0.3, 4) * difficulty * [rng.choice([1, 1, 6]), 1, 0.5, 0.2]
    )
    coefficients = centres[classes] + rng.normal(size=(count, 4)) * spreads * (structure != "none")
    scatter = draw_log_uniform(rng, 0.03, 0.4) * difficulty
    if class_count == 2 and rng.random() < 0.15:
        coefficients, scatter = coefficients - centres[classes], scatter * 6.0 ** classes[:, None]
    curves = rng.normal(coefficients @ basis, scatter)
    return np.exp(curves * rng.uniform(0.2, 1)) if rng.random() < 0.3 else curves + 10


def sample_visits(rng: Generator, values: Array) -> Array:
    """Keep a few steps of each series: at random, or near a schedule that some leave early."""
    count, _, length = values.shape
    median_count = min(draw_log_uniform(rng, 3, 60), length / 3)
    counts = np.maximum(
        np.round(median_count * rng.lognormal(0, rng.uniform(0, 0.5), (count, 1))), 2
    )
    keys = rng.random((count, length))
    if rng.random() < 0.5:
        schedule = np.arange(counts.max()) + rng.normal(0, 0.2, (count, int(counts.max())))
        steps = (
            (abs(schedule) * (length - 1) / max(counts.max() - 1, 1))
            .astype(int)
            .clip(0, length - 1)
        )
        np.put_along_axis(keys, steps, np.arange(steps.shape[1]) - length, axis=1)
    return np.where((keys.argsort(axis=1).argsort(axis=1) < counts)[:, None], values, np.nan)


def remove_values(rng: Generator, values: Array) -> Array:
    """Make gaps: scattered ones, outages, or late starts."""
    count, _, length = values.shape
    steps, kind = np.arange(length), rng.random()
    if kind < 0.5:
        is_missing = rng.random((count, length)) < rng.uniform(0.02, 0.7 if length > 60 else 0.35)
    else:
        starts = rng.integers(length, size=(count, 1)) * (kind < 0.8)
        is_missing = (steps >= starts) & (
            steps < starts + rng.uniform(0, 0.45 * length, (count, 1))
        )
    is_missing &= rng.random((count, 1)) < rng.choice([0.3, 1])
    return np.where(is_missing[:, None], np.nan, values)


def draw_classes(rng: Generator, count: int) -> Array:
    class_count = int(
        draw_log_uniform(rng, 2, 19)
        if rng.random() < 1 - count / 6000
        else draw_log_uniform(rng, 19, 60)
    )
    class_count = max(2, min(class_count, count // rng.choice([3, 8, 8, 15])))
    concentration = rng.choice([0.3, 2, 10, 1000], p=[0.17, 0.2, 0.23, 0.4])
    fractions = rng.dirichlet(np.full(class_count, concentration))
    minimum = min(count // class_count, 3 + count // 150)
    sizes = minimum + rng.multinomial(count - minimum * class_count, fractions)
    return rng.permutation(np.repeat(np.arange(class_count), sizes))


def draw_collection(seed: int) -> Collection:
    """Draw the collection that ``seed`` stands for."""
    rng = np.random.default_rng(seed)
    count = int(
        draw_log_uniform(
            rng, *[(4, 30), (30, 380), (380, 1600)][rng.choice(3, p=[0.12, 0.68, 0.2])]
        )
    )
    length = int(draw_log_uniform(rng, *((16, 500) if rng.random() < 0.9 else (4, 16))))
    structure = rng.choice(["groups", "continuum", "none"], p=[0.62, 0.17, 0.21])
    structure = "groups" if count < 20 and structure == "continuum" else str(structure)
    difficulty = rng.uniform(0.1, 1) * min(1, count / 30)
    classes = draw_classes(rng, count) if structure == "groups" else np.zeros(count, int)
    family, _, keeps_magnitudes = FAMILIES[
        rng.choice(len(FAMILIES), p=[row[1] for row in FAMILIES])
    ]
    if family in (draw_motifs, draw_textures, draw_magnitudes, draw_seasonal, draw_switched_loads):
        classes = classes % rng.integers(2, 6)

    channels = []
    channel_count = 1 if rng.random() < 0.84 else int(draw_log_uniform(rng, 2, 32))
    if has_trajectories := count > 25 and rng.random() < 0.09:
        classes, channel_count = classes % rng.integers(2, 6), min(channel_count, 6)
    informative_count = channel_count if rng.random() < 0.45 else rng.choice([1, 1, 2])
    for _ in range(min(informative_count, channel_count, 6)):
        if has_trajectories:
            curves = draw_trajectories(rng, classes, structure, difficulty)
        elif structure == "none":
            curves = draw_null(rng, count, length)
        elif structure == "continuum":
            curves = draw_continuum(rng, count, length, difficulty)
        else:
            curves = family(rng, classes, max(length, 8), difficulty)
            curves = curves if keeps_magnitudes else distort_magnitudes(rng, curves, classes)
        channels.append(curves)
    length = min(curves.shape[1] for curves in channels)
    if informative_count < channel_count:
        irrelevant = draw_null(rng, count * (channel_count - len(channels)), length)
        channels += list(irrelevant.reshape(-1, count, length))
    values = np.stack(
        [channels[index][:, :length] for index in rng.permutation(len(channels))], axis=1
    )
    if structure == "groups" and classes.max() > 1 and rng.random() < 0.08:
        # One class is of idle sensors, which read 0 or faint noise.
        is_idle = classes == rng.choice(classes)
        deviation = np.nanstd(values) * rng.choice([0, 0, 0.001])
        values[is_idle] = rng.normal(0, deviation, values[is_idle].shape)
    distortions = [remove_values, sample_visits, add_inactive_periods, accumulate_values, None]
    probabilities = [0, 0.9, 0, 0, 0.1] if has_trajectories else [0.14, 0.02, 0.04, 0.03, 0.77]
    distort_values = distortions[rng.choice(len(distortions), p=probabilities)]
    is_long_enough = length >= 16 or distort_values is remove_values
    if distort_values and is_long_enough and not np.isnan(values).any():
        values = distort_values(rng, values)
    has_values = (values == values).sum(axis=2).max(axis=1) >= 2
    return Collection(values[has_values], classes[has_values], structure)
