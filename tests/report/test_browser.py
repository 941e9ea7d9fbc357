import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from randomnet import RandomNet, SeriesCollection, read, write_report
from randomnet.io.tables.examples import read_examples
from randomnet.io.tables.labels import escape_formulas
from tests.shapes import make_clusters

COMMAND = "randomnet cluster '</code>$HOME.csv'"
NAMES = ["<i>waves</i>", "=ramps()"]
# The minimum WCAG contrast ratio of any visible text against its background.
MIN_CONTRAST_SCRIPT = """() => {
  const parseRgba = (text) => [...text.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
  const getBackground = (node) => {
    if (!node) return [255, 255, 255];
    const cell = node.tagName === "text" && node.parentElement.querySelector(":scope > rect");
    const fill = parseRgba(
      cell ? getComputedStyle(cell).fill : getComputedStyle(node).backgroundColor);
    return getBackground(node.parentElement).map((base, i) => base + (fill[i] - base) * fill[3]);
  };
  const getLuminance = (colour) => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => {
    const level = colour[i] / 255;
    return sum + weight * (level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  const visible = [...document.querySelectorAll("body *")].filter(
    (node) => hasText(node) && node.getClientRects().length);
  return Math.min(...visible.map((node) => {
    const textColour = getComputedStyle(node)[node.tagName === "text" ? "fill" : "color"];
    const ratio = getLuminance(parseRgba(textColour)) / getLuminance(getBackground(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a report. A console message, a page error or a network request fails the test."""
    page, errors, requests, path = browser.new_page(), [], [], tmp_path / "report.html"
    page.set_default_timeout(10_000)
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))

    def load_report(data, model, **options):
        write_report(path, data, model, command=COMMAND, **options)
        page.goto(path.as_uri())
        page.wait_for_selector("#rows tr")
        return page

    yield load_report
    page.close()
    assert errors == []
    assert set(requests) == {path.as_uri()}


@pytest.fixture
def page(open_report, meters):
    return open_report(meters[0], replace(meters[1].result(), names=NAMES))


@pytest.fixture(scope="module")
def daily_profiles():
    """A year of one meter's days, in more clusters than there are colours."""
    times = pd.date_range("2024-01-01", "2024-12-31 23:00", freq="h")
    load = np.exp(-((times.hour - 1.5 * times.month - 3 * (times.day_of_week > 4)) ** 2) / 6)
    load += np.random.default_rng(0).normal(0, 0.02, len(times))
    data = read(pd.DataFrame({"kW": load}, times), split="1d")
    return data, RandomNet(14, similarity="movement").fit(data)


def get_table_ids(page):
    return page.locator("#rows .link").all_inner_texts()


