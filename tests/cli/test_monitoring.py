from pathlib import Path

import polars as pl
import pytest


@pytest.fixture
def monitoring_files(run_cli):
    """Write a model, and new data with one moved meter, one constant meter and no third class."""
    run_cli("cluster meters.csv -k 3 -o labels.csv --save m.npz")
    table = pl.read_csv("meters.csv", schema_overrides={"meter": pl.String})
    rows = [list(row) for row in table.rows()[:24]]
    rows[0][1:], rows[1][1:] = [value + 0.01 for value in rows[20][1:]], [0.0] * 24
    pl.DataFrame(rows, table.schema, orient="row").write_csv("next.csv")
    table.with_columns(pl.col(pl.Float64) * 1000).write_csv("watts.csv")


def test_predict_compares_with_previous_labels(run_cli, monitoring_files):
    result = run_cli("predict m.npz next.csv --previous labels.csv --report r.html")
    assert result.table["previous_cluster", "cluster", "change"].row(0) == ("0", "1", "moved")
    assert result.table["odd", "reason"].row(1) == ("true", "constant at 0")
    assert "001: constant at 0" in result.err
    assert "0 new, 6 gone" in result.err
    html = Path("r.html").read_text("utf-8")
    for text in ("against a model of 3 clusters", "Shares at the fit", "6 gone", "constant at 0"):
        assert text in html


def test_wrong_unit_warning_is_printed_first(run_cli, monitoring_files):
    lines = run_cli("predict m.npz watts.csv").err.splitlines()
    assert lines[1].startswith("Warning: 30 of 30 series are odd in the same way")
    assert lines[1].endswith("Check the unit.")


@pytest.mark.parametrize("method", ["randomnet", "classic"])
def test_cluster_keeps_the_previous_cluster_numbers(run_cli, method):
    previous_labels = [7] * 14 + [0] * 10 + [3] * 6
    pl.DataFrame(
        {"meter": [f"{index:03}" for index in range(30)], "cluster": previous_labels}
    ).write_csv("old.csv")
    result = run_cli(
        f"cluster meters.csv -k 3 --method {method} --previous old.csv --report r.html"
    )
    assert (result.table["change"] == "same").sum() >= (30 if method == "randomnet" else 22)
    assert 'id="cluster-7"' in Path("r.html").read_text("utf-8")


def test_previous_labels_are_never_overwritten(run_cli, monitoring_files):
    result = run_cli("predict m.npz next.csv --previous labels.csv -o labels.csv")
    assert "is also an input" in str(result.status) + result.err
