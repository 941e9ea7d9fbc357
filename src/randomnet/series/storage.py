"""Storage of values: in memory up to ``MEMORY_BYTES``, and in memory-mapped files beyond that."""

import atexit
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from randomnet.errors import InputError, Parameter, convert_read_errors

MEMORY_BYTES = 128 * 2**20
MAX_SERIES_VALUES = 20_000_000
MAX_VALUES = 20_000_000_000

type Array = NDArray[Any]


class Values(Protocol):
    """Numbers of shape (n_series, n_channels, n_steps), with NaN in gaps, in memory or on disk.

    ``np.asarray(values[start:stop])`` reads those series. Slicing is thread-safe.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def check_size(name: str, shape: Sequence[int]) -> None:
    """Raise InputError if a collection would be empty or exceed the limits, before allocating."""
    if not all(shape):
        raise InputError(f"{name} holds no {'values' if shape[0] else 'series'}.")
    if math.prod(shape[1:]) > MAX_SERIES_VALUES or math.prod(shape) > MAX_VALUES:
        raise InputError(
            t"{name}: {shape[0]:,} series of {math.prod(shape[1:]):,} values are too many. The "
            t"limits are {MAX_SERIES_VALUES:,} for a series and {MAX_VALUES:,} in total. Choose a "
            t"longer step with {Parameter('resample')}, or read fewer series."
        )


class ArrayLocation(NamedTuple):
    """The byte offset and the layout of an array in a file."""

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: str
    order: Literal["C", "F"] = "C"

    def open_memmap(self, mode: Literal["r", "r+"] = "r") -> Array:
        with convert_read_errors(self.path, ValueError):
            mapped = np.memmap(self.path, self.dtype, mode, self.offset, self.shape, self.order)
        return np.asarray(mapped)


class TemporaryFile:
    """A file of arrays that is deleted when this object is collected or the process exits."""

    def __init__(self) -> None:
        with _convert_temporary_file_errors():
            descriptor, self.path = tempfile.mkstemp(prefix="randomnet-")
        os.close(descriptor)
        self.size = 0
        weakref.finalize(self, _delete_file, self.path, os.getpid())

    def append_array(self, array: Array) -> ArrayLocation:
        location = ArrayLocation(self.path, self.size, array.shape, array.dtype.str)
        # Mode "r+b" does not recreate a file that has been deleted.
        with _convert_temporary_file_errors(), Path(self.path).open("r+b") as file:
            file.seek(self.size)
            file.write(np.ascontiguousarray(array).data)
        self.size += array.nbytes
        return location


class DiskValues:
    """The concatenation of arrays of series on disk, read by slicing and padded with NaN."""

    ndim = 3

    def __init__(
        self, parts: Sequence[ArrayLocation], temporary_files: Sequence[TemporaryFile] = ()
    ) -> None:
        self.parts = tuple(parts)
        self._temporary_files = temporary_files
        self.shape, self.dtype = _compute_concatenated_layout(parts)

    def __reduce__(self) -> tuple[Any, ...]:
        # Temporary files are deleted with this object, so a pickle must contain their values.
        temporary_paths = {file.path for file in self._temporary_files}
        is_temporary = any(part.path in temporary_paths for part in self.parts)
        return (np.asarray, (self[:],)) if is_temporary else (DiskValues, (self.parts,))

    @property
    def by_path(self) -> DiskValues:
        """A view that pickles only paths, for workers. It is valid while this object exists."""
        return DiskValues(self.parts)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: slice, /) -> Array:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("Values on disk support only contiguous slices: values[start:stop].")
        start, stop, _ = rows.indices(len(self))
        chunk = np.empty((max(stop - start, 0), *self.shape[1:]), self.dtype)
        part_start = 0
        for part in self.parts:
            low, high = max(start, part_start), min(stop, part_start + part.shape[0])
            if low < high:
                source = part.open_memmap()[low - part_start : high - part_start]
                _copy_padded(source, chunk[low - start : high - start])
            part_start += part.shape[0]
        return chunk


def read_series(values: Values, row: int) -> Array:
    """Return one series (n_channels, n_steps), memory-mapped if it is on disk and unpadded."""
    part_start = 0
    for part in values.parts if isinstance(values, DiskValues) else ():
        if part_start <= row < part_start + part.shape[0] and part.shape[2] == values.shape[2]:
            return np.asarray(part.open_memmap()[row - part_start])
        part_start += part.shape[0]
    return np.asarray(np.asarray(values[row : row + 1])[0])


class SpillableArrayList:
    """A list of arrays that spills to a temporary file once they exceed ``MEMORY_BYTES``."""

    def __init__(self) -> None:
        self._items: list[Array | ArrayLocation] = []
        self._byte_count = 0
        self._file: TemporaryFile | None = None

    def append(self, item: Array | ArrayLocation) -> None:
        self._items.append(item)
        self._byte_count += math.prod(item.shape) * np.dtype(item.dtype).itemsize
        if self._byte_count > MEMORY_BYTES:
            first_unspilled = len(self._items) - 1 if self._file else 0
            self._file = self._file or TemporaryFile()
            for index in range(first_unspilled, len(self._items)):
                if isinstance(array := self._items[index], np.ndarray):
                    self._items[index] = self._file.append_array(array)

    def __iter__(self) -> Iterator[Array]:
        for item in self._items:
            yield item.open_memmap() if isinstance(item, ArrayLocation) else item

    def concatenate_series(self, name: str) -> Values:
        """Concatenate the arrays, padding shorter series with NaN. Errors refer to ``name``."""
        shape, dtype = _compute_concatenated_layout(self._items)
        check_size(name, shape)
        if self._file:
            locations = [item for item in self._items if isinstance(item, ArrayLocation)]
            return DiskValues(_merge_adjacent_parts(locations), [self._file])
        output = OutputBuffer(name, shape, dtype, fill_value=0)
        start = 0
        for array in self:
            _copy_padded(array, output.array[start : start + len(array)])
            start += len(array)
        return output.values


class OutputBuffer:
    """An array for random-access writes, backed by a temporary file if it is large.

    Attributes
    ----------
    array : ndarray
        The writable array.
    values : Values
        The same data for reading. It keeps the temporary file alive.
    """

    def __init__(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, fill_value: float = np.nan
    ) -> None:
        check_size(name, shape)
        size = math.prod(shape)
        byte_count = size * np.dtype(dtype).itemsize
        if byte_count <= MEMORY_BYTES:
            self.array: Array = np.full(shape, fill_value, dtype)
            self.values: Values = self.array
            return
        file = TemporaryFile()
        with _convert_temporary_file_errors():
            if shutil.disk_usage(file.path).free < byte_count:
                raise OSError(f"{byte_count / 2**30:,.1f} GiB are needed")
        # Preallocated, because a write to a memory map on a full disk kills the process.
        block = np.full(2**20, fill_value, dtype)
        for start in range(0, size, len(block)):
            file.append_array(block[: size - start])
        location = ArrayLocation(file.path, 0, shape, block.dtype.str)
        self.array = location.open_memmap("r+")
        self.values = DiskValues([location], [file])


def _compute_concatenated_layout(
    parts: Sequence[Array | ArrayLocation],
) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return the shape and dtype of the concatenation. Padding with NaN needs a float dtype."""
    shapes = [part.shape for part in parts] or [(0, 1, 1)]
    lengths = {shape[2] for shape in shapes}
    padding_dtypes = [np.float32] if len(lengths) > 1 or not parts else []
    dtype = np.result_type(*{part.dtype for part in parts}, *padding_dtypes)
    return (sum(shape[0] for shape in shapes), shapes[0][1], max(lengths)), dtype


def _copy_padded(source: Array, target: Array) -> None:
    length = source.shape[2]
    target[:, :, :length] = source
    if length < target.shape[2]:
        target[:, :, length:] = np.nan


def _merge_adjacent_parts(parts: Sequence[ArrayLocation]) -> list[ArrayLocation]:
    """Merge parts that are contiguous in a file, which keeps the pickle small."""
    merged = [parts[0]]
    for part in parts[1:]:
        last = merged[-1]
        end = last.offset + math.prod(last.shape) * np.dtype(last.dtype).itemsize
        if part == last._replace(offset=end, shape=(part.shape[0], *last.shape[1:])):
            merged[-1] = last._replace(shape=(last.shape[0] + part.shape[0], *last.shape[1:]))
        else:
            merged.append(part)
    return merged


def _delete_file(path: str, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A forked worker must not delete its parent's file.
        try:
            Path(path).unlink(missing_ok=True)
        except PermissionError:  # Windows cannot delete a file while it is mapped.
            atexit.register(_delete_file, path, owner_pid)


@contextmanager
def _convert_temporary_file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write a working copy of this large input in {tempfile.gettempdir()}: "
            f"{error.strerror or error}. Set TMPDIR to a directory with more free space."
        ) from error
