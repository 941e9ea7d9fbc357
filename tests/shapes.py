"""Synthetic series with known classes."""

import numpy as np

from randomnet import SeriesCollection


def make_prototypes(length):
    """Return eight distinct noise-free series, of shape (8, length)."""
    t = np.linspace(0, 1, length)
    return np.array(
        [
            np.sin(6 * np.pi * t),
            np.sign(np.sin(4 * np.pi * t)),
            2 * t - 1,
            3 * np.exp(-(((t - 0.5) / 0.06) ** 2)) - 0.5,
            2 * (5 * t % 1) - 1,
            np.sin(20 * np.pi * t**2),
            1 - 4 * np.abs(t - 0.5),
            np.where(t > 0.3, -1.0, 1.0),
        ]
    )


def make_clusters(sizes, length=64, noise=0.2, seed=0):
    """Return ``sizes[i]`` noisy copies of each prototype ``i``, in order, and their classes."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    rng = np.random.default_rng(seed)
    return make_prototypes(length)[classes] + rng.normal(0, noise, (len(classes), length)), classes


def make_market_prices(rng, n_series=240, n_steps=500):
    """Return prices with a market factor and six sector factors, and their sectors."""
    sectors = np.arange(n_series) % 6
    returns = rng.normal(size=n_steps) + 0.5 * rng.normal(size=(6, n_steps))[sectors]
    returns += rng.normal(size=returns.shape)
    return np.exp(rng.normal(4, 1, (n_series, 1)) + 0.01 * returns.cumsum(axis=1)), sectors


def make_timestamped_collection(values, start="2025-01-06", unit="h"):
    """Return ``values`` as a collection with one step for each ``unit`` from ``start``."""
    times = np.datetime64(start, "us") + np.arange(values.shape[-1]).astype(f"m8[{unit}]")
    return SeriesCollection(values.reshape(len(values), -1, len(times)), times=times)


def make_hourly_meters(rng, n_days, size_spread=0.3, noise=0.15, start="2025-01-06", n_series=200):
    """Return hourly readings of four classes that differ in their daily peak, and the classes."""
    classes = np.arange(n_series) % 4
    peak_hours = np.array([4, 10, 14, 19])[classes, None]
    hours_from_peak = (np.arange(24 * n_days) - peak_hours + 12) % 24 - 12
    values = rng.normal(0.4 + np.exp(-((hours_from_peak / 2.5) ** 2)), noise)
    values *= rng.lognormal(0, size_spread, (n_series, 1))
    return make_timestamped_collection(values, start), classes
