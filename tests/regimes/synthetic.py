"""Synthetic recordings with known states."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

STATES = np.repeat([0, 1, 0, 2, 1], [900, 700, 800, 600, 500])


def make_noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def make_sine(periods, seed=0):
    """Return a noisy sine wave with the instantaneous period ``periods[step]``."""
    phase = np.cumsum(2 * np.pi / np.asarray(periods))
    return np.sin(phase) + 0.15 * make_noise(len(periods), seed)


def make_periodic_recording(states=STATES, seed=0):
    """Return a noisy sine wave with a different period in each state."""
    return make_sine(np.array([30, 12, 55])[states], seed)


def make_alternating_states(n_segments, min_length, max_length):
    lengths = np.random.default_rng(0).integers(min_length, max_length, n_segments)
    return np.repeat(np.arange(n_segments) % 2, lengths)


def make_pump_table(states=STATES, seed=0):
    """Return a table sampled at 1 Hz, in which only the "flow" column depends on the state."""
    times = pd.date_range("2026-03-01", periods=len(states), freq="s", name="time")
    flow, volts = 0.2 * make_noise((2, len(states)), seed)
    return pd.DataFrame({"flow": flow + np.array([1, 4, 9])[states], "volts": 230 + volts}, times)


def compute_ari(expected_labels, model):
    return adjusted_rand_score(expected_labels, model.labels_)
