"""``suggest_examples``, and what the names of suggested series do to a clustering."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import InputError, RandomNet
from randomnet.clustering import semi_supervised
from randomnet.clustering.example_weighting import (
    Examples,
    build_partition_kernel,
    build_view_kernels,
    fit_kernel_weights,
)
from tests.estimators.test_semi_supervised import make_factorial_days
from tests.shapes import make_clusters, make_hourly_meters


def test_the_first_suggestions_cover_every_class():
    series, classes = make_clusters([80, 40, 20, 15, 15])
    data = randomnet.read({f"M{index}": row for index, row in enumerate(series)})
    model = RandomNet().fit(data)
    suggestions = model.suggest_examples(data, count=5)
    assert sorted(classes[suggestions.positions]) == [0, 1, 2, 3, 4]
    assert suggestions.ids == [f"M{row}" for row in suggestions.positions]
    titles = [
        axes.get_title("left") for axes in randomnet.plot_suggestions(data, model, suggestions).axes
    ]
    assert [title.partition(",")[0] for title in titles] == suggestions.ids


@pytest.mark.parametrize("factor", ["peak", "ripple", "level"])
def test_naming_one_suggestion_at_a_time_finds_the_intended_factor(factor):
    days, factors = make_factorial_days(120)
    model, examples = RandomNet(2).fit(days), {}
    for _ in range(12):
        (row,) = model.suggest_examples(days, count=1).ids
        assert row not in examples
        examples[row] = factors[factor][row]
        model = RandomNet(2).fit(days, examples=examples)
    assert adjusted_rand_score(factors[factor], model.labels_) > 0.85


def test_examples_unusable_and_excluded_series_are_never_suggested(tmp_path):
    series, _ = make_clusters([6, 6])
    series[3] = np.nan
    RandomNet().fit(series, examples={0: "a", 11: "b"}).save(tmp_path / "model.npz")
    model = randomnet.load(tmp_path / "model.npz").merge_clusters([0, 1])
    assert model.example_positions_.tolist() == [0, 11]
    assert sorted(model.suggest_examples(series, 50, exclude=[1, 2]).ids) == list(range(4, 11))
    assert len(model.suggest_examples(series, exclude=range(12))) == 0
    assert model.fit(series).example_positions_.tolist() == []


def test_suggestions_and_their_result_do_not_depend_on_the_threads():
    days, factors = make_factorial_days(400)
    examples = {row: factors["ripple"][row] for row in range(10)}
    first, second = (RandomNet(2, n_jobs=n_jobs).fit(days, examples=examples) for n_jobs in (1, 2))
    assert np.array_equal(first.labels_, second.labels_)
    assert first.suggest_examples(days).ids == second.suggest_examples(days).ids


@pytest.mark.parametrize("k", [4, "auto"])
def test_examples_that_agree_with_a_clustering_move_no_series(k):
    series = np.random.default_rng(0).normal(size=(200, 1)) * np.linspace(-1, 1, 24)
    series += np.random.default_rng(1).normal(size=(200, 24)).cumsum(axis=1) / 9
    model = RandomNet(k).fit(series)
    assert model.n_clusters_ > 1
    # The least typical members are the most likely to pull a boundary.
    examples = {int(row): f"c{model.labels_[row]}" for row in np.argsort(model.confidence_)[:12]}
    assert np.array_equal(RandomNet(k).fit(series, examples=examples).labels_, model.labels_)


def test_the_kernel_that_explains_the_names_gains_weight(rng):
    labels = np.arange(40) % 2
    informative, noise = rng.normal(size=(2, 40, 3)).astype(np.float32)
    informative += 4 * labels[:, None].astype(np.float32)
    kernels = build_view_kernels([informative, noise])
    prior = fit_kernel_weights(kernels, Examples(np.arange(1), labels[:1]))
    weights = fit_kernel_weights(kernels, Examples(np.arange(40), labels))
    assert prior == pytest.approx([0.5, 0.5])
    assert weights[0] > 3 * weights[1]
    for kernel in [*kernels, build_partition_kernel(labels)]:
        block = kernel.compute_block(np.arange(40), np.arange(40))
        np.testing.assert_allclose(
            [block.diagonal().mean(), abs(block.mean(axis=0)).max()], [1, 0], atol=1e-4
        )


def test_many_examples_are_predicted_in_batches(monkeypatch):
    monkeypatch.setattr(semi_supervised, "_MAX_BATCH_SIZE", 16)
    days, factors = make_factorial_days(160)
    model = RandomNet(2).fit(days, examples=dict(enumerate(factors["ripple"][:60])))
    assert adjusted_rand_score(factors["ripple"], model.labels_) > 0.9


@pytest.mark.parametrize(
    ("n_series", "options", "message"),
    [(20, {"count": 0}, "count must be"), (9, {}, "fitted on 20"), (20, {"exclude": [99]}, "99")],
)
def test_invalid_requests(n_series, options, message):
    series, _ = make_clusters([10, 10])
    with pytest.raises(InputError, match=message):
        RandomNet().fit(series).suggest_examples(series[:n_series], **options)


def test_a_model_keeps_its_similarity_if_that_separates_the_names(rng):
    data, classes = make_hourly_meters(rng, 14, n_series=80)
    assert RandomNet(2).fit(data).similarity_ == "cycle"
    # No cut into two puts these pairs of peak hours together.
    model = RandomNet(2).fit(data, examples={row: classes[row] % 2 for row in range(8)})
    assert adjusted_rand_score(classes % 2, model.labels_) == 1
    assert model.similarity_ == "cycle"
