from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_info

from randomnet import InputError, RandomNet, SeriesCollection
from tests.shapes import make_clusters, make_prototypes


def fit_and_score_ari(series, classes, **parameters):
    return ari(classes, RandomNet(len(set(classes)), **parameters).fit_predict(series))


@pytest.mark.parametrize("sizes", [(1500, 90, 25), (30_000, 40), (3, 3, 3)], ids=str)
def test_recovers_clusters_of_any_size(sizes):
    assert fit_and_score_ari(*make_clusters(sizes)) >= 0.95


def add_spike(series, rng):
    series[5, 20] = 1e4
    return series


def add_random_gaps(series, rng):
    return np.where(rng.random(series.shape) < 0.2, np.nan, series)


def add_leading_gaps(series, rng):
    series[::2, :26] = np.nan
    return series


def truncate_to_two_lengths(series, rng):
    return [row[: rng.choice([45, 64])] for row in series]


def add_incomplete_channel(series, rng):
    values = np.stack([series, series[:, ::-1]], axis=1)
    values[::2, 1] = np.nan
    return values


PERTURBATIONS = {
    "small scale": lambda series, rng: series * 1e-9,
    "offset": lambda series, rng: series + 1e9,
    "spike": add_spike,
    "amplitudes": lambda series, rng: series * 10 ** rng.uniform(-3, 3, (len(series), 1)),
    "levels": lambda series, rng: series + rng.normal(0, 100, (len(series), 1)),
    "integers": lambda series, rng: (series * 20).astype(np.int8),
    "strided": lambda series, rng: np.asfortranarray(series)[:, ::2],
    "random gaps": add_random_gaps,
    "masked": lambda series, rng: np.ma.masked_invalid(add_random_gaps(series, rng)),
    "leading gaps": add_leading_gaps,
    "truncated": lambda series, rng: [row[: rng.integers(44, 65)] for row in series],
    "two lengths": truncate_to_two_lengths,
    "high-variance noise channel": lambda series, rng: np.stack(
        [series, rng.normal(0, 1e6, series.shape)], axis=1
    ),
    "gaps in one channel": add_incomplete_channel,
    "tslearn's shape": lambda series, rng: series[:, :, None],
}


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_recovers_clusters_after_perturbation(perturbation):
    series, classes = make_clusters([50, 40, 30])
    assert (
        fit_and_score_ari(PERTURBATIONS[perturbation](series, np.random.default_rng(1)), classes)
        >= 0.95
    )


def test_series_of_different_lengths_are_clustered_by_shape():
    rng, classes = np.random.default_rng(0), np.arange(90) % 3
    series = [
        make_prototypes(length)[label] + rng.normal(0, 0.2, length)
        for label, length in zip(classes, rng.integers(70, 101, 90), strict=True)
    ]
    model = RandomNet(3).fit(series)
    assert ari(classes, model.labels_) == 1
    assert_array_equal(model.predict([make_prototypes(140)[0]]), model.labels_[:1])


def test_recovers_clusters_that_differ_only_in_timing():
    classes, t = np.arange(200) % 5, np.linspace(0, 1, 96)
    peaks = 2 * np.exp(-(((t - 0.3 - 0.1 * classes[:, None]) / 0.04) ** 2))
    assert (
        fit_and_score_ari(peaks + np.random.default_rng(0).normal(0, 0.2, peaks.shape), classes)
        >= 0.95
    )


def test_levels_matter_unless_scaling_is_shape():
    series, classes = make_clusters([90])[0], np.arange(90) % 3
    series += 3 * classes[:, None]
    assert (
        fit_and_score_ari(series, classes)
        == fit_and_score_ari(series, classes, scaling="level")
        == 1
    )
    assert fit_and_score_ari(series, classes, scaling="shape") < 0.2


def test_separates_rare_high_level_clusters():
    classes = np.repeat([0, 1, 2], [950, 30, 20])
    assert (
        fit_and_score_ari(make_clusters([1000])[0] + np.array([0, 30, 300])[classes, None], classes)
        == 1
    )


@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_duplicate_series_are_clustered_by_shape(jitter):
    series, classes = (np.repeat(array, 10, axis=0) for array in make_clusters([5, 5, 5]))
    assert (
        fit_and_score_ari(
            series + np.random.default_rng(0).normal(0, jitter, series.shape), classes
        )
        == 1
    )


