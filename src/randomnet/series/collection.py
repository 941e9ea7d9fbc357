"""The collection of series, and its schema: the axes that a model stores and matches data to."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet.errors import InputError
from randomnet.series.matching import StepMatch, match_steps
from randomnet.series.periods import detect_calendar
from randomnet.series.resampling import Subsequences, build_subsequence_ids, resample_values
from randomnet.series.storage import Values
from randomnet.series.subset import (
    find_dates_between,
    find_steps_between,
    is_date_like,
    resolve_channels,
    take_values,
)
from randomnet.series.time_axis import TimeAxis
from randomnet.series.windows import create_windows

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class SeriesCollection:
    """Series on one time axis, as :func:`randomnet.read` returns them.

    Attributes
    ----------
    values : array of shape (n_series, n_channels, n_steps)
        NaN marks gaps and padding. A large input stays on disk and is read by slicing.
    id_table : polars.DataFrame or None
        The id columns as strings, with a row for each series. None if the input has no ids.
    channels : tuple of str
        The channel names. Empty if the input has none.
    times : array of shape (n_steps,) or None
        The time of each step, as ``datetime64`` or numbers. None if the steps have only indices.
    classes : array of shape (n_series,) or None
        The classes of a labelled archive file. Only evaluation reads them.
    reading : tuple of (str, str)
        How the input was read, as pairs of a heading and its text.
    binning : dict
        Those of the parameters ``resample``, ``split``, ``aggregate``, ``align``, ``absent`` and
        ``cumulative`` that took effect. A model stores them, to read new data in the same way.
    attributes : polars.DataFrame or None
        The columns that are constant within a series, such as its region; a row for each series.
    counter_channels : tuple of int
        The channels whose readings ``cumulative`` replaced by their increments.
    axis : TimeAxis
        The times with their step and zone. ``axis.local`` has the local wall-clock times.
    """

    values: Values
    id_table: pl.DataFrame | None = None
    channels: tuple[str, ...] = ()
    times: NDArray[Any] | None = None
    classes: NDArray[Any] | None = None
    reading: tuple[tuple[str, str], ...] = ()
    binning: dict[str, Any] = field(default_factory=dict)
    attributes: pl.DataFrame | None = None
    _axis: TimeAxis | None = None  # The axis that ``times`` came from.
    counter_channels: tuple[int, ...] = ()

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, key: Any) -> SeriesCollection:
        """Select series by a slice, a list of indices or a Boolean mask."""
        try:
            rows = np.arange(len(self))[key]
        except IndexError as error:
            raise InputError(
                f"Select among these {len(self):,} series by a slice, a list of indices or a mask "
                f"({error}). For ids, use select(ids=...)."
            ) from None
        if rows.ndim != 1:
            raise InputError(f"Select series by a slice or a list, such as [0]; got {key!r}.")
        columns = {name: getattr(self, name) for name in ("id_table", "classes", "attributes")}
        selected = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, values=take_values(self.values, rows, 0), **selected)

    def select(
        self, *, ids: Any = None, channels: Any = None, start: Any = None, end: Any = None
    ) -> SeriesCollection:
        """Select series, channels and a time range. Values on disk stay there.

        Parameters
        ----------
        ids : id or list of ids, optional
            The series, in the order of the result. An id of several columns is a tuple or "a / b".
        channels : name, index or a list of them, optional
        start, end : str, date or number, optional
            Inclusive bounds in local time: ``end="2024-05"`` includes 31 May. Without dates they
            are in the unit of the times, or step indices. After a split, dates select the periods
            that start between them.

        Returns
        -------
        SeriesCollection

        Raises
        ------
        InputError
            If an id or a channel is unknown, or the range is empty.
        """
        data = self
        if ids is not None:
            from randomnet.series.lookup import find_series_indices

            width = 1 if self.id_table is None else self.id_table.width
            is_scalar = isinstance(ids, str) or not np.iterable(ids)
            is_one_key = isinstance(ids, tuple) and len(ids) == width and np.ndim(ids[0]) == 0
            data = data[find_series_indices(self, [ids] if is_scalar or is_one_key else list(ids))]
        if channels is not None:
            indices = resolve_channels(self.channels, self.shape[1], channels)
            counters = [new for new, old in enumerate(indices) if old in self.counter_channels]
            data = replace(
                data,
                values=take_values(data.values, np.array(indices), 1),
                channels=tuple(self.channels[index] for index in indices if self.channels),
                counter_channels=tuple(counters),
            )
        if start is None and end is None:
            return data
        has_dates = not self.axis.is_dated and (is_date_like(start) or is_date_like(end))
        if has_dates and (calendar := detect_calendar(data.id_table)):
            return data[find_dates_between(calendar.dates, start, end)]
        steps = find_steps_between(self.axis, start, end)
        step_names = tuple(self.axis.step_names[step] for step in steps if self.axis.step_names)
        axis = replace(self.axis.take_steps(steps), step_names=step_names)
        # The summary's range is that of the whole input.
        reading = tuple(entry for entry in data.reading if entry[0] != "Range")
        return replace(data, reading=reading).with_axis(axis, take_values(data.values, steps, 2))

    @property
    def shape(self) -> tuple[int, ...]:
        """(n_series, n_channels, n_steps). With it, scikit-learn can split a collection."""
        return self.values.shape

    def __repr__(self) -> str:
        n_series, n_channels, n_steps = self.values.shape
        return f"SeriesCollection(series={n_series}, channels={n_channels}, steps={n_steps})"

    @cached_property
    def axis(self) -> TimeAxis:
        """The time steps, with their times and zone."""
        n_steps = self.values.shape[2]
        if self._axis and self._axis.times is self.times and self._axis.n_steps == n_steps:
            return self._axis
        return TimeAxis(n_steps, self.times)

    @cached_property
    def ids(self) -> list[Any]:
        """Each series' id: a string, a tuple of strings for several id columns, or its index."""
        if self.id_table is None:
            return list(range(len(self)))
        if self.id_table.width == 1:
            return self.id_table.to_series().to_list()
        return self.id_table.rows()

    def with_axis(self, axis: TimeAxis, values: Values | None = None) -> SeriesCollection:
        """Return a copy with the time axis ``axis``, and with ``values`` if they are specified."""
        values = self.values if values is None else values
        return replace(self, values=values, times=axis.times, _axis=axis)

    def resample(self, step: str | int, aggregate: str | None = None) -> SeriesCollection:
        """Aggregate the values in time bins.

        Parameters
        ----------
        step : str or int
            The bin width, such as "1h". Without dates it is a number: in the unit of the times, or
            of steps if there are no times.
        aggregate : {"mean", "sum", "count", "min", "max", "first", "last"}, optional
            The default is the mean.

        Returns
        -------
        SeriesCollection
            With values of shape (n_series, n_channels, n_bins).
        """
        return self.regrid(resample=step, aggregate=aggregate)

    def split(self, period: str | int) -> SeriesCollection:
        """Split each series into one series for each period in which it has a value.

        Parameters
        ----------
        period : str or int
            Such as "1d". Without dates it is a number, as in :meth:`resample`.

        Returns
        -------
        SeriesCollection
            The start of each period is appended to the id.
        """
        return self.regrid(split=period)

    def windows(self, length: str | int, stride: str | int | None = None) -> SeriesCollection:
        """Return sliding windows, which take no memory until they are read.

        Parameters
        ----------
        length : str or int
            A period such as "2h", or a number of steps.
        stride : str or int, optional
            The interval between window starts, in the same form. The default is ``length``.

        Returns
        -------
        SeriesCollection
            With a series for each window, whose start is appended to the id.
        """
        windows, subsequences = create_windows(self.values, self.axis, length, stride)
        data = replace(self._expand_metadata(subsequences, None), binning={})
        return data.with_axis(TimeAxis(windows.length), windows)

    def regrid(self, **options: Any) -> SeriesCollection:
        """Apply any of the parameters ``resample``, ``split`` and ``aggregate`` in one pass."""
        axis, values, subsequences = resample_values(self.values, self.axis, **options)
        data = self
        if subsequences is not None:
            data = self._expand_metadata(subsequences, str(options["split"]))
        specified = {name: value for name, value in options.items() if value is not None}
        return replace(data, binning=self.binning | specified).with_axis(axis, values)

    def _expand_metadata(self, subsequences: Subsequences, period: str | None) -> SeriesCollection:
        """Return a copy with a row of ids, classes and attributes for each subsequence."""
        ids, rows = self.id_table, subsequences.series_indices
        if ids is None:
            import polars as pl

            ids = pl.DataFrame({"series": np.arange(len(self))}).cast(pl.String)
        return replace(
            self,
            id_table=build_subsequence_ids(ids, *subsequences, period),
            classes=None if self.classes is None else self.classes[rows],
            attributes=None if self.attributes is None else self.attributes[rows],
        )


