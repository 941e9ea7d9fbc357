"""Train an ensemble of small perceptrons with PyTorch, for fit_scorer.py."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet.clustering.scorer import Ensemble

LEARNING_RATE = 5e-3
# Each list of a batch loses this fraction of its inputs, so that no single one is relied on.
INPUT_DROPOUT = 0.05


class TrainingSettings(NamedTuple):
    n_networks: int
    n_units: int
    n_steps: int
    weight_decay: float
    output_gain: float  # About the scale of the outputs.


def train_ensemble(
    inputs: NDArray[np.float32],
    targets: NDArray[np.float32],
    draw_batch: Callable[[int], NDArray[Any]],
    compute_loss: Callable[[Any, Any], Any],
    settings: TrainingSettings,
) -> Ensemble:
    """Train each network on its own batches with AdamW, and return their mean as an ensemble.

    Parameters
    ----------
    inputs : array of shape (n_rows, n_inputs)
    targets : array of shape (n_rows, n_outputs)
    draw_batch : callable
        Takes the number of networks, and returns rows of shape (n_networks, n_lists, n_candidates).
    compute_loss : callable
        Takes outputs and targets of that shape, with a last axis of ``n_outputs``.
    settings : TrainingSettings
    """
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    n_networks, n_units, n_steps, weight_decay, output_gain = settings
    mean, scale = (
        inputs[::11].mean(axis=0, dtype=float),
        inputs[::11].std(axis=0, dtype=float) + 0.03,
    )
    standardised = torch.from_numpy((inputs - mean.astype(np.float32)) / scale.astype(np.float32))
    n_inputs, n_outputs = inputs.shape[1], targets.shape[1]
    shapes = [
        (n_inputs, n_units, 1), (1, n_units, 0.1), (n_units, n_units, 1), (1, n_units, 0.1),
        (n_units, n_outputs, 1), (n_inputs, n_outputs, 0.1), (1, n_outputs, 0.1),
    ]  # fmt: skip
    parameters = [
        ((torch.rand(n_networks, n_rows, n_columns) * 2 - 1) * gain / n_rows**0.5).requires_grad_()
        for n_rows, n_columns, gain in shapes
    ]
    first, first_bias, second, second_bias, last, linear, last_bias = parameters
    optimiser = torch.optim.AdamW(parameters, weight_decay=weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, n_steps, pct_start=0.1)
    for _ in range(n_steps):
        rows = draw_batch(n_networks)
        batch = standardised.index_select(0, torch.from_numpy(rows.ravel())).view(*rows.shape, -1)
        batch *= (torch.rand(*rows.shape[:2], 1, n_inputs) > INPUT_DROPOUT) / (1 - INPUT_DROPOUT)
        batch = batch.flatten(1, 2)
        hidden = ((batch @ first + first_bias).relu() @ second + second_bias).relu()
        outputs = (hidden @ last + batch @ linear + last_bias) * output_gain
        optimiser.zero_grad()
        compute_loss(outputs.view(*rows.shape, -1), torch.from_numpy(targets[rows])).backward()
        optimiser.step()
        schedule.step()

    # The standardisation and the mean over the networks are folded into the weights.
    first, first_bias, second, second_bias, last, linear, last_bias = (
        parameter.detach().numpy() for parameter in parameters
    )
    gain = output_gain / n_networks
    first, linear = np.hstack(first) / scale[:, None], linear.sum(axis=0) * gain / scale[:, None]
    first = first.astype(np.float16).astype(np.float32)  # As in the file, which this halves.
    arrays = (
        first, first_bias.ravel() - mean @ first, second, second_bias, last * gain, linear,
        last_bias.sum(axis=(0, 1)) * gain - mean @ linear,
    )  # fmt: skip
    return Ensemble(*(np.asarray(array, np.float32) for array in arrays))
