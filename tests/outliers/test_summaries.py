"""The summary and anomaly kernels, checked against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from randomnet.compute.parallel import ThreadPool
from randomnet.neighbours.search import Neighbours, build_index
from randomnet.outliers.anomaly_kernels import EXCURSION, FIRST_PROFILE, LEVEL
from randomnet.outliers.references import build_references
from randomnet.outliers.scoring import fit_scorer, measure_anomalies
from randomnet.outliers.summaries import (
    CONSTANT_RUN,
    DEVIATION,
    MEAN,
    PAA_PROFILE,
    SPIKE,
    ZERO_RUN,
    fit_summariser,
)
from randomnet.series.statistics import z_normalise
from randomnet.series.time_axis import TimeAxis


def summarise_values(values):
    axis = TimeAxis(values.shape[2])
    summariser = fit_summariser(values, axis, is_stretched=False, any_span=False)
    return summariser.summarise_series(values, summariser.assign_windows(axis)), summariser.units


@pytest.mark.parametrize("n_steps", [21, 384])
def test_summaries_match_numpy(rng, n_steps):
    values = rng.normal(5, 2, (3, 2, n_steps))
    values[0, 1, 3:9], values[0, 1, 12:16], values[0, 1, 5] = 7, 0, np.nan
    summaries, units = summarise_values(values)
    assert_allclose(summaries.statistics[..., MEAN] * units, np.nanmean(values, axis=2))
    assert_allclose(summaries.statistics[..., DEVIATION] * units, np.nanstd(values, axis=2))
    assert summaries.statistics[0, 1, [CONSTANT_RUN, ZERO_RUN]].tolist() == [5, 4]
    assert summaries.event_steps[0, 1, [CONSTANT_RUN, ZERO_RUN]].tolist() == [8, 15]
    paa = z_normalise(values[1:]).reshape(2, 2, min(n_steps, 192), -1).mean(axis=3)
    assert_allclose(summaries.profiles[1:, :, PAA_PROFILE, : paa.shape[2]], paa, atol=1e-5)
    residual_variances = summaries.residual_variances[1:, :, PAA_PROFILE]
    assert_allclose(residual_variances, 1 - paa.var(axis=2), atol=1e-5)


def test_anomalies_use_only_the_steps_that_both_series_have(rng):
    values = rng.normal(5, 2, (2, 1, 40)).cumsum(axis=2)
    values = np.concatenate([values, values[:1]])
    values[1:, 0, 25:] = np.nan
    summaries, _ = summarise_values(values)
    neighbours = Neighbours(np.zeros((3, 1), int), np.ones((3, 1), np.float32))
    references, _ = build_references(values, summaries, neighbours, np.arange(3), 3)
    references = replace(
        references,
        profiles=summaries.profiles,
        residual_variances=summaries.residual_variances,
        groups=None,
        median_window_count=40,
    )
    magnitudes, coverage, *_ = measure_anomalies(summaries, references, neighbours, np.ones(3, int))
    errors, paa_type = np.subtract(*z_normalise(values[:2, 0, :25])), FIRST_PROFILE + PAA_PROFILE
    assert_allclose(magnitudes[1, 0, paa_type], np.sqrt(np.mean(errors**2)), rtol=0.02)
    assert_allclose(magnitudes[1, 0, EXCURSION], abs(errors).max(), rtol=0.02)
    assert_allclose(magnitudes[2, 0, [LEVEL, paa_type]], 0, atol=2e-3)
    assert_allclose(coverage[:, 0], [1, 25 / 40, 25 / 40])


def test_landmark_is_compared_with_the_mean_of_the_rest_of_its_group(rng):
    values = rng.normal(size=(5, 1, 32))
    values[1, 0, :9] = np.nan
    summaries, _ = summarise_values(values)
    landmarks = (np.arange(5) + np.arange(5)[:, None]) % 5
    neighbours = Neighbours(landmarks, np.zeros((5, 5), np.float32))
    references, _ = build_references(values, summaries, neighbours, np.zeros(5, int), 1)
    is_self = landmarks == landmarks[:, :1]
    profiles, _, rows = references.exclude_own_profiles(summaries.profiles, landmarks, is_self)
    for row in range(5):
        expected = np.nanmean(np.delete(z_normalise(values), row, axis=0), axis=0)
        assert_allclose(profiles[rows[row, 1], :, PAA_PROFILE], expected, atol=1e-5)


def test_series_with_two_values_get_finite_scores(rng):
    values, threads = np.full((200, 1, 30), np.nan), ThreadPool()
    for series in values:
        series[0, rng.choice(30, 2, replace=False)] = rng.normal(10, 1, 2)
    values[0] *= 100
    summariser = fit_summariser(values, TimeAxis(30), is_stretched=False, any_span=False)
    index = build_index(rng.normal(size=(200, 4)).astype(np.float32), np.arange(200), threads)
    neighbours, is_sampled = index.start_landmark_search(16, threads)(), np.ones(200, bool)
    summaries, memberships = summarise_values(values)[0], np.ones((200, 1))
    scorer, scores = fit_scorer(
        summariser, values, summaries, neighbours, memberships, is_sampled, threads
    )
    is_odd = scores.scores > scorer.threshold
    assert np.isfinite(scores.scores).all() and is_odd[0] and is_odd.mean() <= 0.03


def test_spike_is_located_when_it_points_towards_the_mean_or_is_at_an_end():
    values = np.tile(np.linspace(10, 0, 30), (3, 1, 1))
    values[0, 0, 4], values[1, 0, 0], values[2, 0, -1] = 6, 20, -9
    assert summarise_values(values)[0].event_steps[:, 0, SPIKE].tolist() == [4, 0, 29]
