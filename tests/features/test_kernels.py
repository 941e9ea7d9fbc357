import numpy as np
import pytest
from numpy.testing import assert_allclose

from randomnet.compute.blocks import from_blocks, project_blocks, to_blocks, to_weight_tiles
from randomnet.features.components import compute_principal_axes, fit_components
from randomnet.features.deep import compute_depth, draw_branches, draw_ternary
from randomnet.features.dilated import compute_margin, draw_filters
from randomnet.features.signals import (
    compute_differences,
    compute_paa,
    compute_spectrum,
    downsample_mean,
    estimate_noise_fraction,
    make_signal,
)
from randomnet.papers.classic import compute_lstm_input_size, extract_classic_features
from randomnet.papers.recurrent import draw_lstm_weights
from tests import reference

SHAPES = [(1, 1, 1), (3, 1, 2), (17, 1, 7), (16, 1, 32), (5, 3, 45), (131, 2, 21), (33, 1, 257)]


@pytest.fixture(params=SHAPES, ids=str)
def series(request, rng):
    return rng.normal(size=request.param).astype(np.float32)


def test_weights_are_ternary_and_uniform(rng):
    values, counts = np.unique(draw_ternary(rng, 300, 1001), return_counts=True)
    assert values.tolist() == [-1, 0, 1]
    assert_allclose(counts / counts.sum(), 1 / 3, atol=0.01)


@pytest.mark.parametrize("n_steps", [1, 2, 5, "all"])
def test_classic_features_match_reference(series, rng, n_steps):
    n_series, n_channels, length = series.shape
    n_steps = length if n_steps == "all" else min(n_steps, length)
    signal = make_signal(series, 6 + n_steps)
    branches = draw_branches(3, n_channels, compute_depth(length), rng)
    cells = draw_lstm_weights(3, compute_lstm_input_size(signal, n_steps), n_steps, rng)
    if n_steps > 5:  # Strong feedback is chaotic, and would amplify rounding error without bound.
        cells[:, :, -8:] /= 8
    features = extract_classic_features(signal, branches, cells, n_steps)
    for blocks, weights, cell in zip(features, branches.weights, cells, strict=True):
        actual = from_blocks(blocks, n_series)
        outputs = reference.run_branch(series, weights, branches.depth)
        activations = outputs[-1].reshape(n_series, -1)
        assert_allclose(actual[:, :-8], activations, atol=1e-5 * (1 + activations.max()))
        assert_allclose(actual[:, -8:], reference.run_lstm(series, cell, n_steps), atol=2e-3)


def test_pooled_activations_match_reference(series, rng):
    branches = draw_branches(
        2, series.shape[1], compute_depth(series.shape[2]), rng, channels_per_branch=2
    )
    expected = [
        statistic
        for weights in branches.weights
        for output in reference.run_branch(series, weights, branches.depth)
        for statistic in (output.mean(axis=1), (output > 1e-3).mean(axis=1))
    ]
    actual = from_blocks(branches.transform(make_signal(series)), len(series))
    assert_allclose(actual, np.hstack(expected), rtol=1e-3, atol=1e-3)


def test_long_series_is_pooled_in_segments(rng):
    segments = rng.normal(size=(3, 5, 1, 19)).astype(np.float32)
    segments[..., [0, -1]] = 0  # Equals the padding of a segment that is processed separately.
    branches = draw_branches(2, 1, 4, rng)
    expected = np.mean([branches.transform(make_signal(segment)) for segment in segments], axis=0)
    actual = branches.transform(make_signal(np.dstack(segments)))
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("n_windows", [1, 4])
def test_dilated_filter_counts_match_reference(series, rng, n_windows):
    signal = make_signal(series, compute_margin(series.shape[2]))
    filters = draw_filters(9, n_windows, signal, len(series), rng)
    actual = from_blocks(filters.transform(signal), len(series))
    assert np.array_equal(actual, reference.count_exceedances(series, filters))


def test_differences_and_spectrum_match_numpy(rng):
    series = rng.normal(3, 2, (19, 1, 33)).astype(np.float32)
    signal = make_signal(series)
    differences = np.diff(series[:, 0])
    differences /= 1.3 * np.abs(differences).mean(axis=1, keepdims=True)
    actual = from_blocks(compute_differences(signal, 1.3).unpadded[:, :, 0], 19)
    assert_allclose(actual, differences, atol=1e-4)
    normalised = (series - series.mean(axis=2, keepdims=True))[:, 0] / series.std(axis=2)
    for padded, length in ((False, 33), (True, 36)):
        amplitudes = np.abs(np.fft.rfft(normalised, length))[:, 1:] / length
        actual = from_blocks(compute_spectrum(signal, 128, padded), 19)
        assert_allclose(actual, np.sqrt(amplitudes), atol=1e-4)


def test_paa_and_downsampling_return_window_means(rng):
    series = rng.normal(size=(19, 2, 33)).astype(np.float32)

    def compute_window_means(values):
        windows = np.split(values, np.arange(1, 7) * 33 // 7, axis=2)
        return np.stack([np.nanmean(window, axis=2) for window in windows], axis=2)

    paa = from_blocks(compute_paa(make_signal(series), 7), 19).reshape(19, 7, 2)
    assert_allclose(paa.swapaxes(1, 2), compute_window_means(series), atol=1e-6)
    series[..., ::3] = np.nan
    assert_allclose(downsample_mean(series, 7), compute_window_means(series), atol=1e-6)
    assert np.isnan(downsample_mean(series * np.nan, 7)).all()


def test_principal_axes_of_low_rank_data_match_svd(rng):
    rows = rng.normal(size=(90, 5)) * [30, 9, 3, 1, 0.3] @ rng.normal(size=(5, 300))
    axes, eigenvalues = compute_principal_axes(rows.astype(np.float32), 16, rng)
    _, singular_values, right = np.linalg.svd(rows, full_matrices=False)
    assert_allclose(eigenvalues, singular_values[:5] ** 2, rtol=1e-2)
    assert_allclose(abs(right[:5] @ axes), np.eye(5), atol=1e-2)


def test_noise_fraction_separates_white_noise_from_random_walks(rng):
    white_noise = rng.normal(size=(50, 1, 200)).astype(np.float32)
    assert estimate_noise_fraction(white_noise) > 0.95
    assert estimate_noise_fraction(white_noise.cumsum(axis=2)) < 0.05


def test_projection_matches_matrix_product(rng):
    rows, matrix, offsets = rng.normal(size=(21, 13)), rng.normal(size=(13, 11)), np.arange(11)
    actual = from_blocks(project_blocks(to_blocks(rows), to_weight_tiles(matrix, offsets)), 21)
    assert_allclose(actual[:, :11], rows @ matrix + offsets, atol=1e-5)


@pytest.mark.parametrize("n_series", [20, 250])
def test_components_are_half_whitened_principal_components(rng, n_series):
    rows = 5 + rng.normal(size=(n_series, 6)) * [9, 7, 5, 3, 2, 1] @ rng.normal(size=(6, 200))
    left, singular_values, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    expected = left[:, :6] * np.sqrt(singular_values[:6])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    blocks = to_blocks(rows)
    scores = fit_components(blocks, n_series, False, rng).transform(blocks, 1.0)
    actual = from_blocks(scores, n_series)
    assert_allclose(actual @ actual.T, expected @ expected.T, atol=2e-3)
