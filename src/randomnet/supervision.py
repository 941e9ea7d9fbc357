"""Learning from a few named series: which to ask about, and the clustering that follows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from randomnet._typing import Int64Array
from randomnet.clustering.active_learning import select_queries
from randomnet.clustering.candidates import CUT_KINDS, Embedding, build_view_space
from randomnet.clustering.consensus import classify_structure, compute_memberships
from randomnet.clustering.example_weighting import (
    Examples,
    Kernel,
    build_blend_kernels,
    build_partition_kernel,
    build_view_kernels,
    fit_kernel_weights,
)
from randomnet.clustering.scorer import load_scorer
from randomnet.clustering.selection import (
    FINAL_EFFORT,
    MAX_SWEPT_CLUSTERS,
    PROBE_EFFORT,
    CandidateSearch,
    merge_duplicates,
    select_sample_rows,
    start_search,
)
from randomnet.clustering.semi_supervised import classify_landmarks, match_clusters_to_classes
from randomnet.compute.parallel import ThreadPool, limit_blas_threads
from randomnet.editing import (
    EXAMPLE_ROWS_KEY,
    get_cluster_indices,
    merge_clusters,
    renumber_clusters,
)
from randomnet.errors import InputError
from randomnet.labelling import label_collection
from randomnet.model import Clustering
from randomnet.neighbours.duplicates import find_first_occurrences
from randomnet.neighbours.edited_classifier import force_argmax
from randomnet.neighbours.landmarks import Landmarks, draw_landmarks
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_ids
from randomnet.series.sampling import read_rows
from randomnet.similarity.views import (
    BLENDS,
    TrainingData,
    fit_blend,
    fit_views,
    get_main_similarity,
    list_eligible_blends,
    prepare_training_data,
)
from randomnet.validation import make_rng

if TYPE_CHECKING:  # It loads Polars.
    from randomnet.io.tables.previous import PreviousLabels

# Cutting every blend into more clusters would take seconds.
_MAX_CANDIDATE_CLUSTERS = 64


class _KernelSpace(NamedTuple):
    """Every eligible view and blend of the landmarks. It does not depend on the names."""

    landmarks: Landmarks
    inverse: Int64Array  # Each landmark's index in ``training``, which omits near duplicates.
    training: TrainingData
    search: CandidateSearch
    embeddings: list[Embedding]
    kernels: list[Kernel]  # Over all landmarks: the views', and then one for each embedding.


class Supervisor:
    """Suggests and applies examples for one collection, and caches its views between calls.

    Parameters
    ----------
    data : SeriesCollection
        The training series.
    parameters : mapping
        Those of the fit. ``similarity`` and ``scaling`` restrict the views.
    n_clusters : int
        The expected number, at which the candidates are cut.
    n_jobs : int or None
    """

    def __init__(
        self,
        data: SeriesCollection,
        parameters: Mapping[str, Any],
        n_clusters: int,
        n_jobs: int | None = -1,
    ) -> None:
        self.data, self.parameters = data, parameters
        self.n_clusters, self.n_jobs = n_clusters, n_jobs
        self._space: _KernelSpace | None = None

    def suggest_examples(
        self, names: Mapping[int, str], excluded_rows: Int64Array, count: int
    ) -> Int64Array:
        """Return the rows of up to ``count`` series to name, given the ``names`` by row so far."""
        with limit_blas_threads():
            space, examples, _ = self._locate_examples(names)
            rows = space.landmarks.rows
            is_excluded = np.isin(rows, np.r_[excluded_rows, rows[examples.indices]])
            # A duplicate of an example or of an excluded series would tell nothing new.
            nodes, eligible = np.unique(space.inverse, return_index=True)
            eligible = np.sort(eligible[~np.isin(nodes, space.inverse[is_excluded])])
            weights = fit_kernel_weights(space.kernels, examples)
            return rows[
                select_queries(space.kernels, weights, examples, eligible, count, self.n_clusters)
            ]

    def apply_examples(
        self,
        clustering: Clustering,
        names: Mapping[int, str],
        n_clusters: int | None = None,
        previous: PreviousLabels | None = None,
    ) -> Clustering:
        """Regroup the series so that each name is one cluster, which holds its examples.

        If no cluster holds two names, clusters are only named, and merged where they share a name.

        Parameters
        ----------
        clustering : Clustering
            The result without these names. A cluster that holds no example keeps its members.
        names : mapping of int to str
            By row.
        n_clusters : int, optional
            By default there is a cluster for each name and for each cluster without examples.
        previous : PreviousLabels, optional
            The clusters take the numbers of their best matches in it.

        Returns
        -------
        Clustering
        """
        indices, rows = get_cluster_indices(clustering), np.array(sorted(names))
        if len(unusable := rows[indices[rows] < 0]):
            raise InputError(
                f"The example {format_ids(self.data, unusable[:1])[0]!r} has too few values to be "
                "compared. Choose another."
            )
        class_names, classes = _encode_names(names)
        sizes = np.bincount(indices + 1, minlength=len(clustering.cluster_numbers) + 1)[1:]
        by_size = np.argsort(-sizes, kind="stable")
        uncovered = by_size[~np.isin(by_size, indices[rows]) & (sizes[by_size] > 0)]
        n_unnamed = n_clusters - len(class_names) if n_clusters else len(uncovered)
        matches = match_clusters_to_classes(indices[rows], classes, len(sizes))
        if matches is not None and n_unnamed == len(uncovered):
            named = renumber_clusters(_name_clusters(clustering, matches, class_names), previous)
        else:
            with limit_blas_threads():
                named = self._regroup_series(clustering, names, uncovered, n_unnamed, previous)
        diagnostics = {EXAMPLE_ROWS_KEY: rows, "k_scores_": {}, "elbow_": {}}
        return replace(named, diagnostics=named.diagnostics | diagnostics)

    def _regroup_series(
        self,
        clustering: Clustering,
        names: Mapping[int, str],
        uncovered: Int64Array,
        n_unnamed: int,
        previous: PreviousLabels | None,
    ) -> Clustering:
        """Classify the landmarks, fit the blend that separates their classes best, and label."""
        from randomnet.io.tables.examples import LabelledExamples

        space, examples, class_names = self._locate_examples(names)
        landmarks, inverse, retained = space.landmarks, space.inverse, uncovered[:n_unnamed]
        clusters = get_cluster_indices(clustering)[landmarks.rows]
        labels, seeds = _label_landmarks(
            space, clusters, examples, retained, n_unnamed - len(retained)
        )
        k = len(class_names) + n_unnamed
        node_labels = np.zeros(len(space.training.values), np.int64)
        node_labels[inverse] = labels
        embedding = _select_embedding(space, node_labels, clustering.diagnostics["similarity_"])
        fitted, weights = fit_blend(embedding.blend, space.search.views, space.training)
        fitted = fitted.restore_duplicates(landmarks.values, landmarks.axis, inverse)
        labels = _unify_duplicates(labels, find_first_occurrences(fitted.features), seeds)
        votes = np.eye(k, dtype=np.float32)[node_labels]
        memberships = force_argmax(
            compute_memberships(votes, node_labels, embedding)[inverse], labels
        )

        all_names = class_names + [""] * (n_unnamed - len(retained))
        all_names += [clustering.cluster_names[index] for index in retained]
        rows = landmarks.rows[examples.indices]
        with ThreadPool(self.n_jobs) as threads:
            search = replace(space.search, threads=threads)
            partitions = node_labels.astype(np.int32)[None, None]
            (scored,) = search.score_partitions(partitions, k, CUT_KINDS[:1], [embedding])
            regrouped = label_collection(
                self.data,
                landmarks,
                fitted,
                memberships,
                search.scorer.confidence_coefficients,
                threads,
                LabelledExamples(rows, examples.labels, all_names),
                previous,
            )
        diagnostics = {
            "similarity_": max(weights, key=weights.__getitem__),
            "similarity_weights_": weights,
            "structure_": classify_structure(scored)[0],
        }
        return replace(
            regrouped,
            method=clustering.method,
            parameters=clustering.parameters,
            diagnostics=clustering.diagnostics | diagnostics,
            alternatives=clustering.alternatives,
        )

    @cached_property
    def _drawn_landmarks(self) -> Landmarks:
        rng = make_rng(self.parameters["random_state"])
        with ThreadPool(self.n_jobs) as threads:
            return draw_landmarks(
                self.data, self.n_clusters, rng, threads, self.parameters.get("channel_weights")
            )

    def _locate_examples(
        self, names: Mapping[int, str]
    ) -> tuple[_KernelSpace, Examples, list[str]]:
        """Return a space whose landmarks include the examples, the examples, and their names."""
        rows, landmarks = np.array(sorted(names), np.int64), self._drawn_landmarks
        added_rows = np.setdiff1d(rows, landmarks.rows)
        all_rows = np.r_[landmarks.rows, added_rows]
        if self._space is None or not np.array_equal(self._space.landmarks.rows, all_rows):
            if len(added_rows):
                reindexer = landmarks.axes.match_collection(self.data)
                added = reindexer.transform(read_rows(self.data.values, added_rows))
                landmarks = landmarks._replace(
                    rows=all_rows,
                    weights=np.r_[landmarks.weights, np.ones(len(added), np.float32)],
                    values=np.concatenate([landmarks.values, added.astype(landmarks.values.dtype)]),
                )
            with ThreadPool(self.n_jobs, landmarks.values.size) as threads:
                self._space = _build_space(landmarks, self.parameters, self.n_clusters, threads)
        order = np.argsort(all_rows)
        class_names, classes = _encode_names(names)
        indices = order[np.searchsorted(all_rows, rows, sorter=order)]
        return self._space, Examples(indices, classes), class_names


def get_example_names(clustering: Clustering) -> dict[int, str]:
    """Return the examples' current names by row. Edits may have changed or removed some."""
    rows = np.asarray(clustering.diagnostics.get(EXAMPLE_ROWS_KEY, ()), np.int64)
    names = clustering.names_by_number
    pairs = zip(rows.tolist(), clustering.labels[rows].tolist(), strict=True)
    return {row: names[number] for row, number in pairs if names.get(number)}


