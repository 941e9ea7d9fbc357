"""Select the attributes that a report may hold: those that describe series, not identify them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from randomnet.errors import InputError
from randomnet.io.cells.names import is_coordinate_name, score_id_name, split_words
from randomnet.io.table import count_distinct, format_name_list
from randomnet.series.collection import SeriesCollection

# The k of k-anonymity: a value that fewer entities share is suppressed.
_MIN_CATEGORY_SIZE = 3
# Integers are codes if this fraction of them has one length, of at least this many digits.
_MIN_CODE_FRACTION, _MIN_CODE_DIGITS = 0.8, 5
_COORDINATE_DECIMALS = 1  # About 10 km.
_EMAIL_PATTERN = r"\S@\S+\.\w"
# One person may own many series, so these columns identify even where their values are shared.
_PERSONAL_NAME_PATTERN = re.compile(
    r"\b(e?mail|(tele)?phone|tel|mobile|address|street|iban|ssn|passport|account|acct|contract|"
    r"customer|client|user|patient|owner|holder|tenant|contact|(sur|first ?|last ?|full ?)name)"
    r"( ?(id|no|nr|num|number|name|ref|address))?$"
)


def redact_collection(
    data: SeriesCollection, named_columns: str | Sequence[str] = ()
) -> SeriesCollection:
    """Return a copy whose attributes are only measurements and shared categories.

    Parameters
    ----------
    data : SeriesCollection
    named_columns : str or sequence of str
        Attributes to retain unchanged, even if they identify series.

    Returns
    -------
    SeriesCollection
        The named attributes come first, and rare categories are null. ``reading`` lists the names
        of the dropped columns.

    Raises
    ------
    InputError
        If a named column is neither an attribute nor an id column.
    """
    names = dict.fromkeys([named_columns] if isinstance(named_columns, str) else named_columns)
    columns = {} if data.attributes is None else data.attributes.to_dict()
    id_names = [] if data.id_table is None else data.id_table.columns
    for name in names:
        if name not in columns and name not in id_names:
            available = format_name_list(list(columns)) or "none"
            raise InputError(
                f"The report cannot include {name!r}, which is not an attribute. The attributes "
                f"are: {available}."
            )
    selected = [columns.pop(name) for name in names if name in columns]
    redacted = (_redact_column(column, data.id_table) for column in columns.values())
    selected += [column for column in redacted if column is not None]
    attributes, reading = pl.DataFrame(selected), redact_reading(data.reading)
    if dropped := [name for name in columns if name not in attributes]:
        reading = (*reading, ("Withheld as identifying", format_name_list(dropped)))
    return replace(data, attributes=attributes if selected else None, reading=reading)


def redact_reading(reading: Sequence[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """Remove the text of skipped rows, which may be notes such as the account holder's name."""
    return tuple(
        (heading, re.sub(r"(?s) \(.*", " …", text) if heading == "Skipped" else text)
        for heading, text in reading
    )


def _redact_column(column: pl.Series, ids: pl.DataFrame | None) -> pl.Series | None:
    """Return ``column`` without its identifying values, or None if it is an identifier."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        return None
    if _PERSONAL_NAME_PATTERN.search(" ".join(split_words(column.name))):
        return None
    if column.dtype.is_float() and is_coordinate_name(column.name):
        return column.round(_COORDINATE_DECIMALS)
    if column.dtype.is_numeric() and not _is_numeric_code(column):
        return column
    texts = column.cast(pl.String)
    entity_values = _deduplicate_by_entity(texts, ids).drop_nulls().alias("value")
    counts = entity_values.value_counts().filter(
        pl.col("count") >= _MIN_CATEGORY_SIZE, ~pl.col("value").str.contains(_EMAIL_PATTERN)
    )
    if 2 * counts["count"].sum() <= len(entity_values):
        return None
    is_shared = texts.is_in(counts["value"].implode())
    return pl.select(pl.when(is_shared).then(column).alias(column.name)).to_series()


def _is_numeric_code(column: pl.Series) -> bool:
    """Return whether numbers are labels, such as account numbers, rather than measurements."""
    numbers = column.cast(pl.Float64).abs()
    numbers = numbers.filter(numbers.is_finite() & (numbers > 0))
    if numbers.is_empty() or (numbers != numbers.floor()).any():
        return False
    if score_id_name(column.name):
        return True
    digit_counts = numbers.log10().floor() + 1
    modal_count = digit_counts.mode().sort()[-1]
    has_fixed_length = (digit_counts == modal_count).sum() >= _MIN_CODE_FRACTION * len(numbers)
    return bool(has_fixed_length and modal_count >= _MIN_CODE_DIGITS)


def _deduplicate_by_entity(values: pl.Series, ids: pl.DataFrame | None) -> pl.Series:
    """Return one value for each entity, which is a minimal set of id columns that determines it.

    The days of one meter share its owner's name, but they are one entity and not a group.
    """
    if ids is None or ids.width == 1:
        return values
    keys = [f"id {index}" for index in range(ids.width)]
    table = pl.DataFrame([*map(pl.Series.alias, ids, keys, strict=True), values.alias("value")])
    for key in keys[::-1]:
        remaining = [other for other in keys if other != key]
        if remaining:
            distinct = table.unique([*remaining, "value"])
            if count_distinct(distinct, remaining) == distinct.height:
                keys, table = remaining, distinct
    return table["value"]
