"""Classify candidate id columns as ids, the variable column, flags or attributes."""

from collections.abc import Sequence

import polars as pl

from randomnet.io.cells.names import (
    is_flag_name,
    is_index_name,
    is_time_name,
    is_value_name,
    score_id_name,
    score_variable_name,
    split_words,
)
from randomnet.io.table import FILE_COLUMN, cast_to_text, count_distinct, has_functional_dependency

_BOOLEAN_PATTERN = r"(?i)^\s*(?:true|false|yes|no|y|n|wahr|falsch|vrai|faux|)\s*$"


def format_ids(columns: pl.DataFrame) -> pl.DataFrame:
    """Return id columns as their source text, stripped, with "" for null."""
    return pl.DataFrame(
        [cast_to_text(column).str.strip_chars().fill_null("") for column in columns]
    )


def sort_by_id_likelihood(names: Sequence[str]) -> list[str]:
    """Sort column names from the least to the most likely id. Of ties, the leftmost sorts last."""

    def compute_sort_key(name: str) -> tuple[int, bool, int]:
        score = -1 if name == FILE_COLUMN or is_index_name(name) else score_id_name(name)
        return score, "name" in split_words(name), -names.index(name)

    return sorted(names, key=compute_sort_key)


def drop_redundant_ids(keys: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Drop the columns that depend functionally on the others, as continent does on country."""
    retained = list(names)
    n_series = count_distinct(keys, retained) if len(retained) > 1 else 0
    for name in sort_by_id_likelihood(names):
        remaining = [other for other in retained if other != name]
        # The days of a single meter retain the meter's id.
        if not all(map(is_time_name, remaining)) and count_distinct(keys, remaining) == n_series:
            retained = remaining
    return retained


def is_flag_column(cells: pl.Series) -> bool:
    """Return whether a text column is a quality flag or Boolean."""
    if is_flag_name(cells.name):
        return True
    return (
        not score_id_name(cells.name) and cast_to_text(cells).str.contains(_BOOLEAN_PATTERN).all()
    )


def score_variable_column(cells: pl.Series) -> int:
    """Apply ``score_variable_name`` to a column's name and its first 50 distinct cells."""
    distinct_cells = cast_to_text(cells).drop_nulls().unique(maintain_order=True).head(50)
    return score_variable_name(cells.name, distinct_cells.to_list())


def find_variable_column(keys: pl.DataFrame, value_columns: Sequence[str]) -> str | None:
    """Return the column of ``keys`` that names each row's variable in a long table, or None."""
    # Next to a value column named "sales", a column named "channel" is not the variable.
    min_score = 1 if any(map(is_value_name, value_columns)) else 2
    sort_keys = {
        cells.name: (-score, -count_distinct(keys, [cells.name]), "code" in split_words(cells.name))
        for cells in keys
        if (score := score_variable_column(cells)) >= min_score
    }
    for name in sorted(sort_keys, key=sort_keys.__getitem__):
        ids = [
            other
            for other in keys.columns
            if not (has_functional_dependency(keys, [name], other) or is_flag_column(keys[other]))
        ]
        # A column with one value per series is an attribute, such as an oil well's field.
        if count_distinct(keys, ids) > 1 and not has_functional_dependency(keys, ids, name):
            return name
    return None
