"""The kernels behind the scorer's inputs, against their definitions, and the consensus."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from randomnet.clustering import validity
from randomnet.clustering.consensus import combine_candidates
from randomnet.clustering.scorer import SCORER_PATH
from randomnet.clustering.selection import Candidate
from randomnet.preprocessing.preprocessor import measure_series
from tests import reference


def test_cluster_sums_match_their_definitions(rng):
    labels = np.arange(45, dtype=np.int32) % 3
    points = rng.normal(labels[:, None] / 2, 1, (45, 32)).astype(np.float32)
    directed = rng.random((45, 45)) * (1 - np.eye(45))
    adjacency = directed + directed.T
    graph, sums = reference.to_graph(adjacency), np.zeros((1, 8, 3))
    validity._sum_by_cluster(
        points, graph.row_offsets, graph.columns, graph.weights, labels[None],
        np.empty((3, 32), np.float32), sums,
    )  # fmt: skip

    centres = np.array([points[labels == label].mean(axis=0) for label in range(3)])
    expected = np.zeros((8, 3))
    for row, label in enumerate(labels):
        others = (labels == label) & (np.arange(45) != row)
        own = ((points[row] - points[others].mean(axis=0)) ** 2).sum()
        distances = ((points[row] - centres) ** 2).sum(axis=1)
        rival = np.where(np.arange(3) == label, np.inf, distances).argmin()
        lead = distances[rival] - own
        margin = np.clip(lead / ((centres[label] - centres[rival]) ** 2).sum(), -1, 3)
        expected[:, label] += [
            1, adjacency[row].sum(), adjacency[row, labels != label].sum(), distances[label],
            lead / max(own, distances[rival]), max(1 - (1.5 * max(margin, 0)) ** 2, 0) ** 4,
            margin, margin**2,
        ]  # fmt: skip
    assert_allclose(sums[0], expected, rtol=1e-3, atol=1e-4)


def test_view_scores_match_their_definitions(rng):
    labels = rng.integers(4, size=50).astype(np.int32)
    features = rng.normal(labels[:, None], 2, (50, 32)).astype(np.float32)
    features -= features.mean(axis=0)
    parts = [slice(0, 8), slice(8, 32)]
    for part in parts:
        features[:, part] /= np.sqrt(features[:, part].var(axis=0).sum())
    nearest, scores = (
        rng.integers(50, size=(2, 3, 50)).astype(np.int32),
        np.empty((1, 2, 2), np.float32),
    )
    validity._score_in_views(
        features, np.array([8, 32], np.int32), nearest, labels[None],
        np.empty((4, 32), np.float32), np.empty(4), scores,
    )  # fmt: skip

    means = np.array([features[labels == label].mean(axis=0) for label in range(4)])[labels]
    chance = (np.sum(labels[:, None] == labels) - 50) / (50 * 49)
    for index, part in enumerate(parts):
        explained, purity = (
            means[:, part].var(axis=0).sum(),
            np.mean(labels[nearest[index]] == labels),
        )
        expected = (explained - 3 / 49) / (1 - 3 / 49), (purity - chance) / (1 - chance)
        assert_allclose(scores[0, :, index], expected, atol=2e-3)


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_series_statistics_ignore_gaps_at_any_scale(rng, scale):
    values = rng.normal(5, 1, (6, 2, 30))
    values[rng.random(values.shape) < 0.2] = np.nan
    values[0, 0], values[0, 1] = 3, np.nan
    actual = measure_series(values * scale) / scale
    expected = (
        np.nanmean(values[1:], 2),
        np.nanstd(values[1:], 2),
        np.nanstd(np.diff(values[1:]), 2),
    )
    assert_allclose(actual[:, 1:], expected)
    assert_allclose(actual[:, 0], [[3, np.nan], [0, np.nan], [0, np.nan]])


def test_consensus_corrects_the_best_candidate_by_others_that_score_nearly_as_well(rng):
    classes = np.arange(90) % 3
    candidates = []
    for index in range(5):
        labels = classes.copy()
        labels[index * 9 : index * 9 + 9] += 1  # Each candidate errs on other series.
        labels = rng.permutation(3)[labels % 3].astype(np.int32)
        candidates.append(Candidate("pattern", 3, labels, -index / 100, None, None))
    labels, votes = combine_candidates(candidates)
    assert len(set(zip(labels, classes, strict=True))) == 3
    assert_allclose(votes.sum(axis=1), 1, rtol=1e-5)
    assert votes.max(axis=1)[:45].mean() < votes.max(axis=1)[45:].mean()

    candidates[0] = candidates[0]._replace(score=1)
    assert np.array_equal(combine_candidates(candidates)[0], candidates[0].labels)


def test_scorer_file_is_small():
    assert SCORER_PATH.stat().st_size < 200_000
