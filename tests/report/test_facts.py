import numpy as np
import pytest

from randomnet.report.facts import find_facts
from randomnet.report.series_statistics import compute_series_statistics
from randomnet.series.time_axis import TimeAxis
from randomnet.series.timeline import Timeline

STEPS = np.arange(240)
START = np.datetime64("2024-03-01T00:00")
HOURLY = START + STEPS * np.timedelta64(1, "h")


def compare_curves(member, rest, times=None, noise=0.05):
    """Find the facts of 30 noisy copies of ``member`` against 30 of ``rest``."""
    series = np.repeat([member + 0.0 * STEPS, rest + 0.0 * STEPS], 30, axis=0)
    series += np.random.default_rng(0).normal(0, noise, series.shape)
    timeline = Timeline.from_axis(TimeAxis(len(STEPS), times))
    return dict(
        find_facts(
            compute_series_statistics(series, timeline), np.arange(60) < 30, np.ones(60), timeline
        )
    )


def make_sine(period):
    return np.sin(2 * np.pi * STEPS / period)


def make_gaussian(step):
    return np.exp(-(((STEPS - step) / 4) ** 2))


def test_level_difference_is_stated():
    assert compare_curves(10, 2) == {"Higher than the rest": "typically averages 10, against 2"}
    assert compare_curves(1e6, 1e6 + 5, noise=0.01)["Lower than the rest"].endswith(
        "1,000,000, against 1,000,005"
    )


def test_intermediate_level_is_stated_as_a_range():
    levels = np.repeat([5.0, 1, 9], 21) + np.tile(np.linspace(-0.5, 0.5, 21), 3)
    series = levels[:, None] + make_sine(20)
    timeline = Timeline.from_axis(TimeAxis(240))
    facts = find_facts(
        compute_series_statistics(series, timeline), np.arange(63) < 21, np.ones(63), timeline
    )
    assert facts == [("Averages 4.6 to 5.4", "81% of members, 0% of the rest")]


def test_a_trend_has_no_period_or_peak():
    facts = compare_curves(np.repeat(np.linspace(-3, 3, 12), 20), make_sine(20) * 2.6, noise=0.01)
    assert facts == {"Rises, typically from -3 to 3": "100% of members, 0% of the rest"}


@pytest.mark.parametrize(
    ("member", "times", "period"),
    [
        (make_sine(20), None, "20 steps"),
        (make_sine(24) + STEPS / 50, HOURLY, "24 hours"),
        (4.0 * (STEPS % 7 == 0), START + STEPS * np.timedelta64(1, "D"), "7 days"),
        (make_sine(12), np.datetime64("2000-01") + STEPS, "12 months"),
        (make_sine(5), np.busday_offset("2024-01-01", STEPS), "5 steps"),
    ],
)
def test_period_is_stated_in_time_units(member, times, period):
    assert f"Repeats about every {period}" in compare_curves(member, make_sine(50), times)


def test_peak_and_trough_are_named_on_the_time_axis():
    times = START + STEPS * np.timedelta64(6, "m")
    facts = compare_curves(
        make_gaussian(75) - make_gaussian(200),
        make_gaussian(150) - make_gaussian(20),
        times,
        noise=0.001,
    )
    assert list(facts) == ["Peaks at 07:30", "Lowest at 20:00"]


def test_constant_series_are_stated():
    assert list(compare_curves(3, make_sine(20), noise=0)) == ["Constant, at 3"]


@pytest.mark.parametrize("shared", [0, make_sine(20), STEPS / 50, make_gaussian(100)])
def test_identical_distributions_give_no_facts(shared):
    assert compare_curves(shared, shared) == {}


def test_random_labels_on_noise_and_random_walks_give_at_most_one_fact():
    noise = np.random.default_rng(1).normal(size=(300, 100))
    timeline, labels = Timeline.from_axis(TimeAxis(100)), np.arange(300) % 30
    for series in (noise, noise.cumsum(axis=1)):
        statistics = compute_series_statistics(series, timeline)
        facts = [
            find_facts(statistics, labels == label, np.ones(300), timeline) for label in range(30)
        ]
        assert sum(map(len, facts)) <= 1


def test_support_uses_sampling_weights():
    series = np.array([make_sine(20)] * 20 + [make_sine(50)] * 10)
    timeline, is_member = Timeline.from_axis(TimeAxis(240)), np.arange(30) < 10
    weights = np.repeat([1, 1, 9], 10)
    (fact,) = find_facts(compute_series_statistics(series, timeline), is_member, weights, timeline)
    assert fact.evidence == "100% of members, 10% of the rest"
