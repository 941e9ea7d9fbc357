from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from randomnet import RandomNet, SeriesCollection, read
from tests.report.recompute import check_page

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"
KINDS = ("differences", "rest", "attributes")
STEPS = np.arange(240)
HOURLY = np.datetime64("2024-03-04T00:00") + np.arange(24 * 56) * np.timedelta64(1, "h")


@pytest.fixture
def get_claims(render_page, make_result):
    """Cluster 20 noisy copies of each curve, verify the page, and return cluster 0's claims."""

    def collect_claims(*curves, times=None, noise=0.02, attributes=None, **fields):
        series = np.repeat(curves, 20, axis=0)[:, None].astype(float)
        series += np.random.default_rng(0).normal(0, noise, series.shape)
        data = SeriesCollection(series, times=times, attributes=attributes)
        result = make_result(np.arange(len(series)) // 20, **fields)
        card = check_page(render_page(data, result), data, result)[0]
        return {kind: [claim for _, claim, _ in card.get(kind, [])] for kind in KINDS}

    return collect_claims


def make_sine(period):
    return np.sin(2 * np.pi * STEPS / period)


def make_gaussian(step):
    return np.exp(-(((STEPS - step) / 6) ** 2))


def test_cluster_is_compared_with_its_nearest_cluster(get_claims):
    early, late = (3 - np.tanh((STEPS - step) / 30) for step in (80, 120))
    assert (
        get_claims(early, 20 + make_sine(20), late)["differences"][0]
        == "Falls sooner than cluster 2"
    )


@pytest.mark.parametrize(
    ("member", "other", "claim"),
    [
        (10 + 0 * STEPS, 2 + 0 * STEPS, "Higher than cluster 1 on average"),
        (make_gaussian(60), make_gaussian(160), "Peaks sooner than cluster 1"),
        (make_sine(20), make_sine(40), "Repeats more quickly than cluster 1"),
        (make_sine(20), make_sine(20) / 5, "Varies more than cluster 1"),
    ],
)
def test_single_feature_difference_gives_the_expected_claim(get_claims, member, other, claim):
    assert any(actual.startswith(claim) for actual in get_claims(member, other)["differences"])


def test_shape_channels_have_no_absolute_level_claims(get_claims):
    claims = get_claims(
        100 * (2 + make_gaussian(60)), 2 + make_gaussian(60) + make_gaussian(180) / 2, by_shape=[0]
    )["differences"]
    assert claims[0].startswith("Lower for its size than cluster 1 from step 1")


def test_first_observed_step_is_not_a_trough(get_claims):
    late = np.where(STEPS >= 120, np.sqrt(abs(STEPS - 120.0)).clip(max=3), np.nan)
    claims = get_claims(late, 3 + make_sine(20), noise=0.001)
    assert not any("Lowest" in claim for claim in claims["rest"])
    assert claims["differences"][1] == "Its values start later than those of cluster 1"


def test_multi_day_claims_refer_to_the_folded_cycle(get_claims):
    hours = np.arange(len(HOURLY))
    evening, morning = (np.exp(-((hours % 24 - hour) ** 2) / 4) for hour in (19, 7))
    assert "Peaks at 19:00 on a typical day" in get_claims(evening, morning, times=HOURLY)["rest"]
    weekend_claims = get_claims(morning * (hours % 168 < 120), morning, times=HOURLY)["differences"]
    assert any("Sat" in claim and claim.endswith("in a typical week") for claim in weekend_claims)


def test_identical_clusters_get_the_fallback_statement(get_claims):
    claims = get_claims(make_sine(20), make_sine(20), noise=0)
    assert claims["differences"] == ["No level, timing or texture tells it from cluster 1"]
    assert claims["rest"] == []


def test_claims_include_cluster_names(get_claims):
    assert (
        "than cluster 1 (homes) "
        in get_claims(0 * STEPS, 1 + 0 * STEPS, names=["", "homes"])["differences"][0]
    )


def test_only_significant_attributes_are_stated(get_claims):
    rng = np.random.default_rng(0)
    attributes = {
        "kind": ["café"] * 17 + [None] + ["shop", "home"] * 21,
        "floor area": np.r_[np.arange(20.0), 100 + rng.permutation(40)],
        "code": list(map(str, range(60))),
    } | {f"chance {index}": rng.choice(list("abcd"), 60) for index in range(10)}
    claims = get_claims(
        make_sine(20), make_sine(30), make_sine(40), attributes=pl.DataFrame(attributes)
    )
    assert claims["attributes"] == ["Mostly with floor area from 0 to 17", "Mostly “café” (kind)"]


def test_calendar_rule_combines_weekdays_and_months(render_page):
    times = pd.date_range("2023-01-01", "2024-12-31 23:00", freq="h")
    is_special = (times.day_of_week >= 5) & times.month.isin([12, 1, 2])
    load = np.exp(-((times.hour - np.where(is_special, 11, 19)) ** 2) / 6)
    load += np.random.default_rng(0).normal(0, 0.02, len(times))
    data = read(pd.DataFrame({"kW": load}, times), split="1d")
    result = RandomNet(2).fit(data).result()
    cards = check_page(render_page(data, result), data, result)
    assert cards[1]["attributes"][0][1] == "All weekends from December to February"


def test_comoving_clusters_are_described_by_correlation(render_page):
    rng, groups = np.random.default_rng(0), np.arange(60) % 3
    changes = rng.normal(size=400) + rng.normal(size=(3, 400))[groups] + rng.normal(size=(60, 400))
    prices = np.exp(0.01 * changes.cumsum(axis=1))
    result = RandomNet(3, similarity="movement").fit(prices).result()
    page = render_page(prices, result)
    for card in check_page(page, prices, result).values():
        claims = [claim for _, claim, _ in card["differences"]]
        assert claims[-1].startswith("Its members move more with each other")
    assert 'class="matrix"' in page
    assert "The common move" in page


def test_checker_rejects_a_corrupted_number(meters, render_page):
    data, model = meters
    page = render_page(data, model)
    check_page(page, data, model.result())
    for original, corrupted in (
        (", against ", ", against 1"),
        ("100% of members", "80% of members"),
    ):
        with pytest.raises(AssertionError):
            check_page(page.replace(original, corrupted), data, model.result())


def list_public_cases():
    files = [*sorted(DATA_DIRECTORY.glob("tables/*")), *sorted(DATA_DIRECTORY.glob("dated/*"))]
    cases = [(path, None) for path in (*files, *sorted(DATA_DIRECTORY.glob("field/*.npz")))]
    cases += [(path, "1d") for path in files if path.name.startswith(("victoria", "auckland"))]
    return [pytest.param(*case, id=f"{case[0].name} {case[1] or ''}".strip()) for case in cases]


@pytest.mark.parametrize(("path", "split"), list_public_cases())
def test_every_public_data_cluster_has_a_verified_statement(path, split, render_page):
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            values, labels = arrays["X"], arrays["label_names"][arrays["y"]].astype(str)
        values = values.reshape(len(values), -1, values.shape[-1])
        data, k = (
            SeriesCollection(values, attributes=pl.DataFrame({"label": labels})),
            len(set(labels)),
        )
    else:
        data, k = read(path, split=split), "auto"
    result = RandomNet(k).fit(data).result()
    for card in check_page(render_page(data, result), data, result).values():
        first = card["differences" if result.n_clusters > 1 else "rest"][0]
        assert first[2], "The first statement has no evidence."
