"""``randomnet regimes``, its output table, and its report in a browser."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from randomnet import Regimes, write_report
from tests.cli.conftest import run_cli as run_cli
from tests.regimes.synthetic import STATES, make_noise, make_pump_table
from tests.report.test_browser import browser as browser

MARKUP = "</script><img src=x onerror=document.title='broken'>"
GET_PIXEL_SCRIPT = """(fraction) => {
  const canvas = document.getElementById("lanes");
  return [...canvas.getContext("2d").getImageData(fraction * canvas.width, 2, 1, 1).data];
}"""


def test_output_has_one_row_per_segment(run_cli):
    make_pump_table().to_csv("pump.csv")
    outcome = run_cli("regimes pump.csv")
    assert "Found 3 regimes" in outcome.err
    table = outcome.table
    assert table.columns[:6] == ["recording", "start", "end", "duration", "regime", "confidence"]
    assert table.row(1)[:5] == ("pump", "2026-03-01 00:15:00", "2026-03-01 00:26:40", "700", "1")
    assert table["regime"].to_list() == list("01021")
    assert table["start"][1:].equals(table["end"][:-1])


def test_files_share_regimes_and_saved_model_flags_novel_state(run_cli):
    make_pump_table(STATES[:2400]).to_csv("a.csv")
    make_pump_table(np.repeat([1, 0], 500), 1).to_csv("=b.csv")
    make_pump_table(np.repeat([1, 2, 0], 500), 2).to_csv("new.csv")
    assert not run_cli("regimes a.csv =b.csv -k 2 --window 20s -o out.csv --save pump.npz").status
    rows = pl.read_csv("out.csv").select("recording", "regime").rows()
    assert rows == [("a", 0), ("a", 1), ("a", 0), ("'=b", 1), ("'=b", 0)]
    outcome = run_cli("predict pump.npz new.csv --report new.html")
    assert outcome.table.select("regime", "odd").rows() == [
        ("1", "false"), ("-1", "true"), ("0", "false"),
    ]  # fmt: skip
    assert "like none of the regimes" in outcome.err
    assert "1 odd stretch" in Path("new.html").read_text("utf-8")


def test_summary_lists_excluded_channel(run_cli):
    make_pump_table().assign(late=np.where(STATES == 2, 1.5, np.nan)).to_csv("pump.csv")
    assert "absent for much of the fit's time: late." in run_cli("regimes pump.csv").err


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [("short.csv", "too short"), ("pump.csv -o pump.csv", "pump.csv"), ("pump.csv -k 99", "50")],
)
def test_invalid_input_exits_with_message_and_no_output(run_cli, arguments, expected_text):
    make_pump_table().to_csv("pump.csv")
    make_pump_table()[:12].to_csv("short.csv")
    outcome = run_cli(f"regimes {arguments}")
    assert expected_text in outcome.status
    assert not outcome.out
    assert len(pl.read_csv("pump.csv")) == len(STATES)


def test_command_does_not_import_scikit_learn(tmp_path):
    np.save(tmp_path / "noise.npy", make_noise(500))
    command = [sys.executable, "-X", "importtime", "-m", "randomnet", "regimes", "noise.npy"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Found one regime" in process.stderr
    assert "sklearn" not in process.stderr


@pytest.mark.parametrize("width", [1200, 360])
def test_report_renders_and_zooms_in_browser(browser, tmp_path, width):
    table = make_pump_table().rename(columns={"flow": MARKUP})
    data = {MARKUP: table, "second": table[2400:3000]}
    write_report(tmp_path / "report.html", data, Regimes().fit(data))
    page, errors = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("pageerror", errors.append)
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_selector("#regime-2 svg")
    assert page.title() == "3 regimes in 6 segments · randomnet"
    assert "41% of the time" in page.inner_text("#regime-0")
    assert f"{MARKUP} · Higher than the rest" in page.inner_text("#regime-2")
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    first, second, first_repeated, third = (
        page.evaluate(GET_PIXEL_SCRIPT, fraction) for fraction in (0.1, 0.3, 0.5, 0.72)
    )
    assert first == first_repeated != second != third != first
    assert page.inner_text("#visible-range") == "2026-03-01 00:00 to 2026-03-01 00:58"
    page.click("#zoom-in")
    assert page.inner_text("#visible-range") == "2026-03-01 00:14:35 to 2026-03-01 00:43:45"
    page.locator("[data-span]").nth(3).click()
    assert page.evaluate(GET_PIXEL_SCRIPT, 0.5) == third
    page.select_option("#recording", "second")
    assert page.evaluate(GET_PIXEL_SCRIPT, 0.05) == third
    assert errors == []
