"""Convert tables of any layout to coordinate format: a key, a timestamp and the values there."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from randomnet.compute.parallel import prefetch_items
from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import is_quantity_name
from randomnet.io.cells.timestamps import parse_timestamps
from randomnet.io.reshape.factorize import Factorizer, find_constant_columns
from randomnet.io.reshape.scan import TableScanner
from randomnet.io.schema.identifiers import format_ids
from randomnet.io.schema.proposal import Schema
from randomnet.io.settings import Settings
from randomnet.io.table import SERIES_COLUMN, format_name_list, select_columns
from randomnet.series.calendar import to_ticks
from randomnet.series.grid import Timestamps
from randomnet.series.storage import Array, SpillableArrayList

_MAX_BITMAP_SIZE = 400_000_000
_SAMPLE_SERIES = 200
_SAMPLE_OBSERVATIONS = 2_000_000


class Observations:
    """All observations of some tables, in chunks that spill to disk.

    Attributes
    ----------
    keys : polars.DataFrame of shape (n_keys, n_key_columns)
        Each key's text: the candidate id columns, then any column that names the variable.
    attributes : list of polars.Series of length n_keys
        The other columns that are constant within each key.
    timestamps : Stamps of length n_timestamps
        The time of each timestamp code, or its position if the table has no times.
    instants : ndarray of shape (n_instants,)
        The sorted distinct times.
    instant_codes : ndarray of shape (n_timestamps,)
        The index of each timestamp in ``instants``.
    count : int
        The number of observations.
    unidentified_location : str or None
        The file and line of the first row of a long table whose id cells are all empty.
    """

    def __init__(self, scanners: Sequence[TableScanner], settings: Settings) -> None:
        self._day_first, self._chunks = settings.day_first, SpillableArrayList()
        self._n_keys = self._n_timestamps = self.count = 0
        self.dtype = np.dtype(np.float32)
        self.unidentified_location: str | None = None
        first_schema = scanners[0].schema
        key_names, key_tables, table_timestamps = first_schema.keys or [SERIES_COLUMN], [], []
        for scanner in scanners:
            _check_compatible_schemas(first_schema, scanner.schema)
            keys, timestamps = self._load_table(scanner)
            key_tables.append(keys.rename(dict(zip(scanner.schema.keys, key_names, strict=False))))
            table_timestamps.append(timestamps)
            self._n_keys += keys.height
            self._n_timestamps += len(timestamps.instants)
        shared_names = [
            name for name in key_tables[0].columns if all(name in table for table in key_tables)
        ]
        cells = pl.concat(select_columns(table, shared_names) for table in key_tables)
        self.keys = select_columns(cells, key_names)
        self.attributes = [column for column in cells if column.name not in key_names]
        table_names = [scanner.name for scanner in scanners]
        self.timestamps = _concatenate_timestamps(table_timestamps, table_names)
        self.instants, self.instant_codes = np.unique(self.timestamps.instants, return_inverse=True)
        self.n_instants = len(self.instants)

    def __iter__(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield chunks of key codes, timestamp codes, and values of shape (n_channels, n_rows)."""
        arrays = iter(self._chunks)
        return zip(arrays, arrays, arrays, strict=True)

    def iter_cell_indices(self, row_of_key: Array) -> Iterator[Array]:
        """Yield each chunk's flat indices in a grid of shape (n_rows, n_instants)."""
        starts = row_of_key.astype(np.int64) * self.n_instants
        return (starts.take(keys) + self.instant_codes.take(times) for keys, times, _ in self)

    def count_cells(self, row_of_key: Array) -> int:
        """Count the cells of that grid that have an observation."""
        size = (int(row_of_key.max()) + 1) * self.n_instants
        if size > max(min(_MAX_BITMAP_SIZE, 64 * self.count), 8 * self.count):
            indices = np.concatenate(list(self.iter_cell_indices(row_of_key)))
            indices.sort()
            return int(np.count_nonzero(indices[1:] != indices[:-1])) + 1
        is_occupied = np.zeros(size, bool)
        for indices in prefetch_items(self.iter_cell_indices(row_of_key)):
            is_occupied[indices] = True
        return int(np.count_nonzero(is_occupied))

    def sample_intervals(self, series_of_key: Array) -> list[Array]:
        """Return the positive intervals between the sorted timestamps of some series, in ticks."""
        n_series = int(series_of_key.max()) + 1
        stride = max(
            n_series // _SAMPLE_SERIES, min(self.count // _SAMPLE_OBSERVATIONS, n_series), 1
        )
        is_sampled = series_of_key % stride == 0
        chunks = [(keys[is_sampled[keys]], codes[is_sampled[keys]]) for keys, codes, _ in self]
        series = series_of_key[np.concatenate([keys for keys, _ in chunks])]
        times = to_ticks(self.timestamps.instants)[np.concatenate([codes for _, codes in chunks])]
        order = np.argsort(series, kind="stable")
        times_by_series = np.split(times[order], np.flatnonzero(np.diff(series[order])) + 1)
        differences = (np.diff(np.sort(series_times)) for series_times in times_by_series)
        return [difference[difference > 0] for difference in differences]

    def count_by_key(self) -> Array:
        """Return the number of observations of each key."""
        counts = np.zeros(self.keys.height, np.int64)
        for keys, _, _ in self:
            counts += np.bincount(keys, minlength=len(counts))
        return counts

    def filter_rows(
        self, get_mask: Callable[[Array, Array], Array], new_code_of_key: Array | None = None
    ) -> None:
        """Keep the observations that ``get_mask`` selects, given each chunk's keys and times."""
        chunks, self.count = SpillableArrayList(), 0
        for keys, times, values in self:
            if (mask := get_mask(keys, times)).any():
                codes = keys[mask] if new_code_of_key is None else new_code_of_key[keys[mask]]
                for array in (codes.astype(keys.dtype), times[mask], values[:, mask]):
                    chunks.append(array)
                self.count += len(codes)
        self._chunks = chunks

    def filter_keys(self, is_kept: Array) -> None:
        """Keep the keys in the mask ``is_kept``, with their attributes and observations."""
        self.filter_rows(lambda keys, _: is_kept[keys], np.cumsum(is_kept) - 1)
        self.keys = self.keys.filter(is_kept)
        self.attributes = [column.filter(is_kept) for column in self.attributes]

    def _append_chunk(self, keys: Array, times: Array, values: Array) -> None:
        if len(keys):
            for codes, offset in ((keys, self._n_keys), (times, self._n_timestamps)):
                dtype = np.uint16 if int(codes.max()) + offset < 2**16 else np.int32
                self._chunks.append((codes + offset if offset else codes).astype(dtype, copy=False))
            self._chunks.append(values)
            self.count += len(keys)
            self.dtype = np.result_type(self.dtype, values.dtype)

    def _load_table(self, scanner: TableScanner) -> tuple[pl.DataFrame, Timestamps]:
        """Store a table's observations. Return its keys with their attributes, and timestamps."""
        schema, steps, key_columns = scanner.schema, scanner.schema.steps, scanner.key_columns
        key_factorizer, time_factorizer = Factorizer(key_columns), Factorizer(schema.time)
        # Of a long table's several numeric columns, some may turn out to be attributes too.
        attribute_names = schema.attribute_columns + schema.values * (
            len(schema.channels) > 1 and not steps
        )
        initial_count, n_rows, row_keys, constants = self.count, 0, [], pl.DataFrame()
        series_lengths, is_time_used = np.zeros(1, np.int64), np.zeros(0, bool)
        first_series_length = 0
        for batch, values in prefetch_items(iter(scanner)) if schema.layout == "long" else scanner:
            frame, height = batch.frame, batch.frame.height
            if steps and not schema.time:  # Each row is a key.
                keys = np.arange(n_rows, n_rows := n_rows + height, dtype=np.int32)
                positions = [] if key_columns else [pl.Series(SERIES_COLUMN, keys + self._n_keys)]
                columns = select_columns(frame, key_columns + attribute_names)
                row_keys.append(pl.DataFrame([*positions, *columns]))
            else:
                keys = key_factorizer.encode_batch(batch) if key_columns else np.zeros(height, "i4")
                candidates = select_columns(frame, attribute_names)
                constants = find_constant_columns(candidates, keys, constants)
                attribute_names = constants.columns
            times = time_factorizer.encode_batch(batch) if schema.time else np.zeros(height, "i4")
            if not (schema.time or steps):  # Each key's rows are in time order.
                n_new_keys = max(key_factorizer.distinct.height - len(series_lengths), 0)
                series_lengths = np.pad(series_lengths, (0, n_new_keys))
                ranks = pl.DataFrame({"key": keys}).select(pl.int_range(pl.len()).over("key"))
                times = series_lengths[keys] + ranks.to_series().to_numpy()
                series_lengths += np.bincount(keys, minlength=len(series_lengths))
            first_series_length = first_series_length or int(np.count_nonzero(keys == 0))
            keys, times, values = _unpivot_batch(schema, keys, times, values)
            if steps and schema.time:  # An empty cell may be the 30th of February.
                has_value = ~np.isnan(values).all(axis=0)
                keys, times, values = keys[has_value], times[has_value], values[:, has_value]
                n_times = time_factorizer.distinct.height * steps.length
                is_time_used = np.pad(is_time_used, (0, n_times - len(is_time_used)))
                is_time_used[times] = True
            self._append_chunk(keys, times, values)
        if self.count == initial_count:
            raise InputError(f"{scanner.name} contains no values.")

        key_table = _build_key_table(scanner, key_factorizer, row_keys, constants)
        if schema.layout == "long" and key_columns:
            lacks_id = mask_blank_rows(select_columns(key_table, schema.ids or key_columns))
            if lacks_id.any() and not self.unidentified_location:
                self.unidentified_location = key_factorizer.format_location(int(lacks_id.argmax()))
        if steps and schema.time:
            return key_table, scanner.parse_cell_timestamps(steps, time_factorizer, is_time_used)
        if steps:
            return key_table, scanner.parse_header_timestamps(steps)
        if schema.time:
            is_ordered = first_series_length >= time_factorizer.distinct.height
            return key_table, parse_timestamps(
                time_factorizer.distinct,
                time_factorizer.format_location,
                self._day_first,
                is_ordered,
            )
        return key_table, Timestamps(np.arange(series_lengths.max(), dtype=float))