def _encode_names(names: Mapping[int, str]) -> tuple[list[str], Int64Array]:
    """Return the sorted distinct names, and each example's index among them, by ascending row."""
    classes = {name: index for index, name in enumerate(sorted(set(names.values())))}
    return list(classes), np.array([classes[names[row]] for row in sorted(names)], np.int64)


def _name_clusters(clustering: Clustering, matches: Int64Array, names: list[str]) -> Clustering:
    """Give each cluster the name of its class in ``matches``, and merge those of one class."""
    numbers, pairs = clustering.cluster_numbers, zip(clustering.cluster_names, matches, strict=True)
    new_names = [names[match] if match >= 0 else name for name, match in pairs]
    clustering = replace(clustering, cluster_names=new_names)
    for match in np.flatnonzero(np.bincount(matches + 1)[1:] > 1):
        clustering = merge_clusters(clustering, numbers[matches == match])
    return clustering


def _build_space(
    landmarks: Landmarks, parameters: Mapping[str, Any], n_clusters: int, threads: ThreadPool
) -> _KernelSpace:
    """Fit the eligible views on all landmarks, cut each blend, and build the kernels."""
    similarity, rng = parameters["similarity"], make_rng(parameters["random_state"])
    training = prepare_training_data(
        landmarks.values, landmarks.axis, similarity, parameters["scaling"], landmarks.axes.repeats
    )
    training, inverse = merge_duplicates(training, n_clusters)
    n_series, blends = len(training.values), list_eligible_blends(similarity, training)
    k, sample_rows = (
        max(2, min(n_clusters, _MAX_CANDIDATE_CLUSTERS, n_series)),
        select_sample_rows(n_series),
    )
    search = start_search(
        training.select_rows(sample_rows), k, load_scorer(), rng, threads, blends[0]
    )
    view_names = {name for blend in blends for name in BLENDS[blend]}
    if len(sample_rows) < n_series:
        views = fit_views(training, view_names, rng, threads)
        view_space = build_view_space(views, blends, k, threads)
        search = replace(search, views=views, space=view_space, sample_rows=sample_rows)
    blends = [blend for blend in blends if blend in search.space.blend_weights]
    embeddings = search.embed_blends(blends, max(k, MAX_SWEPT_CLUSTERS), FINAL_EFFORT, rng)
    candidates = search.generate_candidates(embeddings, [k], PROBE_EFFORT, rng)
    features = [view.features for name, view in search.views.items() if name in view_names]
    kernels = build_view_kernels([points[inverse] for points in features])
    kernels += [
        kernel._replace(points=kernel.points[inverse])
        for kernel in build_blend_kernels(embeddings, candidates)
    ]
    return _KernelSpace(landmarks, inverse, training, search, embeddings, kernels)


