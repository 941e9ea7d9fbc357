"""Read NEM12, the format of Australian electricity meters."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from randomnet.errors import InputError
from randomnet.io.formats.text import read_text
from randomnet.io.table import Sheet, Table, create_memory_table

_MINUTES_PER_DAY = 1440
_TEXT_COLUMNS = ("nmi", "stream", "unit", "date", "frequency")
_UNIT_PATTERN = re.compile(r"(?i)([km]?)(wh?|varh?|vah?|v|a)")
_KILO_FACTORS = {"": 1e-3, "k": 1.0, "m": 1e3}


def is_nem12(sheet: Sheet) -> bool:
    """Return whether a text file starts with NEM12's header or meter records."""
    prefix = "\n".join(",".join(row[:3]) for row in sheet.top_rows[:2])
    return bool(re.match(r"(?i)100,NEM12\b|200,\w{10},\w*\n300,\d{8},", prefix))


def find_common_interval(paths: Iterable[Path], encoding: str | None) -> int:
    """Return the shortest interval in minutes that is a multiple of every stream's interval."""
    pattern = r'(?m)^"?200"?(?:[,;\t][^,;\t\n]*){7}[,;\t][ "]*(\d{1,4})\b'
    lengths = {
        int(text) for path in paths for text in re.findall(pattern, read_text(path, encoding))
    }
    return math.lcm(*(length for length in lengths if length and _MINUTES_PER_DAY % length == 0))


def open_nem12(path: Path, encoding: str | None, interval: int) -> Table:
    """Return a row for each day (record 300) of each meter's stream (record 200).

    Energy is converted to kWh, kVArh or kVAh and summed over ``interval`` minutes. Power is
    converted likewise, and averaged as the other quantities are.
    """
    days, line_numbers, stream, n_values = [], [], [""] * 9, 0
    for line_number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        fields = [field.strip(' "\r') for field in re.split("[,;\t]", line)]
        try:
            if fields[0] == "200":
                stream, n_values = fields, _MINUTES_PER_DAY // int(fields[8])
            elif fields[0] == "300":
                texts, quality = fields[2 : 2 + n_values], fields[2 + n_values]
                if not (n_values and quality[:1].isalpha()) or interval % int(stream[8]):
                    raise ValueError
                # Quality N marks null data.
                values = np.array(
                    [text if text and quality != "N" else "nan" for text in texts], float
                )
                days.append((stream, fields[1], values))
                line_numbers.append(line_number)
            elif fields[0] == "400" and fields[3] == "N":
                days[-1][-1][np.arange(int(fields[1]) - 1, min(int(fields[2]), n_values + 1))] = (
                    np.nan
                )
        except ValueError, IndexError, ZeroDivisionError:
            raise InputError(
                f"{path}, line {line_number}: this NEM12 record is incomplete, or does not match "
                "the interval length in the preceding 200 record. Export the file again."
            ) from None
    rows, day_values = [], np.empty((len(days), _MINUTES_PER_DAY // interval))
    for index, (stream, date, values) in enumerate(days):
        unit, factor = _convert_unit(stream[7])
        aggregate = np.sum if unit.lower().endswith("h") else np.mean
        day_values[index] = aggregate(values.reshape(day_values.shape[1], -1), axis=1) * factor
        rows.append((stream[1], stream[4], unit, date, f"{interval}min"))
    frame = pl.DataFrame(rows, dict.fromkeys(_TEXT_COLUMNS, pl.String), orient="row")
    frame = frame.with_columns(pl.Series("value", day_values).cast(pl.List(pl.Float64)))
    options = {"id": "nmi", "channel": "stream"}
    return create_memory_table(str(path), frame, "line", line_numbers, format_options=options)


def _convert_unit(unit: str) -> tuple[str, float]:
    """Return the unit to convert to, and the factor. Voltage and current have no prefix."""
    if not (match := _UNIT_PATTERN.fullmatch(unit)):
        return unit, 1.0
    prefix = "" if match[2].lower() in ("v", "a") else "k"
    factor = _KILO_FACTORS[match[1].lower()] / _KILO_FACTORS[prefix]
    return unit if factor == 1 else prefix + match[2], factor
