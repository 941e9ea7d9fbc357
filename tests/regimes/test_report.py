"""The descriptions of regimes, and the report's timeline."""

import numpy as np
import pandas as pd
import pytest

from randomnet import Regimes, write_report
from randomnet.report.regime_summaries import RegimeSummaries, describe_regime
from tests.regimes.synthetic import STATES, make_noise, make_pump_table
from tests.report.test_browser import browser as browser

# Records the texts that are drawn on the canvas, with their positions.
RECORD_TEXTS_SCRIPT = """
const fillText = CanvasRenderingContext2D.prototype.fillText;
window.texts = [];
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  const offset = this.textAlign === "left" ? this.measureText(text).width / 2 : 0;
  texts.push([String(text), x + offset, y]);
  fillText.call(this, text, x, y);
};"""


def fit_dated_states(times, states):
    table = pd.DataFrame({"load": 8 * np.asarray(states) + make_noise(len(times))}, times)
    return Regimes(2).fit(table).result()


def list_claims(result):
    statements = RegimeSummaries(result).statements
    return [[statement.claim for statement in statements[regime]] for regime in sorted(statements)]


@pytest.fixture
def open_timeline(browser, tmp_path):
    """Open a recording's report. A page error fails the test."""
    page, errors = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.on("pageerror", errors.append)
    page.add_init_script(RECORD_TEXTS_SCRIPT)

    def open_report(data):
        write_report(tmp_path / "report.html", data, Regimes(1).fit(data))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert errors == []


def get_ticks(page):
    """Return the horizontal position of each tick label, as a fraction of the width."""
    texts = page.evaluate("texts.splice(0)")
    bottom, width = max(y for *_, y in texts), page.evaluate("lanes.clientWidth")
    return {text: x / width for text, x, y in texts if y == bottom}


@pytest.mark.parametrize(
    ("frequency", "n_steps", "is_active", "expected"),
    [
        ("6h", 4380, "month in (11, 12, 1, 2)", ["March to October", "November to February"]),
        ("30min", 2688, "day_of_week >= 5", ["Monday to Friday", "Saturday to Sunday"]),
        ("10min", 3000, "8 <= hour < 17", ["17:00 to 08:00", "08:00 to 17:00"]),
    ],
)
def test_regimes_are_described_by_local_calendar(frequency, n_steps, is_active, expected):
    times = pd.date_range("2023-01-02", periods=n_steps, freq=frequency, tz="Asia/Tokyo")
    fields = pd.DataFrame({name: getattr(times, name) for name in ("month", "day_of_week", "hour")})
    claims = list_claims(fit_dated_states(times, fields.eval(is_active)))
    calendar_claims = [[claim for claim in texts if claim.startswith("Mostly")] for texts in claims]
    assert calendar_claims == [[f"Mostly from {interval}"] for interval in expected]


def test_single_segment_is_not_described_as_a_season():
    times = pd.date_range("2023-01-01", periods=1095, freq="D")
    claims = list_claims(fit_dated_states(times, (times.year == 2024) & (times.quarter == 1)))
    assert claims == [["Lower than the rest"], ["Higher than the rest"]]


def test_regimes_of_a_counter_are_described_by_slope():
    rates = np.repeat([1, 5, 1, 5], [600, 400, 600, 400]) + 0.01 * make_noise(2000)
    assert list_claims(Regimes(2).fit(rates.cumsum()).result()) == [
        ["Rises by about 200 in 200 steps"],
        ["Rises by about 1,000 in 200 steps"],
    ]


def test_regime_without_a_distinguishing_fact_states_its_moments():
    result = Regimes(3).fit(make_pump_table()[["flow"]]).result()
    assert list_claims(result)[1][0].startswith("Averages 4")


def test_typical_duration_is_weighted_by_time():
    lengths = [2000, 1000, *[300, 50] * 5]
    result = Regimes(2).fit(np.repeat(np.arange(12) % 2, lengths)).result()
    assert describe_regime(result, 1) == "26% of the time, in 6 segments of typically 1,000 steps"


def test_timeline_scale_includes_peaks_and_marks_spikes(open_timeline):
    values = np.tile(np.linspace(0, 10, 10_000), (2, 1))
    values[:, 5000] = 15, 65_535
    texts = open_timeline(values).evaluate("texts.map(([text]) => text)")
    assert any(text.endswith("0 to 15") for text in texts)
    assert any(text.endswith("0 to 10 · ▲ up to 65,535") for text in texts)
    assert texts.count("▲") == 1


@pytest.mark.parametrize(
    ("index", "expected_label", "expected_step"),
    [
        (None, "1,500", 1500),
        (pd.date_range("2026-03-01 09:03:07", periods=3500, freq="s"), "09:30", 1613),
        (pd.date_range("2026-03-17", periods=3500, freq="2h"), "2026-05", 540),
        (pd.date_range("2001-03-17", periods=3500, freq="D"), "2005", 1386),
    ],
)
def test_timeline_has_round_ticks(open_timeline, index, expected_label, expected_step):
    values = make_noise(3500)
    ticks = get_ticks(
        open_timeline(values if index is None else pd.Series(values, index, name="x"))
    )
    assert len(ticks) >= 4
    assert ticks[expected_label] == pytest.approx(expected_step / 3500, abs=0.002)


def test_timeline_moves_by_keyboard(open_timeline):
    page = open_timeline(make_noise(len(STATES) + 500))
    page.focus("#zoom-reset")
    for key, expected in [
        ("Tab", "0 to 4,000"), ("+", "1,000 to 3,000"), ("ArrowRight", "1,500 to 3,500"),
        ("End", "2,000 to 4,000"), ("ArrowLeft", "1,500 to 3,500"), ("Home", "0 to 2,000"),
        ("-", "0 to 4,000"),
    ]:  # fmt: skip
        page.keyboard.press(key)
        assert page.inner_text("#visible-range") == expected
