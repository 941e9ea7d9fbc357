from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from randomnet import InputError, RandomNet, load, read
from randomnet.analysis import alignment
from tests.shapes import make_clusters, make_timestamped_collection

DEATHS_PATH = Path(__file__).resolve().parents[3] / "shared/data/tables/wide_dates_jhu_deaths.csv"
CURVES = {
    "peak": lambda t: 100 * np.exp(-((t / 8) ** 2)),
    "burst": lambda t: 100 * np.sin(t / 4) * np.exp(-((t / 20) ** 2)),
    "step": lambda t: 100 * np.tanh(t / 15),
}


def make_warped_series(curve, lags, stretches=1, n_steps=200, noise=1):
    times = (np.arange(n_steps) - n_steps // 2 - lags[:, None]) / np.reshape(stretches, (-1, 1))
    return CURVES[curve](times) + np.random.default_rng(0).normal(0, noise, times.shape)


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(("n_steps", "gap_fraction"), [(200, 0), (200, 0.2), (700, 0)])
def test_planted_lags_and_stretches_are_recovered(curve, n_steps, gap_fraction, rng):
    lags, stretches = rng.uniform(-40, 40, 21), np.exp(rng.uniform(-0.3, 0.3, 21))
    series = make_warped_series(curve, lags, stretches, n_steps)
    series = series * rng.uniform(1, 5, (21, 1)) + rng.normal(0, 50, (21, 1))
    series[rng.random(series.shape) < gap_fraction] = np.nan
    table = RandomNet(1).fit(series).estimate_lags(series)
    assert table.columns == ["series", "cluster", "lag", "stretch", "correlation"]
    assert_allclose(table["lag"], lags - np.median(lags), atol=1)
    assert_allclose(table["stretch"], stretches / np.median(stretches), rtol=0.05)
    assert table["correlation"].min() > 0.98


def test_lags_of_dated_channels_against_a_reference(rng):
    lags = np.array([0, 5, -12, 30, 7, 0, 0])
    values = np.stack([make_warped_series(curve, lags) for curve in ("peak", "burst")], axis=1)
    values[5], values[6] = 3, np.nan
    data = make_timestamped_collection(values)
    model = RandomNet(1).fit(data)
    table = model.estimate_lags(data, reference=1)
    assert_allclose(table["lag"][:5], lags[:5] - 5, atol=0.2)
    assert abs(table["lag_time"][3] - timedelta(hours=25)) < timedelta(minutes=12)
    assert_allclose(table["stretch"].to_numpy(), [1] * 5 + [np.nan] * 2, rtol=0.02)
    assert table["lag_time"].null_count() == 2
    with pytest.raises(InputError, match="constant or empty"):
        model.estimate_lags(data, reference=5)
    with pytest.raises(InputError, match="fitted on 7 series, but the data has 3"):
        model.estimate_lags(data[:3])


@pytest.mark.parametrize("n_steps", [1, 2, 5])
def test_very_short_series_have_lags(n_steps, rng):
    series = rng.normal(size=(8, n_steps))
    assert RandomNet(2).fit(series).estimate_lags(series).height == 8


def test_centres_are_aligned_only_where_members_are_out_of_step(rng, tmp_path):
    series = make_warped_series("peak", rng.uniform(-70, 70, 30))
    model = RandomNet(1).fit(series)
    assert np.median(series, axis=0).max() < 20
    assert_allclose(model.cluster_centers_.max(), 100, rtol=0.03)
    model.save(tmp_path / "model.npz")
    assert_allclose(load(tmp_path / "model.npz").cluster_centers_, model.cluster_centers_, atol=3)
    in_step = make_clusters([30])[0][:, None]
    for members in (
        in_step,
        *rng.normal(size=(5, 30, 1, 24)),
        rng.normal(size=(30, 1, 90)).cumsum(2),
    ):
        assert alignment.align_if_out_of_step(members) is members


def test_kernel_matches_numpy(rng):
    series, curve = rng.normal(size=(4, 2, 30)), rng.normal(size=(2, 30))
    series[rng.random(series.shape) < 0.2] = np.nan
    lags, stretches, actual = rng.uniform(-9, 9, 4), rng.uniform(0.5, 2, 4), np.empty(4)
    alignment._correlate_warped(series, curve, 12.5, lags, stretches, actual)
    for row, lag, stretch, correlation in zip(series, lags, stretches, actual, strict=True):
        steps = 12.5 + (np.arange(30) - 12.5 - lag) / stretch
        warped = np.array([np.interp(steps, range(30), line, np.nan, np.nan) for line in curve])
        pairs = np.array([row + 0 * warped, warped + 0 * row])
        x, y = np.nan_to_num(pairs - np.nanmean(pairs, axis=2, keepdims=True)).reshape(2, -1)
        assert_allclose(correlation, x @ y / np.sqrt((x @ x) * (y @ y)))


@pytest.mark.skipif(not DEATHS_PATH.exists(), reason="needs the public tables")
@pytest.mark.parametrize("min_deaths", [0, 1000, 20_000])
def test_italy_leads_spain_and_spain_the_united_kingdom(min_deaths):
    data = read(DEATHS_PATH, cumulative=True).select(start="2020-03", end="2020-05")
    data = data[np.nansum(data.values, axis=(1, 2)) >= min_deaths]
    table = RandomNet(1).fit(data).estimate_lags(data)
    lags = {row[0] or row[1]: row[3] for row in table.rows()}
    assert lags["Italy"] < lags["Spain"] < lags["United Kingdom"]
