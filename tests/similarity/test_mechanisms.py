"""Ablations: for each view and mechanism, a case that scores lower without it."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from randomnet.clustering.candidates import build_view_space, cut_embeddings, embed_blends
from randomnet.compute.parallel import ThreadPool
from randomnet.neighbours import knn_graph, search
from randomnet.neighbours.search import build_index
from randomnet.preprocessing.preprocessor import fit_preprocessor
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity import pattern
from randomnet.similarity.pattern import TEXTURE_SPECS, VALUE_SPECS, fit_pattern
from tests.shapes import make_clusters

VIEW_SPECS = VALUE_SPECS + TEXTURE_SPECS
GROUPS, STEPS = np.arange(120) % 2, np.arange(128)
SIGNS = 1 - 2 * GROUPS[:, None]


def make_two_groups(case, rng):
    noise, phase = rng.normal(size=(len(GROUPS), len(STEPS))), rng.random((len(GROUPS), 1))
    offsets = STEPS - 20 - 88 * phase
    return {
        "shifted wavelet": SIGNS * offsets / 2 * np.exp(-((offsets / 8) ** 2)) + 0.3 * noise,
        "sawtooth on a random walk": SIGNS * 2 * ((STEPS / 8 + phase) % 1)
        + 0.28 * noise.cumsum(axis=1),
        "burst in one quarter": noise * (1 + (1 + GROUPS[:, None] == STEPS // 32)),
        "shifted bump": SIGNS * 2 * np.exp(-((offsets / 5) ** 2)) + 0.6 * noise,
        "skewed noise": SIGNS * (rng.gamma(2, 1, noise.shape) - 2),
        "close frequencies": 0.8 * np.sin(2 * np.pi * (STEPS * (21 + SIGNS) / 128 + phase)) + noise,
        "weak sinusoids": 0.42 * np.sin(2 * np.pi * (STEPS / 128 + SIGNS / 8)) + noise,
        "noisy sawtooth": SIGNS * 2 * ((STEPS / 16 + phase) % 1 - 0.5) + 0.6 * noise,
    }[case]


def compute_pattern_ari(series, groups, rng, view_specs=VIEW_SPECS, cut="spectral"):
    n_clusters, axis = groups.max() + 1, TimeAxis(series.shape[1])
    preprocessor = fit_preprocessor(series[:, None], axis, "auto")
    scaled = preprocessor.transform(series[:, None]).series
    views = {"texture": fit_pattern(preprocessor, scaled, rng, ThreadPool(), view_specs)}
    space = build_view_space(views, ["pattern"], n_clusters, ThreadPool())
    [embedding] = embed_blends(space, ["pattern"], n_clusters, 8, int(rng.integers(100)))
    return adjusted_rand_score(groups, cut_embeddings([embedding], cut, n_clusters, 6, rng)[0])


def compute_mean_ari(case, view_specs=VIEW_SPECS):
    rngs = map(np.random.default_rng, range(32))
    return np.mean(
        [compute_pattern_ari(make_two_groups(case, rng), GROUPS, rng, view_specs) for rng in rngs]
    )


VIEW_CASES = [
    "shifted wavelet", "burst in one quarter", "weak sinusoids", "shifted bump",
    "sawtooth on a random walk", "skewed noise", "close frequencies",
]  # fmt: skip


@pytest.mark.parametrize(("view", "case"), list(enumerate(VIEW_CASES)))
def test_removing_any_view_lowers_the_ari(view, case):
    assert (
        compute_mean_ari(case)
        > compute_mean_ari(case, VIEW_SPECS[:view] + VIEW_SPECS[view + 1 :]) + 0.15
    )


@pytest.mark.parametrize(
    ("module", "name", "disabled_value", "case"),
    [
        (pattern, "PAA_NOISE_WEIGHT", 0, "weak sinusoids"),
        (knn_graph, "JOINT_VIEW_WEIGHT", 1, "noisy sawtooth"),
    ],
)
def test_disabling_a_mechanism_lowers_the_ari(monkeypatch, module, name, disabled_value, case):
    baseline_ari = compute_mean_ari(case)
    monkeypatch.setattr(module, name, disabled_value)
    assert baseline_ari > compute_mean_ari(case) + 0.07


@pytest.mark.parametrize(
    ("module", "name", "disabled_value", "sizes"),
    [
        (knn_graph, "EDGE_WEIGHT_EXPONENT", 1, [600, 4, 4]),
        (knn_graph, "EDGE_DECAY_RATE", 0, [60, 3, 3]),
    ],
)
def test_disabling_a_mechanism_merges_small_clusters(
    monkeypatch, module, name, disabled_value, sizes
):
    def compute_aris():
        rngs = enumerate(map(np.random.default_rng, range(2)))
        return [
            compute_pattern_ari(*make_clusters(sizes, seed=seed), rng, cut="leading")
            for seed, rng in rngs
        ]

    assert np.mean(compute_aris()) > 0.95
    monkeypatch.setattr(module, name, disabled_value)
    assert min(compute_aris()) < 0.7


def test_hubness_correction_keeps_sparse_queries_out_of_a_dense_cluster(monkeypatch):
    rng = np.random.default_rng(0)
    dense, sparse, queries = rng.normal(size=(3, 100, 40)).astype(np.float32)
    points = np.vstack([0.1 * dense + 0.5, sparse])

    def compute_misassigned_fraction():
        index = build_index(points, np.arange(200), ThreadPool())
        return np.mean(index.find_neighbours(queries, 1).landmarks < 100)

    assert compute_misassigned_fraction() < 0.1
    monkeypatch.setattr(search, "HUBNESS_CORRECTION", 0)
    assert compute_misassigned_fraction() > 0.4
