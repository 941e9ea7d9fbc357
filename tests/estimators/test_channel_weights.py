import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import InputError, RandomNet, SeriesCollection
from randomnet.cli.main import app

CLASSES = {"speed": np.arange(120) % 2, "Heat": np.arange(120) // 2 % 2}


@pytest.fixture
def data(rng):
    """Two channels with a grouping each, and one of noise."""
    values, time = rng.normal(0, 0.5, (120, 3, 48)), np.linspace(0, 6, 48)
    for channel, classes in enumerate(CLASSES.values()):
        values[:, channel] += np.sin(time + 2.5 * classes[:, None])
    return SeriesCollection(values, channels=(*CLASSES, "noise"))


@pytest.mark.parametrize("name", CLASSES)
def test_the_heavier_channel_decides(data, name):
    model = RandomNet(2, channel_weights={name.upper(): 4}).fit(data)
    assert adjusted_rand_score(CLASSES[name], model.labels_) > 0.95
    assert model.channel_importances_[data.channels.index(name)] > 0.9


def test_a_weight_of_0_equals_leaving_the_channel_out(data, tmp_path):
    model = RandomNet(channel_weights=[1, 0, 1]).fit(data)
    expected = RandomNet().fit(data.select(channels=["speed", "noise"]))
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.confidence_, expected.confidence_)
    assert_array_equal(model.outlier_scores_, expected.outlier_scores_)
    assert_array_equal(model.cluster_centers_[:, [0, 2]], expected.cluster_centers_)
    assert model.channel_importances_[1] == 0

    faulty = SeriesCollection(data.values[:, ::-1].copy(), channels=data.channels[::-1])
    faulty.values[:, 1] *= 1000
    faulty.values[0, 2, 20] = 90
    model.save(tmp_path / "model.npz")
    assignment = randomnet.load(tmp_path / "model.npz").assign(faulty)
    assert_array_equal(assignment.cluster[1:], model.labels_[1:])
    assert assignment.reason[0].startswith("speed: spike") and assignment.odd.mean() < 0.1
    randomnet.write_report(tmp_path / "report.html", data, model)
    assert "separate them most: speed" in (tmp_path / "report.html").read_text()


def test_importances_ignore_noise_and_follow_edits_and_saving(data, tmp_path):
    model = RandomNet(4).fit(data)
    assert_allclose(model.channel_importances_, [0.5, 0.5, 0], atol=0.06)
    model.save(tmp_path / "model.npz")
    for copy in (randomnet.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.channel_importances_, model.channel_importances_)
    for classes in (0, 1):
        model = model.merge_clusters(np.unique(model.labels_[CLASSES["Heat"] == classes]))
    assert model.channel_importances_[1] > 0.9


def test_examples_keep_the_weights(data):
    examples = {row: str(CLASSES["Heat"][row]) for row in range(8)}
    model = RandomNet(2, channel_weights={"Heat": 0}).fit(data, examples=examples)
    assert adjusted_rand_score(CLASSES["Heat"][8:], model.labels_[8:]) < 0.1


@pytest.mark.parametrize(
    "weights", [{"cold": 1}, [1, 2], [0, 0, 0], [1, -1, 1], [1, np.nan, 1], "a"]
)
def test_invalid_weights_are_refused(data, weights):
    with pytest.raises(InputError, match="channel_weights"):
        RandomNet(channel_weights=weights).fit(data)


def test_the_command_takes_weights_and_prints_importances(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    index = pd.MultiIndex.from_product(
        [[f"s{row:03}" for row in range(120)], range(48)], names=["id", "time"]
    )
    pd.DataFrame(data.values.swapaxes(1, 2).reshape(-1, 3), index, data.channels).to_csv("in.csv")
    arguments = ["cluster", "in.csv", "-k", "2", "-o", "out.csv", "--channel-weight"]
    result = CliRunner().invoke(app, [*arguments, "speed=0"])
    assert "separate them most: Heat" in result.output
    assert adjusted_rand_score(CLASSES["Heat"], pd.read_csv("out.csv").cluster) > 0.95
    assert "NAME=W" in str(CliRunner().invoke(app, [*arguments, "speed"]).exception)