def test_many_clusters():
    rng = np.random.default_rng(0)
    classes = rng.integers(100, size=9000)
    series = rng.normal(size=(100, 64)).cumsum(axis=1)[classes] + rng.normal(0, 0.5, (9000, 64))
    assert fit_and_score_ari(series, classes) >= 0.9


def test_series_with_too_little_data_is_labelled_minus_one():
    series, classes = make_clusters([20, 10])
    series[3], series[7, 1:] = np.nan, np.nan
    model = RandomNet(2).fit(series)
    classes[[3, 7]] = -1
    for labels in (model.labels_, model.predict(series)):
        assert_array_equal(labels, classes)
    for scores in (model.confidence_, model.outlier_score(series), model.transform(series)[:, 0]):
        assert_array_equal(np.isnan(scores), classes < 0)


def test_single_usable_series_has_outlier_score_one():
    model = RandomNet().fit([[1, 2, 3], [np.nan] * 3])
    assert_array_equal(model.labels_, [0, -1])
    assert model.outlier_scores_[0] == 1


def test_near_duplicates_in_different_clusters_keep_their_labels():
    series, _ = make_clusters([3, 3])
    series = np.vstack([series, series[0] + 1e-5])
    model = RandomNet(7).fit(series)
    assert_array_equal(model.predict(series), model.labels_)


def test_large_input_with_mostly_empty_series():
    series, classes = make_clusters([6000, 3000], length=16)
    is_empty = np.arange(9000) % 30 > 0
    series[is_empty], classes[is_empty] = np.nan, -1
    assert_array_equal(RandomNet(2).fit_predict(series), classes)


@pytest.mark.parametrize("seed", range(14))
def test_auto_selects_the_number_of_clusters(seed):
    k = 2 + seed // 2
    sizes = np.random.default_rng(seed).integers(12, 150, k) if seed % 2 else [30] * k
    series, classes = make_clusters(sizes, seed=seed)
    model = RandomNet().fit(series)
    assert model.n_clusters_ == k == max(model.k_scores_, key=model.k_scores_.get)
    assert ari(classes, model.labels_) >= 0.99
    assert model.elbow_[1] == 1 > model.elbow_[k] > model.elbow_[max(model.elbow_)]


@pytest.mark.parametrize("sizes", [(1500, 90, 25), (12_000, 40), (3, 3, 3)], ids=str)
def test_auto_recovers_unbalanced_or_tiny_clusters(sizes):
    series, classes = make_clusters(sizes)
    assert ari(classes, RandomNet().fit_predict(series)) >= 0.95


@pytest.mark.parametrize("shape", [(12, 50), (100, 8), (300, 128), (3000, 24), (60, 3, 500)])
def test_white_noise_is_one_cluster(shape):
    model = RandomNet().fit(np.random.default_rng(0).normal(size=shape))
    assert model.n_clusters_ == 1
    assert not model.labels_.any()


