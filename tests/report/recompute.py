"""Naive reference implementations that parse a page's statements and verify them on the data."""

import html
import re
import warnings
from functools import cache

import numpy as np
import pandas as pd

from randomnet.report.cluster_summaries import ClusterSummaries
from randomnet.series.formatting import get_channel_name

AGGREGATION_SUFFIX = re.compile(
    r"(?: on a| in a|, in) (typical .+?|\w+ means|means of each cycle)(?=$|, where)"
)
STEP_FORMATS = {
    "typical day": "%H:%M",
    "typical week": "%a %H:%M",
    "typical year": "%b",
    "daily means": "%Y-%m-%d",
    "weekly means": "%Y-%m-%d",
    "yearly means": "%Y",
}
NUMBER = r"[+-]?[\d,]*\.?\d+(?:e[+-]\d+)?[MBT]?"
CLUSTER_LABEL = r"cluster \d+(?: \(.*?\))?"


def parse_statements(page):
    """Map each cluster and list class to its (channel, claim, evidence) tuples."""
    item = (
        r'<li>(?:<b class="verbatim">(.*?)</b> · )?<span class="verbatim">(.*?)</span><small>(.*?)<'
    )
    return {
        int(cluster): {
            kind: [tuple(map(html.unescape, groups)) for groups in re.findall(item, items)]
            for kind, items in re.findall(r'<ul class="facts (\w+)">(.*?)</ul>', card, re.S)
        }
        for cluster, card in re.findall(r'id="cluster-(\d+)"(.*?)</article>', page, re.S)
    }


def check_page(page, data, result):
    """Assert that every statement on the cards is true, and return the parsed statements."""
    cards, checker = parse_statements(page), StatementChecker(data, result)
    assert list(cards) == result.numbers.tolist()
    checks = {
        "differences": checker.check_difference,
        "rest": checker.check_rest_fact,
        "attributes": checker.check_attribute_fact,
    }
    # NumPy's NaN-aware functions warn on all-NaN rows, for which NaN is the expected value.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for cluster, card in cards.items():
            for kind, statements in card.items():
                for statement in statements:
                    try:
                        checks[kind](cluster, *statement)
                    except AssertionError as error:
                        raise AssertionError(f"Cluster {cluster}: {statement}") from error
    return cards


def parse_number(text):
    multiplier = {"M": 1e6, "B": 1e9, "T": 1e12}.get(text[-1], 1)
    return float(text.rstrip("MBT").replace(",", "")) * multiplier


def assert_number(text, value):
    assert abs(parse_number(text) - value) <= 0.0051 * abs(value) + 1e-9, value


def assert_percentage(text, fraction):
    bounds = {"<1%": (0, 0.01), ">99%": (0.99, 1)}
    low, high = bounds.get(text) or (int(text[:-1]) / 100 + error for error in (-0.0051, 0.0051))
    assert low <= fraction <= high, fraction


def assert_supports(evidence, holds, is_member, weights):
    percentages = re.findall(r"[<>]?\d+%", evidence)
    assert_percentage(percentages[0], holds[is_member].mean())
    assert holds[is_member].mean() >= 0.6
    if not is_member.all():
        rest_support = np.average(holds[~is_member], weights=weights[~is_member])
        assert_percentage(percentages[1], rest_support)


def standardise_rows(series):
    deviations = np.nanstd(series, axis=1, keepdims=True)
    deviations[np.nanmax(series, axis=1) == np.nanmin(series, axis=1)] = np.inf
    return (series - np.nanmean(series, axis=1, keepdims=True)) / deviations


def compute_bin_means(row):
    """Return the indices and means of those of 12 equal bins that have values."""
    edges = np.arange(min(12, len(row)) + 1) * len(row) // min(12, len(row))
    means = np.array([np.nanmean(values) for values in np.split(row, edges[1:-1])])
    return np.flatnonzero(means == means), means[means == means]


def compute_trend_sign(row):
    indices, means = compute_bin_means(row)
    if len(means) < 4 or means.min() == means.max():
        return 0
    r, change = np.corrcoef(indices, means)[0, 1], abs(means[-1] - means[0]) / np.nanstd(row)
    return np.sign(r) * ((abs(r) >= 0.85 and change >= 1) or (abs(r) >= 0.7 and change >= 2))


def find_trend_midpoint(row, sign):
    """Return the split that best separates the values below the middle level from those above."""
    if compute_trend_sign(row) != sign:
        return np.nan
    signs = np.nan_to_num(np.sign(sign * (row - compute_bin_means(row)[1][[0, -1]].mean())))
    return min(1 + signs.cumsum().argmin(), len(row) - 1)


