"""Conversion of the input of ``Regimes`` to recordings: collections of one series each."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from randomnet.errors import InputError, Parameter
from randomnet.io.inputs import to_numeric_array
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_ids
from randomnet.series.storage import read_series

MAX_CHANNELS = 256
MAX_VALUES = 500_000_000


class Recordings(NamedTuple):
    """Validated recordings, each a collection of shape (1, n_channels, n_steps)."""

    collections: list[SeriesCollection]
    ids: list[str]
    is_single: bool  # Whether the input was one recording, and not a list of them.


def read_recording(source: Any, **options: Any) -> SeriesCollection:
    """Call ``read``, but take the columns of a tall table without times as channels."""
    from randomnet.io.reading import read

    data = read(source, **options)
    has_row_layout = dict(data.reading).get("Layout", "").endswith("each row")
    if has_row_layout and "layout" not in options and len(data) > data.values.shape[2]:
        return read(source, **options, layout="columns")
    return data


def to_recordings(data: Any) -> Recordings:
    """Convert and validate the input of ``Regimes``.

    Parameters
    ----------
    data : array, data frame, SeriesCollection, or a list or dict of those
        An array has shape (n_steps,), (n_channels, n_steps) or (n_recordings, n_channels, n_steps).

    Returns
    -------
    Recordings
    """
    if isinstance(data, Recordings):
        return data
    if hasattr(data, "toarray"):
        raise InputError("Sparse input is not supported. Pass data.toarray().")
    if isinstance(data, list | tuple) and len(data) and not np.isscalar(data[0]):
        data = dict(enumerate(data))
    if isinstance(data, Mapping):
        collections, ids = [], []
        for name, item in data.items():
            item_collections, item_ids = _split_recordings(item)
            collections += item_collections
            is_single = len(item_collections) == 1
            ids += [str(name)] if is_single else [f"{name} / {item_id}" for item_id in item_ids]
    else:
        collections, ids = _split_recordings(data)
    if not collections:
        raise InputError("There are no recordings.")
    _check_value_count(sum(math.prod(collection.values.shape) for collection in collections))
    if (n_channels := collections[0].values.shape[1]) > MAX_CHANNELS:
        raise InputError(
            f"A recording may have at most {MAX_CHANNELS} channels; got {n_channels:,}. Select a "
            "subset, or cluster them as series."
        )
    return Recordings(collections, ids, len(collections) == 1 and not isinstance(data, Mapping))


def _split_recordings(data: Any) -> tuple[list[SeriesCollection], list[str]]:
    """Return the recordings in one array, frame or collection, and their ids."""
    if isinstance(data, str | os.PathLike):
        raise InputError("Got a file name instead of a recording. Pass randomnet.read(path).")
    if hasattr(data, "to_frame") and hasattr(getattr(data, "index", None), "tz"):
        data = data.to_frame()
    if hasattr(data, "columns"):
        data = read_recording(data)
    if not isinstance(data, SeriesCollection):
        data = SeriesCollection(_to_3d_array(data))
    n_series, n_channels, _ = data.values.shape
    _check_value_count(math.prod(data.values.shape))
    template = replace(data, id_table=None, classes=None, attributes=None)
    ids_are_columns = dict(data.reading).get("Id") == "the column names"
    if n_channels == 1 and (ids_are_columns or data.id_table is None):
        values = np.asarray(data.values[:])[:, 0]
        values = values.T if data.times is None and n_series > values.shape[1] else values
        channels = tuple(data.ids) if ids_are_columns else data.channels if n_series == 1 else ()
        return [replace(template, values=values[None], channels=channels)], ["0"]
    rows = range(n_series)
    collections = [replace(template, values=read_series(data.values, row)[None]) for row in rows]
    return collections, format_ids(data, rows)


def _to_3d_array(data: Any) -> Any:
    is_masked = isinstance(data, np.ma.MaskedArray)
    values = np.ma.filled(data.astype(float), np.nan) if is_masked else to_numeric_array(data)
    if not values.size:  # scikit-learn's estimator checks match this text.
        raise InputError(
            f"The recording has no values: 0 feature(s) (shape={values.shape}) while a minimum of "
            "1 is required."
        )
    if not 1 <= values.ndim <= 3:
        raise InputError(
            "Expected a recording of shape (time,) or (channels, time), or a list of them; got "
            f"shape {values.shape}."
        )
    return values if values.ndim == 3 else np.atleast_2d(values)[:, None]


def _check_value_count(n_values: int) -> None:
    if n_values > MAX_VALUES:
        raise InputError(
            t"The recordings contain {n_values:,} values, and the limit is {MAX_VALUES:,}. "
            t"Downsample them with {Parameter('resample')}."
        )
