import io
import sys

import numpy as np
import polars as pl

from randomnet import SeriesCollection
from randomnet.report.terminal import MAX_TABLE_ROWS, print_summary

RAMPS = np.array([np.arange(24.0)] * 3 + [np.arange(24.0)[::-1]] * 2)[:, None]
LABELS = np.array([0, 0, 0, 1, -1])


def test_rows_contain_size_fraction_median_and_ids(capsys):
    print_summary(SeriesCollection(RAMPS), LABELS)
    out, err = capsys.readouterr()
    _, rising, falling = (line.split() for line in err.splitlines())
    assert out == ""
    assert rising[:3] == ["0", "3", "60%"]
    assert rising[4:] == ["0", "to", "23", "0,", "1,", "2"]
    assert (rising[3][0], rising[3][-1]) == ("▁", "█")
    assert falling[3] == rising[3][::-1]


def test_ascii_stream_gets_ascii_glyphs_and_no_escape_codes(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stderr", stream)
    ids = pl.DataFrame({"id": ["é\x1b[2J", "a\nb", "c", "d", "e"]})
    print_summary(SeriesCollection(RAMPS, ids), LABELS)
    stream.seek(0)
    text = stream.read()
    assert r"?\x1b[2J, a\nb, c" in text
    assert "__...----===+++****###@@" in text


def test_table_is_truncated_to_max_rows(capsys):
    values = np.random.default_rng(0).normal(size=(400, 5, 8))
    print_summary(SeriesCollection(values), np.arange(400) % 200)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == MAX_TABLE_ROWS + 2
    assert lines[-1] == "and 180 more, with 360 series in all"


def test_only_a_sample_is_read_from_disk(lazy_collection):
    data, labels = lazy_collection
    print_summary(data, labels)
    assert 0 < data.values.n_read < 500


def test_control_characters_in_names_are_escaped(capsys):
    data = SeriesCollection(RAMPS, channels=("k\x1b[0mW",))
    print_summary(data, 3 * LABELS, {0: "", 3: "sh\x1bops"})
    heading, first, second = (line.split() for line in capsys.readouterr().err.splitlines())
    assert heading[3:6] == ["name", "median", r"k\x1b[0mW"]
    assert first[3].startswith("▁")
    assert second[:4] == ["3", "1", "20%", r"sh\x1bops"]