def mask_blank_rows(keys: pl.DataFrame) -> Array:
    """Mask the rows of formatted keys whose cells are all empty."""
    return np.asarray(np.all([(column == "").to_numpy() for column in keys], axis=0))


def _unpivot_batch(
    schema: Schema, keys: Array, times: Array, values: Array
) -> tuple[Array, Array, Array]:
    """Turn a wide batch into one observation for each cell. A long batch is unchanged."""
    height = len(keys)
    if schema.header_keys is not None:  # A series in each column.
        keys = np.repeat(np.arange(len(values), dtype=np.int32), height)
        return keys, np.tile(times, len(values)), values.reshape(1, -1)
    if schema.steps:  # A step in each column.
        n_steps = schema.steps.length
        keys = np.repeat(keys, n_steps)
        times = (times[:, None] * n_steps + np.arange(n_steps, dtype=np.int32)).ravel()
        values = values.reshape(-1, n_steps, height).swapaxes(1, 2).reshape(-1, len(keys))
    return keys, times, values


def _build_key_table(
    scanner: TableScanner,
    key_factorizer: Factorizer,
    row_keys: list[pl.DataFrame],
    constants: pl.DataFrame,
) -> pl.DataFrame:
    """Return each key and its attributes as text."""
    schema, key_columns = scanner.schema, scanner.key_columns
    ids = (
        key_factorizer.distinct if key_columns else pl.DataFrame({SERIES_COLUMN: schema.values[:1]})
    )
    cells = pl.concat(row_keys) if row_keys else ids.hstack(constants.get_columns())
    return format_ids(cells if schema.header_keys is None else schema.header_keys)