def _label_landmarks(
    space: _KernelSpace, clusters: Int64Array, examples: Examples, retained: Int64Array, n_new: int
) -> tuple[Int64Array, Int64Array]:
    """Label the landmarks with the classes, ``n_new`` new groups and the ``retained`` clusters.

    Also return the landmarks whose labels are fixed: the examples, and one of each other group.
    """
    kernels = [*space.kernels, build_partition_kernel(clusters)]
    weights = fit_kernel_weights(kernels, examples)
    is_retained, n_classes = np.isin(clusters, retained), examples.n_classes
    free = np.setdiff1d(np.flatnonzero(~is_retained), examples.indices)
    if n_new:  # Each new group grows from the series that the examples explain least.
        if len(free) < n_new:
            n_groups = n_classes + len(retained)
            raise InputError(
                f"Too few series are left beside the examples to make {n_groups + n_new} "
                f"clusters. Ask for at most {n_groups + len(free)}."
            )
        seeds = select_queries(
            kernels, weights, examples, free, n_new, len(examples.indices) + n_new
        )
        examples = Examples(
            np.r_[examples.indices, seeds], np.r_[examples.labels, n_classes + np.arange(n_new)]
        )
    labels = np.empty(len(clusters), np.int64)
    labels[free] = classify_landmarks(kernels, weights, examples, free)
    labels[examples.indices] = examples.labels
    for label, cluster in enumerate(retained, examples.n_classes):
        labels[clusters == cluster] = label
    first_members = [int(np.argmax(clusters == cluster)) for cluster in retained]
    return labels, np.r_[examples.indices, first_members].astype(np.int64)


