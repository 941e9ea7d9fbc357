"""Association between the clusters and the series' metadata: attributes, ids and dates."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from randomnet.report.facts import Fact
from randomnet.report.statistics import Array
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_numbers, format_percent
from randomnet.series.periods import Calendar

_WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTH_NAMES = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
)  # fmt: skip
_MAX_COLUMNS, _MAX_CATEGORIES, _N_QUANTILE_BINS = 50, 500, 10
_MAX_CATEGORIES_PER_FACT, _MAX_FACTS = 5, 3
# A fact holds for this fraction of the members, and for a fraction of the rest less by the margin.
_MIN_SUPPORT, _MIN_SUPPORT_MARGIN = 0.6, 0.25
# Subtracted from a rule's margin for each additional category, weekday or month term.
_TERM_PENALTY = 0.05
# A fact lists only categories that this many members have.
_MIN_CATEGORY_MEMBERS = 2
_MAX_MARKED_FRACTION = 0.2


class Attribute(NamedTuple):
    """A categorical column of metadata."""

    name: str
    categories: Sequence[str]
    codes: Array  # Each series' index in ``categories``, or -1 if missing.
    kind: Literal["text", "ranges", "days", "months", "years"] = "text"

    def format_value(self, row: int) -> str:
        """Return a series' category. A flag gives its name if it is set, as in members.js."""
        text = self.categories[self.codes[row]] if self.codes[row] >= 0 else ""
        return {"true": self.name, "false": ""}.get(text.lower(), text)


class _RuleSet(NamedTuple):
    """Candidate rules, each of which is a subset of the categories."""

    codes: Array
    masks: Array  # (n_rules, n_categories)
    descriptions: Sequence[str]
    penalties: Array


def find_marked_days(data: SeriesCollection, calendar: Calendar) -> dict[str, list[str]]:
    """Find the attributes that mark a few dates, as a column of holidays does, and those dates."""
    dates, first_rows, codes = np.unique(calendar.dates, return_index=True, return_inverse=True)
    marked_days = {}
    for column in [] if data.attributes is None else data.attributes.get_columns()[:_MAX_COLUMNS]:
        if column.dtype.is_nested() or column.dtype.is_object():
            continue
        texts = column.cast(str).fill_null("")
        by_date = texts.gather(first_rows)
        is_marked = (by_date != by_date.mode().sort()[0]).to_numpy()
        if 0 < is_marked.mean() <= _MAX_MARKED_FRACTION and texts.equals(by_date.gather(codes)):
            marked_days[column.name] = dates[is_marked].astype(str).tolist()
    return marked_days


def collect_attributes(data: SeriesCollection, calendar: Calendar | None) -> list[Attribute]:
    """Encode the metadata columns that have several categories, shared by several series."""
    columns = [] if data.attributes is None else data.attributes.get_columns()[:_MAX_COLUMNS]
    if data.id_table is not None and data.id_table.width > 1:
        date_index = calendar.column if calendar else None
        columns += [column for index, column in enumerate(data.id_table) if index != date_index]
    attributes = []
    for column in columns:
        if column.dtype.is_numeric() and column.n_unique() > _N_QUANTILE_BINS + 2:
            attributes.append(_bin_by_quantile(column.name, column.cast(float).to_numpy()))
        elif not column.dtype.is_nested():
            values = column.replace("", None) if column.dtype == str else column
            categories = values.drop_nulls().unique().sort()
            if len(categories) <= min(_MAX_CATEGORIES, values.count() / 2):
                codes = (values.rank("dense").fill_null(0).cast(int) - 1).to_numpy()
                attributes.append(Attribute(column.name, categories.cast(str).to_list(), codes))
    attributes += _extract_date_attributes(calendar.dates) if calendar else ()
    return [
        attribute
        for attribute in attributes
        if len(np.unique(attribute.codes[attribute.codes >= 0])) > 1
    ]


def _bin_by_quantile(name: str, values: Array) -> Attribute:
    finite = np.sort(values[np.isfinite(values)])
    ranks = np.arange(_N_QUANTILE_BINS) * len(finite) // _N_QUANTILE_BINS
    lows = np.unique(finite[ranks]) if len(finite) else finite
    highs = np.append(finite[np.searchsorted(finite, lows[1:]) - 1], finite[-1:])
    categories = [
        " to ".join(format_numbers(low, high)) for low, high in zip(lows, highs, strict=True)
    ]
    codes = np.where(np.isfinite(values), np.searchsorted(lows, values, "right") - 1, -1)
    return Attribute(name, categories, codes, "ranges")


