"""Infer the types of text cells and of columns.

A cell's type is a one-character code, so the types of a row form a string:

    "n"  number                       "t"  text
    "m"  number with a unit or flag   "g"  missing-value token, or an upper bound such as "<1"
    "d"  date                         " "  empty
    "c"  time of day
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from randomnet.io.cells.numbers import NUMBER_PATTERN, SUFFIXED_NUMBER_PATTERN, is_missing_token
from randomnet.io.cells.time_formats import CLOCK_PATTERN, DATE_PATTERN
from randomnet.io.table import cast_to_text, is_numeric

_MAX_SAMPLE_CELLS = 100_000
_MAX_SAMPLE_ROWS = 300
_UPPER_BOUND_PATTERN = r"^[<≤]=? ?\d[\d.,]*$"
# In order of precedence.
_TYPE_PATTERNS = {
    " ": "^$",
    "n": NUMBER_PATTERN,
    "d": DATE_PATTERN,
    "c": CLOCK_PATTERN,
    "m": SUFFIXED_NUMBER_PATTERN,
}


def infer_cell_types(cells: pl.Series, missing_tokens: Sequence[str] = ()) -> str:
    """Return one type code per cell. ``missing_tokens`` extends the built-in tokens."""
    codes = np.where(cells.str.contains(NUMBER_PATTERN).fill_null(False).to_numpy(), b"n", b"t")
    non_numeric = np.flatnonzero(codes == b"t")
    texts = cells.gather(non_numeric).fill_null("").str.normalize("NFKC").str.strip_chars()
    masks = {code: texts.str.contains(pattern) for code, pattern in _TYPE_PATTERNS.items()}
    masks["g"] = is_missing_token(texts, missing_tokens) | texts.str.contains(_UPPER_BOUND_PATTERN)
    for code, mask in reversed(masks.items()):
        codes[non_numeric[mask.to_numpy()]] = code
    return codes.tobytes().decode()


def infer_row_types(rows: Sequence[Sequence[str | None]]) -> list[str]:
    """Return the type codes of each row, padded to one width. A time of day is coded as "d"."""
    width = max(map(len, rows), default=1)
    cells = [cell for row in rows for cell in (*row, *[""] * (width - len(row)))]
    codes = infer_cell_types(pl.Series(cells, dtype=pl.String)).replace("c", "d")
    return [codes[start : start + width] for start in range(0, len(codes), width)]


def infer_column_types(
    columns: list[pl.Series], missing_tokens: Sequence[str] = ()
) -> dict[str, str]:
    """Infer each column's type from its dtype or, for text, by majority vote of sampled cells.

    Parameters
    ----------
    columns : list of polars.Series
    missing_tokens : sequence of str
        Tokens that denote a missing value, besides the built-in ones.

    Returns
    -------
    dict
        Maps each column name to "number", "date", "clock", "text", "flag", "nested" or "empty".
    """
    types, text_samples = {}, []
    sample_size = int(np.clip(_MAX_SAMPLE_CELLS // max(len(columns), 1), 5, _MAX_SAMPLE_ROWS))
    has_numeric_column = any(column.dtype.is_numeric() for column in columns)
    for column in columns:
        dtype = column.dtype
        if dtype.is_nested() or dtype == pl.Object:
            types[column.name] = "nested"
        elif column.null_count() == len(column):
            types[column.name] = "empty"
        elif dtype == pl.Boolean and has_numeric_column:
            types[column.name] = "flag"
        elif is_numeric(dtype):
            types[column.name] = "number"
        elif dtype.is_temporal():
            types[column.name] = "date" if dtype in (pl.Date, pl.Datetime) else "clock"
        else:
            cells = column.drop_nulls()
            cells = cells.sample(sample_size, seed=0) if len(cells) > sample_size else cells
            text_samples.append(cast_to_text(cells))
    if not text_samples:
        return types

    codes = infer_cell_types(pl.concat(text_samples), missing_tokens).replace("m", "n")
    start = 0
    for cells in text_samples:
        votes = codes[start : start + len(cells)].replace("g", "").replace(" ", "")
        start += len(cells)
        majority_types = (
            name for name in ("date", "clock", "number") if votes.count(name[0]) * 2 >= len(votes)
        )
        types[cells.name] = next(majority_types, "text") if votes else "empty"
    return types
