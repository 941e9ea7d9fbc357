"""An untrained LSTM of 8 units, which reads a series in one step or in a few windows."""

from typing import Any

import numpy as np

from randomnet._typing import Float32Array
from randomnet.compute.blocks import compute_weighted_sums
from randomnet.compute.jit import subkernel
from randomnet.compute.simd import (
    LANES,
    REGISTER_TILE_ROWS,
    broadcast_tile,
    simd_max,
    simd_min,
    store,
)
from randomnet.features.deep import draw_ternary

LSTM_UNITS = REGISTER_TILE_ROWS


def draw_lstm_weights(
    n_cells: int, input_size: int, n_steps: int, rng: np.random.Generator
) -> Float32Array:
    """Draw weights from {-1, 0, 1}, of shape (n_cells, n_gates, n_rows, LSTM_UNITS).

    The gates are input, candidate, output and forget. The rows are the bias, ``input_size`` input
    weights, a zero bias and the recurrent weights. With ``n_steps=1`` there is no previous state,
    so the forget gate and the rows after the input weights are omitted.
    """
    if n_steps == 1:
        return draw_ternary(rng, n_cells, 3, 1 + input_size, LSTM_UNITS).astype(np.float32)
    weights = draw_ternary(rng, n_cells, 4, 2 + input_size + LSTM_UNITS, LSTM_UNITS).astype(
        np.float32
    )
    weights[:, :, 1 + input_size] = 0
    return weights


@subkernel
def run_lstm_cell(
    inputs: Float32Array, start: int, input_size: int, n_steps: int, weights: Float32Array,
    cell: int, hidden: Float32Array,
) -> None:  # fmt: skip
    """Write to ``hidden`` the state after ``n_steps`` steps of ``inputs`` from offset ``start``."""
    _, n_gates, n_rows, _ = weights.shape
    cell_state = broadcast_tile(0)
    for step in range(n_steps):
        update = output_gate = broadcast_tile(1)
        input_offset = start + step * input_size * LANES
        for gate in range(n_gates):
            weight_offset = (cell * n_gates + gate) * n_rows * LSTM_UNITS
            total = compute_weighted_sums(inputs, input_offset, input_size, weights, weight_offset)
            if step:
                recurrent_offset = weight_offset + (1 + input_size) * LSTM_UNITS
                total += compute_weighted_sums(hidden, 0, LSTM_UNITS, weights, recurrent_offset)
            if gate == 1:
                update *= compute_tanh(total)
                continue
            activation = compute_sigmoid(total)
            if gate == 0:
                update = activation
            elif gate == 2:
                output_gate = activation
            else:
                cell_state *= activation
        cell_state += update
        store(hidden, 0, output_gate * compute_tanh(cell_state))


@subkernel
def compute_tanh(x: Any) -> Any:
    """Lambert's continued fraction, accurate to 1e-4. Numba has no SIMD ``tanh``."""
    x = simd_min(simd_max(x, -4.97), 4.97)
    square = x * x
    numerator = ((square + 378) * square + 17325) * square + 135135
    return x * numerator / (((square * 28 + 3150) * square + 62370) * square + 135135)


@subkernel
def compute_sigmoid(x: Any) -> Any:
    return compute_tanh(x * 0.5) * 0.5 + 0.5
