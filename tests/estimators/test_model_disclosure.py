"""A model file holds no training series and no personal value."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import randomnet
from randomnet import LSTMClusterer, RandomNet, SeriesCollection
from randomnet.similarity.views import BLENDS
from tests.estimators.test_released_models import RELEASED

# A mean of 5 independent series correlates with each by 0.45, and a mean of 3 by 0.58.
MAX_CORRELATION = 0.85
MODELS = {
    "auto": RandomNet(),
    "pattern": RandomNet(2, similarity="pattern"),
    "timing": RandomNet(2, similarity="timing", scaling="level"),
    "movement": RandomNet(2, similarity="movement"),
    "level": RandomNet(2, similarity="level"),
    "lstm": LSTMClusterer(2, max_steps=5),
}


def make_prototypes(n_steps):
    return np.cos(np.linspace(0, 2 * np.pi, n_steps) + np.array([[0], [2]]))


def make_series(n_series, n_steps, seed=0):
    """Two shared shapes, plus noise that only one series has."""
    noise = np.random.default_rng(seed).normal(0, 0.4, (n_series, n_steps))
    return 10 + make_prototypes(n_steps)[np.arange(n_series) % 2] + noise


def extract_private_parts(curves):
    """Remove the offset, the scale and the shared shapes."""
    shared = np.vstack([make_prototypes(curves.shape[1]), np.ones(curves.shape[1])])
    residuals = curves - curves @ np.linalg.pinv(shared) @ shared
    return residuals / (np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-6)


def read_stored_curves(path, n_steps):
    """Return the start of every row and column, in any array, that is long enough for a series."""
    with np.load(path) as file:
        arrays = [array for array in file.values() if array.dtype.kind == "f" and array.ndim]
    views = [np.moveaxis(array, axis, -1) for array in arrays for axis in range(array.ndim)]
    curves = [
        view[..., :n_steps].reshape(-1, n_steps) for view in views if view.shape[-1] >= n_steps
    ]
    return np.nan_to_num(np.concatenate(curves), neginf=0, posinf=0).astype(float)


def compute_max_correlation(path, series):
    stored = extract_private_parts(read_stored_curves(path, series.shape[1]))
    return abs(stored @ extract_private_parts(series).T).max()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def test_search_finds_the_training_series_of_a_format_2_model():
    path = RELEASED / "timing-2.npz"
    templates = randomnet.load(path).model_.encoder.preprocessor.templates[:, 0]
    assert compute_max_correlation(path, 7 + 3 * templates) > 0.999


@pytest.mark.parametrize("n_series", [12, 100])
@pytest.mark.parametrize("name", MODELS)
def test_file_holds_no_series_and_predicts_as_the_fitted_model(name, n_series, path):
    series, queries = make_series(n_series, 96), make_series(30, 96, seed=1)
    queries[::2, 20:50] = np.nan
    model = MODELS[name].fit(series)
    model.save(path)
    assert compute_max_correlation(path, series) < MAX_CORRELATION
    loaded = randomnet.load(path)
    for data in (series, queries):
        assert loaded.assign(data).to_frame().equals(model.assign(data).to_frame())
    assert_array_equal(loaded.predict(series), model.labels_)
    assert_allclose(loaded.outlier_score(series), model.outlier_scores_, rtol=1e-5)


@pytest.mark.parametrize("scaling", ["level", "shape"])
@pytest.mark.parametrize("situation", ["sizes", "giant", "singleton", "constants", "gaps"])
def test_no_series_dominates_a_stored_mean_or_median(situation, scaling, path):
    series = make_series(21, 96)
    match situation:
        case "sizes":  # The median of each step is then from the same series.
            series *= 1.5 ** np.arange(21)[:, None]
        case "giant":
            series[0] *= 1000
        case "singleton":
            series[0] += 50 * make_prototypes(96)[1]
        case "constants":
            series[2:] = 10
    training = series.copy()
    if situation == "gaps":  # Only series 0 has the second half.
        training = np.hstack([make_series(21, 96, seed=1), np.full_like(series, np.nan)])
        training[0, 96:] = series[0]
    days = np.datetime64("2026-01-01") + np.arange(training.shape[1])
    model = RandomNet(2, similarity="pattern", scaling=scaling)
    model.fit(SeriesCollection(training[:, None], times=days)).save(path)
    stored = read_stored_curves(path, training.shape[1])[:, -96:]
    correlations = extract_private_parts(stored) @ extract_private_parts(series).T
    assert abs(correlations).max() < MAX_CORRELATION


@pytest.mark.parametrize("n_series", [6, 11])
def test_no_linear_combination_of_the_stored_means_is_a_series(n_series, path):
    series = make_series(n_series, 96) + 3 * np.arange(n_series)[:, None]
    RandomNet(1, similarity="level").fit(series).save(path)
    stored, private = (extract_private_parts(x) for x in (read_stored_curves(path, 96), series))
    projections = private @ np.linalg.pinv(stored, rcond=1e-4) @ stored
    assert np.linalg.norm(projections, axis=1).max() < MAX_CORRELATION


def test_centre_of_a_tiny_cluster_is_withheld_from_files_only(path):
    series = make_series(42, 96)
    series[:2] = 10 - 5 * make_series(4, 96)[::2]
    model = RandomNet(3, similarity="timing", scaling="level").fit(series)
    assert_allclose(model.cluster_centers_[2, 0], np.median(series[:2], axis=0))
    model.save(path)
    for restored in (randomnet.load(path), pickle.loads(pickle.dumps(model))):
        assert np.isnan(restored.cluster_centers_[2]).all()
        assert_array_equal(restored.cluster_centers_[:2], model.cluster_centers_[:2])


@pytest.mark.parametrize(("n_series", "n_steps"), [(100, 14), (14, 96)])
@pytest.mark.parametrize("name", ["pattern", "timing", "lstm"])
def test_linear_reconstruction_from_the_features_finds_no_series(
    name, n_series, n_steps, path, monkeypatch
):
    monkeypatch.delitem(BLENDS, "trend")  # Its window means would disclose little in any case.
    series, probes = make_series(n_series, n_steps), make_series(1500, n_steps, seed=1)
    MODELS[name].fit(series).save(path)
    loaded = randomnet.load(path)
    index, probe_features = loaded.model_.index, loaded.transform(probes)

    def compute_correlations(probe_features, features):
        """Regress series on their features, as anyone can who has the model."""
        weights = np.linalg.lstsq(np.c_[probe_features, np.ones(len(probes))], probes)[0]
        estimates = extract_private_parts(np.c_[features, np.ones(len(features))] @ weights)
        return (estimates * extract_private_parts(series[index.rows])).sum(axis=1)

    stored = compute_correlations(probe_features @ index.projection.matrix, index.coordinates)
    assert stored.max() < 0.99 and np.mean(stored**2) < 0.6
    if name == "timing":  # The control: all features would disclose more.
        complete = compute_correlations(probe_features, loaded.transform(series[index.rows]))
        assert np.mean(complete**2) > 0.7


def test_file_holds_no_ids_or_attributes(path):
    hours = pd.date_range("2026-01-05", periods=48, freq="h")
    meters = pd.DataFrame({"meter": [f"Surname{index}" for index in range(20)]})
    meters["email"] = meters["meter"] + "@example.org"
    readings = meters.merge(pd.DataFrame({"time": hours}), how="cross")
    readings["kwh"] = make_series(20, 48).ravel()
    RandomNet(2).fit(randomnet.read(readings, id="meter", time="time", value="kwh")).save(path)
    with np.load(path) as file:
        content = b"".join(array.tobytes() for array in file.values()).replace(b"\0", b"")
    assert b"kwh" in content and b"Surname" not in content and b"example.org" not in content
