"""SciPy's linkage matrix over single series, continued below the leaves of a cluster tree."""

import numpy as np
from scipy.cluster.hierarchy import ward

from randomnet._typing import Float32Array, Float64Array
from randomnet.clustering.hierarchy import Linkage

# Ward linkage holds a distance for each pair in a leaf, and one leaf may have most series.
MAX_LINKAGE_SERIES = 10_000


def build_linkage_matrix(tree: Linkage, features: Float32Array) -> Float64Array:
    """Merge the series in each of the tree's leaves by Ward's criterion, then follow the tree.

    Parameters
    ----------
    tree : Linkage
    features : array of shape (n_labelled, n_features)
        Of the series whose label in ``tree`` is not -1.

    Returns
    -------
    array of shape (n_labelled - 1, 4)
        A merge's height is the fraction of the features' variance that lies within clusters after
        it. Unlike the cost of a merge, that increases in the order of the tree's cuts.
    """
    points, leaves = features.astype(float), tree.labels[tree.labels >= 0]
    # A merge is a pair of series, one from each side. Below the leaves they are sorted by cost.
    ward_merges: list[tuple[float, int, int]] = []
    series_of_branch: dict[int, int] = {}
    for leaf in np.unique(leaves).tolist():
        members = np.flatnonzero(leaves == leaf).tolist()
        for left, right, cost, _ in ward(points[members]).tolist() if len(members) > 1 else ():
            ward_merges.append((cost, members[int(left)], members[int(right)]))
            members.append(members[int(left)])
        series_of_branch[leaf] = members[-1]
    merges = [merge[1:] for merge in sorted(ward_merges, key=lambda merge: merge[0])]
    for branch in range(len(tree.parents) - 1, 0, -1):
        if (series := series_of_branch.get(branch)) is not None:
            partner = series_of_branch.setdefault(int(tree.parents[branch]), series)
            merges += [(partner, series)] * (partner != series)

    # A series that is the first of a pair stands for the merged cluster afterwards.
    nodes, sizes, matrix = np.arange(len(points)), np.ones(len(points)), np.empty((len(merges), 4))
    for index, (first, second) in enumerate(merges):
        shift, size = points[second] - points[first], sizes[first] + sizes[second]
        cost = shift @ shift * sizes[first] * sizes[second] / size
        matrix[index] = *sorted(nodes[[first, second]]), cost, size
        points[first] += shift * sizes[second] / size
        nodes[first], sizes[first] = len(points) + index, size
    heights = matrix[:, 2].cumsum()
    matrix[:, 2] = heights / (heights.max(initial=0) or 1)
    return matrix
