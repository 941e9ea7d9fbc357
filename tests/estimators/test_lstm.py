import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import randomnet
from randomnet import InputError, LSTMClusterer, on_progress

torch = pytest.importorskip("torch")

SCRIPT_WITHOUT_TORCH = """
import sys

class TorchImportBlocker:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, TorchImportBlocker())
from randomnet.cli.main import main
main()
"""


def make_series(sizes=(25, 20, 15), length=48):
    """Return noisy copies of three prototypes, ``sizes[i]`` of class ``i``, and their classes."""
    time, classes = np.linspace(0, 12, length), np.repeat(np.arange(len(sizes)), sizes)
    prototypes = np.array([np.sin(time), time / 6 - 1, np.sign(np.sin(2 * time))])
    return np.random.default_rng(0).normal(prototypes[classes], 0.2), classes


def make_small_lstm(n_clusters=3, **parameters):
    return LSTMClusterer(
        n_clusters, **{"n_units": 16, "max_steps": 40, "device": "cpu"} | parameters
    )


@pytest.fixture(scope="module")
def fitted_model():
    return make_small_lstm().fit(make_series()[0])


@parametrize_with_checks([make_small_lstm(max_steps=3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("pooling", ["mean", "max", "sum", "last"])
def test_loss_decreases_and_clusters_are_recovered(pooling):
    series, classes = make_series()
    model = make_small_lstm(pooling=pooling).fit(series)
    np.testing.assert_array_equal(model.labels_, classes)
    assert model.loss_curve_[-1] < 0.6 * model.loss_curve_[0]


def test_recovers_unbalanced_clusters():
    series, classes = make_series((1500, 90, 25))
    np.testing.assert_array_equal(LSTMClusterer(3).fit_predict(series), classes)


def test_results_are_independent_of_batch_size(fitted_model):
    series, _ = make_series()
    features = fitted_model.transform(series)
    assert features.shape == (60, 16) and features.dtype == np.float32
    np.testing.assert_array_equal(
        [fitted_model.transform(row[None])[0] for row in series], features
    )
    np.testing.assert_array_equal(fitted_model.predict(series), fitted_model.labels_)


def test_exactly_k_clusters_in_noise():
    series = np.random.default_rng(0).normal(size=(12, 20))
    for k in (1, 7, 12):
        model = make_small_lstm(k, max_steps=5).fit(series)
        assert len(np.unique(model.labels_)) == k
        np.testing.assert_array_equal(model.predict(series), model.labels_)


def test_only_the_seed_changes_the_result(fitted_model):
    series, _ = make_series()
    expected = fitted_model.transform(series)
    models = [make_small_lstm(n_jobs=1), make_small_lstm(n_jobs=3), make_small_lstm(random_state=1)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda model: model.fit_transform(series), models))
    assert [np.array_equal(features, expected) for features in results] == [True, True, False]


def test_pytorch_global_settings_are_ignored_and_preserved(fitted_model):
    series, _ = make_series()
    thread_count, rng_state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(3)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            features = make_small_lstm().fit_transform(series)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(thread_count)
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), rng_state)
    np.testing.assert_array_equal(features, fitted_model.transform(series))


def test_gaps_padding_and_empty_series():
    series, classes = make_series()
    series[::2][np.random.default_rng(1).random((30, 48)) < 0.2] = np.nan
    series[7], classes[7] = np.nan, -1
    ragged = [row[: 48 - index % 7] for index, row in enumerate(series)]
    model = make_small_lstm().fit(ragged)
    np.testing.assert_array_equal(model.labels_, classes)
    np.testing.assert_array_equal(np.isfinite(model.transform(ragged)).all(axis=1), classes >= 0)


def test_channels_in_any_unit_and_an_empty_channel():
    series, classes = make_series()
    noise = np.random.default_rng(1).normal(size=series.shape)
    channels = np.stack([1e6 * noise, 1e-6 * series, np.full_like(series, np.nan)], axis=1)
    assert adjusted_rand_score(classes, make_small_lstm(max_steps=100).fit_predict(channels)) == 1


