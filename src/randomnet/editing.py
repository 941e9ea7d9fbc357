"""Edits of a fitted clustering. Each returns a new one, and changes only the clusters it names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.clustering.alternatives import AlternativeModel
from randomnet.clustering.hierarchy import ClusterTree
from randomnet.clustering.labels import EXEMPLAR_COUNT, find_exemplars, number_clusters
from randomnet.clustering.scorer import load_scorer
from randomnet.compute.parallel import ThreadPool, limit_blas_threads
from randomnet.errors import InputError
from randomnet.labelling import label_collection
from randomnet.model import Clustering, LazyCentres, Model
from randomnet.neighbours.classifier import N_VOTERS, ClassProbabilities
from randomnet.neighbours.edited_classifier import EditedClassifier, force_argmax
from randomnet.neighbours.landmarks import Landmarks, draw_landmarks
from randomnet.neighbours.search import find_nearest, pack_references
from randomnet.series.collection import SeriesCollection
from randomnet.series.sampling import read_rows
from randomnet.similarity.base import FittedEncoder
from randomnet.validation import MAX_CLUSTERS, make_rng

if TYPE_CHECKING:  # It loads Polars.
    from randomnet.io.tables.previous import PreviousLabels

# The diagnostic that holds the rows of the examples. Their names are those of their clusters.
EXAMPLE_ROWS_KEY = "example_positions_"


def merge_clusters(clustering: Clustering, clusters: Iterable[int]) -> Clustering:
    """Merge clusters into one, which takes their lowest number and the first of their names.

    Parameters
    ----------
    clustering : Clustering
    clusters : iterable of int
        Two or more of its cluster numbers.

    Returns
    -------
    Clustering
    """
    numbers = list(clusters) if isinstance(clusters, Iterable) else [clusters]
    merged = sorted({_find_cluster_index(clustering, number) for number in numbers})
    if len(merged) < 2:
        raise InputError(f"A merge needs at least two different clusters; got {numbers}.")
    n_clusters, target = len(clustering.cluster_numbers), merged[0]
    origins = np.setdiff1d(np.arange(n_clusters), merged[1:])
    new_indices = np.append(np.searchsorted(origins, np.arange(n_clusters)), -1)
    new_indices[merged] = target

    old_memberships = clustering.model.classifier.memberships
    memberships = old_memberships[:, origins]
    memberships[:, target] = old_memberships[:, merged].sum(axis=1)
    memberships = force_argmax(memberships, new_indices[old_memberships.argmax(axis=1)])
    indices = new_indices[get_cluster_indices(clustering)]
    edited = _regroup_series(
        clustering, origins, clustering.cluster_numbers[origins], memberships, indices, [target]
    )
    names, exemplars = list(edited.cluster_names), list(edited.exemplars)
    names[target] = next(filter(None, (clustering.cluster_names[index] for index in merged)), "")
    # The best exemplars of every part show the variety of the merged cluster.
    ranked = [
        clustering.exemplars[index][rank : rank + 1]
        for rank in range(EXEMPLAR_COUNT)
        for index in merged
    ]
    exemplars[target] = np.concatenate(ranked)[:EXEMPLAR_COUNT]
    return replace(edited, cluster_names=names, exemplars=exemplars)


def split_cluster(clustering: Clustering, cluster: int, count: int = 2) -> Clustering:
    """Split a cluster by bisecting k-means on its landmarks, as the cluster tree does.

    Parameters
    ----------
    clustering : Clustering
    cluster : int
        Its largest part keeps this number and its name. The others follow the highest number.
    count : int
        The number of parts.

    Returns
    -------
    Clustering
    """
    index, numbers = _find_cluster_index(clustering, cluster), clustering.cluster_numbers
    max_count = MAX_CLUSTERS - len(numbers) + 1
    if isinstance(count, bool) or not isinstance(count, Integral) or not 2 <= count <= max_count:
        raise InputError(f"count must be a whole number from 2 to {max_count}; got {count!r}.")
    if (nearest := clustering.nearest_landmarks) is None:
        raise InputError("A model saved by 0.1.0 cannot split a cluster. Fit it again.")
    points, old_memberships = clustering.model.index.points, clustering.model.classifier.memberships
    landmark_indices = old_memberships.argmax(axis=1)
    members = np.flatnonzero(landmark_indices == index)
    single_cluster = np.ones((len(members), 1), np.float32), np.zeros(len(members), np.int64)
    tree = ClusterTree(points[members], *single_cluster, np.arange(len(members)))
    if (n_parts := len(tree.build_linkage(count).parents)) < count:
        raise InputError(
            f"Cluster {cluster} has {n_parts} distinct series to split by, too few for {count} "
            + (f"parts. Ask for at most {n_parts}." if n_parts > 1 else "parts. Choose another.")
        )
    changed = np.r_[index, len(numbers) : len(numbers) + count - 1]
    member_parts = changed[tree.cut(count)]

    # Every landmark's membership in the cluster goes to the part of the nearest member.
    parts = member_parts[find_nearest(points, pack_references(points[members]), 1)[0][:, 0]]
    parts[members] = landmark_indices[members] = member_parts
    memberships = np.pad(old_memberships, ((0, 0), (0, count - 1)))
    memberships[:, index] = 0
    memberships[np.arange(len(points)), parts] = old_memberships[:, index]
    indices = get_cluster_indices(clustering)
    is_moved = (indices == index) & np.isin(nearest, members)
    indices[is_moved] = landmark_indices[nearest[is_moved]]

    origins = np.r_[np.arange(len(numbers)), [index] * (count - 1)]
    numbers = np.r_[numbers, numbers[-1] + np.arange(1, count)]
    memberships = force_argmax(memberships, landmark_indices)
    edited = _regroup_series(clustering, origins, numbers, memberships, indices, changed.tolist())
    exemplars = list(edited.exemplars)
    for part in changed:
        exemplars[part] = _find_exemplar_rows(edited, np.flatnonzero(indices == part))
    names = clustering.cluster_names + [""] * (count - 1)
    return replace(edited, cluster_names=names, exemplars=exemplars)


def rename_clusters(clustering: Clustering, names: Mapping[int, str]) -> Clustering:
    """Set the names of some clusters, by their numbers. An empty name removes one."""
    if not isinstance(names, Mapping):
        raise InputError(f"names must map numbers to names, such as {{0: 'shops'}}; got {names!r}.")
    new_names = list(clustering.cluster_names)
    for cluster, name in names.items():
        if not isinstance(name, str):
            raise InputError(f"The name of cluster {cluster} must be text; got {name!r}.")
        new_names[_find_cluster_index(clustering, cluster)] = name.strip()
    for index, name in enumerate(new_names):
        if name and (first := new_names.index(name)) != index:
            raise InputError(
                f"Clusters {clustering.cluster_numbers[first]} and "
                f"{clustering.cluster_numbers[index]} would both be named {name!r}. Merge them, "
                "or choose another name."
            )
    return replace(clustering, cluster_names=new_names)


def select_alternative(
    clustering: Clustering, data: SeriesCollection, index: int, n_jobs: int | None = -1
) -> Clustering:
    """Build the model of one of ``clustering.alternatives``, whose clusters have no names.

    Parameters
    ----------
    clustering : Clustering
    data : SeriesCollection
        The training series.
    index : int
    n_jobs : int or None

    Returns
    -------
    Clustering
        With the remaining alternatives.
    """
    alternatives = list(clustering.alternatives or ())
    if not alternatives:
        raise InputError("This model has no alternatives. Give similarity or examples to a fit.")
    if isinstance(index, bool) or index not in range(len(alternatives)):
        raise InputError(
            f"index must be that of an alternative, from 0 to {len(alternatives) - 1}; "
            f"got {index!r}."
        )
    alternative = alternatives.pop(int(index))
    rng = make_rng(clustering.parameters["random_state"])
    with ThreadPool(n_jobs) as threads, limit_blas_threads():
        landmarks = draw_landmarks(
            data, alternative.n_clusters, rng, threads, clustering.parameters.get("channel_weights")
        )
        features = alternative.encoder.transform(landmarks.values, landmarks.axis).features
        selected = label_collection(
            data,
            landmarks,
            FittedEncoder(alternative.encoder, features, features[:, None]),
            _compute_alternative_memberships(alternative, features),
            load_scorer().confidence_coefficients,
            threads,
        )
    diagnostics = {
        "k_scores_": {},
        "elbow_": {},
        "similarity_": alternative.similarity,
        "similarity_weights_": {alternative.similarity: 1.0},
        "structure_": alternative.structure,
    }
    return replace(
        selected,
        method=clustering.method,
        parameters=clustering.parameters,
        diagnostics=diagnostics,
        alternatives=alternatives,
    )


def _compute_alternative_memberships(
    alternative: AlternativeModel, features: Float32Array
) -> Float32Array:
    """Average the labels of the nearest sampled series. The nearest one decides the argmax."""
    count = min(N_VOTERS, len(alternative.labels))
    nearest, _ = find_nearest(features, pack_references(alternative.features), count)
    labels = alternative.labels[nearest]
    votes = np.eye(alternative.n_clusters, dtype=np.float32)[labels].mean(axis=1)
    return force_argmax(np.asarray(votes, np.float32), labels[:, 0])


def renumber_clusters(clustering: Clustering, previous: PreviousLabels | None) -> Clustering:
    """Number the clusters as a fit does: by descending size, or to match ``previous``."""
    indices, n_clusters = get_cluster_indices(clustering), len(clustering.cluster_numbers)
    labels, numbers, order = number_clusters(indices, n_clusters, previous)
    model = clustering.model.reorder_clusters(order)
    return replace(
        clustering,
        model=model,
        labels=labels,
        cluster_numbers=numbers,
        cluster_names=[clustering.cluster_names[index] for index in order],
        exemplars=[clustering.exemplars[index] for index in order],
        lazy_centres=_regroup_centres(clustering, order, model, []),
    )


def restore_centres(clustering: Clustering, data: SeriesCollection) -> Clustering:
    """Give a loaded model its landmarks' values, from which an edit can take new medians."""
    rows, memberships = clustering.model.index.rows, clustering.model.classifier.memberships
    weights = memberships.sum(axis=1).round(3)
    axes, reindexer = clustering.model.axes, clustering.model.axes.match_collection(data)
    values, channels = reindexer.transform(read_rows(data.values, rows)), reindexer.channels
    landmarks = Landmarks(rows, weights, values, axes, channels, len(rows) == len(data))
    centres = LazyCentres(landmarks, memberships.argmax(axis=1), memberships.shape[1], channels)
    return replace(clustering, lazy_centres=centres)


