import base64
import json
import re
import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from randomnet import ClassicRandomNet, InputError, RandomNet, SeriesCollection, read
from randomnet.outliers.explanation import EXPLANATION_DTYPE
from randomnet.report import embedded_series, embedding
from randomnet.report.member_table import serialize_member_table
from randomnet.report.page import write_report
from tests.shapes import make_clusters

NOISE = np.random.default_rng(0).normal(size=(30, 1, 24))


def decode_payload(page, name="members"):
    payload = re.search(rf'id="{name}-payload" type="text/plain">([^<]*)<', page)[1]
    return json.loads(zlib.decompress(base64.b64decode(payload)))


def test_page_has_every_section_and_is_deterministic(meters, render_page):
    page = render_page(*meters)
    for expected_text in (
        "41 series in 2 clusters",
        "25 series · 61%",
        "Repeats about every 9.8 days",
        "2024-01-01 to 2024-02-29",
        "Why 2 clusters",
        "Runner-up",
        "For 3 groups, cluster ",
        "Least certain",
        "1 series had too few values",
        "randomnet.RandomNet(",
    ):
        assert expected_text in page
    assert decode_payload(page)["cluster"] == meters[1].labels_.tolist()
    assert page == render_page(*meters)


def test_near_tie_of_k_scores_is_reported(meters, render_page):
    data, model = meters
    fields = {
        "k_scores": {1: 0.1, 2: 0.5, 3: 0.3, 4: 0.49},
        "elbow": {1: 1, 2: 0.5, 3: 0.4, 4: 0.3},
    }
    page = render_page(data, replace(model.result(), **fields))
    assert "A near tie: 4 clusters" in page
    assert "<code>n_clusters=4</code> fits them anew, so they can differ from" in page
    fields["k_scores"][4] = 0.4
    assert "near tie" not in render_page(data, replace(model.result(), **fields)).lower()


def test_outlier_section_is_empty_without_outliers(meters, render_page):
    data, model = meters
    inlier_scores = replace(model.result().scores, explanations=np.zeros(0, EXPLANATION_DTYPE))
    page = render_page(data, replace(model.result(), scores=inlier_scores))
    assert "No series is odd" in page
    assert 'class="outlier-grid"' not in page


def test_100000_series_with_long_ids_are_all_listed_in_under_10_mb(
    meters, make_result, render_page
):
    rng, n_series = np.random.default_rng(0), 100_000
    ids = [rng.bytes(18).hex() for _ in range(n_series)]
    data = SeriesCollection(rng.normal(size=(n_series, 1, 24)), pl.DataFrame({"id": ids}))
    scores = rng.random((2, n_series))
    labels = rng.integers(8, size=n_series)
    model = make_result(
        labels,
        scores=replace(
            meters[1].result().scores,
            cluster=labels,
            confidence=scores[0],
            outlier_score=scores[1],
            explanations=np.zeros(0, EXPLANATION_DTYPE),
        ),
    )
    page = render_page(data, model)
    assert len(page.encode()) < 10_000_000
    assert decode_payload(page)["ids"] == [["id", ids]]
    assert "the table holds" not in page
    truncated = serialize_member_table(data, model, np.array([n_series - 1]), 200_000)
    assert 1000 < truncated.row_count < n_series
    assert len(truncated.payload) <= 200_000
    assert (
        json.loads(zlib.decompress(base64.b64decode(truncated.payload)))["ids"][0][1][-1] == ids[-1]
    )


def test_million_lazy_series_are_sampled_with_a_note(lazy_collection, make_result, render_page):
    data, labels = lazy_collection
    page = render_page(data, make_result(labels))
    assert len(page.encode()) < 10_000_000
    assert data.values.n_read < 25_000
    assert "random sample of 1,000 members" in page
    assert re.search(r"table holds 10\d,\d{3} of 1,000,000 series", page)
    assert re.search(r"holds the curves of [78],\d{3} series", page)
    assert "Nearest series, among a sample of" in page


def test_exemplars_and_outliers_are_embedded_under_the_size_limit(monkeypatch, render_page):
    series, _ = make_clusters([300, 300], length=48)
    series[::50, 20] += 40
    model = RandomNet(2).fit(series)
    monkeypatch.setattr(embedded_series, "MAX_CURVE_BYTES", 10_000)
    monkeypatch.setattr(embedding, "MAX_MAP_POINTS", 20)
    is_embedded = np.array(decode_payload(render_page(series, model))["isEmbedded"], bool)
    assert model.odd_.sum() >= 12 and 60 < is_embedded.sum() < 150
    assert is_embedded[model.odd_].all() and is_embedded[np.concatenate(model.exemplars_)].all()


