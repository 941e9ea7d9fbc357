"""Keyword heuristics that infer the role of a column from its name."""

import re
from collections.abc import Sequence
from functools import lru_cache

_MONTH_NAMES = (
    "jan january januar jän jänner janv janvier ene enero",
    "feb february februar févr février febrero",
    "mar march mär mrz märz mars marzo",
    "apr april avr avril abr abril",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juil juillet julio",
    "aug august août ago agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember déc décembre dic diciembre",
)
_WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
WEEKDAYS = {name: number for number, day in enumerate(_WEEKDAY_NAMES, 1) for name in (day[:3], day)}
CALENDAR_PARTS = ("year", "quarter", "month", "week", "day", "hour", "minute")


def _make_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CALENDAR_SYNONYMS = {
    **dict.fromkeys(("yr", "jahr", "année", "annee", "año"), "year"),
    **dict.fromkeys(("qtr", "quartal", "trimestre"), "quarter"),
    **dict.fromkeys(("mon", "monat", "mois", "mes"), "month"),
    **dict.fromkeys(("wk", "woche", "kalenderwoche", "semaine", "semana"), "week"),
    **dict.fromkeys(("jour", "día"), "day"),
    **dict.fromkeys(("hr", "stunde", "heure", "hora"), "hour"),
}
_TIME_WORDS = _make_word_set(
    "time date datetime timestamp stamp epoch t ts ds dt period step timestep timepoint "
    "timepoints tick frame cycle sample slot interval second seconds sec elapsed yearmonth "
    "yearweek yyyymm yyyymmdd hhmm datum zeit fecha"
)
_TIME_QUALIFIERS = _make_word_set(
    "id idx index no nr num number key of the in s ms us ns utc local unix start end ending "
    "beginning fiscal calendar iso since settlement nth"
)
_ID_WORDS = _make_word_set("id ids uid uuid guid identifier")
_KEY_WORDS = _make_word_set("key code no nr nbr number name")
_ENTITY_WORDS = _make_word_set(
    "series instance instances entity item sku product article store shop dept department meter "
    "sensor device machine unit engine station site location customer client user account "
    "household house building subject patient participant trial run case ticker symbol stock asset "
    "country state region city county zip zipcode postcode fips gene host node well plant channel "
    "geo serial inverter probe"
)
_VARIABLE_WORDS = _make_word_set(
    "variable var metric measure measurement indicator parameter feature field signal"
)
# These denote the variable in some tables, and a sales channel or a label in others.
_AMBIGUOUS_VARIABLE_WORDS = _make_word_set(
    "tag channel element attribute attributes property quantity param datatype analyte pollutant"
)
_VALUE_WORDS = _make_word_set(
    "value values val obs observation reading result data measurement wert valeur valor"
)
_QUANTITY_WORDS = _make_word_set(
    "open high low close price volume vol power energy yield voltage current temp temperature "
    "humidity pressure speed flow load demand consumption usage sales revenue cost tmin tmax prcp "
    "precipitation rain kw kwh wh mw mwh kvar hz rpm vibration vib torque acceleration co2"
)
_FLAG_WORDS = _make_word_set(
    "flag flags flagged quality qual qc qa qf qualifier status valid validity estimated imputed "
    "holiday comment comments remark remarks note notes footnote dq qflag validated "
    "qualifiers approved qualität qualité calidad"
)
# These denote a flag in some tables, and river discharge, a score or a poll result in others.
_AMBIGUOUS_FLAG_WORDS = _make_word_set("q grade approval")
_CODE_WORDS = _make_word_set("type subtype kind mode code codes cd")
_ROW_COUNTER_WORDS = _make_word_set(
    "row rownum rowid record rec serial seq sequence idx index no nr lfd sn"
)
_COORDINATE_WORDS = _make_word_set("lat latitude lon long lng longitude elevation")
_DERIVED_DATE_WORDS = _make_word_set("weekday dayofweek dow wday dayofyear doy weekofyear weekend")
_CLASS_WORDS = _make_word_set("label class cluster category group")
_INTERVAL_END_WORDS = _make_word_set("end ending to until till stop tot bis ende fin hasta")
_INDEX_PATTERN = r"index|Unnamed: 0(\.\d)?|level_\d|__index_level_\d__|#|\.\.\.1"
TOTAL_PATTERN = (
    r"(?i)^\s*(?:(?:grand |sub)?totals?|total g[eé]n[eé]ral|sum|summe|(?:ins)?gesamt"
    r"|gesamt(?:summe|ergebnis)|average|mittelwert|moyenne|promedio):?\s*$"
)


