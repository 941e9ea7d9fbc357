# ruff: noqa: E402
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from randomnet.papers.lstm import POOLINGS, PooledLSTM
from randomnet.papers.lstm_patches import MAX_STEPS, PatchExtractor, fit_patch_extractor
from randomnet.papers.lstm_targets import (
    build_reconstruction_targets,
    compute_paa_targets,
    compute_spectrum_targets,
)
from randomnet.papers.lstm_training import LSTMAutoencoder, TrainingSet, train_network
from randomnet.preprocessing.preprocessor import PreprocessedSeries

CPU = torch.device("cpu")


def make_series_with_gaps(shape):
    """Return noise in which the first series has a gap, the second no end, the third no start."""
    series = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    observed, third = np.ones(shape, bool), shape[2] // 3
    observed[0, :, third : 2 * third] = False
    observed[1, :, shape[2] - third :] = observed[2, :, :third] = False
    return PreprocessedSeries(series, observed, np.ones(len(series), bool))


def make_untrained_network(preprocessed, pooling="mean", n_units=12):
    extractor = fit_patch_extractor(preprocessed)
    patches = extractor.extract_patches(preprocessed)
    training_set = TrainingSet(
        patches.sequences, patches.step_mask, *build_reconstruction_targets(preprocessed)
    )
    network = LSTMAutoencoder(training_set, n_units, pooling)
    network.initialize_weights(np.random.default_rng(0), CPU)
    return network, training_set, PooledLSTM(extractor, *network.export_weights(), pooling)


@pytest.mark.parametrize("pooling", POOLINGS)
@pytest.mark.parametrize("shape", [(19, 1, 1), (19, 1, 30), (35, 3, 131), (5, 1, 4099)])
def test_kernel_and_network_pool_observed_pytorch_states(shape, pooling):
    preprocessed = make_series_with_gaps(shape)
    network, training_set, encoder = make_untrained_network(preprocessed, pooling)
    inputs, step_mask = (
        torch.tensor(training_set.inputs.copy()),
        torch.tensor(training_set.step_mask),
    )
    with torch.no_grad():
        states, torch_pooled = (
            network.lstm(inputs)[0].numpy(),
            network.pool_states(inputs, step_mask),
        )
    reducers = {"mean": np.mean, "max": np.max, "sum": np.sum, "last": lambda rows, axis: rows[-1]}
    observed_states = [
        series_states[series_mask > 0]
        for series_states, series_mask in zip(states, training_set.step_mask, strict=True)
    ]

    def compute_expected(name):
        return [reducers[name](series_states, axis=0) for series_states in observed_states]

    np.testing.assert_allclose(
        encoder.compute_pooled_states(preprocessed), compute_expected(pooling), atol=1e-3
    )
    np.testing.assert_allclose(
        torch_pooled, compute_expected(pooling.replace("sum", "mean")), atol=1e-5
    )


def test_each_patch_ends_with_its_newest_values():
    series = np.arange(10, dtype=np.float32)[None, None] ** 2
    observed = np.array([[[1, 1, 0, 0, 0, 1, 1, 1, 0, 0]]], bool)
    extractor = PatchExtractor(
        downsample_factor=1, stride=2, slope_gains=np.float32([0.5]), patch_length=8, max_slope=5
    )
    patches = extractor.extract_patches(PreprocessedSeries(series, observed, np.array([True])))
    values, slopes = patches.sequences[0].reshape(5, 8, 2).transpose(2, 0, 1)
    assert values[1].tolist() == [0, 0, 0, 0, 0, 1, 4, 9]
    assert values[4].tolist() == [4, 9, 16, 25, 36, 49, 64, 81]
    assert slopes[4].tolist() == [1.5, 2.5, 3.5, 4.5, 5, 5, 5, 5]
    assert patches.step_mask.tolist() == [[1, 0, 1, 1, 0]]


@pytest.mark.parametrize("shape", [(3, 1, 100_000), (3, 200, 1000)])
def test_network_input_size_is_bounded_for_large_series(shape):
    preprocessed = make_series_with_gaps(shape)
    _, n_steps, width = (
        fit_patch_extractor(preprocessed).extract_patches(preprocessed).sequences.shape
    )
    assert n_steps <= MAX_STEPS and width <= 3200


def test_targets_are_block_means_and_root_magnitudes():
    wave = 2 + np.cos(np.arange(16, dtype=np.float32) * np.pi / 2)[None, None]
    preprocessed = PreprocessedSeries(wave, np.ones(wave.shape, bool), np.array([True]))
    np.testing.assert_allclose(
        compute_paa_targets(preprocessed, 8).values[0, 0], [2.5, 1.5] * 4, atol=1e-5
    )
    expected = np.sqrt([8, 0, 0, 0, 2, 0, 0, 0, 0])
    np.testing.assert_allclose(
        compute_spectrum_targets(preprocessed, 64).values[0, 0], expected, atol=1e-2
    )


def test_imputed_values_do_not_affect_loss():
    preprocessed = make_series_with_gaps((8, 2, 60))
    reimputed = preprocessed._replace(
        series=np.where(preprocessed.observed, preprocessed.series, 99)
    )
    for before, after in zip(
        build_reconstruction_targets(preprocessed),
        build_reconstruction_targets(reimputed),
        strict=True,
    ):
        np.testing.assert_array_equal(before, after)
    network, training_set, _ = make_untrained_network(preprocessed)
    unobserved = training_set.weights == 0
    assert unobserved.sum() == np.count_nonzero(~preprocessed.observed)
    altered = training_set._replace(targets=np.where(unobserved, 99, training_set.targets))
    assert network.compute_loss(altered, np.arange(8)) == network.compute_loss(
        training_set, np.arange(8)
    )


def test_training_stops_early_on_noise_and_returns_best_weights():
    def run_training(max_steps):
        network, training_set, _ = make_untrained_network(make_series_with_gaps((128, 1, 200)))
        return train_network(network, training_set, max_steps, 0.03, CPU, np.random.default_rng(0))

    weights, losses = run_training(2000)
    best_index = 1 + np.argmin(losses[1:])
    assert best_index < len(losses) - 1 < 20
    np.testing.assert_array_equal(
        weights.input_weights, run_training(20 * best_index)[0].input_weights
    )


def test_inconsistent_shapes_raise_before_kernel_runs():
    preprocessed = make_series_with_gaps((4, 1, 200))
    encoder = make_untrained_network(preprocessed)[2]
    for invalid_fields in [
        {"input_weights": encoder.input_weights[:, :-1]},
        {"biases": encoder.biases[:-4]},
        {"hidden_weights": encoder.hidden_weights[:-4]},
        {"hidden_weights": np.zeros((48, 99), np.float32)},
        {"pooling": "median"},
        {"patch_extractor": replace(encoder.patch_extractor, stride=0)},
        {"patch_extractor": replace(encoder.patch_extractor, stride=17)},
        {"patch_extractor": replace(encoder.patch_extractor, patch_length=20)},
        {"patch_extractor": replace(encoder.patch_extractor, downsample_factor=-1, stride=-4)},
    ]:
        with pytest.raises(ValueError, match="do not fit"):
            replace(encoder, **invalid_fields).compute_pooled_states(preprocessed)
