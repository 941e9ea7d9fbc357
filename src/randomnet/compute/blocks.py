"""The arrays that kernels take: their allocation, layout and validation, and affine projection.

Blocks have shape (n_blocks, n_features, LANES), with one series in each SIMD lane.
"""

import math
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array
from randomnet.compute.jit import kernel, subkernel
from randomnet.compute.simd import (
    HALF_TILE_ROWS,
    LANES,
    REGISTER_TILE_ROWS,
    TILE_FITS_REGISTERS,
    broadcast_half_rows,
    broadcast_rows,
    join_half_tiles,
    load,
    split_tile,
    store,
)

_CACHE_LINE_BYTES = 64


def check_kernel_inputs(is_valid: Any, description: str = "") -> None:
    """Raise ValueError unless ``is_valid``.

    Kernels check no bounds, so their callers validate any array that may come from a model file.

    Parameters
    ----------
    is_valid : bool
        Whether the kernel's preconditions hold.
    description : str, optional
        The precondition, naming the arrays, such as "slots must have shape (n_steps,)".
    """
    if not is_valid:
        detail = f": {description}" if description else ""
        raise ValueError(f"array shapes or index ranges do not fit the kernel{detail}")


def allocate_aligned(*shape: int) -> Float32Array:
    """Allocate an uninitialised float32 array in which no vector straddles two cache lines."""
    size = math.prod(shape)
    buffer = np.empty(size + LANES, np.float32)
    offset = -addressof(c_char.from_buffer(buffer.data)) % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[offset : offset + size].reshape(shape)


def to_float_array(values: NDArray[Any]) -> NDArray[Any]:
    """Convert to contiguous float32 or float64, since each array type compiles a kernel again."""
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    return np.require(values, dtype, ["C", "W", "A"])


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def to_blocks(rows: NDArray[Any], lanes: int = LANES, margin: int = 0) -> Float32Array:
    """Transpose rows into blocks.

    Parameters
    ----------
    rows : array of shape (n_series, n_features)
    lanes : int
        The number of series in a block. Unused lanes of the last block are zero.
    margin : int
        The number of zero rows before and after the features of each block.

    Returns
    -------
    float32 array of shape (ceil(n_series / lanes), n_features + 2 * margin, lanes)
    """
    n_series, n_features = rows.shape
    n_full, remainder = divmod(n_series, lanes)
    blocks = allocate_aligned(n_full + (remainder > 0), n_features + 2 * margin, lanes)
    blocks[:, :margin] = blocks[:, margin + n_features :] = blocks[n_full:] = 0
    interior = blocks[:, margin : margin + n_features]
    interior[:n_full] = rows[: n_full * lanes].reshape(n_full, lanes, n_features).transpose(0, 2, 1)
    interior[n_full:, :, :remainder] = rows[n_full * lanes :].T
    return blocks


def from_blocks(blocks: Float32Array, n_series: int) -> Float32Array:
    """Transpose blocks into rows of shape (n_series, n_features)."""
    n_blocks, n_features, lanes = blocks.shape
    rows = np.ascontiguousarray(blocks.transpose(0, 2, 1)).reshape(n_blocks * lanes, n_features)
    return rows[:n_series]


def to_weight_tiles(matrix: NDArray[Any], offsets: NDArray[Any]) -> Float32Array:
    """Pack the affine map ``x @ matrix + offsets`` into register tiles.

    Parameters
    ----------
    matrix : array of shape (n_inputs, n_outputs)
    offsets : array of shape (n_outputs,)

    Returns
    -------
    float32 array of shape (n_tiles, 1 + n_inputs, REGISTER_TILE_ROWS)
        Each tile has the offsets and then the weights of ``REGISTER_TILE_ROWS`` outputs.
    """
    n_inputs, n_outputs = matrix.shape
    padded = np.zeros((1 + n_inputs, round_up(n_outputs, REGISTER_TILE_ROWS)), np.float32)
    padded[0, :n_outputs] = offsets
    padded[1:, :n_outputs] = matrix
    # Transposing each tile's weights as one opaque item is several times faster.
    tiles = padded.view(f"V{REGISTER_TILE_ROWS * padded.itemsize}").T.copy()
    return tiles[..., None].view(np.float32)


@subkernel
def compute_weighted_sums(
    source: Float32Array, start: int, count: int, weights: Float32Array, weight_offset: int
) -> Any:
    """Apply one tile of :func:`to_weight_tiles` to ``count`` vectors, giving a register tile."""
    sums = broadcast_rows(weights, weight_offset)
    return add_products(sums, source, start, count, weights, weight_offset + REGISTER_TILE_ROWS)


@subkernel
def add_products(
    sums: Any, source: Float32Array, start: int, count: int, weights: Float32Array,
    weight_offset: int,
) -> Any:  # fmt: skip
    """Add ``count`` vectors to the register tile ``sums``, with a weight for each tile row."""
    if TILE_FITS_REGISTERS:
        for row in range(count):
            offset = weight_offset + row * REGISTER_TILE_ROWS
            sums += broadcast_rows(weights, offset) * load(source, start + row * LANES)
        return sums
    low, high = split_tile(sums)
    for row in range(count):
        offset = weight_offset + row * REGISTER_TILE_ROWS
        low += broadcast_half_rows(weights, offset) * load(source, start + row * LANES)
    for row in range(count):
        offset = weight_offset + row * REGISTER_TILE_ROWS + HALF_TILE_ROWS
        high += broadcast_half_rows(weights, offset) * load(source, start + row * LANES)
    return join_half_tiles(low, high)


def project_blocks(blocks: Float32Array, weight_tiles: Float32Array) -> Float32Array:
    """Apply an affine map. Unlike in BLAS, the summation order is independent of the batch size.

    Parameters
    ----------
    blocks : float32 array of shape (n_blocks, n_inputs, LANES)
    weight_tiles : float32 array of shape (n_tiles, 1 + n_inputs, REGISTER_TILE_ROWS)
        From :func:`to_weight_tiles`.

    Returns
    -------
    float32 array of shape (n_blocks, n_tiles * REGISTER_TILE_ROWS, LANES)
    """
    check_kernel_inputs(
        weight_tiles.shape[1:] == (1 + blocks.shape[1], REGISTER_TILE_ROWS),
        "the projection matrix must have one row for each input feature",
    )
    projected = allocate_aligned(len(blocks), len(weight_tiles) * REGISTER_TILE_ROWS, LANES)
    _project_blocks(blocks, weight_tiles, projected)
    return projected


@kernel
def _project_blocks(blocks: Float32Array, tiles: Float32Array, projected: Float32Array) -> None:
    n_inputs = blocks.shape[1]
    for block in range(len(blocks)):
        for tile in range(len(tiles)):
            offset = tile * (1 + n_inputs) * REGISTER_TILE_ROWS
            sums = compute_weighted_sums(blocks, block * n_inputs * LANES, n_inputs, tiles, offset)
            store(projected, (block * len(tiles) + tile) * REGISTER_TILE_ROWS * LANES, sums)
