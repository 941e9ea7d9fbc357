"""What a card leads with, and how it plots labels, increments, visits and shifted members."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from randomnet import InputError, RandomNet, SeriesCollection, plot_clusters, read, write_report
from randomnet.report.attributes import Attribute, find_attribute_facts
from tests.report.recompute import check_page, parse_statements
from tests.shapes import make_clusters, make_market_prices


def list_attribute_claims(categories, codes, labels):
    attribute = Attribute("kind", categories, np.array(codes))
    return [fact for _, fact in find_attribute_facts([attribute], np.array(labels), 2)[0]]


def test_card_leads_with_a_telling_attribute_and_not_with_correlation(
    rng, make_result, render_page
):
    prices, sectors = make_market_prices(rng, 90, 100)
    attributes = pl.DataFrame({"sector": np.array(["banks", "other"])[sectors.clip(max=1)]})
    data = SeriesCollection(prices[:, None], attributes=attributes)
    result = make_result(sectors, weights={"movement": 1})
    cards = check_page(render_page(data, result), data, result)
    assert next(iter(cards[0].items())) == (
        "attributes",
        [("", "All “banks” (sector)", "100% of members, 0% of the rest")],
    )
    assert all(next(iter(cards[cluster])) == "differences" for cluster in range(1, 6))
    assert not any("move more" in card["differences"][0][1] for card in cards.values())


def test_statements_tell_a_middle_cluster_from_both_neighbours(rng, make_result, render_page):
    labels = np.arange(60) // 20
    series = np.array([9, 0, 3])[labels, None] + rng.normal(0, 0.1, (60, 30))
    result = make_result(labels)
    claims = [
        row[1] for row in check_page(render_page(series, result), series, result)[2]["differences"]
    ]
    assert [claim[:21] for claim in claims] == ["Higher than cluster 1", "Lower than cluster 0 "]


def test_attribute_statements_are_about_series_with_a_value():
    labels = [0] * 40 + [1] * 40
    # Only who answered differs.
    assert (
        list_attribute_claims(["gas", "electric"], [0, 1] * 20 + [0, 1] + [-1] * 38, labels) == []
    )
    codes = [0] * 20 + [-1] * 20 + [1] * 20 + [-1] * 20
    assert list_attribute_claims(["gas", "electric"], codes, labels) == [
        ("All “gas” (kind)", "100% of the 20 members with a value, 0% of the rest")
    ]


def test_attribute_statement_lists_no_value_of_a_single_member():
    codes = [0] * 8 + [1, 2] + [3] * 70
    ((claim, _),) = list_attribute_claims(list("abcd"), codes, [0] * 10 + [1] * 70)
    assert claim == "Mostly “a” (kind)"


def test_cards_share_a_scale(rng):
    labels = np.arange(20) % 2
    for sizes, scale in (([1, 8], "linear"), ([1, 500], "log")):
        series = np.array(sizes)[labels, None] * rng.uniform(1, 2, (20, 30))
        small, large = plot_clusters(series, labels).axes
        assert small.get_ylim() == large.get_ylim() and small.get_yscale() == scale


def test_plain_labels_are_plotted_and_reported(meters):
    data, model = meters
    labels = model.cut(4)
    figure = plot_clusters(data, labels)
    assert_allclose(figure.axes[3].lines[0].get_ydata(), np.median(data.values[labels == 3, 0], 0))
    assert list(
        parse_statements(write_report(None, data, (2 * labels).clip(-1).tolist()).html)
    ) == [0, 2, 4, 6]
    page = write_report(None, data, pd.Series(["<b>"] * 25 + ["ramp"] * 15 + [None])).html
    assert "Cluster 0 (&lt;b&gt;)" in page and "1 series had too few values" in page
    with pytest.raises(InputError, match="3 labels for 41 series"):
        plot_clusters(data, [0, 1, 0])
    for invalid in (None, "model.npz", [0.5] * 41, [-2] * 41, [np.nan] * 41, [[0], [0, 1]], {0: 1}):
        with pytest.raises(InputError, match="a label for each series"):
            plot_clusters(data, invalid)


def test_plots_and_reasons_name_increments():
    increments = 5 + make_clusters([20, 20], noise=0.05)[0]
    increments[3, 30] = 90
    frame = pd.DataFrame(increments.cumsum(axis=1).T, pd.date_range("2025", periods=64))
    data = read(frame.add_prefix("m"), cumulative=True)
    model = RandomNet(2).fit(data)
    assert model.assign(data).reason[3].endswith("(in increments)")
    assert "Increments" in plot_clusters(data, model).axes[0].get_title("left")
    assert "are shown, as increments" in write_report(None, data, model).html
    assert "ncrements" not in write_report(None, increments, model.labels_).html


def test_sparse_series_are_plotted_as_points(rng, make_result):
    series = np.where(rng.random((30, 900)) < 0.007, np.linspace(0, 9, 900), np.nan)
    (axes,) = plot_clusters(series, make_result([0] * 30, exemplars=[np.array([4])])).axes
    median, members, exemplar = axes.lines
    assert_allclose(np.interp([200, 450, 700], *median.get_data()), [2, 4.5, 7], atol=0.5)
    assert (members.get_linestyle(), exemplar.get_linestyle()) == ("None", "None")
    assert_array_equal(np.sort(members.get_ydata()), np.sort(series[series == series]))
    assert_array_equal(exemplar.get_xdata(), np.flatnonzero(series[4] == series[4]))


def test_shifted_members_are_aligned_and_listed_in_order(rng):
    peaks = rng.permutation(np.arange(30, 171, 10))
    series = 100 * np.exp(-(((np.arange(200) - peaks[:, None]) / 4) ** 2)) + rng.normal(
        size=(15, 200)
    )
    (axes,) = plot_clusters(series, [0] * 15).axes
    assert axes.lines[0].get_ydata().max() > 95 and "aligned" in axes.get_title("left")
    leaders = (
        write_report(None, series, [0] * 15).html.split('class="leaders"')[1].split("</ul>")[0]
    )
    assert re.findall(r'data-row="(\d+)"', leaders) == list(
        map(str, peaks.argsort()[[0, 1, 2, 3, -2, -1]])
    )
    assert "70 steps ahead" in leaders and "70 steps behind" in leaders
