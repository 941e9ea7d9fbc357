"""Dictionary-encode a table's ids or timestamps, and find the columns constant within each."""

from collections.abc import Iterable
from functools import partial
from itertools import count

import numpy as np
import polars as pl

from randomnet.io.table import Batch, select_columns
from randomnet.series.storage import Array

_CODE_COLUMN = "\0code"
_PROBE_ROWS = 1024
_MAX_PYTHON_DICT_ROWS = 2500


class Factorizer:
    """Assigns integer codes to the distinct rows of ``columns``, in order of first appearance.

    ``distinct`` has one row for each code, and grows with each batch.
    """

    def __init__(self, columns: list[str]) -> None:
        self._columns = columns
        # The locations of each batch's new rows, keyed by the first new code.
        self._first_occurrences: dict[int, Batch] = {}
        self.distinct = pl.DataFrame()

    def encode_batch(self, batch: Batch) -> Array:
        """Return each row's code, as int32 of shape (n_rows,)."""
        n_previous = self.distinct.height
        frame = select_columns(batch.frame, self._columns)
        codes, self.distinct = _encode_frame(frame, self.distinct)
        if self.distinct.height > n_previous:
            row_numbers = batch.row_numbers[
                _find_first_rows(codes, n_previous, self.distinct.height)
            ]
            self._first_occurrences[n_previous] = Batch(pl.DataFrame(), batch.origin, row_numbers)
        return codes

    def format_location(self, code: int) -> str:
        """Return the file and line where ``code`` first occurs."""
        start = max(start for start in self._first_occurrences if start <= code)
        return self._first_occurrences[start].format_location(code - start)


def factorize_rows(frame: pl.DataFrame) -> tuple[Array, Array]:
    """Return each row's code in order of first appearance, and each code's first row index."""
    codes, distinct = _encode_frame(frame, pl.DataFrame())
    return codes, _find_first_rows(codes, 0, distinct.height)


def _find_first_rows(codes: Array, start: int, stop: int) -> Array:
    """Return the index of the first occurrence of each code in ``range(start, stop)``."""
    increases = np.append(0, np.flatnonzero(codes[1:] > codes[:-1]) + 1)
    running_max = np.maximum.accumulate(codes[increases])
    return increases[np.searchsorted(running_max, np.arange(start, stop))]


def _encode_frame(frame: pl.DataFrame, dictionary: pl.DataFrame) -> tuple[Array, pl.DataFrame]:
    """Return each row's index in ``dictionary``, and ``dictionary`` extended by new rows."""
    names, columns = frame.columns, frame.get_columns()
    for index, column in enumerate(columns):
        if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
            texts = column.cast(pl.String)
            columns[index] = texts.fill_null("") if texts.has_nulls() else texts
    is_text = all(column.dtype == pl.String for column in (*columns, *dictionary))
    if len(columns) == 1 and is_text and (encoded := _encode_strings(columns[0], dictionary)):
        return encoded
    frame = pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)])
    if frame.width == 1:
        distinct = frame.to_series().unique(maintain_order=True).to_frame()
    else:
        distinct = frame.unique(maintain_order=True)
    join = partial(pl.DataFrame.join, on=frame.columns, nulls_equal=True, maintain_order="left")
    if dictionary.height:
        dictionary = pl.DataFrame(dictionary.get_columns(), schema=frame.columns)
        if (new_rows := join(distinct, dictionary, how="anti")).height:
            dictionary = pl.concat([dictionary, _copy_strings(new_rows)], rechunk=True)
    else:
        dictionary = _copy_strings(distinct)

    # An Enum hashes the whole dictionary, so it pays only if the batch is at least as long.
    if frame.dtypes == [pl.String] and dictionary.height <= frame.height:
        codes = frame.to_series().cast(pl.Enum(dictionary.to_series())).to_physical()
    else:
        codes = join(frame, dictionary.with_row_index(_CODE_COLUMN), how="left")[_CODE_COLUMN]
    return codes.to_numpy().astype(np.int32), pl.DataFrame(dictionary.get_columns(), schema=names)


def _encode_strings(
    column: pl.Series, dictionary: pl.DataFrame
) -> tuple[Array, pl.DataFrame] | None:
    """Fast paths of ``_encode_frame`` for one string column; None if none applies.

    In a sorted table, one column has long runs, and another repeats with no new values.
    """
    if len(column) + dictionary.height <= _MAX_PYTHON_DICT_ROWS:  # A join has more overhead.
        lookup = dict(zip(dictionary.to_series().to_list() if dictionary.width else (), count()))
        codes = [lookup.setdefault(text, len(lookup)) for text in column.to_list()]
        return np.array(codes, np.int32), pl.Series(column.name, list(lookup), pl.String).to_frame()
    if len(column) <= _PROBE_ROWS:
        return None
    if (column[1:_PROBE_ROWS] != column[: _PROBE_ROWS - 1]).sum() < _PROBE_ROWS // 8:
        run_starts = np.append(0, (column[1:] != column[:-1]).arg_true().to_numpy() + 1)
        run_codes, dictionary = _encode_frame(column.gather(run_starts).to_frame(), dictionary)
        return np.repeat(run_codes, np.diff(run_starts, append=len(column))), dictionary
    if not 0 < (period := dictionary.height) < len(column):
        return None
    categories = dictionary.to_series()
    if (first_code := categories.index_of(column[0])) is not None:
        cycle = np.roll(np.arange(period, dtype=np.int32), -first_code)
        starts_with_cycle = column[:period].equals(categories.gather(cycle))
        if starts_with_cycle and column[period:].equals(column[:-period]):
            return np.resize(cycle, len(column)), dictionary
    encoded = column.cast(pl.Enum(categories), strict=False)
    if encoded.has_nulls():
        return None
    return encoded.to_physical().to_numpy().astype(np.int32), dictionary


def _copy_strings(frame: pl.DataFrame) -> pl.DataFrame:
    # Polars strings are views, so a few of them would keep their whole batch in memory.
    return pl.DataFrame([column + "" if column.dtype == pl.String else column for column in frame])


def find_constant_columns(
    cells: pl.DataFrame, codes: Array, previous: pl.DataFrame
) -> pl.DataFrame:
    """Return the columns of ``cells`` that are constant within each code, ignoring nulls.

    The result has one row for each code. ``previous`` is the result for the earlier batches.
    """
    if not cells.width:
        return cells
    new_rows = _copy_strings(cells[_find_first_rows(codes, previous.height, int(codes.max()) + 1)])
    constants = pl.concat([previous, new_rows], rechunk=True) if previous.width else new_rows
    for size in (_PROBE_ROWS, len(codes)):  # The probe rejects most varying columns cheaply.
        indices = pl.Series(codes[:size])
        pairs = ((expected, cells[expected.name][:size]) for expected in constants)
        constants = pl.DataFrame(
            [
                expected
                for expected, actual in pairs
                if (expected.gather(indices).eq_missing(actual) | actual.is_null()).all()
            ]
        )
    return constants


def build_attribute_table(columns: Iterable[pl.Series]) -> pl.DataFrame | None:
    """Drop empty string columns and parse numeric ones. Codes such as 007 stay strings."""
    attributes = [cells.replace("", None) for cells in columns if (cells != "").any()]
    for index, cells in enumerate(attributes):
        for dtype, fraction in ((pl.Float64, r"(\.\d+)?"), (pl.Int64, "")):
            if cells.str.contains(rf"^-?(0|[1-9]\d{{0,14}}){fraction}$").all():
                attributes[index] = cells.cast(dtype, strict=False)
    return pl.DataFrame(attributes) if attributes else None
