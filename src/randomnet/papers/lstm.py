"""Forward pass and pooling of the trained LSTM: without PyTorch, and independent of the batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array
from randomnet.compute.blocks import (
    allocate_aligned,
    check_kernel_inputs,
    compute_weighted_sums,
    from_blocks,
    to_blocks,
    to_weight_tiles,
)
from randomnet.compute.jit import kernel, subkernel
from randomnet.compute.simd import (
    LANES,
    REGISTER_TILE_ROWS,
    load,
    load_tile,
    select_if_less,
    simd_max,
    store,
)
from randomnet.papers.lstm_patches import PatchExtractor
from randomnet.papers.recurrent import compute_sigmoid, compute_tanh
from randomnet.preprocessing.preprocessor import Matching, PreprocessedSeries, Preprocessor
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import EncodedSeries

POOLINGS = ("mean", "max", "sum", "last")
N_GATES = 4
_MAX_POOLING, _LAST_POOLING = POOLINGS.index("max"), POOLINGS.index("last")


class LSTMWeights(NamedTuple):
    """In PyTorch's row order: the units of the input, forget, candidate and output gates."""

    input_weights: Float32Array  # (4 * n_units, n_inputs)
    hidden_weights: Float32Array  # (4 * n_units, n_units)
    biases: Float32Array  # (4 * n_units,)


@dataclass(frozen=True)
class PooledLSTM:
    """An LSTM whose hidden states are pooled over the steps that contain an observed value."""

    patch_extractor: PatchExtractor
    input_weights: Float32Array  # The three arrays are as in LSTMWeights.
    hidden_weights: Float32Array
    biases: Float32Array
    pooling: str

    @cached_property
    def _packed_weights(self) -> tuple[Float32Array, Float32Array]:
        """The input and hidden weights, each of shape (n_gates, n_tiles, 1 + n_sources, 8)."""

        def pack_gates(matrix: Float32Array, biases: Float32Array) -> Float32Array:
            gates = zip(np.split(matrix, N_GATES), np.split(biases, N_GATES), strict=True)
            return np.array([to_weight_tiles(rows.T, offsets) for rows, offsets in gates])

        return (
            pack_gates(self.input_weights, self.biases),
            pack_gates(self.hidden_weights, np.zeros_like(self.biases)),
        )

    def compute_pooled_states(self, preprocessed: PreprocessedSeries) -> Float32Array:
        """Return the pooled hidden states, of shape (n_series, n_units)."""
        patches = self.patch_extractor.extract_patches(preprocessed)
        n_units = self.hidden_weights.shape[1]
        check_kernel_inputs(
            self.input_weights.shape == (N_GATES * n_units, patches.width)
            and len(self.hidden_weights) == len(self.biases) == N_GATES * n_units > 0
            and self.pooling in POOLINGS
        )
        input_weights, hidden_weights = self._packed_weights
        padded_units = hidden_weights.shape[1] * REGISTER_TILE_ROWS
        inputs, step_mask = to_blocks(patches.values), to_blocks(patches.step_mask)
        pooled = allocate_aligned(len(inputs), padded_units, LANES)
        pooled[:] = -1 if self.pooling == "max" else 0  # Hidden states are at least -1.
        _run_pooled_lstm(
            inputs, step_mask, patches.hop, input_weights, hidden_weights,
            POOLINGS.index(self.pooling), pooled, allocate_aligned(3, padded_units, LANES),
        )  # fmt: skip
        states = from_blocks(pooled[:, :n_units], len(patches.values))
        if self.pooling == "mean":
            states /= np.maximum(patches.step_mask.sum(axis=1, keepdims=True), 1)
        return states


@dataclass(frozen=True)
class LSTMEncoder:
    """The similarity encoder protocol for a ``PooledLSTM``. All units form one view."""

    preprocessor: Preprocessor
    network: PooledLSTM

    @property
    def by_shape(self) -> BoolArray:
        return self.preprocessor.scaling.by_series

    @property
    def matching(self) -> Matching:
        return self.preprocessor.matching

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        preprocessed = self.preprocessor.transform(values)
        return EncodedSeries(self.network.compute_pooled_states(preprocessed), preprocessed.usable)


@kernel
def _run_pooled_lstm(
    inputs: Float32Array, step_mask: Float32Array, hop: int, input_weights: Float32Array,
    hidden_weights: Float32Array, pooling: int, pooled: Float32Array, state: Float32Array,
) -> None:  # fmt: skip
    n_steps, state_size = step_mask.shape[1], state.shape[1] * LANES
    for block in range(len(inputs)):
        state[:] = 0
        for step in range(n_steps):
            # state holds the cell state, then two hidden states that alternate between steps.
            read_offset, write_offset = (1 + step % 2) * state_size, (2 - step % 2) * state_size
            patch_offset = (block * inputs.shape[1] + step * hop) * LANES
            is_observed = load(step_mask, (block * n_steps + step) * LANES)
            for tile in range(input_weights.shape[1]):
                offset = tile * REGISTER_TILE_ROWS * LANES
                operands = (inputs, patch_offset, input_weights, state, read_offset, hidden_weights)
                forget_gate = compute_sigmoid(_compute_gate(1, tile, *operands))
                cell_state = load_tile(state, offset) * forget_gate
                input_gate = compute_sigmoid(_compute_gate(0, tile, *operands))
                cell_state += input_gate * compute_tanh(_compute_gate(2, tile, *operands))
                output_gate = compute_sigmoid(_compute_gate(3, tile, *operands))
                hidden = output_gate * compute_tanh(cell_state)
                store(state, offset, cell_state)
                store(state, write_offset + offset, hidden)
                pooled_offset = block * state_size + offset
                accumulated = load_tile(pooled, pooled_offset)
                if pooling == _MAX_POOLING:
                    hidden = simd_max(accumulated, hidden)
                elif pooling != _LAST_POOLING:
                    hidden += accumulated
                store(pooled, pooled_offset, select_if_less(0, is_observed, hidden, accumulated))


@subkernel
def _compute_gate(
    gate: int, tile: int, inputs: Float32Array, patch_offset: int, input_weights: Float32Array,
    state: Float32Array, state_offset: int, hidden_weights: Float32Array,
) -> Any:  # fmt: skip
    """Return one gate's pre-activation for a tile of units."""
    row = (gate * input_weights.shape[1] + tile) * REGISTER_TILE_ROWS
    n_inputs, n_units = input_weights.shape[2] - 1, hidden_weights.shape[2] - 1
    total = compute_weighted_sums(
        inputs, patch_offset, n_inputs, input_weights, row * (1 + n_inputs)
    )
    return total + compute_weighted_sums(
        state, state_offset, n_units, hidden_weights, row * (1 + n_units)
    )
