"""Series of a few observations at individual times."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import InputError, RandomNet, read
from randomnet.cli.main import app
from randomnet.features.mixed_model import fit_mixed_model


def make_visits(rng, counts=(4, 8), slopes=(0, -30, 30), n_subjects=240):
    """Return a table of visits over 730 days, and each subject's class."""
    classes, tables = np.arange(n_subjects) % len(slopes), []
    for subject, slope in enumerate(np.take(slopes, classes)):
        days = np.sort(rng.choice(730, rng.integers(*counts), replace=False))
        scores = rng.normal(rng.normal(50, 3) + slope * days / 730, 2)
        tables.append(pd.DataFrame({"id": f"P{subject:03}", "day": days, "score": scores}))
    return pd.concat(tables, ignore_index=True), classes


def make_enrolments(rng):
    """Return visits from each subject's own start within eight years, with their dates."""
    table, classes = make_visits(rng)
    table["day"] -= table.groupby("id").day.transform("min")
    table["score"] = rng.normal(
        50 + np.take([0, -30, 30], classes)[table.id.str[1:].astype(int)] * table.day / 365, 2
    )
    starts = pd.Series(rng.integers(3000, size=len(classes)), table.id.unique())
    dates = pd.Timestamp("2012-01-01") + pd.to_timedelta(table.id.map(starts) + table.day, "D")
    return table.drop(columns="day").assign(date=dates), classes


def test_estimates_equal_the_conditional_expectation(rng):
    times = np.sort(rng.uniform(0, 9, 40))
    values = rng.normal(rng.normal(size=(60, 2, 1)) * times, 0.5)
    values[rng.random(values.shape) < 0.85] = np.nan
    model = fit_mixed_model(values, times)
    basis = np.array([np.interp(times, model.knots, row) for row in np.eye(len(model.knots))]).T
    for series, curves in zip(
        values[:5], model.estimate_curves(values, times).curves, strict=False
    ):
        for channel, row in enumerate((series - model.centres[:, None]) / model.scales[:, None]):
            design, covariance = basis[row == row], model.covariances[channel]
            total = design @ covariance @ design.T + model.noise_variances[channel] * np.eye(
                len(design)
            )
            residuals = row[row == row] - design @ model.means[channel]
            expected = model.means[channel] + covariance @ design.T @ np.linalg.solve(
                total, residuals
            )
            assert_allclose(curves[channel], expected, atol=1e-6)


@pytest.mark.parametrize("time_scale", [1, 1 / 365.25])
def test_flat_falling_and_rising_subjects_are_found(rng, time_scale):
    table, classes = make_visits(rng)
    model = RandomNet().fit(read(table.assign(day=table.day * time_scale), time="day"))
    assert adjusted_rand_score(classes, model.labels_) >= 0.85
    assert "trajectories" in model.result().comparison


def test_two_visits_get_a_label_with_lower_confidence_and_form_no_group(rng):
    table, classes = make_visits(rng, counts=(2, 12))
    counts = table.groupby("id").size().to_numpy()
    model = RandomNet(3).fit(read(table, time="day"))
    assert (model.labels_ >= 0).all() and (counts == 2).sum() > 10
    assert adjusted_rand_score(classes, model.labels_) >= 0.8
    assert abs(adjusted_rand_score(counts > 5, model.labels_)) < 0.03
    assert model.confidence_[counts == 2].mean() < model.confidence_[counts > 7].mean() - 0.1


def test_one_population_of_visits_has_no_groups(rng):
    table, _ = make_visits(rng, slopes=(-10,))
    assert RandomNet().fit(read(table, time="day")).structure_ != "groups"


def test_skewed_positive_values_are_compared_by_their_logarithms(rng):
    table, classes = make_visits(rng)
    data = read(table.assign(score=np.exp(table.score / 6)), time="day")
    assert adjusted_rand_score(classes, RandomNet(3).fit_predict(data)) >= 0.85


def test_a_saved_model_labels_one_subject_at_its_own_times(rng, tmp_path):
    table, _ = make_visits(rng)
    model = RandomNet(3).fit(read(table, time="day"))
    model.save(tmp_path / "model.npz")
    loaded = randomnet.load(tmp_path / "model.npz")
    together = loaded.assign(read(table[table.id < "P006"], id="id", time="day"))
    for subject in range(6):
        visits = read(table[table.id == f"P{subject:03}"], id="id", time="day", value="score")
        assignment = loaded.assign(visits)
        assert assignment.cluster.tolist() == [model.labels_[subject]]
        assert_allclose(assignment.outlier_score, together.outlier_score[subject], rtol=1e-4)
    faulty = table.assign(score=table.score.mask(table.index == 1, 500))
    assert loaded.assign(read(faulty, time="day")).odd[0]
    with pytest.raises(InputError, match="outside"):
        model.predict(read(table.assign(day=table.day + 5000), time="day"))
    with pytest.raises(InputError, match="another kind of times"):
        model.predict(np.ones((2, 5)))


def test_dates_count_from_each_first_visit(rng, tmp_path, monkeypatch):
    table, classes = make_enrolments(rng)
    data = read(table, align="start")
    model = RandomNet(3).fit(data)
    assert adjusted_rand_score(classes, model.labels_) >= 0.85
    assert data.axis.unit == "d" and data.times[-1] < 760

    monkeypatch.chdir(tmp_path)
    model.save("model.npz")
    table[table.id < "P003"].to_csv("new.csv", index=False)
    result = CliRunner().invoke(app, ["predict", "model.npz", "new.csv", "-o", "labels.csv"])
    assert result.exit_code == 0, result.output
    assert_array_equal(pd.read_csv("labels.csv").cluster, model.labels_[:3])


def test_a_jittered_schedule_is_still_binned_to_its_step(rng):
    times = np.arange(12.0) + rng.normal(0, 0.02, (40, 12))
    table = pd.DataFrame({"id": np.repeat(range(40), 12), "time": times.ravel(), "value": 1.5})
    assert read(table, id="id", time="time").shape == (40, 1, 12)
