"""Compare labels with a previous labels table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Int64Array
from randomnet.series.collection import SeriesCollection

if TYPE_CHECKING:
    import polars as pl

    from randomnet.io.tables.previous import PreviousLabels


def read_previous_labels(source: Any, data: SeriesCollection) -> PreviousLabels | None:
    """Match a previous labels table to ``data``. Polars is loaded only if there is a table."""
    if source is None:
        return None
    from randomnet.io.tables.previous import match_previous

    return match_previous(source, data)


@dataclass(frozen=True, eq=False)
class Changes:
    """How the labels differ from previous ones. Cluster -1 counts as any other."""

    previous: PreviousLabels
    clusters: Int64Array

    @property
    def previous_cluster(self) -> np.ma.MaskedArray[Any, Any]:
        """Masked for a new series."""
        clusters = self.previous.clusters.view(np.ma.MaskedArray)
        clusters.mask = ~self.previous.is_matched
        return clusters

    @property
    def moved(self) -> NDArray[np.bool_]:
        moved: NDArray[np.bool_] = self.previous.clusters != self.clusters
        return moved & self.previous.is_matched

    @property
    def change(self) -> NDArray[Any]:
        """For each series, "same", "moved" or "new"."""
        categories: NDArray[Any] = np.array(["new", "same", "moved"], object)
        return categories.take(self.previous.is_matched.astype(np.int8) + self.moved)

    @property
    def gone(self) -> pl.DataFrame:
        """The ids and previous clusters of the series that are no longer there."""
        return self.previous.unmatched_rows

    @property
    def counts(self) -> dict[str, int]:
        """How many series are "same", "moved", "new" and "gone"."""
        n_matched, n_moved = int(self.previous.is_matched.sum()), int(self.moved.sum())
        n_same, n_new = n_matched - n_moved, len(self.clusters) - n_matched
        return {"same": n_same, "moved": n_moved, "new": n_new, "gone": len(self.gone)}

    @property
    def moves(self) -> dict[tuple[int, int], int]:
        """How many series went from one cluster to another, the largest move first."""
        pairs = np.column_stack([self.previous.clusters, self.clusters])[self.moved]
        distinct, counts = np.unique(pairs, axis=0, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        return {(int(distinct[row, 0]), int(distinct[row, 1])): int(counts[row]) for row in order}

    def columns(self) -> dict[str, Any]:
        return {"previous_cluster": self.previous_cluster, "change": self.change}

    def __str__(self) -> str:
        text = "{same:,} stayed, {moved:,} moved, {new:,} new, {gone:,} gone"
        return text.format(**self.counts)
