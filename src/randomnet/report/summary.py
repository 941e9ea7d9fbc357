"""Cluster names, and the summary sentences that the terminal and the page share."""

from collections.abc import Iterator

from randomnet.errors import Message, Parameter
from randomnet.estimators.result import Result

_STRUCTURE_SENTENCES = {
    "groups": "They are distinct groups.",
    "continuum": "They are ranges of a continuum: the series shade into each other, and "
    "those near a cut could go either way.",
    "none": "They mean little: the series differ only as noise would.",
}


def get_cluster_names(result: Result) -> dict[int, str]:
    """Map each cluster number to its name, which is empty for an unnamed cluster."""
    names = list(result.names) or [""] * result.n_clusters
    return dict(zip(result.numbers.tolist(), names, strict=True))


def format_cluster_label(result: Result, cluster: int) -> str:
    """Format the cluster at an index, such as "cluster 2" or "cluster 2 (shops)"."""
    name = result.names[cluster] if len(result.names) else ""
    return f"cluster {result.numbers[cluster]}" + (f" ({name})" if name else "")


def describe_clusters(result: Result) -> Iterator[Message]:
    """Yield the sentences that summarise a fit, each to be rendered by ``format_message``."""
    k, comparison, is_k_selected = result.n_clusters, result.comparison, bool(result.k_scores)
    if result.structure is None or (k == 1 and not is_k_selected):
        return
    if k == 1:
        yield (
            t"Found no groups, comparing the series {comparison}: all are in one cluster. "
            t"To split them anyway, give their number, such as {Parameter('n_clusters', 3)}."
        )
    else:
        yield f"{'Found' if is_k_selected else 'Made'} {k} clusters, grouped {comparison}."
        if n_named := sum(map(bool, result.names)):
            unnamed_clause = f", and {k - n_named} that no example covers" * (n_named < k)
            if len(result.example_rows):  # Names may also come from renaming.
                yield f"There is one for each name in the examples{unnamed_clause}."
        yield _STRUCTURE_SENTENCES[result.structure]
        importances = sorted(result.channel_importances.items(), key=lambda item: -item[1])
        if texts := [f"{name} {share:.0%}" for name, share in importances[:5] if share >= 0.005]:
            yield f"The channels that separate them most: {', '.join(texts)}."
    if result.reached_max_clusters:
        suggestion = Parameter("n_clusters", 2 * k)
        yield t"No more than {k} were tried, so there may be more. Try {suggestion}."
    if result.names:  # Examples have already said which groups are meant.
        return
    # An alternative of the same similarity has no option that selects it.
    mentioned = {max(result.weights, key=result.weights.__getitem__, default="")}
    for alternative in result.alternatives:
        similarity = Parameter("similarity", alternative.similarity)
        if alternative.similarity in mentioned:
            continue
        if alternative.structure == "groups":
            yield (
                t"{similarity} finds other clear groups ({alternative.n_clusters} in a sample), "
                t"{alternative.comparison}."
            )
        elif result.structure == "continuum" and len(mentioned) == 1:
            yield t"An alternative is {similarity}, grouping them {alternative.comparison}."
        mentioned.add(alternative.similarity)
