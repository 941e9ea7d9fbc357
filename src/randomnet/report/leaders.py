"""The order in which the members of a cluster that is out of step go through its curve."""

import re
from typing import NamedTuple

import numpy as np

from randomnet.report.cluster_summaries import ClusterSummaries
from randomnet.series.formatting import format_number

_N_FIRST, _N_LAST = 4, 2
# The lag of a member that matches the template less is arbitrary.
_MIN_RELATIVE_CORRELATION = 0.75
_MIN_STATED_STRETCH = 1.1


class Leader(NamedTuple):
    row: int
    description: str  # Such as "5 days ahead, 1.3 times as slow".


def find_leaders(summaries: ClusterSummaries, cluster: int) -> list[Leader]:
    """Return the earliest and the latest sampled members, in order; none if they are in step."""
    if cluster not in summaries.alignments:
        return []
    lags, stretches, correlations = summaries.alignments[cluster].warps
    threshold = _MIN_RELATIVE_CORRELATION * np.nanmedian(correlations)
    members = np.flatnonzero(correlations >= threshold)
    members = members[np.argsort(lags[members], kind="stable")]
    rows, leaders = summaries.sample_rows[summaries.cluster_slices[cluster]], []
    for member in dict.fromkeys([*members[:_N_FIRST], *members[-_N_LAST:]]):
        lag, stretch = round(lags[member] - np.nanmedian(lags)), stretches[member]
        duration = re.sub(r"^(1 \w+)s\b", r"\1", summaries.timeline.format_duration(abs(lag)))
        text = f"{duration} {'ahead' if lag < 0 else 'behind'}" if lag else "in the middle"
        if (ratio := max(stretch, 1 / stretch)) >= _MIN_STATED_STRETCH:
            text += f", {format_number(ratio, 2)} times as {'slow' if stretch > 1 else 'fast'}"
        leaders.append(Leader(int(rows[member]), text))
    return leaders
