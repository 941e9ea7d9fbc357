"""The calendar periods into which series were split, recovered from their ids."""

from typing import TYPE_CHECKING, NamedTuple

from randomnet.series.storage import Array

if TYPE_CHECKING:
    import polars as pl

_PERIOD_NAMES = ("day", "week", "month", "year", "period", "window")


class Calendar(NamedTuple):
    column: int  # The id column that holds the start date of each series' period.
    period: str
    dates: Array


def detect_calendar(id_table: pl.DataFrame | None) -> Calendar | None:
    """Find the id column of start dates, if the series were split into calendar periods."""
    if id_table is None:
        return None
    for column in reversed(range(id_table.width)):
        ids = id_table.to_series(column)
        period = ids.name.lower().removesuffix("_start").replace("date", "day")
        if period in _PERIOD_NAMES:
            dates = ids.cast(str).str.slice(0, 10).str.to_date("%Y-%m-%d", strict=False)
            if not dates.null_count():
                return Calendar(column, period, dates.to_numpy())
    return None
