"""Read a matrix of series from a MATLAB file of version 4 to 7."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from randomnet.errors import InputError, Parameter, convert_read_errors
from randomnet.io.cells.names import is_time_name
from randomnet.io.formats.arrays import ArrayBlock, validate_shape
from randomnet.io.settings import Settings
from randomnet.io.table import format_name_list
from randomnet.series.storage import Array


def read_matlab(path: Path, settings: Settings) -> ArrayBlock:
    """Read the variable that ``value`` names, or ``X``, or the only matrix.

    An increasing vector such as ``t`` or ``times`` has the times, and ``y`` next to ``X`` the
    classes. Their lengths, or else ``layout``, determine the matrix's orientation.
    """
    with convert_read_errors(path, MatReadError, ValueError, TypeError, IndexError):
        try:
            contents = loadmat(path, spmatrix=False)
        except NotImplementedError:
            raise InputError(
                f"{path} is a MATLAB 7.3 file. Save it with -v7, or rename it to .h5."
            ) from None
    arrays: dict[str, Array] = {
        name: array
        for name, array in contents.items()
        if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and array.size > 1
    }
    time_names = [
        name
        for name, array in arrays.items()
        if is_time_name(name.removesuffix("s"))
        and array.size in array.shape
        and (np.diff(array.ravel().astype(float)) > 0).all()
    ]
    name = _select_variable(path, arrays, time_names, settings)
    values = arrays[name].ravel() if arrays[name].size in arrays[name].shape else arrays[name]
    times = next((arrays[key].ravel() for key in time_names if key != name), None)
    classes = arrays["y"].ravel() if name == "X" and "y" in arrays and values.ndim > 1 else None
    if values.ndim == 2 and _has_series_in_columns(path, values, times, classes, settings):
        values = values.T
    shape = validate_shape(path, values)
    return ArrayBlock(
        path,
        values.reshape(shape),
        classes if classes is not None and len(classes) == shape[0] else None,
        is_single_series=values.ndim == 1,
        times=times.astype(float) if times is not None and len(times) == shape[2] else None,
    )


def _select_variable(
    path: Path, arrays: dict[str, Array], time_names: list[str], settings: Settings
) -> str:
    if settings.value is not None:
        requested = [settings.value] if isinstance(settings.value, str) else settings.value
        names = [name for name in requested if name in arrays]
    else:
        matrices = [name for name, array in arrays.items() if array.size not in array.shape]
        names = (
            ["X"]
            if "X" in arrays
            else matrices or [name for name in arrays if name not in time_names]
        )
    if len(names) != 1:
        raise InputError(
            t"{path} has the numeric arrays {format_name_list(list(arrays)) or '(none)'}. "
            t"Select one with {Parameter('value')}, or save the series as a matrix X."
        )
    return names[0]


def _has_series_in_columns(
    path: Path, values: Array, times: Array | None, classes: Array | None, settings: Settings
) -> bool:
    n_rows, n_columns = values.shape
    if settings.layout:
        return settings.layout == "columns"
    if times is not None and len(times) in values.shape and n_rows != n_columns:
        return bool(len(times) == n_rows)
    if classes is not None and len(classes) in values.shape:
        return bool(len(classes) != n_rows)
    if n_rows >= n_columns:  # MATLAB's convention is a signal in each column.
        raise InputError(
            t"{path} has a {n_rows:,} by {n_columns:,} matrix. Pass {Parameter('layout', 'rows')} "
            t"if each row is a series, or {Parameter('layout', 'columns')} if each column is."
        )
    return False