def check_training_data(clustering: Clustering, data: SeriesCollection) -> None:
    """Raise unless ``data`` has the number, channels and steps of the training series."""
    if len(data) != len(clustering.labels):
        raise InputError(
            f"The model was fitted on {len(clustering.labels):,} series, but the data has "
            f"{len(data):,}. Pass the data that it was fitted on."
        )
    clustering.model.create_predictor(data, clustering.method)


def get_cluster_indices(clustering: Clustering) -> Int64Array:
    """Return each training series' index into ``cluster_numbers``, or -1."""
    return np.searchsorted(clustering.cluster_numbers, clustering.labels, "right") - 1


def _find_cluster_index(clustering: Clustering, number: Any) -> int:
    numbers: list[int] = clustering.cluster_numbers.tolist()
    if isinstance(number, bool) or not isinstance(number, Integral) or number not in numbers:
        listed = ", ".join(map(str, numbers[:20])) + ", …" * (len(numbers) > 20)
        raise InputError(f"There is no cluster {number!r}. Give one of the numbers {listed}.")
    return numbers.index(int(number))


def _regroup_series(
    clustering: Clustering,
    origins: Int64Array,
    numbers: Int64Array,
    memberships: Float32Array,
    indices: Int64Array,
    changed: list[int],
) -> Clustering:
    """Replace the clusters. Each new one starts as a copy of the old cluster in ``origins``.

    ``memberships`` are the landmarks', ``indices`` are the training series' new clusters, and
    ``changed`` lists the new clusters whose members differ from their origin's.
    """
    old_model, model = clustering.model, clustering.model.reorder_clusters(origins)
    old = old_model.classifier
    fitted = old.fitted_memberships if isinstance(old, EditedClassifier) else old.memberships
    classifier = EditedClassifier(
        np.ascontiguousarray(memberships), old.n_neighbours, old.power, fitted
    )
    model = replace(model, classifier=classifier)
    return replace(
        clustering,
        model=model,
        labels=np.append(numbers, -1)[indices],
        cluster_numbers=numbers,
        cluster_names=[clustering.cluster_names[index] for index in origins],
        confidence=_rescale_confidence(clustering, model),
        exemplars=[clustering.exemplars[index] for index in origins],
        lazy_centres=_regroup_centres(clustering, origins, model, changed),
        saved_importances=None,
        # The scores of each k no longer explain the number of clusters.
        diagnostics=clustering.diagnostics | {"k_scores_": {}, "elbow_": {}},
    )