@pytest.fixture(scope="module", params=[150, 2600])
def overlapping_fit(request):
    """Overlapping classes with gaps, so that any rounding difference changes the results."""
    series, _ = make_clusters([request.param // 2] * 2, length=37, noise=3)
    series[::9, 4:9] = np.nan
    return series, RandomNet(5).fit(series)


def test_predict_reproduces_the_fitted_attributes(overlapping_fit):
    series, model = overlapping_fit
    probabilities = model.predict_proba(series)
    assert_array_equal(model.predict(series), model.labels_)
    assert_array_equal(probabilities.argmax(axis=1), model.labels_)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(probabilities.max(axis=1), model.confidence_, rtol=1e-6)
    assert_allclose(model.outlier_score(series), model.outlier_scores_, rtol=1e-6)


def test_results_are_independent_of_batch_size(overlapping_fit):
    series, model = overlapping_fit
    new_series = series[:40] + 0.5
    for method in (model.transform, model.predict_proba, model.outlier_score):
        assert_array_equal(
            np.concatenate([method(row[None]) for row in new_series]), method(new_series)
        )


def test_results_are_independent_of_n_jobs_and_concurrent_fits(overlapping_fit):
    series, model = overlapping_fit
    blas_before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for refitted in pool.map(
            lambda n_jobs: RandomNet(5, n_jobs=n_jobs).fit(series), [1, 3, None]
        ):
            assert_array_equal(refitted.labels_, model.labels_)
            assert_array_equal(refitted.confidence_, model.confidence_)
    assert threadpool_info() == blas_before


def test_labels_are_independent_of_row_order():
    series, _ = make_clusters([60, 60], noise=3)
    assert_array_equal(
        RandomNet(4).fit_predict(series[::-1])[::-1], RandomNet(4).fit_predict(series)
    )


def test_exemplars_are_central_and_mixtures_have_low_confidence():
    series, classes = make_clusters([60, 40], noise=0.1)
    amplitudes = np.r_[np.linspace(0.6, 1.4, 60), np.linspace(0.6, 1.4, 40)]
    series *= amplitudes[:, None]
    model = RandomNet(2).fit(series)
    assert classes[model.exemplars_].tolist() == [[0] * 3, [1] * 3]
    assert_allclose(amplitudes[model.exemplars_], 1, atol=0.1)
    fractions = np.linspace(0, 1, 41)[:, None]
    confidence = model.predict_proba(fractions * series[30] + (1 - fractions) * series[80]).max(
        axis=1
    )
    assert confidence.min() < 0.8 < 0.95 < min(confidence[0], confidence[-1])


@pytest.mark.parametrize("k", [3, "auto"])
@pytest.mark.parametrize("outlier_class", [3, 4, 5])
def test_unseen_prototypes_are_outliers(k, outlier_class):
    sizes = [100, 100, 100, 0, 0, 0]
    sizes[outlier_class] = 10
    (series, classes), (new_series, _) = make_clusters(sizes), make_clusters(sizes, seed=1)
    is_outlier = classes == outlier_class
    if k == 3:  # With "auto" they form their own cluster, and are not outliers.
        assert roc_auc_score(is_outlier, RandomNet(k).fit(series).outlier_scores_) >= 0.95
    assert (
        roc_auc_score(is_outlier, RandomNet(k).fit(series[~is_outlier]).outlier_score(new_series))
        >= 0.95
    )


def test_channels_are_matched_by_name():
    series, _ = make_clusters([20, 20], noise=1)
    values = np.stack([series, 100 - series[::-1]], axis=1)
    model = RandomNet(3).fit(SeriesCollection(values, channels=("volts", "amps")))
    swapped = SeriesCollection(values[:, ::-1], channels=("Amps", "Volts"))
    assert_array_equal(model.transform(swapped), model.transform(values))
    assert_array_equal(RandomNet(3).fit_predict(swapped), model.labels_)
    with pytest.raises(InputError, match="expects the channels volts, amps"):
        model.predict(SeriesCollection(values, channels=("volts", "watts")))


def test_new_series_are_matched_by_time():
    series, _ = make_clusters([20, 20])
    series[0, :10] = np.nan
    values, days = series[:, None], np.datetime64("2026-01-01") + np.arange(64).astype("m8[D]")
    model = RandomNet(2).fit(SeriesCollection(values, times=days))
    late_start = SeriesCollection(values[:1, :, 10:], times=days[10:])
    assert_array_equal(model.transform(late_start), model.transform(values[:1]))
    next_year = SeriesCollection(values, times=days + np.timedelta64(364, "D"))
    assert_array_equal(model.predict(next_year), model.labels_)
    with pytest.raises(InputError, match="7 times as long"):
        model.predict(SeriesCollection(values, times=days[0] + np.arange(64).astype("m8[W]")))
    with pytest.raises(InputError, match="series of 64 steps"):
        model.predict(series[:, :30])


@pytest.mark.parametrize(
    ("freq", "n_steps", "period", "offset", "length"),
    [
        ("h", 96, 24, 8, 96),
        ("h", 96, 24, 0, 120),
        ("h", 24, 24, 24 * 40 + 8, 24),
        ("D", 31, 7, 59, 28),
        ("MS", 36, 12, 40, 36),
    ],
)
def test_another_period_is_aligned_by_the_calendar(freq, n_steps, period, offset, length):
    classes, steps = np.arange(45) % 3, np.arange(offset + length)[:, None]
    waves = np.sin(2 * np.pi * (steps / period + classes / 3))
    waves += np.random.default_rng(0).normal(0, 0.1, waves.shape)
    times = pd.date_range("2026-01-01", periods=len(waves), freq=freq)
    frame = pd.DataFrame(waves, times).add_prefix("meter ")
    model = RandomNet(3).fit(frame[:n_steps])
    assert ari(classes, model.labels_) == 1
    assert_array_equal(model.predict(frame[offset:]), model.labels_)
    assert_array_equal(model.predict([frame[name][offset:][::-1] for name in frame]), model.labels_)
    assert_array_equal(model.predict(frame["meter 1"][offset:]), model.labels_[1:2])