@lru_cache(maxsize=4096)
def split_words(name: str) -> tuple[str, ...]:
    """Split "meterID", "meter_id" or "Meter ID (new)" into lower-case words."""
    name = re.sub(r"[(\[].*?[)\]]", " ", name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _normalize_time_words(name: str) -> list[str]:
    words = split_words(name)
    return [_CALENDAR_SYNONYMS.get(word, word) for word in words if word not in _TIME_QUALIFIERS]


def get_calendar_part(name: str) -> str | None:
    """Return the member of ``CALENDAR_PARTS`` that a column name denotes, or None."""
    words = _normalize_time_words(name)
    is_qualified = len(words) == 2 and "of" in split_words(name) and words[1] != "week"
    return words[0] if (len(words) == 1 or is_qualified) and words[0] in CALENDAR_PARTS else None


def is_time_name(name: str) -> bool:
    """Return whether a name denotes the time axis: "t" or "time_ms", but not "response time"."""
    words = _normalize_time_words(name)
    if words and words[-1] in ("date", "datetime", "timestamp", "epoch"):
        return True
    if words == ["sample"] and split_words(name)[-1] == "id":
        return False
    return bool(words) and all(word in _TIME_WORDS or word in CALENDAR_PARTS for word in words)


def score_id_name(name: str) -> int:
    """Score a name as an id: 3 for "meter_id", 2 for "Country Name", 1 for "store", else 0."""
    words = split_words(name)
    if not words or is_time_name(name) or is_flag_name(name):
        return 0
    last_word = words[-1]
    is_compound_id = last_word.endswith("id") and last_word[:-2] in _ENTITY_WORDS
    if last_word in _ID_WORDS or (words[0] == "id" and not last_word.isdigit()) or is_compound_id:
        return 3
    return 2 if last_word in _KEY_WORDS else int(last_word in _ENTITY_WORDS)


def score_variable_name(name: str, cells: Sequence[str] = ()) -> int:
    """Score a column as the variable column of a long table.

    The score is 2 for a name such as "metric", 1 for an ambiguous name such as "tag" or if most
    ``cells`` name quantities ("Open", "Close"), and 0 otherwise.
    """
    words = split_words(name)
    keywords = [word for word in words if word not in ("name", "type", "code", "id", "key")]
    if len(keywords) == 1 and keywords[0] in _VARIABLE_WORDS | _AMBIGUOUS_VARIABLE_WORDS:
        return 2 if keywords[0] in _VARIABLE_WORDS else 1
    if words in (("sensor", "type"), ("sensor", "kind")):
        return 1
    return int(sum(map(is_quantity_name, cells)) * 2 > len(cells))


def is_quantity_name(name: str) -> bool:
    """Return whether a name denotes a measured quantity, such as "Adj Close", and no entity."""
    words = split_words(name)
    is_quantity = 0 < len(words) < 4 and not _QUANTITY_WORDS.isdisjoint((words[-1], name.lower()))
    return is_quantity and _ENTITY_WORDS.isdisjoint(words)


def is_value_name(name: str) -> bool:
    """Return whether a value column's name is generic, such as "value" or "reading"."""
    return not _VALUE_WORDS.isdisjoint(split_words(name)[-1:])


def is_flag_name(name: str) -> bool:
    """Return whether a name denotes a per-value flag, such as "quality_code" or "is_holiday"."""
    words = [word for word in split_words(name) if word not in (*_KEY_WORDS, "data", "value")]
    if not words:
        return False
    return words[-1] in _FLAG_WORDS or (words[0] in ("is", "qc") and len(words) > 1)


def is_possible_flag_name(name: str) -> bool:
    """Return whether a name such as "Q" or "approval level" could denote a flag or a value."""
    words = [word for word in split_words(name) if word not in ("code", "level", "data")]
    return bool(words) and (words[-1] in _FLAG_WORDS or words[-1] in _AMBIGUOUS_FLAG_WORDS)


def is_code_name(name: str) -> bool:
    """Return whether a name such as "Record Type" or "flow_cd" denotes a categorical code."""
    return not _CODE_WORDS.isdisjoint(split_words(name)[-1:])


def is_row_counter_name(name: str) -> bool:
    words = [word for word in split_words(name) if word not in ("number", "num")]
    return bool(words) and _ROW_COUNTER_WORDS.issuperset(words)


def is_interval_end_name(name: str) -> bool:
    return not _INTERVAL_END_WORDS.isdisjoint(split_words(name))


def is_temperature_name(name: str) -> bool:
    return bool(re.match(r"(?i)t ?°|(\w+ )?temp(erature?)?\b", name.replace("_", " ")))


def is_coordinate_name(name: str) -> bool:
    return "".join(split_words(name)) in _COORDINATE_WORDS


def is_annotation_name(name: str) -> bool:
    """Return whether a name denotes a class label or a date component, not a measurement."""
    joined = "".join(split_words(name)).removeprefix("is")
    if joined in _DERIVED_DATE_WORDS or joined in _CLASS_WORDS:
        return True
    return get_calendar_part(name.removesuffix(" Code")) is not None


def is_index_name(name: str) -> bool:
    """Return whether a name is that of an exported data frame's unnamed index."""
    return bool(re.fullmatch(_INDEX_PATTERN, name))
