"""RandomNet's branches: untrained stacks of ternary convolution, ReLU and max pooling."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Int64Array
from randomnet.compute.blocks import allocate_aligned, check_kernel_inputs
from randomnet.compute.jit import kernel, subkernel
from randomnet.compute.simd import (
    HALF_TILE_ROWS,
    LANES,
    REGISTER_TILE_ROWS,
    TILE_FITS_REGISTERS,
    broadcast_half_rows,
    broadcast_half_tile,
    broadcast_rows,
    broadcast_tile,
    load,
    load_tile,
    select_if_less,
    simd_max,
    store,
)
from randomnet.features.signals import PADDING, Signal

type TernaryArray = NDArray[np.int8]

N_FILTERS = REGISTER_TILE_ROWS
# The number of floats in one time step of a layer's output.
_STEP_STRIDE = N_FILTERS * LANES
# The registers hold all filters for two pooled steps, or else half of the filters for one.
_STEPS_PER_TILE, _TILES_PER_STEP = (2, 1) if TILE_FITS_REGISTERS else (1, 2)
_broadcast_weights, _fill_tile = (
    (broadcast_rows, broadcast_tile)
    if TILE_FITS_REGISTERS
    else (broadcast_half_rows, broadcast_half_tile)
)


@dataclass(frozen=True)
class Branches:
    """Independent networks of ``depth`` layers, each with ``N_FILTERS`` filters of size 3.

    A row of ``weights`` holds, layer by layer, taps of shape (3, n_inputs, N_FILTERS), then biases.
    """

    weights: TernaryArray  # (n_branches, n_weights)
    n_channels: int
    depth: int

    @cached_property
    def packed_weights(self) -> Float32Array:
        """The weights for Winograd's F(2, 3): two adjacent outputs from four products, not six."""
        n_channels, depth = self.n_channels, self.depth
        check_kernel_inputs(
            depth > 0 and self.weights.shape[1] == _count_weights(n_channels, depth)
        )
        packed = allocate_aligned(len(self.weights), _count_weights(n_channels, depth, n_taps=4))
        _pack_weights(self.weights, n_channels, depth, packed)
        return packed

    def transform(self, signal: Signal) -> Float32Array:
        """Compute each filter's mean activation and its proportion of positive values (PPV).

        Returns blocks of shape (n_blocks, n_branches * depth * 2 * N_FILTERS, LANES).
        """
        check_kernel_inputs(signal.n_channels == self.n_channels)
        n_features = len(self.weights) * self.depth * 2 * N_FILTERS
        features = allocate_aligned(len(signal.blocks), n_features, LANES)
        # A series that is too long for the depth is processed in segments that stay in cache.
        n_segments = max(1, signal.length >> self.depth)
        segment_length = signal.length // n_segments
        _pool_activations(
            signal.blocks, signal.margin, segment_length, n_segments, self.packed_weights,
            self.depth, allocate_layer_buffers(segment_length), features,
        )  # fmt: skip
        return features


def draw_branches(
    n_branches: int,
    n_channels: int,
    depth: int,
    rng: np.random.Generator,
    channels_per_branch: int | None = None,
) -> Branches:
    """Draw branches whose weights are uniform on {-1, 0, 1}.

    Parameters
    ----------
    n_branches, n_channels, depth : int
    rng : Generator
    channels_per_branch : int, optional
        Each branch has non-zero weights for only this many input channels. By default, for all.

    Returns
    -------
    Branches
    """
    weights = draw_ternary(rng, n_branches, _count_weights(n_channels, depth))
    if channels_per_branch is not None and channels_per_branch < n_channels:
        channels = sample_channels(n_branches, channels_per_branch, n_channels, rng)
        mask = np.zeros((n_branches, n_channels), bool)
        mask[np.arange(n_branches)[:, None], channels] = True
        weights[:, : 3 * n_channels * N_FILTERS] *= np.tile(np.repeat(mask, N_FILTERS, axis=1), 3)
    return Branches(weights, n_channels, depth)