def _check_compatible_schemas(first: Schema, other: Schema) -> None:
    def get_signature(schema: Schema) -> tuple[object, ...]:
        keys = [name.casefold() for name in schema.keys]
        channels = [name.casefold() for name in schema.channels if len(schema.channels) > 1]
        # Open and Close are channels of their file, and not series beside those of another.
        n_measures = sum(is_quantity_name(name) and " " not in name for name in schema.values[:9])
        is_series_per_file = schema.layout == "columns" and not schema.channel and n_measures > 1
        return schema.layout, keys, channels, is_series_per_file and id(schema)

    if get_signature(first) != get_signature(other):
        raise InputError(
            t"{first.table.name} has the columns {format_name_list(first.table.head.columns)}, "
            t"but {other.table.name} has {format_name_list(other.table.head.columns)}. Read them "
            t"separately, or name the columns that they share with {Parameter('id')}, "
            t"{Parameter('time')} and {Parameter('value')}."
        )


def _concatenate_timestamps(parts: list[Timestamps], table_names: list[str]) -> Timestamps:
    kinds = [(part.instants.dtype.kind, part.local is None) for part in parts]
    for name, kind in zip(table_names, kinds, strict=True):
        if kind != kinds[0]:
            raise InputError(
                f"{table_names[0]} and {name} have times of different types (dates and numbers, "
                "or with and without a time zone). Use the same format in both."
            )
    local = [part.local for part in parts if part.local is not None]
    instants = np.concatenate([part.instants for part in parts])
    zone = parts[0].zone if len({part.zone for part in parts}) == 1 else None
    return Timestamps(instants, np.concatenate(local) if local else None, zone, parts[0].unit)
