"""Model selection: generate and score candidates, and choose the blend and the cluster count."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Int32Array, Int64Array
from randomnet.clustering.candidates import (
    CUT_KINDS,
    MAX_SPECTRAL_CLUSTERS,
    Embedding,
    ViewSpace,
    build_view_space,
    cut_embeddings,
    embed_blends,
)
from randomnet.clustering.meta_features import compute_meta_features
from randomnet.clustering.scorer import Scorer, score_candidates
from randomnet.clustering.validity import (
    INDEX_FLOOR,
    Sample,
    compute_validity_indices,
    prepare_sample,
)
from randomnet.compute.parallel import ThreadPool, make_slices
from randomnet.neighbours.duplicates import (
    count_distinct,
    find_first_occurrences,
    find_near_duplicates,
)
from randomnet.series.calendar import DAY
from randomnet.similarity.base import FittedEncoder
from randomnet.similarity.views import (
    BLENDS,
    VIEW_SIMILARITIES,
    TrainingData,
    fit_views,
    list_eligible_blends,
)

# Blends are compared on all landmarks up to the first number, or else on a sample of the second.
MAX_UNSAMPLED_SERIES, SAMPLE_SIZE = 384, 256
# Where k is unknown, the blends are compared at these numbers of clusters,
PROBE_CLUSTER_COUNTS = (2, 3, 5, 9)
# and neighbourhoods are sized for this many.
TYPICAL_CLUSTER_COUNT = 5
# The best blend is then cut at each k up to this, and beyond it at this many widest eigengaps.
MAX_SWEPT_CLUSTERS, EIGENGAP_COUNT = 20, 4
# A mean calendar cycle's score gains this much, times the reliability of that mean.
CALENDAR_CYCLE_BONUS = 0.2


class Effort(NamedTuple):
    cut_kinds: tuple[str, ...]
    n_starts: int  # Of k-means.
    n_iterations: int  # The limit of the eigensolver.


# For comparing the blends, for comparing numbers of clusters, and for a given number.
PROBE_EFFORT = Effort(CUT_KINDS[:2], n_starts=2, n_iterations=2)
SWEEP_EFFORT = Effort(CUT_KINDS, n_starts=3, n_iterations=8)
FINAL_EFFORT = Effort(CUT_KINDS, n_starts=5, n_iterations=8)


class Candidate(NamedTuple):
    blend: str
    k: int
    labels: Int32Array  # (n_series,)
    score: float  # The predicted adjusted Rand index, up to a constant for the collection.
    structure_probabilities: Float32Array  # In the order of ``STRUCTURES``.
    indices: Float32Array  # The scorer's input.

    @property
    def unexplained_variance(self) -> float:
        """The within-cluster fraction of the blend's principal components' variance."""
        return float(np.clip(np.exp(self.indices[0]) - INDEX_FLOOR, 0, 1))


@dataclass(frozen=True)
class CandidateSearch:
    """Generates scored candidates in one view space: that of the sample, or of all landmarks."""

    views: dict[str, FittedEncoder]
    space: ViewSpace
    sample: Sample
    sample_rows: Int64Array | slice  # Among the series of ``space``.
    meta_features: Float32Array
    scorer: Scorer
    threads: ThreadPool

    def embed_blends(
        self, blends: Sequence[str], max_clusters: int, effort: Effort, rng: np.random.Generator
    ) -> list[Embedding]:
        seed, size = int(rng.integers(1 << 62)), -(-len(blends) // self.threads.thread_count)
        batches = self.threads.imap(
            lambda rows: embed_blends(
                self.space, blends[rows], max_clusters, effort.n_iterations, seed
            ),
            make_slices(len(blends), size),
        )
        return [embedding for batch in batches for embedding in batch]

    def generate_candidates(
        self,
        embeddings: Sequence[Embedding],
        cluster_counts: Sequence[int],
        effort: Effort,
        rng: np.random.Generator,
    ) -> list[Candidate]:
        """Cut each embedding in each way into each number of clusters, and score the results."""

        def generate_for_count(task: tuple[int, np.random.Generator]) -> list[Candidate]:
            k, count_rng = task
            kinds = effort.cut_kinds if k <= MAX_SPECTRAL_CLUSTERS else ("smoothed",)
            # Many clusters make a start slow, and leave little for another start to gain.
            starts = min(effort.n_starts, -(-200 // k))
            cuts = self.threads.map(
                lambda cut: cut_embeddings(embeddings, cut[0], k, starts, cut[1]),
                zip(kinds, count_rng.spawn(len(kinds)), strict=True),
            )
            return self.score_partitions(np.stack(cuts, axis=1), k, kinds, embeddings)

        tasks = zip(cluster_counts, rng.spawn(len(cluster_counts)), strict=True)
        return [item for batch in self.threads.imap(generate_for_count, tasks) for item in batch]

    def score_partitions(
        self, labels: Int32Array, k: int, kinds: Sequence[str], embeddings: Sequence[Embedding]
    ) -> list[Candidate]:
        """Score ``labels`` of shape (n_embeddings, n_kinds, n_series)."""
        indices, smallest_sizes = compute_validity_indices(
            labels, k, kinds, embeddings, self.sample, self.sample_rows
        )
        inputs = np.hstack([indices, np.tile(self.meta_features, (len(indices), 1))])
        scores, probabilities = score_candidates(self.scorer, inputs)
        scores[smallest_sizes == 0] -= 10  # The blend cannot tell k series apart.
        blends = [embedding.blend for embedding in embeddings for _ in kinds]
        rows = labels.reshape(len(blends), -1)
        columns = blends, [k] * len(blends), rows, scores.tolist(), probabilities, indices
        return list(map(Candidate, *columns, strict=True))


def merge_duplicates(data: TrainingData, min_distinct: int) -> tuple[TrainingData, Int64Array]:
    """Keep one of each set of near duplicates, which would be each other's only neighbours.

    Also return each series' index in the result.
    """
    rows = np.arange(len(data.values))
    if len(rows) == 1:  # A graph needs two nodes.
        return data.select_rows(np.zeros(2, np.int64)), rows
    if (by_level := find_near_duplicates(data.level_series, min_distinct)) is None:
        return data, rows
    # Where levels vary far more than any series does, equal levels look like duplicates.
    by_shape = find_near_duplicates(data.shape_preprocessor.transform(data.values).series, 1)
    if by_shape is None:
        return data, rows
    first_rows = np.where(by_shape[by_level] == by_shape, by_level, rows)
    distinct_rows, inverse = np.unique(first_rows, return_inverse=True)
    return data.select_rows(distinct_rows), inverse


def select_sample_rows(n_landmarks: int) -> Int64Array:
    """Landmarks are in random order with the distant ones last, so a stride takes some of both."""
    size = n_landmarks if n_landmarks <= MAX_UNSAMPLED_SERIES else SAMPLE_SIZE
    return np.arange(size) * n_landmarks // size


def start_search(
    sample_data: TrainingData,
    n_clusters: int,
    scorer: Scorer,
    rng: np.random.Generator,
    threads: ThreadPool,
    default_blend: str,
) -> CandidateSearch:
    """Fit every view on the sample. ``default_blend`` is kept even if it is constant."""
    pending_meta_features = threads.submit(partial(compute_meta_features, sample_data))
    views = fit_views(sample_data, VIEW_SIMILARITIES, rng, threads)
    blends = list(dict.fromkeys([default_blend, *list_eligible_blends("auto", sample_data)]))
    space = build_view_space(views, blends, n_clusters, threads)
    sample = prepare_sample(space)
    meta_features = np.r_[pending_meta_features(), sample.log_distances @ sample.selection]
    return CandidateSearch(views, space, sample, slice(None), meta_features, scorer, threads)


def extend_search(
    search: CandidateSearch,
    data: TrainingData,
    sample_rows: Int64Array,
    blend: str,
    n_clusters: int,
    rng: np.random.Generator,
) -> CandidateSearch:
    """Fit the views of one blend on all landmarks."""
    views = fit_views(data, BLENDS[blend], rng, search.threads)
    space = build_view_space(views, [blend], n_clusters, search.threads)
    return replace(search, views=views, space=space, sample_rows=sample_rows)


def generate_probes(
    search: CandidateSearch, n_clusters: int | None, rng: np.random.Generator
) -> list[Candidate]:
    """Generate the candidates that compare all blends, at ``n_clusters`` if that is known."""
    n_series, is_k_known = len(search.space.features), (n_clusters or 1) > 1
    counts = sorted({min(k, max(2, n_series // 2)) for k in PROBE_CLUSTER_COUNTS})
    if n_clusters and is_k_known:
        counts = [min(n_clusters, n_series, 2 * MAX_SWEPT_CLUSTERS)]
    blends = list(search.space.blend_weights)
    embeddings = search.embed_blends(blends, counts[-1], PROBE_EFFORT, rng)
    probes = search.generate_candidates(embeddings, counts, PROBE_EFFORT, rng)
    if is_k_known:
        return probes
    # A blend may be clearest at another k, so the best ones are also cut at their widest eigengap.
    ranked = dict.fromkeys(probe.blend for probe in sorted(probes, key=lambda probe: -probe.score))
    by_count = defaultdict(list)
    for blend in list(ranked)[:EIGENGAP_COUNT]:
        embedding = embeddings[blends.index(blend)]
        stop = min(embedding.eigenvectors.shape[1], n_series // 2 + 1)
        spectrum = embedding.eigenvalues[1:stop]
        if len(spectrum) > 1:
            by_count[2 + int(np.diff(np.log(spectrum + 0.01)).argmax())].append(embedding)
    for k in sorted(by_count.keys() - counts):
        probes += search.generate_candidates(by_count[k], [k], PROBE_EFFORT, rng)
    return probes


def rank_probes(probes: Iterable[Candidate], data: TrainingData) -> list[Candidate]:
    """Return the probes in descending order of score.

    The mean of a calendar cycle gains, because its model can label series of any period and span,
    which the scorer does not know.
    """
    additions: dict[str, float] = defaultdict(float)
    if data.cycle and data.cycle.folding.name:
        # The Spearman-Brown reliability of a mean over so many cycles.
        strength = max(data.cycle.strength, 0)
        for blend, length in {"cycle": data.cycle.folding.length, "day": DAY}.items():
            signal = strength * data.axis.span / length
            additions[blend] += CALENDAR_CYCLE_BONUS * signal / (signal + 1 - strength + 1e-9)
    adjusted = [probe._replace(score=probe.score + additions[probe.blend]) for probe in probes]
    return sorted(adjusted, key=lambda probe: -probe.score)


def select_blend(
    ranking: Sequence[Candidate], eligible: Sequence[str], space: ViewSpace, min_distinct: int
) -> str:
    """Return the best eligible blend, preferring those that tell ``min_distinct`` series apart."""
    blends = list(dict.fromkeys(probe.blend for probe in ranking if probe.blend in eligible))
    for blend in blends:
        is_used = space.compute_column_gains(blend) > 0
        features = np.ascontiguousarray(space.features[:, is_used])
        if count_distinct(find_first_occurrences(features)) >= min_distinct:
            return blend
    return blends[0]


def sweep_cluster_counts(
    search: CandidateSearch,
    blend: str,
    min_clusters: int,
    max_clusters: int,
    rng: np.random.Generator,
) -> tuple[Embedding, list[Candidate]]:
    """Embed one blend, and generate its candidates for each cluster count in a closed range."""
    last = min(max_clusters, max(MAX_SWEPT_CLUSTERS, min_clusters))
    effort = FINAL_EFFORT if min_clusters == last else SWEEP_EFFORT
    embeddings = search.embed_blends([blend], last, effort, rng)
    candidates = search.generate_candidates(embeddings, range(min_clusters, last + 1), effort, rng)
    # There may be more clusters if the best k is near the last, or the graph has more components.
    best_k = max(candidates, key=lambda candidate: candidate.score).k
    if max_clusters > last and (best_k > last * 3 // 4 or embeddings[0].eigenvalues[last] < 0.01):
        embeddings = search.embed_blends([blend], max_clusters, effort, rng)
        gaps = np.diff(np.log(embeddings[0].eigenvalues[last : max_clusters + 1] + 0.01))
        counts = sorted((last + 1 + np.argsort(-gaps)[:EIGENGAP_COUNT]).tolist())
        candidates += search.generate_candidates(embeddings, counts, effort, rng)
    return embeddings[0], candidates
