"""A collection round-trips through every layout and format."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from randomnet import read

IDS = ["007", "NA", "1e5", "Zürich", "a,b", 'say "hi"', "=1+1", "-5", "two words"]


def make_table(layout, ids, times, values):
    if layout == "rows":
        steps = {str(time): column for time, column in zip(times, values.T, strict=True)}
        return pl.DataFrame({"id": ids, **steps}, nan_to_null=True)
    if layout == "columns":
        return pl.DataFrame(
            {"date": times, **dict(zip(ids, values, strict=True))}, nan_to_null=True
        )
    columns = {"id": np.repeat(ids, len(times)), "date": np.tile(times, len(ids))}
    return pl.DataFrame({**columns, "value": values.ravel()}, nan_to_null=True)


def export_frame(frame, file_format, directory):
    if file_format == "polars":
        return frame
    if file_format == "pandas":
        return pd.DataFrame({column.name: column.to_numpy() for column in frame})
    path = Path(directory, f"data.{file_format}")
    if file_format == "parquet":
        frame.write_parquet(path)
    elif file_format == "xlsx":
        frame.write_excel(path)
    else:
        text = frame.write_csv(separator="\t" if file_format == "tsv" else ",").encode()
        path.write_bytes(gzip.compress(text) if file_format == "csv.gz" else text)
    return path


@pytest.mark.parametrize(
    "file_format", ["csv", "tsv", "csv.gz", "parquet", "xlsx", "polars", "pandas"]
)
@pytest.mark.parametrize("layout", ["long", "rows", "columns"])
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    ids=st.lists(st.sampled_from(IDS), min_size=2, max_size=7, unique=True),
    n_steps=st.integers(3, 30),
    days=st.sampled_from([1, 7]),
    scale=st.sampled_from([(1, 0), (1e-9, 0), (1, 1e9)]),
    newest_first=st.booleans(),
    seed=st.integers(0, 999),
)
def test_random_collections_round_trip(
    layout, file_format, ids, n_steps, days, scale, newest_first, seed
):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(len(ids), n_steps)) * scale[0] + scale[1]
    values[rng.random(values.shape) < 0.15] = np.nan
    times = np.datetime64("2023-12-20") + days * np.arange(n_steps)
    order = slice(None, None, -1 if newest_first else 1)
    with tempfile.TemporaryDirectory() as directory:
        data = read(
            export_frame(
                make_table(layout, ids, times[order], values[:, order]), file_format, directory
            )
        )
    assert data.ids == ids
    assert_array_equal(data.times, times)
    assert_allclose(data.values[:, 0], values, rtol=1e-15 if file_format == "xlsx" else 0)


VALUES = np.random.default_rng(0).normal(0, 3000, (3, 20)).round(2)
TIMES = np.datetime64("2024-01-25") + np.arange(20)


def convert_numbers(transform):
    return lambda rows: [[transform(cell) if "." in cell else cell for cell in row] for row in rows]


def convert_dates(date_format):
    def convert_cell(cell):
        return pd.Timestamp(cell).strftime(date_format) if cell.startswith("2024-") else cell

    return lambda rows: [[convert_cell(cell) for cell in row] for row in rows]


DIALECTS = {
    "decimal commas": (convert_numbers(lambda cell: cell.replace(".", ",")), ";"),
    "thousands points": (
        convert_numbers(lambda cell: f"{float(cell):_}".replace(".", ",").replace("_", ".")),
        ";",
    ),
    "thousands commas": (convert_numbers(lambda cell: f'"{float(cell):,}"'), ","),
    "accounting": (
        convert_numbers(lambda cell: f"(${cell[1:]})" if "-" in cell else f"${cell}"),
        ",",
    ),
    "byte-order mark": (lambda rows: [["\ufeff" + rows[0][0], *rows[0][1:]], *rows[1:]], ","),
    "crlf": (lambda rows: [[*row[:-1], row[-1] + "\r"] for row in rows], ","),
    "title": (lambda rows: [["Report"], ["Exported", "2024-03-01"], [], *rows], ","),
    "empty rows": (lambda rows: [*rows[:2], [], *rows[2:], [""] * len(rows[0]), []], ","),
    "totals": (
        lambda rows: [*rows, ["Grand Total", *["1"] * (len(rows[0]) - 1)], ["Source: us"]],
        ",",
    ),
    "upper case": (lambda rows: [[cell.upper() for cell in rows[0]], *rows[1:]], ","),
    "reversed": (lambda rows: [row[::-1] for row in rows], ","),
    "spaces": (lambda rows: [[f'"{cell}"' for cell in row] for row in rows], ", "),
    "trailing separator": (lambda rows: [[*row, ""] for row in rows], "|"),
    "remark": (lambda rows: [[*row, "checked"] for row in rows], ","),
    **{
        date_format: (convert_dates(date_format), "\t")
        for date_format in ("%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%Y%m%d")
    },
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("layout", ["long", "rows"])
def test_csv_dialects(read_text, layout, dialect):
    transform, separator = DIALECTS[dialect]
    lines = make_table(layout, ["a", "b", "c"], TIMES, VALUES).write_csv().splitlines()
    rows = transform([line.split(",") for line in lines])
    data = read_text("\n".join(separator.join(row) for row in rows))
    assert data.ids == ["a", "b", "c"]
    assert_array_equal(data.times, TIMES)
    assert_array_equal(data.values[:, 0], VALUES)