class Reindexer(NamedTuple):
    """Reorders a chunk's channels, and moves its steps onto a model's ``n_steps`` time steps."""

    channels: list[int] | None = None
    steps: StepMatch | None = None
    n_steps: int = 0

    def transform(self, chunk: NDArray[Any]) -> NDArray[Any]:
        """Reindex a chunk of shape (n_series, n_channels, n_steps). Unmatched steps are NaN."""
        if self.channels is not None:
            chunk = chunk[:, self.channels]
        if self.steps is None:
            return chunk
        reindexed = np.full((*chunk.shape[:2], self.n_steps), np.nan)
        reindexed[:, :, self.steps.training_steps] = chunk[:, :, self.steps.data_steps]
        return reindexed


@dataclass(frozen=True)
class Axes:
    """The schema of the training collection: its channels, time axis and binning parameters."""

    channels: tuple[str, ...]  # In the training data's order. Encoders get them sorted by name.
    n_channels: int
    axis: TimeAxis
    binning: dict[str, Any]
    repeats: tuple[int, ...] = ()  # With channel weights: how often encoders get each channel.

    @classmethod
    def from_collection(cls, data: SeriesCollection) -> Axes:
        return cls(data.channels, data.values.shape[1], data.axis, data.binning)

    @property
    def reading_options(self) -> dict[str, Any]:
        """The options of ``read`` that bin new data as the training data was binned."""
        # ``binning`` has "absent" wherever the empty steps of a sum became zeros.
        defaults = {"absent": "gap"} if self.binning.get("aggregate") == "sum" else {}
        return defaults | self.binning

    def match_collection(
        self,
        data: SeriesCollection,
        allow_any_length: bool = False,
        allow_shorter: bool = False,
        model_name: str = "the model",
    ) -> Reindexer:
        """Match the channels and time steps of ``data`` to these axes.

        Parameters
        ----------
        data : SeriesCollection
        allow_any_length : bool
            Match only the channels, for a model that takes series of any length.
        allow_shorter : bool
            Pad shorter series with NaN, for a model that was fitted on unequal lengths.
        model_name : str
            The estimator's name in an error message.

        Returns
        -------
        Reindexer

        Raises
        ------
        InputError
            If the channels differ, or the steps match neither by time nor by index.
        """
        channel_order = self._match_channels(data)
        n_steps, expected_steps = data.values.shape[2], self.axis.n_steps
        if allow_any_length:
            return Reindexer(channel_order)
        has_times = self.axis.times is not None and data.times is not None
        if has_times and (match := match_steps(self.axis, data.axis)):
            return Reindexer(channel_order, match, expected_steps)
        if n_steps == expected_steps:
            return Reindexer(channel_order)
        if n_steps < expected_steps and allow_shorter and not has_times:
            return Reindexer(channel_order, StepMatch(slice(None), slice(n_steps)), expected_steps)
        remedy = "Truncate, split or pad them with NaN"
        if arguments := "".join(f", {name}={value!r}" for name, value in self.binning.items()):
            remedy = f"Read them as the training data was: read(...{arguments})"
        # scikit-learn's estimator checks match the text in parentheses.
        raise InputError(
            f"The model takes series of {expected_steps} steps, and these have {n_steps} (X has "
            f"{n_steps} features, but {model_name} is expecting {expected_steps} features as "
            f"input). {remedy}, or fit a new model."
        )

    def _match_channels(self, data: SeriesCollection) -> list[int] | None:
        """Return the data's channels, sorted by name and repeated by weight, or None for all."""
        expected_keys = sorted(name.casefold() for name in self.channels)
        actual_keys = sorted(name.casefold() for name in data.channels)
        is_named = bool(expected_keys and actual_keys) and self.n_channels > 1
        n_channels = data.values.shape[1]
        if n_channels != self.n_channels or (is_named and expected_keys != actual_keys):
            expected, actual = (
                f"the channels {', '.join(names)}" if names else f"{count} channel(s)"
                for names, count in ((self.channels, self.n_channels), (data.channels, n_channels))
            )
            raise InputError(
                f"The model expects {expected}, but the data has {actual}. Pass the same "
                "channels, or fit a new model."
            )
        if self.n_channels == 1 or not (self.channels or self.repeats):
            return None
        training_order, order = (
            sorted(range(n_channels), key=lambda index: (names[index].casefold(), names[index]))
            if names
            else list(range(n_channels))
            for names in (self.channels, data.channels if is_named else self.channels)
        )
        if not self.repeats:
            return order
        return list(np.repeat(order, np.take(self.repeats, training_order)).tolist())
