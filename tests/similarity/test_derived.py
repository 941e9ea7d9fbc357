"""Counters, and products that start late or end early."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import RandomNet
from tests.clustering.test_selection import make_daily_profiles


def assert_groups_survive_saving(series, classes, path):
    model = RandomNet().fit(series)
    assert adjusted_rand_score(classes, model.labels_) >= 0.85
    model.save(path)
    assert_array_equal(randomnet.load(path).predict(series[:20]), model.labels_[:20])


@pytest.mark.parametrize("reset_count", [0, 40])
def test_counters_group_by_their_increments(rng, reset_count, tmp_path):
    classes = np.arange(120) % 3
    readings = make_daily_profiles(rng, classes).cumsum(axis=1) + rng.uniform(0, 900, (120, 1))
    for row, step in enumerate(rng.integers(20, 150, reset_count)):
        readings[row, step:] -= readings[row, step]
    assert_groups_survive_saving(readings, classes, tmp_path / "model.npz")


@pytest.mark.parametrize("fill_value", [0, np.nan])
def test_products_group_by_their_behaviour_while_on_sale(rng, fill_value, tmp_path):
    classes, weeks = np.arange(150) % 3, np.arange(156)
    rates = 8 * np.exp(np.cos(2 * np.pi * (weeks / 52 - classes[:, None] / 3)))
    sales = rng.poisson(rates * rng.lognormal(0, 0.5, (150, 1)))
    launches = rng.integers(80, size=(150, 1)) * (rng.random((150, 1)) < 0.4)
    ends = 156 - rng.integers(80, size=(150, 1)) * (rng.random((150, 1)) < 0.6) * (launches == 0)
    series = np.where((weeks >= launches) & (weeks < ends), sales, fill_value)
    assert_groups_survive_saving(series, classes, tmp_path / "model.npz")


def test_zeros_outside_opening_hours_still_count(rng):
    classes, hours = np.arange(120) % 3, np.arange(96) / 4
    opening = np.array([6, 9, 12])[classes, None] + rng.normal(0, 0.2, (120, 1))
    series = rng.poisson(20.0 * ((hours > opening) & (hours < opening + 9)))
    assert adjusted_rand_score(classes, RandomNet().fit_predict(series)) >= 0.85