def test_large_input_trains_on_landmarks_only(monkeypatch):
    series, classes = make_series((4000, 1500, 500), length=24)
    landmark_counts, build_task = [], LSTMClusterer._build_task

    def record_landmark_count(self, landmarks, *arguments):
        landmark_counts.append(len(landmarks.series))
        return build_task(landmarks, *arguments)

    monkeypatch.setattr(LSTMClusterer, "_build_task", record_landmark_count)
    for source in (series, dask.array.from_array(series, chunks=(1700, 24))):
        np.testing.assert_array_equal(make_small_lstm().fit_predict(source), classes)
    assert max(landmark_counts) < len(series) / 2


def test_progress_reports_every_training_step():
    events = []
    with on_progress(lambda *event: events.append(event)):
        make_small_lstm(max_steps=7).fit(make_series()[0])
    training = {
        (completed, total) for stage, completed, total in events if stage == "Training the LSTM"
    }
    assert training == {(step, 7) for step in range(1, 8)}


def test_save_and_load(fitted_model, tmp_path):
    series, _ = make_series()
    fitted_model.save(tmp_path / "model.npz")
    loaded = randomnet.load(tmp_path / "model.npz")
    assert (loaded.get_params(), loaded.loss_curve_) == (
        fitted_model.get_params(),
        fitted_model.loss_curve_,
    )
    np.testing.assert_array_equal(loaded.transform(series), fitted_model.transform(series))
    np.testing.assert_array_equal(loaded.predict(series), fitted_model.labels_)


def test_command_line_requires_pytorch_only_for_training(tmp_path):
    def run_python(python_arguments, command):
        arguments = [sys.executable, *python_arguments, *command.split()]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)

    series, classes = make_series()
    np.save(tmp_path / "x.npy", series)
    cluster_command = (
        "cluster x.npy -k 3 --method lstm -o fit.csv --save model.npz --report page.html"
    )
    failed_process = run_python(["-c", SCRIPT_WITHOUT_TORCH], cluster_command)
    assert (
        failed_process.returncode
        and ".[lstm]" in failed_process.stderr
        and "Traceback" not in failed_process.stderr
    )
    assert run_python(["-m", "randomnet"], cluster_command).returncode == 0
    assert (
        run_python(["-c", SCRIPT_WITHOUT_TORCH], "predict model.npz x.npy -o new.csv").returncode
        == 0
    )
    fit_table, predict_table = (pd.read_csv(tmp_path / name) for name in ("fit.csv", "new.csv"))
    assert fit_table.equals(predict_table) and fit_table["cluster"].tolist() == classes.tolist()
    assert "<html" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": "auto"}, "only RandomNet chooses"),
        ({"pooling": "median"}, "mean, max, sum, last"),
        ({"scaling": "unit"}, "scaling must be"),
        ({"n_units": 0}, "n_units"),
        ({"n_units": 10**6}, "n_units"),
        ({"max_steps": 2.5}, "max_steps"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"learning_rate": 100}, "diverged.*Lower learning_rate"),
        ({"learning_rate": 1e25}, "diverged.*to (nan|inf)"),
        ({"device": "cuda:99"}, "cannot use the device 'cuda:99'"),
        ({"device": "abacus"}, "cannot use the device 'abacus'"),
        ({"device": 0}, "device must be a name"),
    ],
)
def test_invalid_parameters(parameters, message):
    with pytest.raises(InputError, match=message):
        make_small_lstm(**parameters).fit(make_series()[0])


def test_too_few_distinct_series():
    with pytest.raises(InputError, match="3 clusters of 2 distinct series"):
        make_small_lstm().fit(np.tile(make_series()[0][[0, -1]], (5, 1)))


@pytest.mark.parametrize(
    "create_context", [lambda: torch.autocast("cpu"), lambda: torch.device("meta")]
)
def test_fit_ignores_autocast_and_the_default_device(fitted_model, create_context):
    with create_context():
        model = make_small_lstm().fit(make_series()[0])
    assert model.loss_curve_ == fitted_model.loss_curve_


def test_fit_ignores_the_global_default_device_and_dtype(fitted_model):
    torch.set_default_device("meta")
    torch.set_default_dtype(torch.float64)
    try:
        model = make_small_lstm().fit(make_series()[0])
        assert torch.get_default_device().type == "meta"
    finally:
        torch.set_default_device(None)
        torch.set_default_dtype(torch.float32)
    assert model.loss_curve_ == fitted_model.loss_curve_
