"""The validated options of ``read``."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from randomnet.errors import InputError, Parameter

type Columns = str | Sequence[str] | None

RESAMPLING_OPTIONS = ("resample", "split", "aggregate")
OPTION_CHOICES = {
    "layout": ("long", "rows", "columns"),
    "aggregate": ("mean", "sum", "count", "min", "max", "first", "last"),
    "absent": ("auto", "zero", "gap"),
    "align": ("time", "start"),
    "decimal": ("point", "comma"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keyword arguments of ``read``, which documents them. None means infer from the input."""

    id: Columns = None
    time: Columns = None
    value: Columns = None
    channel: str | None = None
    ignore: Columns = None
    layout: str | None = None
    sheet: str | int | None = None
    resample: str | int | None = None
    split: str | int | None = None
    aggregate: str | None = None
    absent: str | None = None
    cumulative: bool | str | None = None
    align: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    header: bool | None = None
    header_rows: str | int | None = None
    gap: Columns = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for name, value in self.get_specified(*OPTION_CHOICES).items():
            if value not in OPTION_CHOICES[name]:
                choices = ", ".join(OPTION_CHOICES[name])
                raise InputError(t"{Parameter(name)} must be one of {choices}, not {value!r}.")
        if self.cumulative not in (None, True, False, "auto"):
            raise InputError(
                t"{Parameter('cumulative')} must be True, False or 'auto', not {self.cumulative!r}."
            )
        if self.cumulative and (self.absent == "zero" or self.aggregate == "count"):
            raise InputError(
                t"{Parameter('cumulative', True)} is for counter readings, not for a log. Omit it, "
                t"or omit {Parameter('absent', 'zero')} and {Parameter('aggregate', 'count')}."
            )
        for name, value in self.get_specified("resample", "split").items():
            from randomnet.series.calendar import split_period  # Imports NumPy.

            split_period(value, Parameter(name))
        if self.split is not None and self.align == "start":
            raise InputError(
                t"{Parameter('split')} already aligns its periods. Omit {Parameter('align')}."
            )
        if self.header_rows is not None and not (self.header_lines and self.header is not False):
            raise InputError(
                t"{Parameter('header_rows')} must be a line number or a range, such as 3 or 1-3, "
                t"and cannot be combined with {Parameter('header', False)}."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError, UnicodeError:
            raise InputError(
                t"{Parameter('encoding', self.encoding)} is unknown. Try cp1252."
            ) from None

    @property
    def header_lines(self) -> range:
        """The 1-based line numbers in ``header_rows``; empty if it is unset or invalid."""
        match = re.fullmatch(r"([1-9]\d{0,3})(?:-(\d{1,4}))?", str(self.header_rows))
        return range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)

    @property
    def gap_tokens(self) -> list[str]:
        """``gap`` as a list of stripped strings."""
        tokens = [self.gap] if isinstance(self.gap, str | int | float) else self.gap or ()
        return [str(token).strip() for token in tokens]

    def get_specified(self, *names: str) -> dict[str, Any]:
        """Return the options that are not None, among ``names`` or else among all."""
        values = {name: getattr(self, name) for name in names or vars(self)}
        return {name: value for name, value in values.items() if value is not None}
