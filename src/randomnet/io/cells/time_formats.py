"""Regular expressions for dates, times of day, periods and durations.

A ``*_FORMAT`` captures named fields from lower-case text. A ``*_PATTERN`` classifies text.
"""

import re

from randomnet.io.cells.names import MONTHS, WEEKDAYS

_MONTH_NAME = "|".join(MONTHS)
_WEEKDAY_NAME = "|".join(WEEKDAYS)
_TIME_OF_DAY = (
    r"(?P<hour>\d{1,2})(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?P<meridiem>[ap]m)?"
)
_UTC_OFFSET = (
    r"(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<offset_hour>\d\d):?(?P<offset_minute>\d\d)?)?"
)
_INTERVAL_END = r"(?: (?:-|\u2013|to) \d[\d ./:t+-]{4,})?"  # an interval parses as its start
_DAY_FORMATS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})",
    r"(?P<first>\d{1,2})[-/.](?P<middle>\d{1,2})[-/.](?P<year>\d{4}|\d\d)",
    rf"(?P<day>\d\d?)(?:st|nd|rd|th)?[-/. ]*(?P<month_name>{_MONTH_NAME})"
    r"[-/., ]*(?P<year>\d{4}|\d\d)",
    rf"(?P<month_name>{_MONTH_NAME})[-/. ]+(?P<day>\d\d?)(?:st|nd|rd|th)?"
    r"[-/, ]+(?P<year>\d{4}|\d\d)",
    rf"(?P<year>\d{{4}})[-/. ](?P<month_name>{_MONTH_NAME})[-/. ](?P<day>\d\d?)",
)
_PERIOD_FORMATS = (
    r"(?P<year>[12]\d{3})(?:[-/]|[-_ ]?m)(?P<month>0?[1-9]|1[0-2])",
    r"(?P<month>0?[1-9]|1[0-2])[-/](?P<year>[12]\d{3})",
    rf"(?P<month_name>{_MONTH_NAME})[-/._' ]*(?P<year>\d{{4}}|\d\d)",
    rf"(?P<year>\d{{4}})[-/._ ]*(?P<month_name>{_MONTH_NAME})",
    r"(?P<year>\d{4})[-/_ ]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[-/_ ]*(?P<year>\d{4})",
    r"(?P<year>\d{4})[-/_ ]?w(?P<week>\d\d?)",
)
_COMPACT_MONTH = r"(?P<year>(?:19|20)\d\d)(?P<month>0[1-9]|1[0-2])"
_COMPACT_DAY = r"(?P<day>[0-2]\d|3[01])"
_TIME_SUFFIX = rf"(?:(?:t|_|,? +){_TIME_OF_DAY} ?{_UTC_OFFSET})?{_INTERVAL_END}"
DATE_FORMATS = (
    *(rf"^(?:(?:{_WEEKDAY_NAME}),? )?{day}{_TIME_SUFFIX}$" for day in _DAY_FORMATS),
    *(f"^{period}$" for period in _PERIOD_FORMATS),
)
_COMPACT_TIME = r"(?P<hour>[0-2]\d):?(?P<minute>\d\d)?:?(?P<second>\d\d)?z?"
# Without a day, the digits end at the month.
COMPACT_FORMAT = rf"^{_COMPACT_MONTH}(?:{_COMPACT_DAY}(?:[t :_-]?{_COMPACT_TIME})?)?$"
FISCAL_YEAR_FORMAT = r"^(?:fy ?)?(?P<year>(?:19|20)\d\d)[-/\u2013](?P<next_year>\d\d|\d{4})$"
CLOCK_FORMAT = (
    r"^(?:(?P<days>\d+) days?,? )?(?P<hour>\d{1,4})(?::(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))? ?| ?)(?P<meridiem>[ap]m)?(?: ?- ?\d\d?:\d\d)?$"
)
HOURS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1 / 3600),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 1 / 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours", "hpi"), 1),
    **dict.fromkeys(("d", "day", "days", "dpi"), 24),
    **dict.fromkeys(("w", "wk", "week", "weeks"), 168),
}


def _join_patterns(*patterns: str) -> str:
    # Compiling Unicode digit classes would dominate the time to read a small file.
    return "(?i)" + re.sub(r"\?P<\w+>", "?:", "|".join(patterns)).replace(r"\d", "[0-9]")


_CONSECUTIVE_DIGITS = "|".join(rf"{n}[-/\u2013]\d{{1,3}}{(n + 1) % 10}" for n in range(10))
DATE_PATTERN = _join_patterns(
    *DATE_FORMATS,
    rf"^{_COMPACT_MONTH}{_COMPACT_DAY}[t:][0-2]\d[0-5]\d(?:[0-5]\d)?z?$",
    rf"^(?:fy ?)?(?:19|20)\d(?:{_CONSECUTIVE_DIGITS})$",  # a fiscal year, such as 2012-13
)
CLOCK_PATTERN = _join_patterns(
    r"^(?:(?:\d+ days?,? )?\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)?|\d\d? ?[ap]m"
    r"|\d{3,4}:\d\d:\d\d)(?: ?- ?\d\d?:\d\d)?$"
)
DURATION_PATTERN = rf"(?i)^(\D*?)([0-9]+(?:\.[0-9]+)?)[ _]?({'|'.join(HOURS_PER_UNIT)})$"
CALENDAR_NAME_PATTERN = _join_patterns(rf"^(?:{_MONTH_NAME}|{_WEEKDAY_NAME})\.?$")
NUMBERED_PATTERN = r"^(\D*?)([0-9]+(?:\.[0-9]+)?)(\D*)$"
FREQUENCY_PATTERNS = {
    "years": _join_patterns(r"^[12]\d{3}$"),
    "half years": _join_patterns(r"^\d{4}[- ]?[sh][12]$"),
    "quarters": _join_patterns(*(f"^{period}$" for period in _PERIOD_FORMATS[4:6])),
    "months": _join_patterns(*(f"^{period}$" for period in _PERIOD_FORMATS[:4])),
    "weeks": _join_patterns(f"^{_PERIOD_FORMATS[6]}$"),
    "days": _join_patterns(r"^\d{4}-\d\d-(?:0[2-9]|[1-3]\d)$"),
}