def assert_periods(series, periods):
    """Assert that each detrended series is autocorrelated at its period."""
    for row, period in zip(series, periods, strict=True):
        if np.isnan(period):
            continue
        steps, lag = np.flatnonzero(row == row), round(period)
        trend = np.polyval(np.polyfit(steps, row[steps], 1), np.arange(len(row)))
        residuals = np.nan_to_num(row - trend)
        assert residuals[lag:] @ residuals[:-lag] / (residuals @ residuals) > 0.29


def assert_correlations(series, is_member, is_other, evidence):
    changes = np.diff(np.log(series) if np.nanmin(series) > 0 else series)
    changes = standardise_rows(standardise_rows(changes).clip(-3, 3))
    common, residuals = np.nan_to_num(np.nanmean(changes, axis=0)), np.zeros(changes.shape)
    for row, residual in zip(changes, residuals, strict=True):
        present = row == row
        slope = np.linalg.lstsq(common[present, None], row[present])[0][0]
        residual[present] = row[present] - slope * common[present]
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True)
    matrix = residuals @ residuals.T
    np.fill_diagonal(matrix, np.nan)
    means = [np.nanmean(matrix[is_member][:, mask]) for mask in (is_member, is_other)]
    np.testing.assert_allclose(list(map(float, re.findall(NUMBER, evidence))), means, atol=0.0051)
    assert means[0] > means[1]


def match_calendar_claim(claim, dates):
    holds = np.ones(len(dates), bool)
    if "week" in claim:
        holds &= (dates.day_of_week >= 5) == ("weekends" in claim)
    elif days := re.findall(r"(\w+day)s", claim):
        holds &= dates.day_name().isin(days)
    if match := re.search(r"(?:in|from) (\w+)(?: to (\w+))?$", claim):
        bounds = [group for group in match.groups() if group]
        if bounds[0].isdigit():
            return holds & (dates.year >= int(bounds[0])) & (dates.year <= int(bounds[-1]))
        first, last = (pd.Timestamp(f"{bounds[index]} 2001").month for index in (0, -1))
        holds &= (dates.month - first) % 12 <= (last - first) % 12
    return holds