def test_classic_has_only_labels(render_page):
    pytest.importorskip("pymetis")
    page = render_page(NOISE, ClassicRandomNet(2, n_branches=10).fit(NOISE))
    assert "30 series in 2 clusters" in page
    assert "Odd series" not in page
    assert "confidence" not in decode_payload(page)


def test_page_contains_no_directory_name(tmp_path, render_page):
    (directory := tmp_path / "Smith, private").mkdir()
    pd.DataFrame(NOISE[:, 0].T, pd.date_range("2024", periods=24)).add_prefix("m").to_csv(
        directory / "kW.csv"
    )
    data = read(directory / "kW.csv")
    page = render_page(data, RandomNet(2).fit(data))
    all_text = page + str([decode_payload(page, name) for name in ("members", "viewer", "charts")])
    assert "kW.csv" in page
    assert "Smith" not in all_text and tmp_path.name not in all_text


def test_report_does_not_import_matplotlib_sklearn_or_scipy(tmp_path):
    code = f"""
import sys, numpy as np
from randomnet.estimators.result import Result
from randomnet.report import page, terminal
series = np.random.default_rng(0).normal(size=(20, 700))
result = Result("", "", np.arange(20) % 2, np.arange(2), weights={{"movement": 1}})
page.write_report({str(tmp_path / "r.html")!r}, series, result)
assert not {{"matplotlib", "sklearn", "scipy.sparse", "scipy.ndimage"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_length_normalisation_is_noted(render_page):
    series = [sign * np.sin(np.linspace(0, 9, n)) for n in range(30, 90, 3) for sign in (1, -1)]
    assert "stretched to one length" in render_page(series, RandomNet(2).fit(series))


def test_single_cluster_page_for_constants_and_noise(render_page):
    constant = np.full((6, 10), 4.0)
    assert "Constant, at 4" in render_page(constant, RandomNet().fit(constant))
    noise = np.random.default_rng(0).normal(size=(200, 64))
    assert "No groups found in 200 series" in render_page(noise, RandomNet().fit(noise))


def make_nan_channel_values():
    values = np.concatenate([NOISE, NOISE], axis=1)
    values[::2, 1] = np.nan
    return values


@pytest.mark.parametrize(
    "data",
    [
        SeriesCollection(NOISE[:2]),
        SeriesCollection(NOISE[:, :, :1]),
        SeriesCollection(NOISE[:, :, :2], times=np.array(["2024-01-01", "2024-01-02"], "M8[D]")),
        SeriesCollection(NOISE > 0, times=np.arange(24) * np.timedelta64(1, "h")),
        SeriesCollection(NOISE * 1e200, times=np.arange(24) / 1000),
        SeriesCollection(NOISE + 1e12, times=np.datetime64("2024", "ns") + np.arange(24) * 10**7),
        SeriesCollection(np.where(NOISE > 0, NOISE, np.nan)),
        SeriesCollection(make_nan_channel_values()),
    ],
)
@pytest.mark.parametrize("fields", [{}, {"by_shape": [0], "weights": {"movement": 1}}])
def test_degenerate_data_renders_no_nan_or_inf(data, fields, make_result, render_page):
    page = render_page(data, make_result(np.arange(len(data)) % 2, **fields))
    assert page.count('class="box card cluster"') == 2
    assert not re.search(r"\b(nan|inf)\b", page.split("<script ")[0])


def test_empty_cluster_is_omitted(make_result, render_page):
    page = render_page(NOISE, make_result(np.arange(30) % 2 * 2, names=["a", "b", "c"]))
    assert re.findall(r'<h2 class="verbatim">(.*?)<', page) == ["Cluster 0 (a)", "Cluster 2 (c)"]


def test_unwritable_path_raises_input_error(meters, tmp_path):
    with pytest.raises(InputError, match="Cannot write"):
        write_report(tmp_path / "missing" / "report.html", *meters)


@pytest.mark.parametrize(
    ("split", "expected_texts"),
    [
        (None, ["Peaks at 08:00 on a typical day", "times are in America/New_York"]),
        ("1d", ["Peaks at 08:00", "Peaks at 18:00", "00:00 to 23:00"]),
        ("1w", ["Peaks at 18:00 on a typical day", "Mon 00:00 to Sun 23:00"]),
    ],
)
def test_times_are_formatted_in_the_local_time_zone(render_page, split, expected_texts):
    times = pd.date_range("2024-03-04", "2024-03-17 23:00", freq="h", tz="America/New_York")
    peaks = np.exp(-((times.hour.to_numpy()[:, None] - np.repeat([8, 18], 6)) ** 2) / 2)
    peaks += np.random.default_rng(0).normal(0, 0.02, peaks.shape)
    data = read(pd.DataFrame(peaks, times).add_prefix("meter "), split=split)
    page = render_page(data, RandomNet(2).fit(data))
    assert [text for text in expected_texts if text not in page] == []
