"""Read NumPy files, and stack files whose series are identified by position."""

import tokenize
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from randomnet.errors import InputError, convert_read_errors
from randomnet.io.files import get_stem
from randomnet.io.table import format_name_list
from randomnet.series.collection import SeriesCollection
from randomnet.series.storage import Array, ArrayLocation, SpillableArrayList, check_size

_MAX_NPZ_BYTES = 8 * 2**30


class ArrayBlock(NamedTuple):
    """The series of one file, with values of shape (n_series, n_channels, n_steps)."""

    path: Path
    values: Array | ArrayLocation
    classes: Array | None = None
    is_single_series: bool = False
    times: Array | None = None


def stack_blocks(blocks: Iterable[ArrayBlock], name: str, layout: str) -> SeriesCollection:
    """Concatenate blocks. If each file is one 1-D series, the file stems become the ids."""
    arrays = SpillableArrayList()
    classes, stems, times = [], [], []
    n_channels = None
    for block in blocks:
        n_channels = n_channels or block.values.shape[1]
        if block.values.shape[1] != n_channels:
            raise InputError(
                f"{block.path} has {block.values.shape[1]} channels, but the preceding files have "
                f"{n_channels}. Read them separately."
            )
        arrays.append(block.values)
        classes.append(block.classes)
        times.append(block.times)
        stems.append(get_stem(block.path) if block.is_single_series else None)
    present_classes = [labels for labels in classes if labels is not None]
    return SeriesCollection(
        arrays.concatenate_series(name),
        id_table=pl.DataFrame({"file": stems}) if all(stems) else None,
        times=times[0]
        if all(np.array_equal(np.asarray(other), np.asarray(times[0])) for other in times)
        else None,
        classes=np.concatenate(present_classes) if len(present_classes) == len(classes) else None,
        reading=(("Input", name), ("Layout", layout)),
    )


def read_array(path: Path) -> ArrayBlock:
    """Read a ``.npz`` file, or locate the array's data in a ``.npy`` file. Nothing is unpickled."""
    with convert_read_errors(
        path, ValueError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile
    ):
        try:
            return _read_npz(path) if path.suffix.lower() == ".npz" else _locate_npy(path)
        except ValueError as error:
            if "object" not in str(error).lower() or isinstance(error, InputError):
                raise
            raise InputError(
                f"{path} contains Python objects, which are unsafe to load. Save an array of "
                "numbers, with NaN after the end of shorter series."
            ) from error


def _locate_npy(path: Path) -> ArrayBlock:
    mapped = np.lib.format.open_memmap(path, mode="r")
    order: Literal["C", "F"] = "C" if mapped.flags.c_contiguous else "F"
    shape = validate_shape(path, mapped)
    stored = ArrayLocation(str(path.resolve()), mapped.offset, shape, mapped.dtype.str, order)
    return ArrayBlock(path, stored, is_single_series=mapped.ndim == 1)


def _read_npz(path: Path) -> ArrayBlock:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if "X" not in members and len(members) != 1:
            raise InputError(
                f"{path} contains the arrays {format_name_list(list(members)) or '(none)'}. "
                "Save the series alone, or under the name X."
            )

        def load_member(key: str) -> Array:
            if members[key].file_size > _MAX_NPZ_BYTES:
                raise InputError(
                    f"{path}: {key} is over {_MAX_NPZ_BYTES >> 30} GiB, the limit for .npz files. "
                    "Save it as .npy, which is read in chunks."
                )
            with archive.open(members[key]) as file:
                return np.asarray(np.load(file, allow_pickle=False))

        array = load_member("X" if "X" in members else next(iter(members)))
        classes = load_member("y").ravel() if {"X", "y"} <= members.keys() else None
    values = array.reshape(validate_shape(path, array))
    if classes is not None and len(classes) != len(values):
        raise InputError(
            f"{path}: X has {len(values):,} series but y has {len(classes):,} classes."
        )
    return ArrayBlock(path, values, classes, is_single_series=array.ndim == 1)


def validate_shape(path: Path, array: Array) -> tuple[int, ...]:
    """Return the shape (n_series, n_channels, n_steps) of a numeric array of 1 to 3 dimensions."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path} contains {array.dtype} values. Save an array of real numbers.")
    if not 1 <= array.ndim <= 3:
        raise InputError(
            f"{path} has shape {array.shape}. Save (series, time) or (series, channels, time)."
        )
    shape = {1: (1, 1, array.size), 2: (len(array), 1, array.shape[-1]), 3: array.shape}[array.ndim]
    check_size(str(path), shape)
    return shape