def _extract_date_attributes(dates: Array) -> Iterator[Attribute]:
    days, months = (dates.astype(f"M8[{unit}]").astype(int) for unit in "DM")
    spacing = np.diff(np.unique(days)).min(initial=366)
    if spacing == 1:
        yield Attribute("day of the week", _WEEKDAY_NAMES, (days + 3) % 7, "days")
    if spacing <= 31:
        yield Attribute("month", _MONTH_NAMES, months % 12, "months")
    years, codes = np.unique(months // 12 + 1970, return_inverse=True)
    yield Attribute("year", list(map(str, years)), codes, "years")


def count_by_category(codes: Array, n_categories: int, labels: Array, n_clusters: int) -> Array:
    """Return the contingency table, (n_categories + 1, n_clusters). The last row is code -1."""
    cells = (codes % (n_categories + 1) * n_clusters + labels)[labels >= 0]
    return np.bincount(cells, minlength=(n_categories + 1) * n_clusters).reshape(-1, n_clusters)


def compute_mutual_information(counts: Array) -> float:
    """Return a contingency table's mutual information, with the Miller-Madow bias correction."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if not counts.size:
        return 0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    log_ratio = (counts * np.log(np.maximum(counts, 1e-9) / expected)).sum()
    return float((log_ratio - (len(counts) - 1) * (counts.shape[1] - 1) / 2) / counts.sum())


def find_attribute_facts(
    attributes: Sequence[Attribute], labels: Array, n_clusters: int
) -> list[list[tuple[float, Fact]]]:
    """Find rules that characterise each cluster, such as "Mostly weekends from June to August".

    Parameters
    ----------
    attributes : sequence of Attribute
    labels : array of shape (n_series,)
        Cluster indices, or -1.
    n_clusters : int

    Returns
    -------
    list of list of (float, Fact)
        For each cluster, by descending score: the support margin among the series that have a
        value, times the fraction of the members that have one.
    """
    scored_facts: list[list[tuple[float, Fact]]] = [[] for _ in range(n_clusters)]
    by_kind = {attribute.kind: attribute for attribute in attributes}
    for attribute in attributes:
        if attribute.kind == "days" and "months" in by_kind:
            continue
        rules, codes, n_categories = None, attribute.codes, len(attribute.categories)
        if attribute.kind != "text":
            rules = _build_ordinal_rules(attribute, by_kind.get("days"))
            codes, n_categories = rules.codes, rules.masks.shape[1]
        counts = count_by_category(codes, n_categories, labels, n_clusters)
        totals = counts[:-1].sum(axis=1)
        for facts, member_counts, n_missing in zip(
            scored_facts, counts[:-1].T, counts[-1], strict=True
        ):
            cluster_rules = rules or _build_nominal_rules(attribute, member_counts, totals)
            facts += _select_rule(cluster_rules, member_counts, totals - member_counts, n_missing)
    return [sorted(facts, reverse=True)[:_MAX_FACTS] for facts in scored_facts]


def _select_rule(
    rules: _RuleSet, member_counts: Array, rest_counts: Array, n_missing: int
) -> Iterator[tuple[float, Fact]]:
    """Yield the best rule's score and fact, if it is statistically significant.

    The counts are of the series that have a value. ``n_missing`` members have none.
    """
    n_members = int(member_counts.sum())
    if not (n_members and rest_counts.sum() and len(rules.masks)):
        return
    supports, rest_supports, base_rates = (
        rules.masks @ counts / counts.sum()
        for counts in (member_counts, rest_counts, member_counts + rest_counts)
    )
    margins = supports - rest_supports
    is_valid = (supports >= _MIN_SUPPORT) & (margins >= _MIN_SUPPORT_MARGIN)
    best = int(np.where(is_valid, margins - rules.penalties, -np.inf).argmax())
    if not is_valid[best]:
        return
    # The Chernoff bound on the p-value, tested at 0.05 with a Bonferroni correction.
    support, base_rate = supports[best], base_rates[best]
    divergence = support * np.log(support / base_rate)
    divergence += (1 - support) * np.log((1 - support + 1e-9) / (1 - base_rate))
    n_rules, n_categories = rules.masks.shape
    n_tests = max(n_rules, n_categories ** (1 + rules.penalties[best] / _TERM_PENALTY / 2))
    if n_members * divergence > np.log(20 * min(n_tests, 5000)):
        rest_percent = format_percent(rest_supports[best])
        members = f"the {n_members:,} members with a value" if n_missing else "members"
        evidence = f"{format_percent(support)} of {members}, {rest_percent} of the rest"
        quantifier = "All" if support == 1 else "Mostly"
        score = margins[best] * n_members / (n_members + n_missing)
        yield score, Fact(f"{quantifier} {rules.descriptions[best]}", evidence)


def _build_nominal_rules(attribute: Attribute, member_counts: Array, totals: Array) -> _RuleSet:
    """Build nested sets of the categories that are most over-represented among the members."""
    excess = member_counts - totals * member_counts.sum() / max(totals.sum(), 1)
    excess[member_counts < _MIN_CATEGORY_MEMBERS] = 0
    ranked = np.argsort(-excess, kind="stable")[:_MAX_CATEGORIES_PER_FACT]
    ranked = ranked[excess[ranked] > 0]
    masks = np.zeros((len(ranked), len(excess)))
    masks[:, ranked] = np.tri(len(ranked))
    names = [f"“{attribute.categories[code]}”" for code in ranked]
    descriptions = [
        f"{', '.join(names[:index])}{' or ' * bool(index)}{name} ({attribute.name})"
        for index, name in enumerate(names)
    ]
    return _RuleSet(attribute.codes, masks, descriptions, _TERM_PENALTY * np.arange(len(ranked)))


def _build_ordinal_rules(attribute: Attribute, weekdays: Attribute | None) -> _RuleSet:
    """Build ranges of consecutive categories. Months wrap around and combine with ``weekdays``."""
    categories, count = attribute.categories, len(attribute.categories)
    if attribute.kind == "days":
        masks, texts = _build_weekday_masks()
        return _RuleSet(attribute.codes, masks[1:], texts[1:], np.zeros(len(texts) - 1))
    if attribute.kind == "months":
        ranges = [(first, first + length) for first in range(12) for length in range(7)]
    else:
        ranges = [(first, last) for first in range(count) for last in range(first, count)]
    indices, texts = np.arange(count), []
    masks = np.array([(indices - first) % count <= last - first for first, last in ranges], float)
    for first, last in ranges:
        low, high = categories[first], categories[last % count]
        if attribute.kind == "ranges":
            low, high = low.split(" to ")[0], high.split(" to ")[-1]
            texts.append(f"with {attribute.name} from {low} to {high}")
        else:
            texts.append(f"in {low}" if first == last else f"from {low} to {high}")
    if attribute.kind != "months" or weekdays is None:
        return _RuleSet(attribute.codes, masks, texts, np.zeros(len(masks)))
    day_masks, day_texts = _build_weekday_masks()
    masks, texts = np.vstack([np.ones(12), masks]), ["", *texts]
    term_counts = np.add.outer(np.arange(len(day_texts)) > 0, 1.0 * (np.arange(len(texts)) > 0))
    return _RuleSet(
        weekdays.codes * 12 + attribute.codes,
        np.kron(day_masks, masks),
        [f"{day} {month}".strip() for day in day_texts for month in texts],
        _TERM_PENALTY * term_counts.ravel(),
    )


def _build_weekday_masks() -> tuple[Array, list[str]]:
    """Return masks of shape (n_rules, 7) and their descriptions. The first includes every day."""
    ranges = {"": range(7), "weekdays": range(5), "weekends": range(5, 7)}
    ranges |= {f"{day}s": range(index, index + 1) for index, day in enumerate(_WEEKDAY_NAMES)}
    for index, (day, next_day) in enumerate(pairwise(_WEEKDAY_NAMES[:6])):
        ranges[f"{day}s and {next_day}s"] = range(index, index + 2)
    return np.array([np.isin(range(7), days) for days in ranges.values()], float), list(ranges)
