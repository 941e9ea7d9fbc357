"""The scorer: two ensembles of small neural networks, fitted offline by benchmarks/fit_scorer.py.

Both take a candidate's validity indices and its collection's meta-features. One predicts the
candidate's adjusted Rand index, up to a constant for the collection, and the other its structure.
"""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Float64Array

type Structure = Literal["groups", "continuum", "none"]

STRUCTURES: tuple[Structure, ...] = ("groups", "continuum", "none")
SCORER_PATH = Path(__file__).with_name("scorer.npz")


class Ensemble(NamedTuple):
    """Perceptrons with two hidden ReLU layers, whose outputs are summed with a linear term."""

    input_weights: Float32Array  # (n_inputs, n_networks * n_units)
    input_biases: Float32Array  # (n_networks * n_units,)
    hidden_weights: Float32Array  # (n_networks, n_units, n_units)
    hidden_biases: Float32Array  # (n_networks, 1, n_units)
    output_weights: Float32Array  # (n_networks, n_units, n_outputs)
    linear_weights: Float32Array  # (n_inputs, n_outputs)
    output_biases: Float32Array  # (n_outputs,)

    def predict(self, inputs: Float32Array) -> Float32Array:
        """Map (n_rows, n_inputs) to (n_rows, n_outputs)."""
        hidden = np.maximum(inputs @ self.input_weights + self.input_biases, 0)
        hidden = hidden.reshape(len(inputs), len(self.hidden_weights), -1).swapaxes(0, 1)
        hidden = np.maximum(hidden @ self.hidden_weights + self.hidden_biases, 0)
        outputs: Float32Array = (hidden @ self.output_weights).sum(axis=0)
        return outputs + inputs @ self.linear_weights + self.output_biases


class Scorer(NamedTuple):
    ranking: Ensemble  # Its output is the score.
    structure: Ensemble  # Its outputs are the logits of ``STRUCTURES``.
    input_bounds: Float32Array  # (2, n_inputs): inputs are clipped to the range seen in training.
    confidence_coefficients: Float64Array  # As in ``fit_calibration``.


@cache
def load_scorer(path: Path = SCORER_PATH) -> Scorer:
    with np.load(path) as arrays:
        ranking, structure = (
            Ensemble(*(arrays[f"{name}.{field}"].astype(np.float32) for field in Ensemble._fields))
            for name in ("ranking", "structure")
        )
        return Scorer(ranking, structure, arrays["input_bounds"], arrays["confidence_coefficients"])


def score_candidates(scorer: Scorer, inputs: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Evaluate both ensembles.

    Parameters
    ----------
    scorer : Scorer
    inputs : array of shape (n_candidates, n_inputs)
        The validity indices, followed by the meta-features.

    Returns
    -------
    scores : array of shape (n_candidates,)
    probabilities : array of shape (n_candidates, len(STRUCTURES))
    """
    inputs = inputs.clip(*scorer.input_bounds)
    logits = scorer.structure.predict(inputs)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return scorer.ranking.predict(inputs)[:, 0], np.asarray(odds, np.float32)
