"""Training of the LSTM. This is the only module that imports PyTorch."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Int64Array
from randomnet.compute.progress import report_progress
from randomnet.errors import InputError, MissingDependencyError
from randomnet.papers.lstm import LSTMWeights

try:
    import torch
except ImportError:
    raise MissingDependencyError(
        "Training the LSTM needs PyTorch, which the default method does not. "
        'In the source directory of randomnet, run: pip install ".[lstm]"'
    ) from None

BATCH_SIZE = 32
# The validation set has n_series // VALIDATION_DIVISOR series. Below MIN_VALIDATION_SIZE, all
# series are used for both training and validation.
VALIDATION_DIVISOR = 8
MIN_VALIDATION_SIZE, MAX_VALIDATION_SIZE = 16, 128
# The number of optimiser steps between validations.
VALIDATION_INTERVAL = 20
# Training stops if the last EARLY_STOPPING_ROUNDS validations reduce the loss by less than
# MIN_RELATIVE_IMPROVEMENT.
EARLY_STOPPING_ROUNDS = 3
MIN_RELATIVE_IMPROVEMENT = 0.01
# Training has diverged if the loss exceeds this multiple of the initial loss.
DIVERGENCE_RATIO = 10.0
# Pooled states have low variance, so the output layer's weights would otherwise converge slowly.
OUTPUT_GAIN = 3.0
_PROGRESS_STAGE = "Training the LSTM"
_THREAD_COUNT_LOCK = threading.Lock()


class TrainingSet(NamedTuple):
    """The LSTM's inputs and targets, with one row for each series."""

    inputs: Float32Array  # (n_series, n_steps, n_inputs)
    step_mask: Float32Array  # (n_series, n_steps)
    targets: Float32Array
    weights: Float32Array  # The loss weights, with the shape of targets.


