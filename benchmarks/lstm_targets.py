"""Clustering ARI of the LSTM for each training target, on datasets that the paper does not use.

python benchmarks/lstm_targets.py UCR_DIRECTORY --seeds 2
"""

import numpy as np
from common import load_dataset
from lstm_tables import parse_arguments, print_score_table
from threadpoolctl import threadpool_limits

from randomnet import LSTMClusterer
from randomnet.evaluation.scores import score_labels
from randomnet.papers.lstm_targets import (
    RESOLUTION,
    compute_paa_targets,
    compute_spectrum_targets,
    standardise_targets,
)
from randomnet.papers.lstm_training import LSTMAutoencoder, TrainingSet

TUNING_DATASETS = [
    "ACSF1", "ArrowHead", "BME", "BeetleFly", "CricketX", "DiatomSizeReduction", "DistalPhalanxTW",
    "ECG5000", "FacesUCR", "Fish", "InsectWingbeatSound", "Lightning7", "Meat",
    "MelbournePedestrian", "MoteStrain", "OSULeaf", "ShakeGestureWiimoteZ", "SonyAIBORobotSurface1",
    "SwedishLeaf", "SyntheticControl",
]  # fmt: skip
MAX_SERIES = 500
HORIZON = 8
MASKED_WINDOW, MASKED_FRACTION = 4, 0.3


class PerStepNetwork(LSTMAutoencoder):
    """Applies the output layer to each step's state instead of the pooled state."""

    def forward(self, inputs, step_mask):
        return self.output_layer(self.lstm(inputs)[0])


class MaskedNetwork(PerStepNetwork):
    """Reconstructs the patches of randomly masked windows."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.rng = np.random.default_rng(0)

    def compute_loss(self, training_set, rows):
        batch = TrainingSet(*(array[rows] for array in training_set))
        windows = np.arange(batch.inputs.shape[1]) // MASKED_WINDOW
        draws = self.rng.random((len(rows), windows[-1] + 1))
        is_masked = draws[:, windows, None] < MASKED_FRACTION
        batch = batch._replace(inputs=batch.inputs * ~is_masked, weights=batch.weights * is_masked)
        return super().compute_loss(batch, np.arange(len(rows)))


class UntrainedNetwork(LSTMAutoencoder):
    def compute_loss(self, training_set, rows):
        return super().compute_loss(training_set, rows) * 0


def make_forecast_task(n_steps):
    """At each step, predict the values that the next ``n_steps`` steps add."""

    def build_task(landmarks, patches):
        new_values = patches.sequences[..., -patches.hop :]
        parts = (new_values, np.broadcast_to(patches.step_mask[..., None], new_values.shape))
        padded = [np.pad(part, ((0, 0), (0, n_steps), (0, 0))) for part in parts]
        shifts = [slice(shift, shift + new_values.shape[1]) for shift in range(1, n_steps + 1)]
        return PerStepNetwork, *(np.dstack([part[:, steps] for steps in shifts]) for part in padded)

    return build_task


def make_patch_task(network_class):
    def build_task(landmarks, patches):
        inputs = patches.sequences
        return network_class, inputs, np.broadcast_to(patches.step_mask[..., None], inputs.shape)

    return build_task


def make_pooled_task(compute_targets, network_class=LSTMAutoencoder):
    return lambda landmarks, patches: (
        network_class,
        *standardise_targets(compute_targets(landmarks, RESOLUTION)),
    )


def make_clusterer_class(build_task):
    class Variant(LSTMClusterer):
        def _build_task(self, landmarks, patches, n_units, pooling):
            network_class, *targets = build_task(landmarks, patches)
            training_set = TrainingSet(patches.sequences, patches.step_mask, *targets)
            return network_class(training_set, n_units, pooling), training_set

    return Variant


TARGETS = {
    "none: the untrained network": make_clusterer_class(
        make_pooled_task(compute_paa_targets, UntrainedNetwork)
    ),
    "at each step, the next step's values": make_clusterer_class(make_forecast_task(1)),
    f"at each step, the next {HORIZON} steps' values": make_clusterer_class(
        make_forecast_task(HORIZON)
    ),
    "at each step, its own patch": make_clusterer_class(make_patch_task(PerStepNetwork)),
    "masked windows": make_clusterer_class(make_patch_task(MaskedNetwork)),
    "from the pooled state, the PAA": make_clusterer_class(make_pooled_task(compute_paa_targets)),
    "from the pooled state, the spectrum": make_clusterer_class(
        make_pooled_task(compute_spectrum_targets)
    ),
    "from the pooled state, both (the default)": LSTMClusterer,
}


def compute_mean_ari(clusterer_class, directory, n_seeds):
    scores = []
    for name in TUNING_DATASETS:
        series, classes, k = load_dataset(directory, name)
        rows = np.random.default_rng(0).permutation(len(series))[:MAX_SERIES]
        for seed in range(n_seeds):
            model = clusterer_class(k, device="cpu", random_state=seed, n_jobs=1).fit(series[rows])
            scores.append(score_labels(classes[rows], model.labels_)["ari"])
    return np.mean(scores)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    with threadpool_limits(1):
        scores = {
            name: [compute_mean_ari(clusterer_class, arguments.directory, arguments.seeds)]
            for name, clusterer_class in TARGETS.items()
        }
    title = f"Training targets: {len(TUNING_DATASETS)} sets, {arguments.seeds} seeds"
    print_score_table(title, "target", ["mean ARI"], scores, with_mean=False)
