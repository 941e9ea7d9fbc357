"""Detect the "long" layout: one row per id and time."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import (
    is_annotation_name,
    is_index_name,
    score_id_name,
    score_variable_name,
)
from randomnet.io.cells.timestamps import parse_timestamps
from randomnet.io.schema.proposal import Evidence, Proposal, Schema
from randomnet.io.schema.sample import MAX_CHANNELS, TableSample
from randomnet.io.table import FILE_COLUMN, format_name_list, select_columns
from randomnet.series.calendar import to_ticks


def detect_long_layout(sample: TableSample) -> Iterator[Proposal]:
    """Propose a long table, and the alternative ids or times that make it ambiguous."""
    if not (sample.time_columns or sample.layout == "long"):
        return
    explicit_ids = sample.explicit_ids
    ids, possible_flags = (explicit_ids, []) if explicit_ids else find_long_ids(sample)
    is_likely = sample.has_explicit_key_columns or (ids and not explicit_ids)
    yield Proposal(
        "long",
        Evidence.LIKELY if is_likely else Evidence.NONE,
        "that identifies the series",
        Parameter("id", ",".join(ids)) if ids else Parameter("layout", "long"),
        partial(_build_schema, sample, ids),
    )
    if sample.time_columns and not explicit_ids and (ids or not sample.layout):
        if ids:
            alternatives = _iter_alternative_times(sample, ids)
        else:
            alternatives = _iter_alternative_ids(sample, possible_flags)
        for condition, argument in alternatives:
            yield Proposal("long", Evidence.LIKELY, condition, argument)


def detect_long_layout_without_time(sample: TableSample) -> Iterator[Proposal]:
    """Propose one series per file, or a long table whose time column was not recognised."""
    numeric, labels, n_rows = sample.numeric_columns, sample.label_columns, sample.n_rows
    if sample.time_columns or sample.layout or (sample.steps and sample.steps.role == "time"):
        return
    yield Proposal("long", Evidence.POSSIBLE, "a column contains the times", Parameter("time"))
    if len(numeric) > MAX_CHANNELS:
        return
    has_only_file_ids = sample.table.is_multi_file and labels in ([], [FILE_COLUMN])
    if has_only_file_ids and n_rows > len(numeric) * sample.count_unique(FILE_COLUMN):
        build_schema = partial(Schema, sample.table, "long", [FILE_COLUMN], numeric)
        argument = Parameter("id", FILE_COLUMN)
        yield Proposal("long", Evidence.CERTAIN, "each file is a series", argument, build_schema)
    integer_columns = [name for name in numeric if sample.is_integer(name)]
    ids = [name for name in labels if not is_annotation_name(name)]
    ids += [name for name in integer_columns if score_id_name(name)]
    repeating = ids if ids and sample.count_unique(*ids) * 2 <= n_rows else []
    if len(numeric) > 2 and n_rows >= 12:
        # Two integer columns that form a dense key could be an id and a time.
        for pair in combinations(integer_columns[:4], 2):
            counts = [sample.count_unique(name) for name in pair]
            is_dense = min(counts) > 1 and counts[0] * counts[1] <= 2 * n_rows
            if not repeating and is_dense and sample.count_unique(*pair) == n_rows:
                repeating = list(pair)
    is_specified = sample.explicit_channel or (sample.explicit_values and sample.explicit_ids)
    if repeating and not is_specified:
        yield Proposal(
            "long",
            Evidence.LIKELY,
            f"it is a long table, as values of {format_name_list(repeating)} repeat",
            t"{Parameter('id')} and {Parameter('time')} "
            t"(or {Parameter('layout', 'long')}, for rows in time order)",
        )


def find_long_ids(sample: TableSample) -> tuple[list[str], list[str]]:
    """Find the candidate id columns of a long table.

    The sample may contain a single id or a single time, so every plausible column is retained.

    Returns
    -------
    ids : list of str
        Empty if each column is a series.
    possible_flags : list of str
        Rejected candidates that could be either flags or ids.
    """
    table, time, names = sample.table, sample.time_columns, sample.names
    index_levels = [
        name for name in table.index_columns if len(table.index_columns) > 1 and name in names
    ]
    ids = [
        name
        for name in names
        if name not in time and (name in index_levels or _is_series_label(sample, name))
    ]
    candidates = names
    if not sample.explicit_values:
        # Ids that are 1, 2, 3 within each timestamp are classified as row counters.
        counters = [name for name in sample.numeric_columns[:4] if sample.is_counter(name, True)]
        numeric = {*counters, *sample.measurement_columns}
        candidates = [name for name in names if name in numeric]
    ids += _find_integer_ids(
        sample, ids, [name for name in candidates if name not in (*ids, *time)]
    )
    n_values, possible_flags = len({*sample.measurement_columns} - {*ids}), list[str]()
    if time and sample.layout != "long" and not index_levels and sample.is_key(*time):
        ids, possible_flags = _filter_ids_for_unique_times(sample, ids, n_values)
    ids.sort(key=names.index)
    if table.is_multi_file and not (ids and (not time or sample.is_key(*ids, *time))):
        is_overlapping = not time or not sample.is_key(*time)
        is_series_per_file = n_values == 1 and sample.count_unique(FILE_COLUMN) > 1
        if ids or is_overlapping or sample.layout or is_series_per_file:
            return [FILE_COLUMN, *ids], []
    return ids, possible_flags


def _build_schema(sample: TableSample, ids: list[str]) -> Schema:
    time, channel = sample.time_columns, sample.explicit_channel
    if sample.explicit_ids and not channel and time and not sample.is_key(*ids, *time):
        channel = next(filter(score_variable_name, sample.select_columns("text")), None)
    values = [name for name in sample.measurement_columns if name not in ids]
    values = values or [name for name in sample.numeric_columns if name not in (*ids, *time)]
    return Schema(sample.table, "long", ids, values, time, channel)


def _is_series_label(sample: TableSample, name: str) -> bool:
    """Return whether a column may identify series, unlike a row counter or a weekday."""
    time = sample.time_columns
    if not sample.is_label(name):
        return False
    if sample.count_unique(*time) == 1:
        return True
    if is_index_name(name) or is_annotation_name(name):
        return not (sample.has_dependency(time, name) or sample.has_dependency([name], *time))
    if sample.is_continuous(name) and sample.count_unique(name) * 2 > sample.n_rows:
        return not sample.is_key(*time)  # with unique times, it is a series named "ID"
    return not (sample.n_rows > 4 and sample.is_key(name))


def _find_integer_ids(sample: TableSample, labels: list[str], candidates: list[str]) -> list[str]:
    """Return the integer columns that have an id's name, or that complete the rows' key."""
    time = sample.time_columns
    leading = [
        name for name in candidates[:4] if name == candidates[0] or _is_before_time(sample, name)
    ]
    id_named = [name for name in candidates if score_id_name(name)]
    integer_ids: list[str] = []
    for name in dict.fromkeys(id_named + leading):
        if is_index_name(name) or not sample.is_integer(name):
            continue
        if len(integer_ids) + 1 == len(candidates) and not sample.explicit_values:
            break  # one column must remain for the values
        ids = labels + integer_ids
        n_series = sample.count_unique(*ids, name)
        is_repeated = n_series * 1.5 <= sample.n_rows or not sample.is_complete
        if time and not sample.is_key(*ids, *time):
            is_id = is_repeated and not sample.has_dependency([*ids, *time], name)
            is_id = is_id or (name in id_named and sample.has_dependency(ids, name))
        else:
            is_id = name in id_named and is_repeated
            is_id = is_id and (not ids or sample.has_dependency(ids, name))
        is_row_counter = n_series == sample.n_rows > 20 and sample.count_unique(*time) > 1
        if is_id and not is_row_counter:
            integer_ids.append(name)
    ids = labels + integer_ids
    grid_size = sample.count_unique(*ids) * sample.count_unique(*time)
    is_dense = sample.is_key(*ids, *time) and sample.n_rows * 5 >= grid_size
    # A sparse grid of ids and times implies that the columns without an id's name are values.
    return [name for name in integer_ids if is_dense or name in id_named]


def _filter_ids_for_unique_times(
    sample: TableSample, ids: list[str], n_values: int
) -> tuple[list[str], list[str]]:
    """Retain the ids of series with irregular timestamps, and drop a wide table's flags."""
    varying = [name for name in ids if sample.count_unique(name) > 1]
    if n_values > MAX_CHANNELS:
        return [name for name in ids if score_id_name(name) >= (1 if name in varying else 3)], []
    flags = [name for name in (ids if sample.is_complete else varying) if sample.is_flag(name)]
    ids = [
        name
        for name in ids
        if name not in flags and sample.head[name].null_count() * 2 < sample.n_rows
    ]
    varying = [name for name in varying if name in ids]
    if any(map(score_id_name, ids)):
        return ids, []
    if n_values == 1 and not (varying and _is_single_series(sample, varying)):
        return ids, []
    return [] if varying or sample.is_complete else ids, varying


