"""The contract that all similarities share, and the behaviour specific to each."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import InputError, RandomNet
from randomnet.cli.main import app
from randomnet.errors import format_message
from randomnet.features.signals import (
    compute_smoothed_differences,
    remove_common_factor,
    standardise_series,
)
from randomnet.neighbours import landmarks
from randomnet.report.summary import describe_clusters
from tests.shapes import (
    make_clusters,
    make_hourly_meters,
    make_market_prices,
    make_timestamped_collection,
)

SIMILARITIES = ["timing", "movement", "cycle"]


def make_dataset(similarity, rng):
    if similarity == "movement":
        prices, sectors = make_market_prices(rng)
        return make_timestamped_collection(prices, unit="D"), sectors
    return make_hourly_meters(rng, 21)


def perturb_values(values, perturbation, rng):
    values = values.copy()
    if perturbation == "gaps":
        values[rng.random(values.shape) < 0.15] = np.nan
    if perturbation == "spans":
        for row, (start_gap, end_gap) in zip(
            values, rng.integers(80, size=(len(values), 2)), strict=True
        ):
            row[:, :start_gap] = row[:, row.shape[1] - end_gap :] = np.nan
    if perturbation == "channels":
        values = np.hstack([values, 1e6 * values[:, :, ::-1]])
    if perturbation == "counts":
        values = np.rint(200 * values / values.mean(axis=2, keepdims=True)).astype(int)
    if perturbation == "negatives":
        values = values / values.mean(axis=2, keepdims=True) - 1
    return values


@pytest.mark.parametrize("perturbation", ["gaps", "spans", "channels", "counts", "negatives"])
@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_groups_are_recovered_from_perturbed_data(similarity, perturbation, rng):
    data, groups = make_dataset(similarity, rng)
    data = replace(data, values=perturb_values(data.values, perturbation, rng))
    model = RandomNet(groups.max() + 1, similarity=similarity).fit(data)
    assert model.similarity_ == similarity
    assert adjusted_rand_score(groups, model.labels_) > 0.9


@pytest.mark.parametrize("similarity", [*SIMILARITIES, "auto"])
def test_predictions_survive_sampling_saving_and_batching(similarity, rng, tmp_path, monkeypatch):
    monkeypatch.setattr("randomnet.neighbours.landmarks.DEFAULT_LANDMARK_COUNT", 120)
    monkeypatch.setattr(landmarks, "LANDMARKS_PER_CLUSTER", 10)
    data, groups = make_dataset(similarity, rng)
    data = replace(data, values=perturb_values(data.values, "gaps", rng))
    model = RandomNet(groups.max() + 1, similarity=similarity).fit(data)
    assert adjusted_rand_score(groups, model.labels_) > 0.85
    model.save(tmp_path / "model.npz")
    loaded = randomnet.load(tmp_path / "model.npz")
    assert (loaded.similarity_, loaded.structure_) == (model.similarity_, model.structure_)
    assert_array_equal(loaded.predict(data), model.labels_)
    single_features = loaded.transform(replace(data, values=data.values[7:8]))
    assert_allclose(single_features[0], model.transform(data)[7], atol=1e-5)


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_dask_gives_the_local_result(similarity, rng):
    from_array = pytest.importorskip("dask.array").from_array
    data, _ = make_dataset(similarity, rng)
    model = RandomNet(4, similarity=similarity)
    labels = model.fit_predict(replace(data, values=from_array(data.values, (70, 1, -1))))
    assert_array_equal(labels, model.fit_predict(data))


def test_cycle_model_accepts_any_span_of_at_least_one_period(rng):
    data, groups = make_hourly_meters(rng, 28)
    model = RandomNet().fit(data)
    assert model.result().comparison == "by their typical week"
    for n_days in (7, 10, 100):
        new_data, _ = make_hourly_meters(rng, n_days, start="2026-07-02")
        assert np.mean(model.predict(new_data) == model.labels_) > 0.97
    with pytest.raises(InputError, match="one whole week"):
        model.predict(make_hourly_meters(rng, 3)[0])
    with pytest.raises(InputError, match="no dates"):
        model.predict(data.values)
    assert adjusted_rand_score(groups, model.labels_) == 1


def test_period_is_estimated_from_the_spectrum_without_dates(rng):
    model = RandomNet(similarity="cycle").fit(make_hourly_meters(rng, 9)[0].values)
    assert model.result().comparison == "by their typical cycle of 24 steps"
    with pytest.raises(InputError, match="no cycle"):
        RandomNet(similarity="cycle").fit(rng.normal(size=(40, 200)))


def test_prices_of_another_period_are_rejected(rng):
    prices, _ = make_market_prices(rng)
    model = RandomNet().fit(make_timestamped_collection(prices, unit="D"))
    assert model.result().comparison == "by how their daily changes move together"
    assert_array_equal(
        model.predict(make_timestamped_collection(3 * prices, unit="D")), model.labels_
    )
    with pytest.raises(InputError, match="another period"):
        model.predict(make_timestamped_collection(prices, "2030-01-07", "D"))


def test_alternative_similarities_are_reported(rng):
    data, groups = make_hourly_meters(rng, 7, size_spread=0)
    values = data.values + 0.8 * np.sin(2.2 * np.arange(168) + 7 * rng.random((200, 1, 1))) * (
        np.arange(200)[:, None, None] // 4 % 2
    )
    data = replace(data, values=values)
    model = RandomNet(2, similarity="pattern").fit(data)
    assert adjusted_rand_score(groups, model.labels_) < 0.1
    alternative = model.alternatives(data)[0]
    sentences = describe_clusters(replace(model.result(), alternatives=[alternative]))
    assert f'similarity="{alternative.similarity}" finds' in " ".join(
        map(format_message, sentences)
    )
    assert (
        adjusted_rand_score(groups, RandomNet(similarity=alternative.similarity).fit_predict(data))
        == 1
    )
    series, _ = make_clusters([40] * 3)
    assert RandomNet().fit(series).alternatives(series) == []


def test_the_command_line_takes_a_similarity(rng, tmp_path):
    np.save(tmp_path / "prices.npy", make_market_prices(rng)[0])
    for similarity, phrase in {"timing": "high and low", "movement": "move together"}.items():
        result = CliRunner().invoke(
            app, ["cluster", str(tmp_path / "prices.npy"), "--similarity", similarity]
        )
        assert result.exit_code == 0
        assert phrase in result.stderr
    with pytest.raises(InputError, match="pattern, timing, movement, cycle"):
        RandomNet(similarity="shape").fit(make_market_prices(rng)[0])


@pytest.mark.parametrize("similarity", ["pattern", "timing", "movement"])
def test_series_that_differ_only_by_rounding_leave_no_cluster_empty(similarity, rng):
    series = rng.uniform(1, 9, (12, 1)) * np.array([1.0, 3, 2, 5])
    try:
        labels = RandomNet(7, similarity=similarity).fit_predict(series)
    except InputError as error:
        assert "distinct series" in str(error)
    else:
        assert set(labels) == set(range(7))


def test_kernels_match_their_definitions(rng):
    series = rng.normal(size=(5, 2, 40)).astype(np.float32)
    z_scores = (series - series.mean(axis=2, keepdims=True)) / series.std(axis=2, keepdims=True)
    assert_allclose(standardise_series(series, 1.5), z_scores.clip(-1.5, 1.5), atol=1e-5)

    changes = np.diff(series) - np.diff(series).mean(axis=2, keepdims=True)
    decay_matrix = np.triu(0.6 ** np.abs(np.subtract.outer(np.arange(39), np.arange(39))))
    assert_allclose(
        compute_smoothed_differences(series, 0.6, 2, 0)[..., 1:], changes @ decay_matrix, atol=1e-4
    )
    with_gaps = np.array([[[0, np.nan, 4, np.nan, np.nan, np.nan, 9, 14]]], np.float32)
    assert_allclose(
        compute_smoothed_differences(with_gaps, 0, 2, 0)[0, 0], [np.nan, -1, -1, *[np.nan] * 4, 2]
    )

    common_factor = series.mean(axis=0)
    loadings = (series * common_factor).sum(axis=2, keepdims=True) / (common_factor**2).sum(axis=1)[
        :, None
    ]
    assert_allclose(
        remove_common_factor(series.copy(), common_factor),
        series - loadings * common_factor,
        atol=1e-5,
    )
