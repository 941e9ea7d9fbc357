"""The sample that layout detectors receive: a column profile with steps, times and measurements."""

import re
from functools import cached_property

import numpy as np

from randomnet.io.cells.names import (
    is_annotation_name,
    is_time_name,
)
from randomnet.io.cells.steps import StepColumns, find_step_columns
from randomnet.io.schema.profile import ColumnProfile
from randomnet.io.schema.time_columns import infer_time_columns

# More numeric columns than this are more likely series or time steps than channels.
MAX_CHANNELS = 8


class TableSample(ColumnProfile):
    """A table's first rows, with the roles that its columns have in any layout."""

    @cached_property
    def steps(self) -> StepColumns | None:
        """The columns whose names denote time steps."""
        if not self.table.has_header:
            return None
        # Unnamed flag columns may be interleaved with the steps.
        excluded = {
            name for name in self.select_columns("text", "empty") if name.startswith("column ")
        }
        excluded.update(self.select_columns("nested"))
        names = self.explicit_values or [name for name in self.names if name not in excluded]
        text_columns = self.select_columns("text")
        steps = find_step_columns(names, set(text_columns))
        if steps is None or len(steps.columns) < len(self.explicit_values):
            return None
        # In the header "Time [s], 0, 600", the first name labels the others.
        starts_at_zero = re.match(r"0(\.0+)?\D*$", (steps.timestamps or [""])[0])
        has_time_label = any(
            len(name) > 3 and (starts_at_zero or not self.is_ordinal(name))
            for name in filter(is_time_name, text_columns)
        )
        return steps._replace(role="time") if has_time_label and not steps.prefix else steps

    @cached_property
    def time_columns(self) -> list[str]:
        """The columns that together define each row's time. May be empty."""
        time, index = self.explicit_time or infer_time_columns(self), self.table.index_columns
        if not time and len(index) > 1 and self.types.get(index[-1]) in ("number", "date"):
            return [index[-1]]  # sktime's MultiIndex: instances, then time points
        if not (time or self.table.is_frame or self.steps) and self.table.has_header:
            time = [name for name in self.names[:1] if self._has_unique_years(name)]
        return [name for name in time if not self.head[name].dtype.is_nested()]

    @cached_property
    def measurement_columns(self) -> list[str]:
        """The numeric columns that are not times, annotations, flags or row counters."""
        time, columns = self.time_columns, self.head.columns
        candidates = [name for name in self.numeric_columns if name not in time]
        leading = columns[: min(max(columns.index(time[0]), 1), 2)] if time else []
        measurements = self.explicit_values or [
            name
            for name in candidates
            if not (self._is_annotation(name) or self.is_flag(name))
            and not self.is_counter(name, name in leading)
        ]
        return measurements or candidates

    def _is_annotation(self, name: str) -> bool:
        """Return whether both the name and the values of a column are those of a time or class."""
        if not (is_annotation_name(name) or is_time_name(name)):
            return False
        if not is_time_name(name) and self.is_integer(name):
            return True
        time = self.time_columns
        is_derived = time and not self.is_key(*time) and self.has_dependency(time, name)
        return bool(is_derived) or not self.is_fluctuating(name)

    def _has_unique_years(self, name: str) -> bool:
        if not (self.is_key(name) and self.is_integer(name)):
            return False
        return bool((np.abs(self.parse_floats(name) - 1950) < 150).all())
