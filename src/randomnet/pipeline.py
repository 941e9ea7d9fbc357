"""The default method, from a collection of series to a fitted model."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from randomnet.clustering.alternatives import select_alternatives
from randomnet.clustering.consensus import Partition, build_partition
from randomnet.clustering.scorer import load_scorer
from randomnet.clustering.selection import (
    TYPICAL_CLUSTER_COUNT,
    extend_search,
    generate_probes,
    merge_duplicates,
    rank_probes,
    select_blend,
    select_sample_rows,
    start_search,
    sweep_cluster_counts,
)
from randomnet.compute.parallel import ThreadPool, limit_blas_threads
from randomnet.compute.progress import report_progress
from randomnet.errors import InputError
from randomnet.labelling import label_collection
from randomnet.model import Clustering
from randomnet.neighbours.duplicates import (
    count_distinct,
    find_first_occurrences,
)
from randomnet.neighbours.landmarks import draw_landmarks
from randomnet.series.collection import SeriesCollection
from randomnet.similarity.views import (
    SIMILARITIES,
    fit_blend,
    list_eligible_blends,
    prepare_training_data,
)
from randomnet.supervision import Supervisor
from randomnet.validation import check_count, check_enough_series, check_n_clusters, make_rng

if TYPE_CHECKING:  # These modules load Polars.
    from randomnet.io.tables.examples import LabelledExamples
    from randomnet.io.tables.previous import PreviousLabels

MAX_AUTO_CLUSTERS = 100


def fit_model(
    data: SeriesCollection,
    n_clusters: int | str = "auto",
    *,
    similarity: str = "auto",
    scaling: str = "auto",
    channel_weights: Any = None,
    max_clusters: int = MAX_AUTO_CLUSTERS,
    random_state: Any = 0,
    n_jobs: int | None = -1,
    examples: LabelledExamples | None = None,
    previous: PreviousLabels | None = None,
) -> Clustering:
    """Generate candidate partitions, score them, combine the best, and classify all series.

    Parameters
    ----------
    data : SeriesCollection
        With values of shape (n_series, n_channels, n_steps).
    n_clusters, similarity, scaling, channel_weights, max_clusters, random_state, n_jobs
        As in :class:`randomnet.RandomNet`.
    examples : LabelledExamples, optional
        Each name becomes a cluster that holds its examples.
    previous : PreviousLabels, optional
        The clusters take the numbers of their best matches in it.

    Returns
    -------
    Clustering
    """
    if similarity not in ("auto", *SIMILARITIES):
        choices = ", ".join(["auto", *SIMILARITIES])
        raise InputError(f"similarity must be one of {choices}; got {similarity!r}.")
    is_auto = n_clusters == "auto"
    min_clusters = check_n_clusters(1 if is_auto else n_clusters, len(data), ', or "auto"')
    k = None if is_auto else min_clusters
    if is_auto:
        check_count("max_clusters", max_clusters, MAX_AUTO_CLUSTERS)
    if examples:
        examples.check_cluster_count(k)
    rng, scorer = make_rng(random_state), load_scorer()

    with ThreadPool(n_jobs, math.prod(data.values.shape)) as threads, limit_blas_threads():
        # 1. Draw the landmarks: a uniform sample, and distant series.
        landmarks = draw_landmarks(data, min_clusters, rng, threads, channel_weights)
        report_progress("Finding the groups", 0, 1)
        training = prepare_training_data(
            landmarks.values, landmarks.axis, similarity, scaling, landmarks.axes.repeats
        )

        # 2. Duplicates would be each other's only neighbours, so each counts once.
        training, inverse = merge_duplicates(training, k or 1)
        n_series, sample_rows = len(training.values), select_sample_rows(len(training.values))

        # 3. On a sample, fit every view, cut every blend's graph, and select the best blend.
        sample = training.select_rows(sample_rows)
        blends = list_eligible_blends(similarity, training)
        expected_k = k if k and k > 1 else TYPICAL_CLUSTER_COUNT
        sample_search = search = start_search(sample, expected_k, scorer, rng, threads, blends[0])
        probes = generate_probes(search, k, rng)
        ranking = rank_probes(probes, training)
        blend = select_blend(ranking, blends, search.space, min(k or 1, len(sample_rows)))

        # 4. Fit that blend on all landmarks. Its views are the only ones that the model keeps.
        if len(sample_rows) < n_series:
            search = extend_search(search, training, sample_rows, blend, expected_k, rng)
        fitted, weights = fit_blend(blend, search.views, training)
        first_rows = find_first_occurrences(fitted.features)
        n_distinct = count_distinct(first_rows)
        max_k = k or max(min(max_clusters, n_distinct, n_series // 2), min_clusters)
        check_enough_series(max_k, n_distinct, "distinct series (once scaled)")

        # 5. Cut it at each k, select the best k, and combine the candidates that have it.
        partition = Partition.from_single_cluster(n_series)
        if max_k > 1:
            embedding, candidates = sweep_cluster_counts(
                search, blend, max(2, min_clusters), max_k, rng
            )
            best = max(candidates, key=lambda candidate: candidate.score)
            if search is sample_search:
                candidates += [item for item in probes if item.blend in blends and item.k == best.k]
            partition = build_partition(best, candidates, embedding, first_rows, is_auto)
        labels = partition.memberships.argmax(axis=1)
        alternatives = select_alternatives(
            ranking, blend, labels[sample_rows], sample_search, sample
        )

        # 6. Fit the classifier and the outlier scorer, and label every series.
        clustering = label_collection(
            data,
            landmarks,
            fitted.restore_duplicates(landmarks.values, landmarks.axis, inverse),
            partition.memberships[inverse],
            scorer.confidence_coefficients,
            threads,
            previous=previous,
        )
    parameters: dict[str, Any] = {
        "n_clusters": n_clusters,
        "similarity": similarity,
        "scaling": scaling,
        "max_clusters": max_clusters,
        "random_state": random_state,
        "n_jobs": n_jobs,
    }
    if channel_weights is not None:
        parameters["channel_weights"] = channel_weights
    diagnostics = {
        "k_scores_": partition.k_scores if is_auto else {},
        "elbow_": partition.elbow if is_auto else {},
        "similarity_": max(weights, key=weights.__getitem__),
        "similarity_weights_": weights,
        "structure_": partition.structure,
    }
    clustering = replace(
        clustering,
        method="RandomNet",
        parameters=parameters,
        diagnostics=diagnostics,
        alternatives=alternatives,
    )
    if not examples:
        return clustering
    # 7. Name the clusters, or regroup the series if the examples disagree with them.
    expected_k = k or max(len(clustering.cluster_numbers), len(examples.names))
    supervisor = Supervisor(data, parameters, expected_k, n_jobs)
    return supervisor.apply_examples(clustering, examples.names_by_row, k, previous)
