"""Parse a table according to its schema: the values in its rows, and the times in its header."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from randomnet.compute.parallel import prefetch_items
from randomnet.errors import InputError
from randomnet.io.cells.names import get_calendar_part
from randomnet.io.cells.numbers import NumberParser
from randomnet.io.cells.steps import SLOTS_PER_DAY, StepColumns
from randomnet.io.cells.timestamps import parse_timestamps
from randomnet.io.reshape.factorize import Factorizer
from randomnet.io.schema.proposal import Schema
from randomnet.io.settings import Settings
from randomnet.io.table import Batch, cast_to_text
from randomnet.series.grid import Timestamps
from randomnet.series.storage import Array

_MAX_RECORD_TYPES = 8


class TableScanner:
    """A repeatable iterator over a table's batches and their parsed values."""

    def __init__(self, schema: Schema, settings: Settings) -> None:
        self.schema, self.name, self._day_first = schema, schema.table.name, settings.day_first
        self.number_parser = NumberParser(
            schema.values, settings, schema.table.prefers_decimal_comma
        )
        # With a series in each column, the keys are in the header instead.
        self.key_columns = schema.keys if schema.header_keys is None else []

    def __iter__(self) -> Iterator[tuple[Batch, Array]]:
        """Yield batches without empty rows, and their values of shape (n_columns, n_rows)."""
        schema, key_columns = self.schema, self.key_columns
        self.number_parser.conversion_counts.clear()
        columns = [*key_columns, *schema.attribute_columns, *schema.time, *schema.values]
        batches = schema.table.iter_batches(columns)
        for batch in batches if schema.steps else prefetch_items(batches):
            frame, values = batch.frame, self.number_parser.parse_batch(batch)
            is_dropped = np.zeros(frame.height, bool)
            for name in schema.time:
                is_blank = _is_blank(frame[name])
                if is_blank.any():
                    self._check_untimed_rows(batch, name, is_blank, ~np.isnan(values).all(0))
                is_dropped |= is_blank
            if key_columns and not schema.time:
                is_dropped = np.all([_is_blank(frame[name]) for name in key_columns], axis=0)
                is_dropped[is_dropped] = np.isnan(values[:, is_dropped]).all(axis=0)
            if schema.excluded_ids:
                ids = cast_to_text(frame[key_columns[0]])
                is_dropped |= ids.is_in(schema.excluded_ids).to_numpy() == 1
            if not is_dropped.any() and frame.height:
                yield batch, values
            elif not is_dropped.all():
                yield batch.filter_rows(~is_dropped), values[:, ~is_dropped]

    def _check_untimed_rows(
        self, batch: Batch, time_column: str, is_blank: Array, has_value: Array
    ) -> None:
        """Reject values without a time, unless they are settings that precede the measurements."""
        if not (lacks_time := is_blank & has_value).any():
            return
        if not is_blank[is_blank.argmin() :].any():
            for name in (*self.key_columns, *self.schema.attribute_columns):
                cells = cast_to_text(batch.frame[name])
                record_types = set(cells.filter(~is_blank).unique())
                is_other_type = set(cells.filter(lacks_time)).isdisjoint({*record_types, None, ""})
                if is_other_type and len(record_types) <= _MAX_RECORD_TYPES:
                    self.schema.table.skipped_rows.append(
                        f"rows without a time ({is_blank.sum():,})"
                    )
                    return
        raise InputError(
            f"{batch.format_location(int(lacks_time.argmax()))} has a value but no "
            f"{time_column!r}. Fill it in, or delete the row."
        )

    def parse_header_timestamps(self, steps: StepColumns) -> Timestamps:
        """Return the times of one channel's columns, or their positions if there are none."""
        if steps.timestamps is None:
            return Timestamps(np.arange(steps.length, dtype=float))
        texts = pl.DataFrame({"time": steps.timestamps})
        return parse_timestamps(texts, lambda _: f"{self.name}, header", self._day_first, True)

    def parse_cell_timestamps(
        self, steps: StepColumns, row_times: Factorizer, is_used: Array
    ) -> Timestamps:
        """Combine each row's time (a day) with each column's (an hour), in row-major order.

        Only the cells in the mask ``is_used`` are parsed. Others repeat the preceding timestamp.
        """
        rows, columns = np.divmod(np.flatnonzero(is_used), steps.length)
        column_times, unit = self.parse_header_timestamps(steps), "step"
        offsets = column_times.instants
        if column_times.unit == "h":
            unit = "hour"
        elif get_calendar_part(self.schema.time[-1]) in ("year", "month"):
            unit = {4: "quarter", 12: "month", 31: "day"}.get(steps.length, unit)
            unit = "step" if steps.timestamps is None else "month" if steps.kind == "name" else unit
            offsets = offsets if steps.kind == "name" else offsets - offsets.min() + 1
        elif steps.length in (*SLOTS_PER_DAY, 7, 31):
            unit = "hour"
            offsets = offsets.argsort().argsort() * 24 / SLOTS_PER_DAY.get(steps.length, 1)
        parts = row_times.distinct[rows].with_columns(pl.Series(unit, offsets[columns]))
        timestamps = parse_timestamps(
            parts, lambda index: row_times.format_location(rows[index]), self._day_first
        )
        return Timestamps(timestamps.instants[np.maximum(np.cumsum(is_used) - 1, 0)])


def _is_blank(cells: pl.Series) -> Array:
    mask = cells.eq("").fill_null(True) if cells.dtype == pl.String else cells.is_null()
    return mask.to_numpy() if mask.any() else np.zeros(len(cells), bool)