def _regroup_centres(
    clustering: Clustering, origins: Int64Array, model: Model, changed: list[int]
) -> LazyCentres | Float64Array | None:
    centres = clustering.lazy_centres
    if isinstance(centres, LazyCentres):
        labels = model.classifier.memberships.argmax(axis=1)
        return replace(centres, labels=labels, n_clusters=len(origins))
    if centres is not None:  # A model file holds no series to take new medians of.
        centres = centres[origins]
        centres[changed] = np.nan
    return centres


def _rescale_confidence(clustering: Clustering, model: Model) -> Float32Array:
    """Scale each series' margin over chance as its nearest landmark's: exact for a landmark."""
    old_model, nearest = clustering.model, clustering.nearest_landmarks
    old_chance, chance = (1 / item.classifier.memberships.shape[1] for item in (old_model, model))
    if nearest is None:
        return np.maximum(clustering.confidence, np.float32(chance))
    margins = _compute_landmark_confidence(model)[nearest] - chance
    if old_chance < 1:
        old_margins = _compute_landmark_confidence(old_model)[nearest] - old_chance
        margins *= (clustering.confidence - old_chance) / np.maximum(old_margins, 1e-9)
    confidence = np.where(clustering.labels < 0, np.nan, np.minimum(chance + margins, 1))
    return confidence.astype(np.float32)


def _compute_landmark_confidence(model: Model) -> Float64Array:
    """Without the shrinkage for outliers and missing values, which an edit does not change."""
    memberships, calibration = model.classifier.memberships.astype(float), model.calibration
    ones = np.ones(len(memberships))
    votes = ClassProbabilities(memberships / memberships.sum(axis=1, keepdims=True), ones)
    if calibration is None:
        return np.asarray(votes.probabilities.max(axis=1))
    return calibration.compute_confidence(votes, calibration.median_window_count * ones, ones)


def _find_exemplar_rows(clustering: Clustering, rows: Int64Array) -> Int64Array:
    """Among the ``rows`` of one cluster, find typical series by their landmarks' features."""
    index, nearest = clustering.model.index, clustering.nearest_landmarks
    assert nearest is not None
    # Landmarks, whose own features are known, and inliers are preferred where there are any.
    for subset in (index.rows, np.setdiff1d(rows, clustering.explanations["row"])):
        rows = preferred if len(preferred := np.intersect1d(rows, subset)) else rows
    points = index.points[nearest[rows]]
    return rows[find_exemplars(points, points, np.zeros(len(rows), np.int64), 1)[0]]
