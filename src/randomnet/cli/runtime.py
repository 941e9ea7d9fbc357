"""Process-wide compute settings, which the library leaves to its host, and Dask placement."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from randomnet.series.collection import SeriesCollection


def configure_cpu_count() -> None:
    """Use Polars' CPU count: importing joblib to count them takes as long as a small fit."""
    import polars as pl

    from randomnet.compute.parallel import set_cpu_count

    set_cpu_count(pl.thread_pool_size())


def configure_compute() -> None:
    """Set the CPU count and the allocator's thresholds, before a fit or a prediction."""
    from randomnet.compute.allocator import raise_malloc_thresholds

    configure_cpu_count()
    raise_malloc_thresholds()


@contextmanager
def distribute_collection(
    data: SeriesCollection, scheduler: str | None
) -> Iterator[SeriesCollection]:
    """Yield ``data`` with its values on the Dask cluster at ``scheduler``, or unchanged if None."""
    if scheduler is None:
        yield data
        return
    from randomnet.compute.dask import distribute_values

    with distribute_values(scheduler, data.values) as values:
        yield replace(data, values=values)
