"""The branch of Li, Xi and Lin (2024): flattened CNN output, concatenated with an LSTM state."""

from randomnet._typing import Float32Array
from randomnet.compute.blocks import allocate_aligned
from randomnet.compute.jit import kernel
from randomnet.compute.simd import LANES, REGISTER_TILE_ROWS, load, store
from randomnet.features.deep import N_FILTERS, Branches, allocate_layer_buffers, run_layer
from randomnet.features.signals import Signal
from randomnet.papers.recurrent import LSTM_UNITS, run_lstm_cell


def compute_lstm_input_size(signal: Signal, n_steps: int) -> int:
    """Return the number of LSTM inputs per step. The last steps may extend into the padding."""
    return -(-signal.length // n_steps) * signal.n_channels


def extract_classic_features(
    signal: Signal, branches: Branches, lstm_weights: Float32Array, n_steps: int
) -> Float32Array:
    """Run each branch's untrained CNN and LSTM on the series.

    Parameters
    ----------
    signal : Signal
        The padded series, in block layout.
    branches : Branches
        The CNN weights.
    lstm_weights : array of shape (n_branches, n_gates, n_rows, LSTM_UNITS)
        From ``draw_lstm_weights``.
    n_steps : int
        The number of LSTM steps that each series is split into.

    Returns
    -------
    features : array of shape (n_branches, n_blocks, n_features, 128)
        In the block layout that k-means takes.
    """
    n_features = -(-signal.length // 2**branches.depth) * N_FILTERS + LSTM_UNITS
    n_output_blocks = -(-len(signal.blocks) // REGISTER_TILE_ROWS)
    features = allocate_aligned(
        len(lstm_weights), n_output_blocks, n_features, REGISTER_TILE_ROWS * LANES
    )
    features[:, -1] = 0
    _run_branches(
        signal.blocks, signal.margin, signal.length, branches.packed_weights, branches.depth,
        allocate_layer_buffers(signal.length), lstm_weights,
        compute_lstm_input_size(signal, n_steps), n_steps,
        allocate_aligned(LSTM_UNITS * LANES), features,
    )  # fmt: skip
    return features


@kernel
def _run_branches(
    blocks: Float32Array, margin: int, input_length: int, weights: Float32Array, depth: int,
    buffer: Float32Array, lstm_weights: Float32Array, input_size: int, n_steps: int,
    hidden: Float32Array, features: Float32Array,
) -> None:  # fmt: skip
    _, n_output_blocks, n_features, row_stride = features.shape
    _, n_rows, n_channels, _ = blocks.shape
    n_cnn_features = n_features - LSTM_UNITS
    for block in range(len(blocks)):
        for branch in range(len(features)):
            length, start = input_length, 0
            for layer in range(depth):
                start = run_layer(blocks, block, margin, length, weights, branch, layer, buffer)
                length = (length + 1) // 2
            input_offset = (block * n_rows + margin) * n_channels * LANES
            run_lstm_cell(blocks, input_offset, input_size, n_steps, lstm_weights, branch, hidden)
            output_block = branch * n_output_blocks + block // REGISTER_TILE_ROWS
            offset = output_block * n_features * row_stride + block % REGISTER_TILE_ROWS * LANES
            for row in range(n_cnn_features):
                store(features, offset + row * row_stride, load(buffer, start + row * LANES))
            offset += n_cnn_features * row_stride
            for row in range(LSTM_UNITS):
                store(features, offset + row * row_stride, load(hidden, row * LANES))
