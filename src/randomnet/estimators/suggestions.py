"""The series that a user should name next."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from randomnet._typing import Int64Array
from randomnet.editing import EXAMPLE_ROWS_KEY, check_training_data
from randomnet.model import Clustering
from randomnet.series.collection import SeriesCollection
from randomnet.series.lookup import find_series_indices
from randomnet.supervision import Supervisor, get_example_names
from randomnet.validation import check_count

# Each suggestion takes time that is quadratic in their number.
MAX_SUGGESTIONS = 1000


@dataclass(frozen=True, eq=False)
class Suggestions:
    """Series to name, the most informative first. :func:`randomnet.plot_suggestions` draws them.

    Attributes
    ----------
    positions : array of int
        Their rows in the data.
    ids : list
        As in ``data.ids``.
    """

    positions: Int64Array
    ids: list[Any]

    def __len__(self) -> int:
        return len(self.positions)


def suggest_examples(
    clustering: Clustering, data: SeriesCollection, count: int, exclude: Any, n_jobs: int | None
) -> Suggestions:
    """Select series that are neither examples of ``clustering`` nor among the ids ``exclude``."""
    check_count("count", count, MAX_SUGGESTIONS)
    check_training_data(clustering, data)
    ids = list(exclude) if np.iterable(exclude) and not isinstance(exclude, str) else [exclude]
    excluded = [*clustering.diagnostics.get(EXAMPLE_ROWS_KEY, ()), *find_series_indices(data, ids)]
    supervisor = Supervisor(data, clustering.parameters, len(clustering.cluster_numbers), n_jobs)
    names = get_example_names(clustering)
    rows = supervisor.suggest_examples(names, np.array(excluded, np.int64), count)
    if data.id_table is None:
        return Suggestions(rows, rows.tolist())
    return Suggestions(rows, replace(data, id_table=data.id_table[rows]).ids)
