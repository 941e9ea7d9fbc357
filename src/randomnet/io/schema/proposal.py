"""The schema of a table, and the proposals for it that layout detectors yield."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import polars as pl

from randomnet.errors import Message, Parameter
from randomnet.io.cells.steps import StepColumns
from randomnet.io.table import Table


@dataclass(frozen=True)
class Schema:
    """The roles of a table's columns.

    A value's time comes from its row, its column or both. With neither, it is the value's position.

    Attributes
    ----------
    table : Table
    layout : {"long", "rows", "columns"}
    ids, values, time : list of str
        The names of the id, value and time columns.
    channel : str or None
        The column that names each row's variable.
    steps : StepColumns or None
        The times and channels that the header defines.
    header_keys : polars.DataFrame or None
        The ids and channel that the header defines, with one row per value column.
    excluded_ids : sequence of str
        The ids of rows that are not series.
    are_ids_final : bool
        If False, ``ids`` are candidates, which are reduced after all rows have been read.
    attribute_columns : list of str
        The columns that may be attributes of the series.
    """

    table: Table
    layout: str
    ids: list[str]
    values: list[str]
    time: list[str] = field(default_factory=list)
    channel: str | None = None
    steps: StepColumns | None = None
    header_keys: pl.DataFrame | None = None
    excluded_ids: Sequence[str] = ()
    are_ids_final: bool = False
    attribute_columns: list[str] = field(default_factory=list)

    @property
    def keys(self) -> list[str]:
        """The id columns, followed by the channel column if there is one."""
        return [*self.ids, *([self.channel] if self.channel else [])]

    @property
    def channels(self) -> Sequence[str]:
        """The names of an observation's values."""
        if self.steps:
            return self.steps.channels
        return self.values if self.header_keys is None else []


class Evidence(IntEnum):
    """The strength of a proposal."""

    NONE = 0  # selected only if the layout parameter requests it
    POSSIBLE = 1  # suggested in the error message if no proposal is stronger
    CONVENTIONAL = 2
    LIKELY = 3
    CERTAIN = 4
    DECLARED = 5  # by a column's dtype


class Proposal(NamedTuple):
    """One interpretation of a table.

    The ambiguity error lists it as "``arguments`` if ``condition``". A proposal without
    ``build_schema`` cannot be selected: it only blocks those that are not stronger.
    """

    layout: str
    evidence: Evidence
    condition: str
    arguments: Parameter | Message
    build_schema: Callable[[], Schema] | None = None
