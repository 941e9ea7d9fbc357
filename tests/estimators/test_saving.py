import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import randomnet
from randomnet import InputError, LSTMClusterer, RandomNet, SeriesCollection
from randomnet.persistence.parts import PARTS
from tests.shapes import make_clusters

RELEASED = Path(__file__).parent / "released"
TUNED_PACKAGES = tuple(
    f"randomnet.{name}"
    for name in (
        "preprocessing",
        "features",
        "similarity",
        "neighbours",
        "outliers",
        "papers.lstm_patches",
    )
)
# Array layouts and column indices, which are part of the format rather than tuned.
FORMAT_CONSTANTS = {
    "LANES", "REGISTER_TILE_ROWS", "HALF_TILE_ROWS", "PADDING", "N_FILTERS", "N_STATISTICS", "MEAN",
    "DEVIATION", "SPIKE", "CONSTANT_RUN", "ZERO_RUN", "DIFFERENCE_PROFILE", "PAA_PROFILE",
    "MISSING", "GLOBAL_SHAPE", "LEVEL", "SCALE", "FIRST_PROFILE", "EXCURSION", "FEATURE_DISTANCE",
    "HOUR", "DAY", "WEEK", "MONTH", "YEAR", "MIN_CYCLE_COVERAGE",
}  # fmt: skip


@pytest.fixture(scope="module")
def fitted():
    series, _ = make_clusters([30, 20, 20], noise=0.6)
    series[::4, 50:] = np.nan
    days = np.datetime64("2026-01-01") + np.arange(64)
    data = SeriesCollection(np.stack([series, -series], axis=1), None, ("b", "a"), days)
    return data, RandomNet().fit(data)


@pytest.fixture
def saved(fitted, tmp_path):
    fitted[1].save(tmp_path / "model")
    return tmp_path / "model"


def test_round_trip_preserves_all_attributes(fitted, saved):
    data, model = fitted
    loaded = randomnet.load(saved)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    ignored = {"model_": None, "_clustering": None}
    np.testing.assert_equal(vars(loaded) | ignored, vars(model) | ignored)
    assert_array_equal(loaded.cluster_centers_, model.cluster_centers_)
    assert_array_equal(loaded.cut(7), model.cut(7))
    assert_array_equal(loaded.predict_proba(data), model.predict_proba(data))


def test_a_new_process_predicts_the_same(fitted, saved, tmp_path):
    data, model = fitted
    np.save(tmp_path / "new.npy", data.values + 0.3)
    code = "import randomnet as r; print(r.load('model').outlier_score(r.read('new.npy')).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    assert json.loads(printed) == model.outlier_score(data.values + 0.3).tolist()


@pytest.mark.parametrize("method", ["randomnet", "lstm"])
def test_format_1_still_opens(method):
    model = randomnet.load(RELEASED / f"{method}-1.npz")
    with np.load(RELEASED / "expected-1.npz") as expected:
        assert_array_equal(model.predict(expected["series"]), expected[f"{method}_labels"])
        assert_allclose(
            model.transform(expected["series"]), expected[f"{method}_features"], atol=0.02
        )


@pytest.mark.parametrize("method", ["randomnet", "lstm"])
def test_format_1_keeps_its_confidences_and_saves_in_the_current_format(method, tmp_path):
    """The probabilities are release 0.1.0's, for mixtures of the groups, some with gaps."""
    model = randomnet.load(RELEASED / f"{method}-1.npz")
    model.save(tmp_path / "again.npz")
    with np.load(RELEASED / "probabilities-1.npz") as expected:
        for opened in (model, randomnet.load(tmp_path / "again.npz")):
            assignment = opened.assign(expected["series"])
            assert_array_equal(assignment.cluster, expected[method].argmax(axis=1))
            assert_allclose(assignment.confidence, expected[method].max(axis=1), atol=0.002)
            assert_allclose(opened.predict_proba(expected["series"]), expected[method], atol=0.002)


