import errno
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from randomnet import InputError, SeriesCollection
from randomnet.cli.describe import format_summary_line
from randomnet.cli.inspect import inspect
from randomnet.io.atomic import check_output_path, write_atomically
from randomnet.io.tables.labels import write_labels


def test_write_labels_in_each_format(tmp_path, capsys):
    ids = ["=1+1", "-5", "007"]
    data = SeriesCollection(np.zeros((3, 1, 2)), pl.DataFrame({"cluster": ids}))
    columns = {"cluster": np.array([0, 1, -1]), "score": np.float32([0.81394, 1, np.nan])}
    write_labels(None, data, columns)
    expected = ["cluster_id,cluster,score", "'=1+1,0,0.8139", "-5,1,1", "007,-1,"]
    assert capsys.readouterr().out.splitlines() == expected
    write_labels(tmp_path / "a.parquet", data, columns)
    assert pl.read_parquet(tmp_path / "a.parquet")["cluster_id"].to_list() == ids
    write_labels(tmp_path / "a.tsv", SeriesCollection(data.values), columns)
    assert (tmp_path / "a.tsv").read_text().startswith("series\tcluster\tscore\n0\t0\t")


@pytest.mark.parametrize(
    ("injected_error", "expected_error"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)],
)
def test_failed_write_preserves_existing_file(tmp_path, injected_error, expected_error):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(expected_error), write_atomically(tmp_path / "a.csv") as temporary:
        temporary.write_text("partial")
        raise injected_error
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs symlinks and /dev/null")
def test_symlinks_and_devices_are_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with write_atomically(tmp_path / "link") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"
    with write_atomically("/dev/null") as device:
        assert device == Path("/dev/null")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("", "is a directory"),
        ("no/a.csv", "not exist"),
        ("in.csv", "an input"),
        ("b.csv", "next time"),
    ],
)
def test_invalid_output_paths_are_rejected(tmp_path, name, message):
    (tmp_path / "in.csv").touch()
    with pytest.raises(InputError, match=message):
        check_output_path(tmp_path / name, [tmp_path / "in.csv", tmp_path])


def test_inspect_output_and_summary_line(tmp_path, read_text):
    data = read_text("id,[bold]x,t,v / a,p,1,1 / a,p,2,2 / b,q,2,4")
    assert format_summary_line(data).startswith(
        "2 series of 2 steps; layout: long; id: id; time: t"
    )
    app = inspect
    result = CliRunner().invoke(app, [str(tmp_path / "data.csv"), "--id", "[bold]x"])
    lines = [" ".join(line.split()) for line in result.output.splitlines()]
    assert {"Id [bold]x", "Attributes id", "Values 3, from 1 to 4, sum 7"} <= set(lines)