class StatementChecker:
    """Takes from the report only the sampled rows, and which series have a peak or a period."""

    def __init__(self, data, result):
        self.summaries, self.result = ClusterSummaries(data, result), result
        self.data = self.summaries.data
        self.values = np.asarray(self.data.values[:], float)[self.summaries.sample_rows]
        self.get_step_groups = cache(self._compute_step_groups)
        self.clusters = result.clusters[self.summaries.sample_rows]

    def _select_view(self, channel, claim):
        """Return the claim without its suffix, the raw and aggregated series, and step names."""
        names = [get_channel_name(self.data, index) for index in range(self.values.shape[1])]
        index = names.index(channel) if channel else 0
        series = self.values[:, index]
        name = match[1] if (match := AGGREGATION_SUFFIX.search(claim)) else ""
        aggregation = next(
            (view for view in self.summaries.aggregations if view.name == name), None
        )
        self.timeline = aggregation.timeline if aggregation else self.summaries.timeline
        self.statistics = self.summaries.get_statistics(index, aggregation) if aggregation else None
        self.uses_levels = index not in self.result.by_shape
        if not name:
            return (
                claim,
                series,
                series,
                list(map(self.timeline.format_step, range(series.shape[1]))),
            )
        means = pd.DataFrame(series.T).groupby(self.get_step_groups(name), observed=True).mean().T
        step_names = list(map(self.timeline.format_step, range(means.shape[1])))
        return AGGREGATION_SUFFIX.sub("", claim), series, means[step_names].to_numpy(), step_names

    def _compute_step_groups(self, aggregation_name):
        if aggregation_name in STEP_FORMATS:
            dates = pd.DatetimeIndex(self.data.axis.dates)
            if aggregation_name == "weekly means":
                dates -= pd.to_timedelta(dates.day_of_week, "D")
            if aggregation_name == "typical week":
                dates = dates.floor("h")
            return pd.Categorical(dates.strftime(STEP_FORMATS[aggregation_name]))
        period = self.summaries.aggregations[0].timeline.axis.n_steps
        steps = np.arange(self.values.shape[2])
        groups = steps - steps % period if "each" in aggregation_name else steps % period
        return pd.Categorical([f"step {step:,}" for step in groups])

    def check_difference(self, cluster, channel, claim, evidence):
        other_cluster = int(re.search(r"cluster (\d+)", claim)[1])
        if claim.startswith("No level"):
            return
        claim, series, view, step_names = self._select_view(channel, claim)
        masks = self.clusters == cluster, self.clusters == other_cluster
        if claim.startswith("Its members move"):
            return assert_correlations(series, *masks, evidence)
        feature, is_claim_true, format_median = self._compute_feature(
            claim, evidence, series, view, step_names
        )
        members, others = (feature[mask & (feature == feature)] for mask in masks)
        assert len(members) >= 0.7 * masks[0].sum() and len(others) >= 0.7 * masks[1].sum()
        medians = np.median(members), np.median(others)
        median_texts, percentage = re.fullmatch(
            r"typically (.*); true of (?:only )?(.*) of pairs", evidence
        ).groups()
        for text, median in zip(median_texts.split(", against "), medians, strict=True):
            if format_median:
                assert text.endswith(format_median(median)), format_median(median)
            else:
                assert_number(re.search(NUMBER, text)[0], median)
        assert is_claim_true(*medians)
        differences = np.sign(medians[0] - medians[1]) * np.subtract.outer(members, others)
        # Rounding error may break a tie in either direction.
        tolerance = 1e-9 * abs(members).max()
        min_auc, max_auc = (differences > tolerance).mean(), (differences > -tolerance).mean()
        stated_auc = {"<1%": 0.005, ">99%": 0.995}.get(percentage) or int(percentage[:-1]) / 100
        assert max(min_auc - 0.0051, 0.495) <= stated_auc <= max_auc + 0.0051, min_auc

    def _compute_feature(self, claim, evidence, series, view, step_names):
        """Return each series' feature, a predicate on the two medians, and their formatter."""
        means, deviations = np.nanmean(series, axis=1), np.nanstd(series, axis=1)
        claims_greater = bool(
            re.search(r"Higher|More jagged|more (?!quickly)|later|sharper", claim)
        )

        def has_claimed_order(median, other_median):
            return (median > other_median) == claims_greater

        def format_step(step):
            return step_names[int(step)]

        level_claim = rf"(?:Higher|Lower)( for its size)? than {CLUSTER_LABEL} (.*)"
        if match := re.fullmatch(level_claim, claim):
            assert match[1] or self.uses_levels
            if match[2] == "on average":
                return means, has_claimed_order, None
            bounds = [step_names.index(name) for name in match[2].partition(" ")[2].split(" to ")]
            level = np.nanmean(view[:, bounds[0] : bounds[-1] + 1], axis=1)
            if "standard dev" in evidence:
                level = (level - means) / np.where(deviations > 0, deviations, np.inf)
            elif match[1]:
                level = 100 * level / np.where(means > 0, means, np.nan)
            return level, has_claimed_order, None
        change_claim = r"(Rises|Falls|Changes little).* from (.*) to (.*?)(, where .*)?"
        if match := re.fullmatch(change_claim, claim):
            start, end = (view[:, step_names.index(match[group])] for group in (2, 3))
            change = end - start
            if "standard dev" in evidence:
                change /= np.where(deviations > 0, deviations, np.inf)
            elif "%, against" in evidence:
                change *= 100 / np.where(start > 0, start, np.nan)
            else:
                assert self.uses_levels
            sign = {"Rises": 1, "Falls": -1}.get(match[1], 0)

            def has_claimed_change(median, other):
                if match[4]:
                    matches_verb = (
                        np.sign(median) == sign if sign else abs(median) < 0.1 * abs(other)
                    )
                    return matches_verb and (other > 0) == claim.endswith("rises")
                has_sign = sign * median > 0 and sign * other >= 0
                return has_sign and has_claimed_order(abs(median), abs(other))

            return change, has_claimed_change, None
        if claim.startswith(("Rises", "Falls")):
            steps = [find_trend_midpoint(row, 1 if claim[0] == "R" else -1) for row in view]
            return np.array(steps), has_claimed_order, format_step
        if claim.startswith("Peaks"):
            steps = np.nan_to_num(view, nan=-np.inf).argmax(axis=1)
            steps = np.where(np.isnan(self.statistics.peak_step), np.nan, steps)
            return steps, has_claimed_order, format_step
        if claim.startswith("Repeats"):
            assert_periods(view, self.statistics.period)
            return self.statistics.period, has_claimed_order, self.timeline.format_duration
        if claim.startswith("Its values"):
            index = 0 if " start " in claim else -1
            observed_steps = (np.flatnonzero(row == row) for row in series)
            bounds = [steps[index] if len(steps) else np.nan for steps in observed_steps]
            return np.array(bounds), has_claimed_order, format_step
        changes, divisor = abs(np.diff(series)), np.where(deviations > 1e-12, deviations, np.nan)
        assert self.uses_levels or not claim.startswith("Varies")
        textures = {
            "Varies": deviations,
            "More": np.nanmean(changes, axis=1) / divisor,
            "Smoother": np.nanmean(changes, axis=1) / divisor,
            "Stands": 100 * (changes == 0).sum(axis=1) / (changes >= 0).sum(axis=1),
            "Has": (np.nanmax(series, axis=1) - means) / divisor,
        }
        return textures[claim.split()[0]], has_claimed_order, None

    def check_rest_fact(self, cluster, channel, claim, evidence):
        claim, _, view, step_names = self._select_view(channel, claim)
        present, is_member = ~np.isnan(view).all(axis=1), self.clusters == cluster
        if claim.startswith("Constant"):
            holds = np.nanmin(view, axis=1) == np.nanmax(view, axis=1)
            bounds, levels = re.findall(NUMBER, claim), np.nanmean(view[holds & is_member], axis=1)
            assert_number(bounds[0], levels.min())
            assert_number(bounds[-1], levels.max())
        elif claim.startswith(("Rises", "Falls")):
            sign = 1 if claim[0] == "R" else -1
            holds = np.array([compute_trend_sign(row) for row in view]) == sign
            levels = [compute_bin_means(row)[1][[0, -1]] for row in view[holds & is_member]]
            assert self.uses_levels == ("typically" in claim)
            medians = np.median(levels, axis=0)
            for text, median in zip(re.findall(NUMBER, claim), medians, strict=False):
                assert_number(text, median)
        elif claim.startswith("Repeats"):
            periods = self.statistics.period
            assert_periods(view, periods)
            assert claim.endswith(
                " " + self.timeline.format_duration(np.nanmedian(periods[is_member]))
            )
            holds = abs(periods / np.nanmedian(periods[is_member]) - 1) <= 0.1
        else:
            verb, _, times = claim.split(" ", 2)
            bounds = [step_names.index(name) for name in times.split(" and ")]
            sign = 1 if verb == "Peaks" else -1
            detected = self.statistics.peak_step if sign > 0 else self.statistics.trough_step
            steps = np.nan_to_num(sign * view, nan=-np.inf).argmax(axis=1)
            holds = (steps >= bounds[0]) & (steps <= bounds[-1]) & (detected == detected)
        sample_counts = pd.Series(self.clusters).value_counts()
        weights = (pd.Series(self.result.clusters).value_counts() / sample_counts)[
            self.clusters[present]
        ]
        assert_supports(evidence, holds[present], is_member[present], weights.to_numpy())

    def check_attribute_fact(self, cluster, _, claim, evidence):
        frames = [
            pd.DataFrame(frame.to_dict(as_series=False))
            for frame in (self.data.id_table, self.data.attributes)
            if frame is not None
        ]
        table, is_member = pd.concat(frames, axis=1), self.result.clusters == cluster
        (quantifier, _, claim), has_value = claim.partition(" "), np.ones(len(table), bool)
        if match := re.fullmatch(r"(“.*”) \((.*)\)", claim):
            has_value = table[match[2]].notna() & (table[match[2]] != "")
            holds = table[match[2]].astype(str).isin(re.findall("“(.*?)”", match[1]))
        elif match := re.fullmatch(r"with (.*) from (.*) to (.*)", claim):
            column = table[match[1]]
            has_value = column.notna()
            if match[1] in ("Lat", "Long"):  # The page rounds coordinates.
                column = column.round(1)
            # Each bound is a rounded value of the column, so several values may match it.
            bounds = (parse_number(match[group]) for group in (2, 3))
            matches = [column[abs(column - bound) <= 0.0051 * abs(bound)] for bound in bounds]
            holds = column.between(matches[0].median(), matches[1].median())
            if tolerance := len(pd.concat(matches)) - 2:
                stated_count = (
                    int(evidence.split("%")[0].strip(">")) / 100 * (is_member & has_value).sum()
                )
                assert abs(holds[is_member].sum() - stated_count) <= tolerance + 1
                return
        else:
            dates = pd.DatetimeIndex(self.data.id_table[:, -1].to_list())
            holds = match_calendar_claim(claim, dates)
        is_labelled = (self.result.clusters >= 0) & np.array(has_value)
        holds, is_member = np.array(holds)[is_labelled], is_member[is_labelled]
        assert holds[is_member].all() == (quantifier == "All")
        assert_supports(evidence, holds, is_member, np.ones(len(is_member)))