@pytest.mark.parametrize("model", [RandomNet(3), LSTMClusterer(max_steps=20)], ids=repr)
def test_no_tuned_constant_moves_a_saved_model(fitted, model, tmp_path, monkeypatch):
    data = fitted[0]
    new = data.values + np.random.default_rng(1).normal(0, 0.5, data.values.shape)
    model.fit(data).save(tmp_path / "model")
    expected = [model.predict_proba(new), model.outlier_score(new), model.transform(new)]
    patched_names = set()
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(TUNED_PACKAGES):
            for name, value in vars(module).items():
                is_constant = name.isupper() and name[0] != "_" and type(value) in (int, float)
                if is_constant and name not in FORMAT_CONSTANTS:
                    monkeypatch.setattr(module, name, value * 3 + 1)
                    patched_names.add(name)
    assert {"N_VOTERS", "CHANGE_SCALE", "COVERAGE_POWER"} < patched_names
    loaded = randomnet.load(tmp_path / "model")
    actual = [loaded.predict_proba(new), loaded.outlier_score(new), loaded.transform(new)]
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize("tag", PARTS)
def test_every_field_of_a_part_is_written_out(tag):
    part = PARTS[tag]
    assert list(part.attributes.values()) == [field.name for field in fields(part.part_type)]


def rewrite_model(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["header.json"].tobytes())
    change(header, arrays)
    with path.open("wb") as file:
        np.savez(
            file, **arrays | {"header.json": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        )


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite_model(saved, lambda header, arrays: header.update(version=4))
    with pytest.raises(InputError, match="Upgrade randomnet"):
        randomnet.load(saved)


@pytest.mark.parametrize(
    ("name", "alter"),
    [
        ("model.encoder.encoders.0.views.0.reader.lags", lambda lags: lags + 10**6),
        ("model.encoder.encoders.1.views.1.reader.weights", lambda weights: weights[:, :9]),
        ("model.encoder.encoders.0.views.1.components.matrix", lambda matrix: matrix[:9]),
        ("model.index.points", lambda points: points[:, :9]),
        ("model.scorer.references.groups.rows", lambda rows: rows + 10**6),
        ("model.scorer.references.groups.rows", lambda rows: rows - 10**6),
        ("model.classifier.memberships", lambda memberships: memberships.astype(object)),
    ],
)
def test_arrays_that_do_not_fit_are_refused(fitted, saved, name, alter):
    RandomNet(similarity="pattern").fit(fitted[0]).save(saved)
    rewrite_model(saved, lambda header, arrays: arrays.update({name: alter(arrays[name])}))
    with pytest.raises(InputError, match="damaged"):
        randomnet.load(saved)


@pytest.mark.parametrize("version", [1, 2])
def test_nan_in_any_of_a_models_arrays_is_refused(saved, version):
    whole = (RELEASED / "lstm-1.npz" if version == 1 else saved).read_bytes()
    saved.write_bytes(whole)
    with np.load(saved) as file:
        names = [name for name in file if name.startswith("model") and file[name].dtype.kind == "f"]
    assert len(names) > 10
    for name in names:
        saved.write_bytes(whole)
        rewrite_model(saved, lambda header, arrays, name=name: np.put(arrays[name], 0, np.nan))
        with pytest.raises(InputError, match="has NaN in"):
            randomnet.load(saved)


def test_missing_foreign_and_truncated_files(saved, tmp_path):
    np.savez(tmp_path / "other.npz", X=np.ones(3))
    (tmp_path / "text").write_text("id,cluster\n")
    (tmp_path / "cut").write_bytes(saved.read_bytes()[:-100])
    for name in ("other.npz", "text", "cut"):
        with pytest.raises(InputError, match=f"{name} is not a randomnet model"):
            randomnet.load(tmp_path / name)
    with pytest.raises(InputError, match="No such file"):
        randomnet.load(tmp_path / "absent")


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_save_leaves_the_earlier_file(fitted, saved, monkeypatch, fault):
    def raise_fault(file, **arrays):
        file.write(b"half")
        raise fault

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", raise_fault)
    with pytest.raises((KeyboardInterrupt, InputError)):
        fitted[1].save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