def _is_single_series(sample: TableSample, labels: list[str]) -> bool:
    """Return whether the rows are evenly spaced in time and ``labels`` do not alternate."""
    time = sample.time_columns
    head = select_columns(sample.head.head(500), [*labels, *time]).drop_nulls(time)
    try:
        times = parse_timestamps(head.drop(labels), str, sample.settings.day_first).instants
    except InputError:  # the full read reports the error, or resolves it from later rows
        return False
    deltas = np.abs(np.diff(to_ticks(times)))
    n_label_changes = select_columns(head, labels).hash_rows().rle_id()[-1]
    return bool(np.mean(deltas == np.median(deltas)) > 0.6 and n_label_changes < 0.9 * len(deltas))


def _iter_alternative_ids(
    sample: TableSample, possible_flags: list[str]
) -> Iterator[tuple[str, Parameter]]:
    """Yield the columns that could be ids in a table that otherwise has a series per column."""
    measurements = sample.measurement_columns
    if not 0 < len(measurements) <= MAX_CHANNELS or not sample.is_key(*sample.time_columns):
        return
    for name in possible_flags:
        yield "that is not a flag, but identifies the series", Parameter("id", name)
    first, *others = measurements
    if (
        others
        and not sample.explicit_values
        and list(filter(sample.is_integer, measurements)) == [first]
        and 1 < sample.count_unique(first) <= sample.n_rows / 10
        and not _is_single_series(sample, [first])
    ):
        yield "its few distinct integers identify the series", Parameter("id", first)
    if sample.table.is_multi_file and sample.count_unique(FILE_COLUMN) > 1:
        yield (
            "each file is a series, although they cover different times",
            Parameter("id", FILE_COLUMN),
        )


def _iter_alternative_times(sample: TableSample, ids: list[str]) -> Iterator[tuple[str, Parameter]]:
    """Yield the ids that could be an hour or a week: counters from 0 or 1 that follow the time."""
    for name in ids:
        if (
            sample.types.get(name) != "number"
            or score_id_name(name)
            or name in sample.table.index_columns
        ):
            continue
        others = [other for other in ids if other != name]
        if not others or _is_before_time(sample, name):
            continue
        is_last = all(other == FILE_COLUMN or _is_before_time(sample, other) for other in others)
        if is_last and sample.parse_floats(name).min() in (0, 1):
            argument = Parameter("time", ",".join([*sample.time_columns, name]))
            yield f"{name!r} is part of the time", argument


def _is_before_time(sample: TableSample, name: str) -> bool:
    columns, time = sample.head.columns, sample.time_columns
    return bool(time) and columns.index(name) < columns.index(time[0])
