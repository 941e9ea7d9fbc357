"""The baselines of Qiao and Cheng (2020)."""

import numpy as np
import pywt
import skfuzzy
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans, kmeans_plusplus

N_STARTS = 10


def fit_kmeans(points, k, seed):
    return KMeans(k, n_init=N_STARTS, random_state=seed).fit_predict(points)


def fit_fuzzy_c_means(points, k, seed):
    """Run scikit-fuzzy's c-means with the standard fuzzifier m = 2."""
    return skfuzzy.cmeans(points.T.astype(float), k, 2, 1e-4, 300, seed=seed)[1].argmax(axis=0)


def fit_soft_subspace(points, k, seed):
    """Entropy-weighted k-means: each cluster weights the features by their dispersion.

    The entropy coefficient gamma is the mean dispersion of a cluster in a feature after the first
    assignment, so that it does not depend on the data's unit.
    """
    points = points.astype(float)
    seeds = np.random.default_rng(seed).integers(1 << 30, size=N_STARTS)
    runs, gamma = [], None
    for start_seed in seeds:
        centres, _ = kmeans_plusplus(points, k, random_state=int(start_seed))
        weights, labels = np.ones_like(centres), np.full(len(points), -1)
        for _ in range(100):
            pairs = zip(centres, weights, strict=True)
            distances = np.hstack(
                [cdist(points, [centre], "sqeuclidean", w=weight) for centre, weight in pairs]
            )
            previous, labels = labels, distances.argmin(axis=1)
            if (labels == previous).all():
                break
            one_hot = np.eye(k)[labels].T
            is_nonempty = one_hot.any(axis=1)
            centres[is_nonempty] = (
                one_hot[is_nonempty] @ points / one_hot[is_nonempty].sum(axis=1, keepdims=True)
            )
            dispersions = one_hot @ (points - centres[labels]) ** 2
            gamma = gamma or dispersions.mean()
            weights = softmax(-dispersions / gamma, axis=1)
        cost = (weights * (dispersions + gamma * np.log(weights + 1e-300))).sum()
        runs.append((cost, labels))
    return min(runs, key=lambda run: run[0])[1]


def extract_wavelet_features(series):
    """Daubechies-4 coefficients, average-pooled in windows of 2 as in the paper's figure."""
    bands = pywt.wavedec(series, "db4", mode="periodization")
    pairs = [band[:, : band.shape[1] // 2 * 2].reshape(len(band), -1, 2) for band in bands]
    return np.hstack(pairs).mean(axis=2)
