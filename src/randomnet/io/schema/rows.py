"""Detect the "rows" layout: one series, or one day or year of a series, per row."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import (
    get_calendar_part,
    is_annotation_name,
    is_coordinate_name,
    is_index_name,
    is_time_name,
    is_value_name,
    score_id_name,
    score_variable_name,
)
from randomnet.io.cells.steps import SLOTS_PER_DAY, StepColumns
from randomnet.io.schema.columns import find_instrument_names
from randomnet.io.schema.proposal import Evidence, Proposal, Schema
from randomnet.io.schema.sample import MAX_CHANNELS, TableSample
from randomnet.io.table import FILE_COLUMN, cast_to_text, format_name_list

_SUBTOTAL_PATTERN = r"(?i)total|sum|gesamt|\b[qh][1-4]\b|^(?:fy ?)?\d{4}$"


def detect_row_layout(sample: TableSample) -> Iterator[Proposal]:
    """Propose one series per row, and alternatives for a file that contains only numbers."""
    steps, condition = sample.steps, "each row is a series"
    if steps and _has_time_header(sample, steps):
        evidence = Evidence.CERTAIN
    elif sample.time_columns:
        evidence = _score_steps_with_time(sample, steps) if steps else Evidence.NONE
        condition = (
            f"{format_name_list(steps.columns if steps else [], 3)} are the times within each row"
        )
    else:
        evidence, steps = _score_steps_without_time(sample)
    build_schema = partial(_build_schema, sample, sample.steps if sample.layout else steps)
    yield Proposal("rows", evidence, condition, Parameter("layout", "rows"), build_schema)
    if not (sample.time_columns or sample.table.has_header or sample.layout):
        yield from _detect_integer_edge_columns(sample)


def find_row_ids(sample: TableSample, steps: StepColumns | None) -> list[str]:
    """Return the columns other than ``steps`` that may identify the rows."""
    if sample.explicit_ids:
        return sample.explicit_ids

    def is_id(name: str) -> bool:
        if sample.is_label(name) or sample.types[name] in ("date", "clock"):
            return True
        has_key_name = score_id_name(name) or is_index_name(name) or (steps and is_time_name(name))
        return name in sample.table.index_columns or bool(has_key_name and sample.is_integer(name))

    step_names = set(steps.columns if steps else ())
    ids = [name for name in sample.names if name not in step_names and is_id(name)]
    if steps and not sample.is_key(*ids, *sample.explicit_time):
        # An integer id, such as a customer number, may have an uninformative name.
        for name in takewhile(lambda name: name not in step_names, sample.names):
            is_candidate = not is_annotation_name(name) and sample.is_integer(name)
            if is_candidate and sample.is_key(*ids, *sample.explicit_time, name):
                return sorted([*ids, name], key=sample.names.index)
        if sample.table.is_multi_file and sample.time_columns and {*ids} <= {*sample.time_columns}:
            return [FILE_COLUMN, *ids]
    return ids


def _has_time_header(sample: TableSample, steps: StepColumns) -> bool:
    if steps.role != "time" or (sample.explicit_time and steps.kind == "date"):
        return False
    is_majority = len(steps.columns) * 3 > len(sample.select_columns("number")) * 2
    key_types = {
        sample.types[name] for name in sample.select_columns("date", "text") if sample.is_key(name)
    }
    # With one row per date, a minority of the series may be named MAR, MON and SUN.
    return is_majority or not (sample.explicit_time or key_types == {"date"})


def _score_steps_with_time(sample: TableSample, steps: StepColumns) -> Evidence:
    """Return the evidence that numbered columns are time steps in a table with a time column."""
    time, labels, explicit_time = sample.time_columns, sample.label_columns, sample.explicit_time
    if steps.role == "series" or set(time) & set(sample.table.index_columns[1:]):
        return Evidence.NONE
    has_unique_labels = labels and sample.is_key(*labels)
    if has_unique_labels and len(steps.columns) > MAX_CHANNELS and not explicit_time:
        is_single_timestamp_sample = not sample.is_complete and sample.count_unique(*time) == 1
        return Evidence.NONE if is_single_timestamp_sample else Evidence.CERTAIN
    first_number = re.sub(r"^\D*|\D*$", "", (steps.timestamps or [""])[0]).lstrip("0")
    is_row_per_year = list(map(get_calendar_part, time)) == ["year"]
    is_months = steps.length == 12 and is_row_per_year and first_number == "1"
    is_slots = steps.length in SLOTS_PER_DAY and not sample.has_time_of_day(time[-1])
    if is_slots and steps.kind == "number" and steps.timestamps:
        # A spreadsheet stores a time of day as a fraction of the day: 0.0208 is 00:30.
        slots = np.array(steps.timestamps, float) * SLOTS_PER_DAY[steps.length]
        if any(np.allclose(slots - start, range(steps.length), atol=0.3) for start in (0, 1)):
            return Evidence.CERTAIN
    is_decimal = all(re.fullmatch(r"[12]?\d\.\d+", text) for text in steps.timestamps or [""])
    if steps.length > 11 and is_decimal:  # decimal hours, or depths
        return Evidence.NONE if explicit_time else Evidence.LIKELY
    if not (is_months or is_slots) or first_number not in ("", "1", "5", "15", "30", "100"):
        return Evidence.NONE
    is_recognised = (
        re.fullmatch(r"(?i)(h+|he|hh|hr|m|p|q|v|t|)[ _]?", steps.prefix)
        or steps.channels
        or (is_slots and is_value_name(steps.prefix))
        or steps.length in (48, 96, 144, 288, 1440)
    )
    if is_recognised and (labels or sample.table.is_multi_file or not sample.is_key(*time)):
        return Evidence.CERTAIN
    is_hourly = labels and steps.length == 24 and not score_variable_name(steps.prefix)
    return Evidence.LIKELY if (is_recognised or is_hourly) and not explicit_time else Evidence.NONE


def _score_steps_without_time(sample: TableSample) -> tuple[Evidence, StepColumns | None]:
    """Return the evidence for the layout, and the steps, or None for all numeric columns."""
    table, steps = sample.table, sample.steps
    numeric, labels = sample.numeric_columns, sample.label_columns
    if steps and len(steps.columns) * 2 >= len(numeric):
        is_matrix = table.is_frame and not labels and not table.index_columns
        has_attributes = any(map(_is_attribute_name, numeric)) or {"y", "target"} & set(numeric)
        uses_all_columns = is_matrix and len(steps.columns) < len(numeric) and not has_attributes
        return Evidence.CONVENTIONAL, None if uses_all_columns else steps
    is_indexed_frame = table.is_frame and set(labels) == set(table.index_columns)
    is_conventional = not table.has_header or sample.explicit_values or is_indexed_frame
    return Evidence.CONVENTIONAL if is_conventional else Evidence.POSSIBLE, None


def _detect_integer_edge_columns(sample: TableSample) -> Iterator[Proposal]:
    """Propose that a first or last integer column among floats contains ids, times or classes."""
    numeric = sample.numeric_columns
    if sample.explicit_values or sample.label_columns or len(numeric) < 2 or sample.n_rows < 4:
        return
    for edge, adjacent in ((numeric[0], numeric[1:4]), (numeric[-1], numeric[-4:-1])):
        is_candidate = sample.is_integer(edge) and sample.count_unique(edge) > 1
        if is_candidate and not any(map(sample.is_integer, adjacent)):
            yield Proposal(
                "rows",
                Evidence.LIKELY,
                "that column, the only one with integers, is not data",
                t"{edge!r} to {Parameter('id')}, {Parameter('time')} or {Parameter('ignore')}",
            )


def _build_schema(sample: TableSample, steps: StepColumns | None) -> Schema:
    if steps and not sample.explicit_values and (interleaved := _find_interleaved(sample, steps)):
        if sample.layout != "rows":
            raise InputError(
                t"{sample.table.name}: {format_name_list(interleaved, 4)} are between the time "
                t"step columns, "
                t"but do not match their name format. Exclude them with {Parameter('ignore')}, or "
                t"pass {Parameter('layout', 'rows')} to use every column as a step, in order."
            )
        steps = None
    time, has_date_header = sample.explicit_time, steps and steps.kind == "date"
    if time and has_date_header:
        raise InputError(
            t"{Parameter('time')} does not apply to a header of dates. Use {Parameter('id')}."
        )
    if steps and not has_date_header and _should_concatenate_rows(sample):
        time = sample.time_columns
    ids = [name for name in find_row_ids(sample, steps) if name not in time]
    if steps is None:
        values = [name for name in sample.numeric_columns if name not in ids]
        if ids and not sample.explicit_values:
            values = [name for name in values if not _is_attribute_name(name)]
        steps = StepColumns(values)
    schema = Schema(sample.table, "rows", ids, steps.columns, time, sample.explicit_channel, steps)
    if not ids or sample.explicit_ids:
        return schema
    row_names = cast_to_text(sample.head[ids[0]].head(2000)).drop_nulls().to_list()
    return replace(schema, excluded_ids=find_instrument_names(row_names))


def _should_concatenate_rows(sample: TableSample) -> bool:
    """Return whether the settings require the days or years of a series to be concatenated."""
    settings = sample.settings
    has_multi_row_period = re.search(r"(d|w|mo|q|y)\b", f"{settings.resample} {settings.split}")
    has_duplicate_ids = sample.explicit_ids and not sample.is_key(*sample.explicit_ids)
    allows_duplicates = settings.aggregate or settings.resample or settings.layout
    return bool(has_multi_row_period or (has_duplicate_ids and not allows_duplicates))


def _is_attribute_name(name: str) -> bool:
    return is_coordinate_name(name) or is_annotation_name(name)


def _find_interleaved(sample: TableSample, steps: StepColumns) -> list[str]:
    """Return the other numeric columns between the first and last step, except subtotals."""
    names, step_names = sample.select_columns("number", "empty"), set(steps.columns)
    indices = [index for index, name in enumerate(names) if name in step_names] or [0]
    return [
        name
        for name in names[indices[0] : indices[-1]]
        if name not in step_names
        and sample.types[name] == "number"
        and not re.search(_SUBTOTAL_PATTERN, name)
    ]