def _select_embedding(space: _KernelSpace, labels: Int64Array, similarity: str) -> Embedding:
    """Select a blend whose graph the clusters cut least, by the one-standard-error rule.

    Among those, the present ``similarity`` and then the best score are preferred, so that a tie
    does not change the plots or the new data that the model accepts.
    """
    fractions = np.bincount(labels) / len(labels)
    cuts = [
        float(item.graph.compute_cut_fractions(labels, len(fractions)) @ fractions)
        for item in space.embeddings
    ]
    limit = min(cuts) + np.sqrt(min(cuts) * max(1 - min(cuts), 0) / len(labels)) + 1 / len(labels)
    blend_kernels = space.kernels[-len(cuts) :]
    ranks = [
        (cut <= limit, get_main_similarity(embedding.blend) == similarity, kernel.prior_weight)
        for cut, embedding, kernel in zip(cuts, space.embeddings, blend_kernels, strict=True)
    ]
    return space.embeddings[ranks.index(max(ranks))]


def _unify_duplicates(labels: Int64Array, first_rows: Int64Array, fixed: Int64Array) -> Int64Array:
    """Give equal series one label, as a prediction does, but keep those of the ``fixed`` ones."""
    group_labels = labels.copy()
    group_labels[first_rows[fixed]] = labels[fixed]
    unified = group_labels[first_rows]
    unified[fixed] = labels[fixed]
    return unified
