import re
import shlex
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from randomnet import load, read
from randomnet.cli.results import _format_redacted_command


def test_summary_is_the_python_table(run_cli):
    table = pl.read_csv("meters.csv")
    table.with_columns(pl.exclude("meter") * 1e-6).write_csv("small.csv")
    Path("names.csv").write_text("meter,name\n0,=a\n15,b\n29,c\n")
    result = run_cli("cluster small.csv --examples names.csv --summary s.csv --save m.npz")
    assert not result.status and "The clusters differ most in " in result.err
    actual, expected = pl.read_csv("s.csv"), load("m.npz").describe_clusters(read("small.csv"))
    assert actual.columns == expected.columns and "'=a" in actual["name"]
    np.testing.assert_allclose(actual["level"], expected["level"])
    assert not run_cli("predict m.npz small.csv --summary p.parquet").status
    assert pl.read_parquet("p.parquet")["level"].equals(expected["level"])
    assert "also an input" in run_cli("cluster meters.csv --summary meters.csv").status


def test_representatives_command(run_cli):
    result = run_cli(
        "representatives meters.csv --split 1w -k 2 --extreme 003 --labels l.csv --report r.html"
    )
    assert not result.status
    assert result.table.columns[:5] == ["week", "representative", "weight", "step", "000"]
    assert result.table["003"].cast(float).max() == pytest.approx(
        read("meters.csv").values[3].max()
    )
    assert pl.read_csv("l.csv")["representative"].n_unique() == 2
    assert "000: RMSE " in result.err and "Representative periods" in Path("r.html").read_text()
    assert "--split 1d" in run_cli("representatives meters.csv -k 31").status
    assert "also an input" in run_cli("representatives meters.csv -o meters.csv").status


def test_repeat_command_tells_files_of_one_name_apart(run_cli, tmp_path, monkeypatch):
    table = pl.read_csv("meters.csv")
    paths = [tmp_path / "private" / name for name in ("2023/m.csv", "2024/m.csv", "2024/n.csv")]
    for path, rows in zip(paths, table.iter_slices(10), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        rows.write_csv(path)
    first = run_cli(f"cluster {' '.join(map(str, paths))} --report {tmp_path}/r.html")
    command = unescape(re.search(r'<code class="verbatim">(.*?)<', Path("r.html").read_text())[1])
    assert command == "randomnet cluster 2023/m.csv 2024/m.csv 2024/n.csv --report r.html"
    monkeypatch.chdir("private")
    assert run_cli(" ".join(shlex.split(command)[1:])).out == first.out != ""
    assert _format_redacted_command(["2023/m.csv", "m.csv", "/"]) == "randomnet 2023/m.csv m.csv ."


def test_plain_cluster_command_imports_no_analysis(run_cli):
    code = """
import sys
from randomnet.cli.main import app
app(["cluster", "meters.csv"], standalone_mode=False)
assert not [name for name in sys.modules if name.startswith("randomnet.analysis")]
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
