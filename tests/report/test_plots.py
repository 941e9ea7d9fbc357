import io
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist

from randomnet import InputError, LSTMClusterer, RandomNet, SeriesCollection
from randomnet.errors import Parameter
from randomnet.report.embedding import compute_embedding
from randomnet.report.plots import plot_clusters, plot_k, plot_map, plot_tree
from randomnet.report.statistics import interpolate_short_gaps

SINE = np.sin(np.linspace(0, 6, 40))


def get_titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def test_figures_draw_names_verbatim_and_preserve_rc_params(meters):
    data, model = meters
    # Matplotlib's default font has no CJK glyphs, and warns of each missing one.
    data = replace(data, id_table=data.id_table.select(pl.col("id").str.replace("二", "2")))
    tree = plot_tree(model, data=data)
    initial_params = repr(mpl.rcParams)
    figures = [plot_clusters(data, model), plot_map(data, model), plot_k(model), tree]
    assert all(figure._repr_png_().startswith(b"\x89PNG") for figure in figures)
    assert repr(mpl.rcParams) == initial_params
    assert data.ids[model.exemplars_[0][0]] in get_titles(figures[0])[0]
    svg = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figures[0].savefig(svg, format="svg")
    assert r">&lt;b&gt;$\kW$&lt;/b&gt;</text>" in svg.getvalue()


def test_line_is_the_median_in_input_units(make_result):
    series = 50 + np.random.default_rng(0).normal(size=(21, 40))
    (axes,) = plot_clusters(series, make_result([0] * 21)).axes
    np.testing.assert_allclose(axes.lines[0].get_ydata(), np.median(series, axis=0))


def test_decimation_preserves_a_spike(make_result):
    series = np.zeros((3, 50_001))
    series[:, 12_345] = 7
    line = plot_clusters(series, make_result([0] * 3)).axes[0].lines[0]
    assert len(line.get_xdata()) <= 600
    assert line.get_xydata()[line.get_ydata().argmax()].tolist() == [12_345, 7]


def test_many_days_are_shown_as_a_typical_day_and_week_and_daily_means(make_result):
    hours = np.arange(5, 24 * 30)
    times = np.datetime64("2024-01-01T00") + hours
    data = SeriesCollection(np.tile(hours % 24 * 2.0, (4, 1, 1)), times=times)
    figure = plot_clusters(data, make_result([0] * 4))
    assert [title.split("\n")[-1] for title in get_titles(figure)] == [
        "Typical day",
        "Typical week",
        "Daily means",
    ]
    day, week, means = figure.axes
    np.testing.assert_allclose(week.lines[0].get_ydata(), np.arange(168) % 24 * 2)
    np.testing.assert_allclose(means.lines[0].get_ydata(), [28] + [23] * 29)
    np.testing.assert_allclose(day.lines[0].get_xydata(), np.arange(24)[:, None] * [1, 2])


def test_mixed_scales_give_a_shape_panel_and_a_log_panel(make_result):
    series = np.logspace(0, 6, 20)[:, None] * (2 + SINE)
    shape, values = plot_clusters(series, make_result([0] * 20)).axes
    np.testing.assert_allclose(shape.lines[0].get_ydata(), (SINE - SINE.mean()) / SINE.std())
    assert values.get_yscale() == "log"
    series[10:, 20:] = np.nan
    assert "12 members" in get_titles(plot_clusters(series, make_result([0] * 20)))[1]


def test_median_is_continuous_where_members_start_late(make_result):
    series = np.arange(1.0, 11)[:, None] + np.linspace(0, 1, 40)
    series[:5, :20] = np.nan
    (axes,) = plot_clusters(series, make_result([0] * 10)).axes
    assert "gaps filled" in axes.get_title("left")
    median = axes.lines[0].get_ydata()
    np.testing.assert_allclose(median[20:], np.median(series[:, 20:], axis=0))
    np.testing.assert_allclose(np.diff(median), 1 / 39, atol=0.01)


def test_only_short_interior_gaps_are_interpolated():
    rng = np.random.default_rng(0)
    series = np.where(rng.random((50, 30)) < 0.5, np.nan, rng.normal(size=(50, 30)))
    table = pd.DataFrame(series.T)
    lengths = table.isna().apply(lambda gaps: gaps.groupby((~gaps).cumsum()).transform("sum"))
    expected = table.interpolate(limit_area="inside").mask(table.isna() & (lengths > 3))
    np.testing.assert_allclose(interpolate_short_gaps(series), expected.T)


def test_dendrogram_leaves_are_numbered_as_in_cut(meters):
    model = meters[1]
    named_result = replace(model.result(), names=[r"$\waves$", ""])
    (axes,) = (figure := plot_tree(named_result, 5)).axes
    sizes, cut = np.bincount(model.cut(5) + 1)[1:], model.cut(5).tolist()
    cluster_labels = [r"0 ($\waves$)", "1"]
    assert sorted(label.get_text() for label in axes.get_yticklabels()) == [
        f"{leaf}: {size} series of cluster {cluster_labels[model.labels_[cut.index(leaf)]]}"
        for leaf, size in enumerate(sizes)
    ]
    assert figure._repr_png_()
    with pytest.raises(InputError, match="at least the model's 2"):
        plot_tree(model, 1)


def test_discriminative_channels_are_selected(make_result):
    values = np.random.default_rng(0).normal(size=(20, 100, 40))
    values[:10, 73] += 3 * SINE
    model = make_result([0] * 10 + [1] * 10)
    titles = get_titles(plot_clusters(values, model))
    assert len(titles) == 12
    assert sum(title.endswith("channel 73") for title in titles) == 2
    assert get_titles(plot_clusters(values, model, channels=[5]))[0].endswith("channel 5")
    with pytest.raises(InputError, match="0 to 99"):
        plot_clusters(values, model, channels=["volts"])


def test_by_shape_uses_the_input_channel_order():
    pytest.importorskip("torch")  # Only this estimator selects a scaling for each channel.
    values = np.random.default_rng(0).normal(size=(20, 3, 40))
    values[:, 0] *= np.logspace(0, 6, 20)[:, None]
    data = SeriesCollection(values, channels=("Z", "a", "b"))
    assert LSTMClusterer(2).fit(data).result().by_shape == [0]


def test_embedding_separates_clusters_without_collapsing_them():
    labels = np.repeat(np.arange(8), [100, 40, 20, 20, 10, 10, 10, 10])
    points = compute_embedding(
        10 * np.eye(20)[labels] + np.random.default_rng(0).normal(size=(220, 20))
    )
    distances = cdist(points, points)
    assert (labels[distances.argsort()[:, 1]] == labels).all()
    assert distances[-10:, -10:].max() > 0.005 * distances.max()


def test_invalid_model_or_data_raises_input_error(meters):
    data, model = meters
    with pytest.raises(InputError, match=r"Call model\.fit"):
        plot_map(data, RandomNet())
    with pytest.raises(InputError, match="fitted on 41 series, but the data has 5"):
        plot_clusters(data.values[:5], model)
    with pytest.raises(InputError, match="auto") as error:
        plot_k(RandomNet(2).fit(data))
    assert error.value.parameters == [Parameter("n_clusters", "auto")]