def draw_ternary(rng: np.random.Generator, *shape: int) -> TernaryArray:
    """Draw from {-1, 0, 1} with one random byte each: many times faster than ``rng.integers``."""
    size = math.prod(shape)
    raw = rng.bit_generator.random_raw(size // 8 + 1).view(np.uint8)[:size].reshape(shape)
    weights: TernaryArray = (raw > 170).view(np.int8) - (raw < 85).view(np.int8)
    return weights


def sample_channels(
    n_rows: int, n_columns: int, n_channels: int, rng: np.random.Generator
) -> Int64Array:
    """Draw channel indices of shape (n_rows, n_columns), using all channels equally often."""
    size = n_rows * n_columns
    permutations = rng.permuted(np.tile(np.arange(n_channels), (-(-size // n_channels), 1)), axis=1)
    return permutations.ravel()[:size].reshape(n_rows, n_columns)


def compute_depth(length: int) -> int:
    """Return ``floor(log2(length))``, and at least 1: the paper's number of layers."""
    return max(1, length.bit_length() - 1)


def allocate_layer_buffers(length: int) -> Float32Array:
    """Allocate the two buffers that the layers of a branch read and write alternately."""
    return allocate_aligned(2, (length // 2 + PADDING) * _STEP_STRIDE)


def _count_weights(n_channels: int, depth: int, n_taps: int = 3) -> int:
    return (n_taps * (n_channels + (depth - 1) * N_FILTERS) + depth) * N_FILTERS


@kernel
def _pack_weights(weights: TernaryArray, n_channels: int, depth: int, packed: Float32Array) -> None:
    for branch in range(len(weights)):
        source_offset = target_offset = 0
        for layer in range(depth):
            size = (N_FILTERS if layer else n_channels) * N_FILTERS
            source, target = weights[branch, source_offset:], packed[branch, target_offset:]
            middles, rights = source[size:], source[2 * size :]
            packed_lefts, packed_rights = target[size:], target[2 * size :]
            packed_sums = target[3 * size :]
            for i in range(size):
                left, middle, right = source[i], middles[i], rights[i]
                target[i] = np.float32(left - middle + right) * np.float32(0.5)
                packed_lefts[i], packed_rights[i] = left, right
                packed_sums[i] = np.float32(left + middle + right) * np.float32(0.5)
            for i in range(N_FILTERS):
                target[4 * size + i] = source[3 * size + i]
            source_offset += 3 * size + N_FILTERS
            target_offset += 4 * size + N_FILTERS


@subkernel
def _add_products(
    first: Any, second: Any, source: Float32Array, left: int, right: int, sign: float,
    n_channels: int, weights: Float32Array, weight_offset: int,
) -> Any:  # fmt: skip
    """Add ``weights * (source[left] + sign * source[right])``, for one or two pooled steps."""
    stride = 2 * n_channels * LANES
    for channel in range(n_channels):
        taps = _broadcast_weights(weights, weight_offset + channel * N_FILTERS)
        i, j = left + channel * LANES, right + channel * LANES
        first += taps * (load(source, i) + sign * load(source, j))
        if TILE_FITS_REGISTERS:
            second += taps * (load(source, i + stride) + sign * load(source, j + stride))
    return first, second


@subkernel
def _convolve_and_pool(
    source: Float32Array, source_offset: int, n_channels: int, length: int, weights: Float32Array,
    weight_offset: int, target: Float32Array, target_offset: int,
) -> None:  # fmt: skip
    """Run a fused convolution, ReLU and max pool of 2. ``source`` and ``target`` are padded."""
    stride, size = n_channels * LANES, n_channels * N_FILTERS
    pooled_length = (length + 1) // 2
    zero = _fill_tile(0)
    for tile in range(-(-pooled_length // _STEPS_PER_TILE) * _TILES_PER_STEP):
        step = tile // _TILES_PER_STEP * _STEPS_PER_TILE
        first_filter = tile % _TILES_PER_STEP * HALF_TILE_ROWS
        offset, output = weight_offset + first_filter, target_offset + first_filter * LANES
        x0 = source_offset + 2 * step * stride
        x1, x2, x3 = x0 + stride, x0 + 2 * stride, x0 + 3 * stride
        a, b = _add_products(zero, zero, source, x2, x1, -1.0, n_channels, weights, offset)
        even_a, even_b = _add_products(
            a, b, source, x0, x2, -1.0, n_channels, weights, offset + size
        )
        # An unpaired last step is pooled alone.
        a = (-np.inf if 2 * step + 1 >= length else 0.0) - a
        b = (-np.inf if 2 * step + 3 >= length else 0.0) - b
        a, b = _add_products(a, b, source, x3, x1, -1.0, n_channels, weights, offset + 2 * size)
        # The term that is common to both steps is added after the pooling.
        a, b = simd_max(a, even_a), simd_max(b, even_b)
        a, b = _add_products(a, b, source, x1, x2, 1.0, n_channels, weights, offset + 3 * size)
        biases = _broadcast_weights(weights, offset + 4 * size)
        store(target, output + (step + 1) * _STEP_STRIDE, simd_max(a + biases, 0))
        if TILE_FITS_REGISTERS:
            store(target, output + (step + 2) * _STEP_STRIDE, simd_max(b + biases, 0))
    store(target, target_offset, broadcast_tile(0))
    store(target, target_offset + (pooled_length + 1) * _STEP_STRIDE, broadcast_tile(0))
    store(target, target_offset + (pooled_length + 2) * _STEP_STRIDE, broadcast_tile(0))


@subkernel
def run_layer(
    blocks: Float32Array, block: int, first_step: int, length: int, weights: Float32Array,
    branch: int, layer: int, buffers: Float32Array,
) -> int:  # fmt: skip
    """Run one layer of a branch on ``length`` steps. Return its output's offset in ``buffers``."""
    _, n_rows, n_channels, _ = blocks.shape
    offset = branch * weights.shape[1]
    target: int = layer % 2 * buffers.shape[1]
    if layer == 0:
        source = (block * n_rows + first_step - 1) * n_channels * LANES
        _convolve_and_pool(blocks, source, n_channels, length, weights, offset, buffers, target)
    else:
        offset += (4 * n_channels + 1 + (layer - 1) * (4 * N_FILTERS + 1)) * N_FILTERS
        source = buffers.shape[1] - target
        _convolve_and_pool(buffers, source, N_FILTERS, length, weights, offset, buffers, target)
    return target + _STEP_STRIDE


@kernel
def _pool_activations(
    blocks: Float32Array, margin: int, segment_length: int, n_segments: int, weights: Float32Array,
    depth: int, buffers: Float32Array, features: Float32Array,
) -> None:  # fmt: skip
    for task in range(len(blocks) * n_segments):
        block, first_step = task // n_segments, margin + task % n_segments * segment_length
        target = block * features.shape[1] * LANES
        for branch in range(len(weights)):
            length = segment_length
            for layer in range(depth):
                source = run_layer(
                    blocks, block, first_step, length, weights, branch, layer, buffers
                )
                length = (length + 1) // 2
                total, positives = broadcast_tile(0), broadcast_tile(0)
                for step in range(length):
                    activation = load_tile(buffers, source + step * _STEP_STRIDE)
                    total += activation
                    # At a threshold of 0, rounding error would decide where the input is constant.
                    positives = select_if_less(1e-3, activation, positives + 1, positives)
                gain = 1 / (length * n_segments)
                total, positives = total * gain, positives * gain
                if task % n_segments:
                    total += load_tile(features, target)
                    positives += load_tile(features, target + _STEP_STRIDE)
                store(features, target, total)
                store(features, target + _STEP_STRIDE, positives)
                target += 2 * _STEP_STRIDE
