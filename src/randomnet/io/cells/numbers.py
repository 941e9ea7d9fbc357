"""Parse value cells: decimal separators, units, flags, bounds and missing-value tokens."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from randomnet._typing import Float64Array
from randomnet.errors import InputError, Message, Parameter
from randomnet.io.cells.names import is_temperature_name
from randomnet.io.cells.sentinels import SentinelFilter
from randomnet.io.settings import Settings
from randomnet.io.table import Batch, cast_to_text, is_numeric
from randomnet.series.storage import Array

_MISSING_PATTERN = (
    r"(?i)^[(\[]?(?:|n[./]? ?a\.?|n[./][dve]\.?|k\. ?a\.|<na>|nan|nat|null|none|nil|missing|\\n"
    r"|un(?:available|known|defined)|(?:no|not) (?:data|value|reading|available|applicable)"
    r"|suppressed|withheld|offline|holiday|#n/a|#nv|#[a-z/0_]+[!?]|[*#?/\u2026]+|[-\u2013\u2014.]+"
    r"|:(?: ?[a-z@]{1,3})?)[)\]]?$|^[(\[][a-z][)\]]$"
)
# Permissive, because these two only infer column types. Parsing is strict.
NUMBER_PATTERN = (
    r"^\(?[-+\u2212]?[$€£¥]? ?[-\u2212]?"
    r"(?:(?:\d+|\d{1,3}(?:[,.' \u00a0\u202f]\d{3})+)(?:[.,]\d*)?|[.,]\d+)"
    r"(?:[eE][-+]?\d+)?[ \u00a0]?[%$€£¥]?[-)]?$"
)
SUFFIXED_NUMBER_PATTERN = (
    r"^[-+]?[$€£¥]?[0-9]+(?:(?:[.,][0-9]+)+ ?[^0-9 .,-]+[23]?| [^0-9 ]{1,4}| [^0-9 ]+/[^0-9 ]+[23]?"
    r"|[Kk*]|°[CF]?|[kM]?Wh|[kM]W)$"
)
# These tokens denote a missing value only in a numeric column.
_AMBIGUOUS_MISSING_PATTERN = (
    r"(?i)^(?:x|m|nd|err(?:or)?|bad|invalid|no_?data|(?:bank|public) holiday)$"
)
_NUMBER_PARTS_PATTERN = (
    r"^(?P<bound>[<>≤≥]=?)? ?(?P<number>[-+]?[\d.,' ]*\d(?:[eE][-+]?\d+)?)"
    r"(?P<suffix> ?[^\d\s.,:/+-]\S{0,9})?$"
)
_FLAG_SUFFIX = re.compile(
    r" [bcdefinprsuz]{1,3}| [AEFIPRSX]|[EPRepr]| ?(?:[*\u2020]+|[(\[]\w{1,3}[)\]])"
)
_MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "G": 1e9, "T": 1e12}
_MAGNITUDES |= {"mn": 1e6, " mn": 1e6, "bn": 1e9, " bn": 1e9}
# Units accepted on only some cells of a column. Other suffixes could be typos or magnitudes.
_UNAMBIGUOUS_UNIT = re.compile(
    r" ?(?:°[CF]?|[kM]?Wh?|[km]?[Vg]|[ck]m|mm|h?Pa|ppm|Hz|\w+/\w+|EUR|USD)"
)
# The decimal separator and the thousands separator, by the value of the decimal parameter.
_SEPARATORS = {"point": (".", ","), "comma": (",", ".")}
_AMBIGUOUS_DECIMAL_PATTERN = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_DECIMAL_SAMPLE_SIZE = 20_000


class NumberParser:
    """Parse the value columns of one table, with the same decimal separator in every batch.

    Parameters
    ----------
    columns : sequence of str
        The names of the value columns.
    settings : Settings
        Supplies ``decimal`` and ``gap``.
    prefers_decimal_comma : bool
        Whether the file's dialect suggests that "1.234" has a thousands separator.

    Attributes
    ----------
    conversion_counts : Counter
        The number of cells that were neither empty nor a plain number, by the conversion applied.
    """

    def __init__(
        self, columns: Sequence[str], settings: Settings, prefers_decimal_comma: bool
    ) -> None:
        self.conversion_counts: Counter[str] = Counter()
        self._columns, self._decimal = columns, settings.decimal
        self._prefers_decimal_comma = prefers_decimal_comma
        self._missing_tokens = settings.gap_tokens
        self._unit_by_column: dict[int, str] = {}
        self._symbol_by_column: dict[int, str] = {}
        self._text_names: list[str] = []  # of the concatenated text columns
        self.sentinels = SentinelFilter(len(columns), self._missing_tokens)

    def parse_batch(self, batch: Batch) -> Array:
        """Return the values, of shape (n_columns, n_rows), with NaN where they are missing."""
        columns = [batch.frame.get_column(name) for name in self._columns]
        n_rows = batch.frame.height
        is_text = np.array([not is_numeric(column.dtype) for column in columns])
        is_float32 = all(column.dtype == pl.Float32 for column in columns)
        values = np.empty((len(columns), n_rows), np.float32 if is_float32 else np.float64)
        for index in np.flatnonzero(~is_text):
            cells = columns[index]
            values[index] = (cells if cells.dtype.is_float() else cells.cast(pl.Float64)).to_numpy()
        if len(text_indices := np.flatnonzero(is_text)) and n_rows:
            # Parsing one concatenated column is much faster than one call per column.
            cells = pl.concat([cast_to_text(columns[index]) for index in text_indices])
            self._text_names = [self._columns[index] for index in text_indices.tolist()]
            try:
                values[text_indices] = self._parse_text(cells, n_rows).reshape(-1, n_rows)
            except _CellError as error:
                position, row = divmod(error.index, n_rows)
                raise InputError(
                    t"{batch.format_location(row)}, column "
                    t"{self._columns[text_indices[position]]!r}: "
                    t"{cells[error.index][:60]!r} {error.reason}"
                ) from None
        self.conversion_counts.update(self.sentinels.mask_values(values))
        if np.isinf(self.sentinels.extrema).any():
            index, row = np.argwhere(np.isinf(values))[0]
            raise InputError(
                t"{batch.format_location(row)}, column {self._columns[index]!r}: the value is "
                t"infinite. "
                t"Correct it, or pass {Parameter('gap', 'inf')} to treat it as missing."
            )
        return values

    def _parse_text(self, cells: pl.Series, n_rows: int) -> Float64Array:
        """Parse concatenated columns of ``n_rows`` cells each."""
        if self._decimal is None:
            self._infer_decimal(cells.gather_every(len(cells) // _DECIMAL_SAMPLE_SIZE + 1), cells)
        texts = cells
        if self._decimal == "comma":
            texts = cells.str.replace_many([".", ","], ["_", "."])
        parsed = texts.cast(pl.Float64, strict=False)
        if parsed.null_count() == cells.null_count():
            return parsed.to_numpy()

        # The slow path handles only the cells that the cast rejected.
        indices = (parsed.is_null() & cells.is_not_null()).arg_true()
        texts = cells.gather(indices).str.strip_chars()
        is_missing = is_missing_token(texts, self._missing_tokens)
        is_missing |= texts.str.contains(_AMBIGUOUS_MISSING_PATTERN)
        counts = texts.filter(is_missing).alias("token").value_counts().sort("token").rows()
        self.conversion_counts.update({f"{token!r} as a gap": n for token, n in counts if token})
        indices, texts = indices.filter(~is_missing), texts.filter(~is_missing)
        self._check_symbols(texts, indices, parsed.to_numpy().reshape(-1, n_rows))
        texts = _normalize_numbers(texts)
        multipliers = np.ones(len(indices))
        if len(affixed := texts.str.contains(r"^[<>≤≥]|[^\d\s.,'eE+-]|[eE]$").arg_true()):
            parts = texts.gather(affixed).str.extract_groups(_NUMBER_PARTS_PATTERN).struct.unnest()
            texts = texts.scatter(affixed, parts["number"])
            is_upper_bound = parts["bound"].str.contains("[<≤]").fill_null(False).to_numpy()
            self.conversion_counts["a bound, halved if upper"] += parts["bound"].count()
            n_plain = parsed.is_not_null().to_numpy().reshape(-1, n_rows).sum(axis=1)
            n_present = n_plain + np.bincount(indices // n_rows, minlength=len(n_plain))
            scales = self._parse_suffixes(parts["suffix"], indices[affixed], n_rows, n_present)
            multipliers[affixed] = scales / (1 + is_upper_bound)
        if self._decimal is None:
            self._infer_decimal(texts, cells)
        numbers = _parse_grouped_digits(texts, self._decimal or "point")
        if numbers.has_nulls():
            raise self._make_invalid_number_error(indices[numbers.is_null().arg_true()[0]])
        return parsed.scatter(indices, numbers * multipliers).to_numpy()

    def _check_symbols(self, texts: pl.Series, indices: pl.Series, plain: Array) -> None:
        """Reject two currencies in a column, and percentages among fractions.

        ``plain`` has the numbers without symbols, with shape (n_text_columns, n_rows).
        """
        if not texts.str.contains_any(list("$€£¥%")).any():
            return
        symbols = texts.str.extract(r"[$€£¥%]", 0)
        cells = pl.DataFrame(
            {"column": indices // plain.shape[1], "symbol": symbols, "index": indices}
        )
        first_cells = cells.drop_nulls().unique(
            ["column", "symbol"], keep="first", maintain_order=True
        )
        for column, symbol, index in first_cells.rows():
            if symbol == "%":
                if 0 < np.fmax.reduce(abs(plain[column])) < 1:
                    raise _CellError(index, "is a percentage among fractions. Use a single form.")
            elif (currency := self._symbol_by_column.setdefault(column, symbol)) != symbol:
                raise _CellError(
                    index, f"is not in {currency}, the column's currency. Use a single currency."
                )

    def _parse_suffixes(
        self, suffixes: pl.Series, indices: pl.Series, n_rows: int, n_present: Array
    ) -> Float64Array:
        """Return each suffix's multiplier. A column may have flags, magnitudes or a single unit."""
        cells = pl.DataFrame({"column": indices // n_rows, "suffix": suffixes, "index": indices})
        groups = cells.drop_nulls().group_by("column", "suffix").agg(pl.len(), pl.first("index"))
        for column, suffix, count, index in groups.sort("len", "index", descending=True).rows():
            name = self._text_names[column]
            if suffix == "K" and (name == "T" or is_temperature_name(name)):
                self._unit_by_column.setdefault(column, "K")
            unit, symbol = self._unit_by_column.get(column), suffix.strip()
            if suffix in _MAGNITUDES and unit is None:
                self.conversion_counts[f"{symbol} for {_MAGNITUDES[suffix]:,.0f}"] += count
            elif _FLAG_SUFFIX.fullmatch(suffix) and not (unit and symbol.isalpha()):
                self.conversion_counts["a flag dropped"] += count
            elif unit not in (None, symbol):
                raise _CellError(index, f"is not in {unit}, the column's unit. Use a single unit.")
            elif unit or count == n_present[column] or _UNAMBIGUOUS_UNIT.fullmatch(suffix):
                self._unit_by_column[column] = symbol
                self.conversion_counts[f"the unit {symbol} dropped"] += count
            else:
                raise self._make_invalid_number_error(index)
        scales = suffixes.replace_strict(_MAGNITUDES, default=1.0, return_dtype=pl.Float64)
        kelvin_columns = [column for column, unit in self._unit_by_column.items() if unit == "K"]
        return np.where(np.isin(cells["column"].to_numpy(), kelvin_columns), 1.0, scales.to_numpy())

    def _make_invalid_number_error(self, index: int) -> _CellError:
        qualifier = " with a decimal comma" if self._decimal == "comma" else ""
        return _CellError(
            index,
            t"is not a number{qualifier}. Correct it, pass it to {Parameter('gap')} if it denotes "
            t"a missing value, or select columns with {Parameter('value')} or "
            t"{Parameter('ignore')}.",
        )

    def _infer_decimal(self, sample: pl.Series, cells: pl.Series) -> None:
        """Set the decimal separator by majority vote of the unambiguous cells in ``sample``."""
        has_separator = sample.str.contains(r"\d[.,]|[.,]\d")
        texts = _normalize_numbers(sample.filter(has_separator).head(_DECIMAL_SAMPLE_SIZE))
        is_ambiguous = texts.str.contains(_AMBIGUOUS_DECIMAL_PATTERN)
        unambiguous = texts.filter(~is_ambiguous)
        n_points = unambiguous.str.contains(r"^[^.]*\.[\deE+-]*$|^[^.]*,\d{3},\d{3}$").sum()
        n_commas = unambiguous.str.contains(r"^[^,]*,[\deE+-]*$|^[^,]*\.\d{3}\.\d{3}$").sum()
        if n_points or n_commas:
            self._decimal = "comma" if n_commas > n_points else "point"
        elif is_ambiguous.any():
            if len(sample) < len(cells) <= 50 * _DECIMAL_SAMPLE_SIZE:
                return self._infer_decimal(cells, cells)
            example = texts.filter(is_ambiguous)[0]
            has_small_integers = sample.str.contains(r"^\s*-?[1-9]\d{0,2}\s*$").any()
            if "," in example or (self._prefers_decimal_comma and has_small_integers):
                raise _CellError(
                    cells.str.contains(example.lstrip("-+"), literal=True).arg_true()[0],
                    t"could contain a decimal separator or a thousands separator. Pass "
                    t"{Parameter('decimal', 'point')} or {Parameter('decimal', 'comma')}.",
                )


class _CellError(Exception):
    """An invalid cell, by its index in the concatenated text columns."""

    def __init__(self, index: int, reason: Message) -> None:
        self.index, self.reason = index, reason


def is_missing_token(cells: pl.Series, extra_tokens: Sequence[str] = ()) -> pl.Series:
    """Mask the text cells that are null, a built-in missing-value token or in ``extra_tokens``."""
    cells = cells.str.strip_chars()
    is_missing = cells.str.contains(_MISSING_PATTERN).fill_null(True)
    if extra_tokens:
        is_missing |= cells.str.to_lowercase().is_in([token.lower() for token in extra_tokens])
    return is_missing


def _normalize_numbers(cells: pl.Series) -> pl.Series:
    """Strip currency and percent signs, and convert minus signs and footnote markers to ASCII."""
    cells = cells.str.replace(r"(\d) ?[¹²³\u2070-\u2079]+\)?$", "$1*").str.normalize("NFKC")
    cells = cells.str.replace_many(["\u2212", "\u2019"], ["-", "'"])
    cells = cells.str.replace_all(r"\s*[$€£¥%]\s*", "").str.strip_chars()
    return cells.str.replace(r"^\((\d.*)\)$|^(\d.*)-$", "-${1}${2}")


def _parse_grouped_digits(texts: pl.Series, decimal: str) -> pl.Series:
    """Parse numbers that may have thousands separators. Invalid cells become null."""
    point, group = _SEPARATORS[decimal]
    is_grouped = texts.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{group} ']\d{{3}})+([{point}]\d*)?$")
    ungrouped = texts.str.replace_all(f"[{group} ']", "").zip_with(is_grouped, texts)
    return ungrouped.str.replace_many([group, point], ["_", "."]).cast(pl.Float64, strict=False)