def fetch_download(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def parse_path_heights(path):
    """Return the negated y coordinates of an SVG path."""
    return -np.array(re.findall(r" (-?[\d.]+)", path.get_attribute("d")), float)


def test_markup_is_displayed_verbatim(page, meters):
    data, model = meters
    page.click("#show-more")
    assert get_table_ids(page) == data.ids
    assert (
        page.locator("#cluster-0 figcaption .verbatim")
        .first.inner_text()
        .startswith(data.channels[0])
    )
    exemplar_ids = page.locator("#cluster-0 .series .link").all_inner_texts()
    assert exemplar_ids == [data.ids[row] for row in model.exemplars_[0]]
    assert page.inner_text("#cluster-0 h2") == "Cluster 0 (<i>waves</i>)"
    assert page.text_content("#map [data-row='1']") == f"{data.ids[1]}: cluster 0 (<i>waves</i>)"
    assert page.inner_text("#run code") == COMMAND
    assert page.inner_text(".subtitle .verbatim") == "<i>meters</i>.csv"
    assert page.title().startswith("41 series in 2 clusters")


def test_search_filter_and_sort(page, meters):
    data, model = meters
    page.click("#cluster-1 [data-cluster]")
    assert get_table_ids(page) == data.ids[25:40]
    page.fill("#search", "ZURICH")
    assert get_table_ids(page) == data.ids[4::5]
    assert page.inner_text("#count") == "8 of 41 series, from all clusters"
    page.select_option("#filter", "-1")
    assert get_table_ids(page) == data.ids[40:]
    page.select_option("#filter", "")
    page.click("#show-more")
    page.dblclick("[data-sort=outlier]")
    assert len(get_table_ids(page)) == 41
    assert get_table_ids(page)[0] == data.ids[model.outlier_scores_[:40].argmax()]


def test_viewer_shows_every_channel_and_the_nearest_neighbours(open_report):
    series = np.stack(
        [make_clusters([20, 20], length=48)[0], np.random.default_rng(1).normal(size=(40, 48))], 1
    )
    series[7, 0, :3] = np.nan
    model = RandomNet(2, scaling="shape").fit(series)
    page = open_report(series, model)
    page.dispatch_event("#map [data-row='7']", "click")
    assert page.inner_text("#viewer-title") == "7"
    assert "93 of 96" in page.inner_text("#viewer-details")
    nearest = page.locator("#nearest .link").all_inner_texts()
    assert nearest == list(map(str, model.similar(series, 7).positions))
    members = series[model.labels_ == model.labels_[7], 1]
    shapes = (members - members.mean(axis=1, keepdims=True)) / members.std(axis=1, keepdims=True)
    z_scores = (series[7, 1] - series[7, 1].mean()) / series[7, 1].std()
    for title, values in {
        "channel 1: shape": (z_scores, shapes),
        "channel 1": (series[7, 1], members),
    }.items():
        figure = page.locator(f"#curves figure:has(.verbatim:text-is('{title}'))")
        curves = [
            parse_path_heights(figure.locator(f"path.{role}")) for role in ("series", "median")
        ]
        # Both curves use the same scale.
        assert (
            np.corrcoef(np.ravel(curves), np.r_[values[0], np.median(values[1], axis=0)])[0, 1]
            > 0.9999
        )
    page.click("#nearest .link")
    assert page.inner_text("#viewer-title") == nearest[0]


def test_viewer_opens_constant_single_value_and_all_nan_series(open_report, make_result):
    series = np.full((4, 5), -3.0)
    series[2, 1:] = series[3] = np.nan
    page = open_report(series, make_result([0, 0, -1, -1]))
    for row, expected_text in ((0, "from -3 to -3"), (2, "from -3 to -3"), (3, "has no values")):
        page.dispatch_event(f"#rows [data-row='{row}']", "click")
        assert expected_text in page.get_attribute("#curves .plot", "aria-label")


def test_outlier_chart_highlights_the_anomaly(open_report):
    rng, hours = np.random.default_rng(0), np.arange(24 * 40)
    values = np.sin(2 * np.pi * hours / 24) + rng.normal(0, 0.1, (60, 2, len(hours)))
    data = SeriesCollection(values, None, ("speed", "heat"), np.datetime64("2024-01-01T00") + hours)
    model = RandomNet(1).fit(data)
    new_data = replace(data, values=values.copy())
    new_data.values[3, 1, 500] = 30
    page = open_report(new_data, model.assign(new_data))
    outlier_card = page.locator(".outlier-grid article").first
    assert outlier_card.locator(".reason").inner_text() == "heat: spike to 30 at 2024-01-21 20:00"
    assert outlier_card.locator("figcaption").inner_text().startswith("heat close-up")
    curve, highlight = (
        parse_path_heights(outlier_card.locator("path.series")),
        outlier_card.locator(".highlight"),
    )
    left, width = (float(highlight.get_attribute(name)) for name in ("x", "width"))
    assert left < 100 * curve.argmax() / (len(curve) - 1) < left + width < left + 5
    outlier_card.locator(".link").click()
    assert (
        page.locator("#curves figure:has(.highlight) .verbatim").last.inner_text()
        == "heat: daily means "
    )


def test_keyboard_opens_the_viewer_and_focus_is_restored(page, meters):
    def get_focus():
        return page.evaluate("document.activeElement.id || document.activeElement.className")

    while get_focus() != "map keyboard-nav":
        page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    first = page.get_attribute("#map .current", "data-row")
    for key in ("ArrowUp", "ArrowDown"):
        if page.get_attribute("#map .current", "data-row") == first:
            page.keyboard.press(key)
    name = meters[0].ids[int(page.get_attribute("#map .current", "data-row"))]
    assert name != meters[0].ids[int(first)]
    assert page.text_content("#map [role=status]").startswith(name)
    page.keyboard.press("Enter")
    assert (get_focus(), page.inner_text("#viewer-title")) == ("viewer-title", name)
    page.keyboard.press("Escape")
    page.wait_for_selector(".map:focus")
    assert page.is_hidden("#viewer")


def test_downloads_escape_formulas_and_examples_round_trip(open_report):
    special_ids = [
        "=1+1",
        "@x",
        "-a",
        "+5",
        " =b",
        'say "a", b',
        "two\nlines",
        "<b>é</b>",
        "\tc",
        "007",
    ]
    table = pl.DataFrame({"name": special_ids * 2, "=part": ["a"] * 10 + [""] * 10})
    series, _ = make_clusters([10, 10], length=32)
    data = SeriesCollection(
        series[:, None], table, attributes=pl.DataFrame({"cluster": special_ids * 2})
    )
    model = RandomNet(2).fit(data)
    page = open_report(data, replace(model.result(), names=NAMES), attributes=["cluster"])
    members = pl.read_csv(fetch_download(page, "#download"), infer_schema=False)
    assert members.columns[:3] + members.columns[-2:] == [
        "name_id",
        "'=part",
        "cluster",
        "name",
        "cluster_attribute",
    ]
    assert (
        members["name_id"].to_list()
        == members["cluster_attribute"].to_list()
        == escape_formulas(table["name"]).to_list()
    )
    assert members["cluster"].cast(int).to_list() == model.labels_.tolist()
    assert set(members["name"]) == {NAMES[0], "'" + NAMES[1]}
    examples = {row: ("shop, big", "=home")[row % 2] for row in (0, 1, 2, 3, 5, 6, 7, 9, 10)}
    for row, name in examples.items():
        page.dispatch_event(f"#rows [data-row='{row}']", "click")
        page.fill("#example-name", name)
        page.press("#example-name", "Enter")
    page.click("#example-status a")
    page.locator("#examples-list .numeric button").nth(1).click()
    del examples[1]
    path = fetch_download(page, "#download-examples")
    assert read_examples(path.rename(path.with_suffix(".csv")), data) == examples


def test_printed_table_is_complete_or_marked_as_truncated(open_report, make_result, meters):
    print_listener = """addEventListener("beforeprint", () => (window.printed = [
      getElement("rows").rows.length, getElement("truncation-note").textContent]))"""
    for count, expected_row_count, expected_text in (
        (41, 41, ""),
        (1200, 15, "The list is cut: these are the first 15"),
    ):
        series = np.random.default_rng(0).normal(size=(count, 8))
        page = open_report(series, make_result(np.arange(count) % 2))
        page.evaluate(print_listener)
        assert page.pdf().startswith(b"%PDF")
        printed_row_count, note = page.evaluate("printed")
        assert (printed_row_count, note[:39], len(get_table_ids(page))) == (
            expected_row_count,
            expected_text,
            15,
        )
    page.emulate_media(media="print")
    assert (
        page.is_visible("#truncation-note")
        and page.is_hidden("#show-more")
        and page.is_visible(".card .area svg")
    )


def test_calendar_cells_have_the_expected_coordinates(open_report, daily_profiles):
    data, model = daily_profiles
    page = open_report(data, model)
    cells = page.eval_on_selector_all(
        "#calendar-grid g",
        """cells => cells.map((cell) => [
      cell.querySelector("text").textContent, cell.firstChild.x.baseVal.value,
      cell.firstChild.y.baseVal.value].map(Number))""",
    )
    # 2024-01-01 is a Monday.
    expected = np.column_stack(
        [model.labels_, *(16 * index for index in np.divmod(np.arange(366), 7))]
    )
    np.testing.assert_array_equal(cells, expected)
    page.click("#calendar-grid [data-row='59']")
    assert page.inner_text("#viewer-title").endswith("2024-02-29")


@pytest.mark.parametrize("width", [360, 1280])
def test_page_has_no_overflow_and_meets_alt_text_and_contrast_requirements(
    open_report, daily_profiles, meters, width
):
    for data, model in (daily_profiles, meters):
        page = open_report(data, model)
        page.set_viewport_size({"width": width, "height": 700})
        page.click("#rows .link")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate("getElement('viewer').scrollWidth <= getElement('viewer').clientWidth")
        assert page.evaluate(MIN_CONTRAST_SCRIPT) >= 4.5
        plots = page.eval_on_selector_all(
            ".plot", "plots => plots.map((plot) => [plot.ariaLabel, plot.innerHTML])"
        )
        assert all(len(label) > 30 and "<path" in svg and "NaN" not in svg for label, svg in plots)


def test_groups_of_the_tree_list_and_download_their_members(page, meters):
    data, model = meters
    page.select_option("#cut-count", "5")
    labels = model.cut(5)
    groups = pl.read_csv(fetch_download(page, "#download-cut"))
    assert groups["group"].to_list() == labels.tolist()
    page.click("#cut-groups [data-group='3']")
    assert get_table_ids(page) == data[labels == 3].ids
    assert set(pl.read_csv(fetch_download(page, "#download"))["group"]) == {3}
    page.click(".tree [data-group='2']")
    assert get_table_ids(page) == data[model.cut(12) == 2].ids


def test_hover_gives_values_and_scales_can_be_separated(open_report):
    series = np.repeat([np.arange(50.0), np.arange(50.0) / 10], 5, axis=0)
    days = np.datetime64("2024-01-01") + np.arange(50)
    page = open_report(SeriesCollection(series[:, None], times=days), [0] * 5 + [1] * 5)
    area = page.locator("#cluster-1 .area")
    area.hover(position={"x": area.bounding_box()["width"] * 20 / 49, "y": 20})
    assert page.inner_text(".readout").split("\n")[:2] == ["2024-01-21", "median: 2"]
    first, second = (page.locator(f"#cluster-{cluster} .y") for cluster in (0, 1))
    assert first.all_inner_texts() == second.all_inner_texts()
    page.check("#own-scales")
    assert (first.last.inner_text(), second.last.inner_text()) == ("50", "5")
    assert page.locator(".readout").count() == 0


def test_second_round_of_examples_keeps_the_first(open_report, meters):
    data, model = meters
    page = open_report(data, replace(model.result(), names=NAMES, example_rows=[2, 30]))
    page.dispatch_event("#rows [data-row='5']", "click")
    page.fill("#example-name", "new")
    page.press("#example-name", "Enter")
    page.click("#example-status a")
    path = fetch_download(page, "#download-examples")
    examples = read_examples(path.rename(path.with_suffix(".csv")), data)
    assert examples == {2: NAMES[0], 30: NAMES[1], 5: "new"}


@pytest.mark.parametrize("is_long", [False, True])
def test_holidays_are_marked_on_the_calendar(open_report, rng, is_long):
    times = pd.date_range("2024-01-01", periods=24 * 40, freq="h", name="time")
    holidays = np.where(
        times.day_of_year == 1, "New Year", np.where(times.day_of_year == 26, "Fair", "")
    )
    table = pd.DataFrame({"kW": rng.random(len(times)), "Holiday": holidays}, times).reset_index()
    table["status"] = rng.choice(["read", "estimated"], len(times))
    if is_long:
        table = pd.concat([table.assign(meter=name) for name in "ab"])
    data = read(table, split="1d")
    assert data.attributes.columns == ["Holiday"]
    page = open_report(data, np.arange(len(data)) % 2)
    assert page.locator("#calendar-grid .marked title").all_text_contents() == [
        "2024-01-01: cluster 0 · Holiday",
        "2024-01-26: cluster 1 · Holiday",
    ]


def test_viewer_shows_a_sparse_series_as_points(open_report, rng):
    series = np.where(rng.random((30, 2000)) < 0.003, rng.normal(size=(30, 2000)), np.nan)
    series[0] = np.nan
    series[0, [100, 150, 1000, 1900]] = 1, 2, 3, 4
    page = open_report(series, np.arange(30) % 2)
    page.dispatch_event("#rows [data-row='0']", "click")
    (path,) = page.locator("#curves path.series").all()
    xs = re.findall(r"M([\d.]+) [\d.]+h0", path.get_attribute("d"))
    np.testing.assert_allclose(np.array(xs, float), [5, 7.5, 50, 95], atol=0.5)
    assert page.is_visible("#cluster-0 path.member.points")


def test_report_displays_inline_in_a_notebook(browser, meters, tmp_path):
    report = write_report(None, *meters)
    assert len(repr(report)) < 100
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{report._repr_html_()}", "utf-8")
    page = browser.new_page()
    page.goto((tmp_path / "notebook.html").as_uri())
    frame = page.frame_locator("iframe")
    frame.locator("#rows tr").first.wait_for()
    frame.locator("#cluster-1 [data-cluster]").click()
    assert frame.locator("#rows .link").all_inner_texts() == meters[0].ids[25:40]
    assert page.frames[1].url == "about:srcdoc#members"
    page.close()
