"""Profile a table's first rows: the types, keys and statistics of its columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from randomnet._typing import Float64Array
from randomnet.errors import InputError
from randomnet.io.cells.names import (
    CALENDAR_PARTS,
    get_calendar_part,
    is_code_name,
    is_flag_name,
    is_index_name,
    is_row_counter_name,
    score_id_name,
    split_words,
)
from randomnet.io.cells.numbers import is_missing_token
from randomnet.io.cells.time_formats import CALENDAR_NAME_PATTERN, NUMBERED_PATTERN
from randomnet.io.cells.type_inference import infer_column_types
from randomnet.io.schema.identifiers import is_flag_column
from randomnet.io.settings import Settings
from randomnet.io.table import FILE_COLUMN, Table, cast_to_text, count_distinct

_MAX_SAMPLE_ROWS = 50_000
_MAX_PARSED_ROWS = 2000
_MIN_NUMERIC_DATE = 190_000  # YYYYMM; longer formats and Unix times are larger
_CALENDAR_LIMITS = dict(zip(CALENDAR_PARTS, (9999, 4, 12, 53, 366, 24, 60), strict=True))
_AFTER_MIDNIGHT_PATTERN = r"[ T](?:0?[1-9]|[12]\d):|[ T]0?0:(?:0[1-9]|[1-5])|^\d{10}"


class ColumnProfile:
    """The first rows of a table, with cached column statistics.

    Attributes
    ----------
    head : polars.DataFrame
        The sampled rows. ``is_complete`` is True if they are all of the table's rows.
    explicit_ids, explicit_time, explicit_values, explicit_channel, ignored_columns
        The columns that the settings ``id``, ``time``, ``value``, ``channel`` and ``ignore`` name.
    names : list of str
        The other columns, whose roles are to be inferred.
    types : dict
        The result of ``infer_column_types`` for ``names``.
    header_levels : set of str
        The labels of a multi-row header's levels that are not also column names.
    has_explicit_key_columns : bool
        Whether ``id`` or ``channel`` names a column, as opposed to a header level.
    """

    def __init__(self, table: Table, settings: Settings) -> None:
        format_defaults = {
            name: value
            for name, value in table.format_options.items()
            if getattr(settings, name) is None
        }
        self.table, self.settings = table, replace(settings, **format_defaults)
        self.head, self.layout = table.head.head(_MAX_SAMPLE_ROWS), self.settings.layout
        self.n_rows = self.head.height
        self.is_complete = table.is_complete and self.n_rows == table.head.height
        self._count_unique_cached = cache(partial(count_distinct, self.head))
        ids, time, values, channels, ignored = (
            table.resolve_columns(getattr(self.settings, parameter), parameter)
            for parameter in ("id", "time", "value", "channel", "ignore")
        )
        self.explicit_ids, self.explicit_time, self.explicit_values = ids, time, values
        self.explicit_channel, self.ignored_columns = channels[0] if channels else None, ignored
        self.header_levels = {*table.header_levels} - {*self.head.columns}
        self.has_explicit_key_columns = bool({*ids, *channels} - self.header_levels)
        explicit_columns = [*ids, *time, *values, *channels, *ignored]
        assigned = set(explicit_columns)
        if len(assigned) < len(explicit_columns):
            raise InputError(
                f"{table.name}: a column is named in two options. Assign each column one role."
            )
        assigned.update(
            filter(None, (FILE_COLUMN if table.is_multi_file else None, table.class_column))
        )
        self.names = [name for name in self.head.columns if name not in assigned]
        self.types = infer_column_types(
            list(map(self.head.get_column, self.names)), settings.gap_tokens
        )

    @cached_property
    def label_columns(self) -> list[str]:
        """The explicit id columns, or else those that satisfy ``is_label``."""
        explicit_labels = [name for name in self.explicit_ids if name in self.head]
        return explicit_labels or [name for name in self.names if self.is_label(name)]

    @cached_property
    def numeric_columns(self) -> list[str]:
        """The columns that could contain values."""
        has_header, keys = self.table.has_header, {*self.table.index_columns, *self.label_columns}
        return self.explicit_values or [
            name
            for name in self.select_columns("number", "empty")
            if not (name in keys or is_index_name(name))
            and not (has_header and self.types[name] == "empty" and name.startswith("column "))
        ]

    def select_columns(self, *types: str) -> list[str]:
        return [name for name in self.names if self.types[name] in types]

    def count_unique(self, *names: str) -> int:
        """Return the number of distinct combinations of the columns' values."""
        return self._count_unique_cached(tuple(sorted({*names})))

    def has_dependency(self, determinants: Sequence[str], *dependents: str) -> bool:
        """Return whether ``determinants`` functionally determine ``dependents``."""
        return self.count_unique(*determinants, *dependents) == self.count_unique(*determinants)

    def is_key(self, *names: str) -> bool:
        """Return whether the columns identify the rows, allowing about 2% duplicates."""
        return self.count_unique(*names) >= self.n_rows - max(0.02 * self.n_rows, self.n_rows > 8)

    def is_integer(self, name: str) -> bool:
        if self.types.get(name) != "number" or self.head[name].dtype == pl.Boolean:
            return False
        return self._get_texts(name).str.contains(r"^-?\d+(?:\.0)?$").all()

    def is_categorical(self, name: str) -> bool:
        """Return whether a column contains fewer than 9 distinct integer codes."""
        return self.is_integer(name) and self.count_unique(name) < 9

    def is_label(self, name: str) -> bool:
        """Return whether a column is text, or is numeric with a name such as "meter_id"."""
        if self.types[name] not in ("number", "empty"):
            return self.types[name] == "text"
        if (score := score_id_name(name)) not in (1, 2):
            return score == 3
        # A weaker id name also requires a cell with a leading zero or a non-numeric character.
        cells = self._get_texts(name)
        return bool((cells.str.contains(r"^0\d|[^\d\s.,eE+-]") & ~is_missing_token(cells)).any())

    def is_continuous(self, name: str) -> bool:
        """Return whether a column has fractional values that fluctuate, unlike a time or an id."""
        if self.types[name] != "number" or self.is_integer(name):
            return False
        signs = np.sign(np.diff(self.parse_floats(name)))
        return bool((np.abs(np.diff(signs)) == 2).sum() * 5 > len(signs) + 1)

    def is_fluctuating(self, name: str) -> bool:
        """Return whether a column rises and falls irregularly, unlike a time or a part of one."""
        if self.types.get(name) != "number" or len(numbers := self.parse_floats(name)) < 4:
            return False
        limit = _CALENDAR_LIMITS.get(get_calendar_part(name) or "", 0)
        if numbers.min() > _MIN_NUMERIC_DATE or (self.is_integer(name) and numbers.max() <= limit):
            return False
        deltas = np.diff(numbers).round(6)
        deltas = deltas[deltas != 0]
        _, counts = np.unique(deltas, return_counts=True)
        # A cyclic counter has only two differences: its increment and its reset.
        is_cyclic = np.sort(counts)[-2:].sum() >= 0.9 * len(deltas)
        return not is_cyclic and bool(0.15 < np.mean(deltas > 0) < 0.85)

    def is_counter(self, name: str, is_leading: bool) -> bool:
        """Return whether a column numbers rows or records, given its name, position and values."""
        words = split_words(name)
        has_key_name = score_id_name(name) > 1 and len(words) > 1
        has_serial_name = "serial" in words or words == ("s", "n")
        is_candidate = has_key_name or has_serial_name or is_leading or is_row_counter_name(name)
        if not (is_candidate and self.n_rows > 3 and self.is_integer(name)):
            return False
        numbers = self.parse_floats(name)
        if has_serial_name and numbers.min(initial=1000) > 99:
            return True
        deltas = np.diff(numbers)
        if has_key_name or has_serial_name or (is_leading and len(name) < 3):
            return self.count_unique(name) == self.n_rows and len(set(np.sign(deltas))) == 1
        return bool(max((deltas == step).sum() for step in (1, -1)) >= 0.75 * len(deltas) > 0)

    def is_flag(self, name: str) -> bool:
        """Return whether a column annotates individual values with a few words or codes."""
        if self.types[name] == "text":
            subject = re.sub(r"[\W_]*[^\W_]+$", "", name)  # flow_cd qualifies flow
            if is_code_name(name) and self.types.get(subject) == "number":
                return True
            return is_flag_column(self.head[name].head(_MAX_PARSED_ROWS))
        return is_flag_name(name) and (self.types[name] == "empty" or self.is_categorical(name))

    def has_time_of_day(self, name: str) -> bool:
        cells = cast_to_text(self.head[name].gather_every(self.n_rows // _MAX_PARSED_ROWS + 1))
        return cells.str.contains(_AFTER_MIDNIGHT_PATTERN).any()

    def parse_floats(self, name: str) -> Float64Array:
        """Return the plain numbers among a column's first cells."""
        texts = self._get_texts(name).str.replace(",", ".")
        numbers = texts.cast(pl.Float64, strict=False)
        return numbers.filter(numbers.is_finite()).to_numpy()

    def is_ordinal(self, name: str) -> bool:
        """Return whether a column's cells have an order: numbers, "W12" or "March"."""
        if self.types[name] == "number":
            return True
        cells = self._get_texts(name)
        numbered = cells.filter(cells.str.contains(NUMBERED_PATTERN))
        templates = numbered.str.replace(NUMBERED_PATTERN, "$1 $3")
        n_numbered = templates.unique_counts().to_numpy().max(initial=0)
        n_calendar_names = cells.str.contains(CALENDAR_NAME_PATTERN).sum()
        return bool(max(n_calendar_names, n_numbered) * 2 > len(cells))

    def _get_texts(self, name: str) -> pl.Series:
        return cast_to_text(self.head[name].drop_nulls().head(_MAX_PARSED_ROWS)).str.strip_chars()