def resolve_device(name: str) -> torch.device:
    """Return the named device, or raise ``InputError``. "auto" prefers CUDA to the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        # Each backend reports unavailability differently, so test with an allocation.
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InputError(
            f'PyTorch cannot use the device {name!r} ({reason}). Pass device="cpu".'
        ) from None
    return torch.device(name)


class LSTMAutoencoder(torch.nn.Module):
    """An LSTM, pooling over its steps, and a linear output layer that reconstructs the targets."""

    def __init__(self, training_set: TrainingSet, n_units: int, pooling: str) -> None:
        super().__init__()
        self.pooling = pooling
        # The meta device stores no values, so PyTorch's global generator is not advanced.
        n_inputs, n_outputs = training_set.inputs.shape[-1], training_set.targets.shape[-1]
        self.lstm = torch.nn.LSTM(n_inputs, n_units, batch_first=True, device="meta")
        self.output_layer = torch.nn.Linear(n_units, n_outputs, device="meta")

    def initialize_weights(self, rng: np.random.Generator, device: torch.device) -> None:
        bound = self.lstm.hidden_size**-0.5
        state = {
            name: torch.tensor(rng.uniform(-bound, bound, parameter.shape), dtype=torch.float32)
            for name, parameter in self.named_parameters()
        }
        self.load_state_dict(state, assign=True)
        self.to(device)

    def pool_states(self, inputs: torch.Tensor, step_mask: torch.Tensor) -> torch.Tensor:
        states: torch.Tensor = self.lstm(inputs)[0]
        if self.pooling == "max":
            return states.masked_fill(step_mask[..., None] == 0, -1).amax(dim=1)
        if self.pooling == "last":
            step_mask = step_mask * (step_mask.cumsum(dim=1) == step_mask.sum(dim=1, keepdim=True))
        # "sum" trains as "mean", so that the output layer's scale is independent of the length.
        step_weights = step_mask / step_mask.sum(dim=1, keepdim=True)
        return (step_weights[:, None] @ states)[:, 0]

    def forward(self, inputs: torch.Tensor, step_mask: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = self.output_layer(self.pool_states(inputs, step_mask) * OUTPUT_GAIN)
        return outputs

    def compute_loss(self, training_set: TrainingSet, rows: Int64Array) -> torch.Tensor:
        """Return the weighted mean squared error on the series in ``rows``."""
        device = self.output_layer.weight.device
        inputs, step_mask, targets, weights = (
            torch.from_numpy(array[rows]).to(device) for array in training_set
        )
        errors: torch.Tensor = self(inputs, step_mask) - targets
        return (errors.square() * weights).sum() / weights.sum()

    def export_weights(self) -> LSTMWeights:
        input_weights, hidden_weights, input_biases, hidden_biases = (
            parameter.detach().cpu().numpy().copy() for parameter in self.lstm.parameters()
        )
        return LSTMWeights(input_weights, hidden_weights, input_biases + hidden_biases)


def train_network(
    network: LSTMAutoencoder, training_set: TrainingSet, max_steps: int, learning_rate: float,
    device: torch.device, rng: np.random.Generator,
) -> tuple[LSTMWeights, list[float]]:  # fmt: skip
    """Initialise the network and train it with Adam, gradient clipping and early stopping.

    Parameters
    ----------
    network : LSTMAutoencoder
    training_set : TrainingSet
        All series. The validation set is split from them.
    max_steps : int
        The maximum number of optimiser steps.
    learning_rate : float
    device : torch.device
    rng : numpy.random.Generator

    Returns
    -------
    weights : LSTMWeights
        The trained weights with the lowest validation loss.
    losses : list of float
        Each validation's loss, starting with that of the untrained network.
    """
    training_rows = validation_rows = rng.permutation(len(training_set.inputs))
    count = min(len(training_rows) // VALIDATION_DIVISOR, MAX_VALIDATION_SIZE)
    if count >= MIN_VALIDATION_SIZE:
        validation_rows, training_rows = training_rows[:count], training_rows[count:]

    def compute_validation_loss() -> float:
        with torch.no_grad():
            return float(network.compute_loss(training_set, validation_rows))

    with _limit_to_one_thread(), _reset_torch_modes(device):
        network.initialize_weights(rng, device)
        optimiser = torch.optim.Adam(network.parameters(), learning_rate, foreach=True)
        losses, best_weights = [compute_validation_loss()], network.export_weights()
        for step, rows in enumerate(_iter_batches(training_rows, rng), 1):
            optimiser.zero_grad()
            torch.autograd.backward(network.compute_loss(training_set, rows))
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            report_progress(_PROGRESS_STAGE, step, max_steps)
            if step % VALIDATION_INTERVAL and step < max_steps:
                continue
            losses.append(compute_validation_loss())
            _check_divergence(losses, learning_rate)
            if losses[-1] == min(losses[1:]):
                best_weights = network.export_weights()
            earlier, recent = losses[:-EARLY_STOPPING_ROUNDS], losses[-EARLY_STOPPING_ROUNDS:]
            has_converged = earlier and min(recent) > (1 - MIN_RELATIVE_IMPROVEMENT) * min(earlier)
            if step == max_steps or has_converged:
                break
    report_progress(_PROGRESS_STAGE, max_steps, max_steps)
    return best_weights, losses


def _iter_batches(rows: Int64Array, rng: np.random.Generator) -> Iterator[Int64Array]:
    while True:
        yield from np.array_split(rng.permutation(rows), -(-len(rows) // BATCH_SIZE))


def _check_divergence(losses: list[float], learning_rate: float) -> None:
    # The targets have variance 1 unless all series are equal. NaN also fails the comparison.
    if not losses[-1] <= DIVERGENCE_RATIO * max(losses[0], 1.0):
        raise InputError(
            f"LSTM training diverged: the loss rose from {losses[0]:.3g} to {losses[-1]:.3g}. "
            f"Lower learning_rate, which is {learning_rate:g}."
        )


@contextmanager
def _reset_torch_modes(device: torch.device) -> Iterator[None]:
    """Suspend the caller's gradient mode, autocast and default device, which are thread-local."""
    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if torch.get_default_device().type != "cpu":  # This context slows every operation.
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def _limit_to_one_thread() -> Iterator[None]:
    """Make sums independent of the core count. Batches this small gain little from threads."""
    # The setting is process-wide, so concurrent fits are serialised.
    with _THREAD_COUNT_LOCK:
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(thread_count)
