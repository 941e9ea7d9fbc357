"""Read labelled examples: the group names that a user assigns to a few series."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from randomnet._typing import Int64Array
from randomnet.errors import InputError
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_ids
from randomnet.series.lookup import describe_unknown_id, find_series_indices, match_ids
from randomnet.validation import MAX_CLUSTERS

# Every example becomes a landmark.
MAX_EXAMPLES = 10_000


@dataclass(frozen=True)
class LabelledExamples:
    rows: Int64Array  # Ascending.
    labels: Int64Array  # Indices into ``names``.
    names: list[str]  # Sorted, so that the order of the examples does not matter.

    def check_cluster_count(self, n_clusters: int | None) -> int:
        """Return the number of names, or raise if it exceeds ``n_clusters``."""
        if n_clusters and n_clusters < len(self.names):
            raise InputError(
                f"The examples have {len(self.names)} names, which do not fit into {n_clusters} "
                f"cluster(s). Ask for at least {len(self.names)}, or leave the number out."
            )
        return len(self.names)

    @property
    def names_by_row(self) -> dict[int, str]:
        pairs = zip(self.rows.tolist(), self.labels.tolist(), strict=True)
        return {row: self.names[label] for row, label in pairs}


def read_labelled_examples(source: Any, data: SeriesCollection) -> LabelledExamples:
    """Read examples as :func:`read_examples` does, and encode their names as labels."""
    examples = dict(sorted(read_examples(source, data).items()))
    names, labels = np.unique(np.array(list(examples.values()), object), return_inverse=True)
    if len(examples) > MAX_EXAMPLES or len(names) > MAX_CLUSTERS:
        raise InputError(
            f"At most {MAX_EXAMPLES:,} examples with {MAX_CLUSTERS:,} names are supported; got "
            f"{len(examples):,} with {len(names):,}. A few for each name are enough."
        )
    return LabelledExamples(np.array(list(examples)), labels, names.tolist())


def read_examples(source: Any, data: SeriesCollection) -> dict[int, str]:
    """Read labelled examples, and match them to a collection by id.

    Parameters
    ----------
    source : path, data frame, pandas series or dict
        A table has the id columns of the labels table, or else the ids in its first column, and
        the names in ``name``, or else in its last column. A dict maps id to name. Series without
        ids are identified by position. An entry without a name is skipped.
    data : SeriesCollection

    Returns
    -------
    dict of int to str
        The name of each example by its position in ``data``, in the order of ``source``.

    Raises
    ------
    InputError
        If an id is unknown or has two names, or there is no example.
    """
    if hasattr(source, "items") and not hasattr(source, "columns"):
        entries = source.items() if isinstance(source, Mapping) else source.dropna().items()
        present = [(key, name) for key, name in entries if name is not None and name == name]
        named = [(key, text) for key, name in present if (text := str(name).strip())]
        positions = find_series_indices(data, [key for key, _ in named])
        origin, pairs = "examples", list(zip(positions, (name for _, name in named), strict=True))
    else:
        origin, pairs = _read_example_table(source, data)
    examples: dict[int, str] = {}
    for position, name in pairs:
        if (first_name := examples.setdefault(position, name)) != name:
            raise InputError(
                f"{origin} gives the series {format_ids(data, [position])[0]!r} two names, "
                f"{first_name!r} and {name!r}. Keep one."
            )
    if not examples:
        raise InputError(f"{origin} names no series. Give a few ids, each with its group's name.")
    return examples


def _read_example_table(source: Any, data: SeriesCollection) -> tuple[str, list[tuple[int, str]]]:
    """Return the table's name, and a (position, name) pair for each of its named rows."""
    from randomnet.io.tables.keyed import read_keyed_table  # These import Polars.
    from randomnet.io.tables.labels import RESULT_COLUMNS, get_id_table, unescape_formulas

    ids = get_id_table(data.id_table, len(data))
    table = read_keyed_table(source, ids, "examples")
    missing = [column for column in ids.columns if column not in table.id_columns]
    if missing and table.id_columns:
        ids = ids.drop(missing)  # The days of a single meter need no meter column.
        if ids.is_duplicated().any():
            raise InputError(
                f"{table.describe_missing_column(missing[0])} Use the id columns of the labels "
                "table."
            )
    table = table.with_default_id_column(ids.columns[0])
    if (names := table.find_column("name")) is None:
        candidates = [
            column
            for column in table.value_columns
            if column.count() or not column.name.startswith("column ")
        ]
        # A labels table's last column contains no names, but its clusters may be meant as names.
        if not candidates or candidates[-1].name in set(RESULT_COLUMNS) - {"cluster"}:
            raise InputError(
                f"{table.describe_missing_column('name')} Add one, with each example's group."
            )
        names = candidates[-1]
    names = unescape_formulas(names).str.strip_chars()
    example_ids, names = table.ids.filter(names != ""), names.filter(names != "")
    positions = match_ids(example_ids, ids, normalise=True)
    if (positions < 0).any():
        unknown_id = " / ".join(filter(None, example_ids.row(int(positions.argmin()))))
        raise InputError(t"{table.name}: {describe_unknown_id(data, unknown_id)}")
    return table.name, list(zip(map(int, positions), names, strict=True))
