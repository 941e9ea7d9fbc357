"""The RandomNet paper's ablations: ClassicRandomNet with different branch features."""

from typing import Any

import numpy as np

from randomnet import ClassicRandomNet
from randomnet.clustering.kmeans import POINTS_PER_BLOCK
from randomnet.compute.blocks import from_blocks, to_blocks
from randomnet.compute.simd import LANES
from randomnet.features.deep import compute_depth, draw_ternary
from randomnet.features.signals import Signal
from randomnet.papers.recurrent import LSTM_UNITS


def unpack_series(signal: Signal) -> Any:
    return from_blocks(signal.unpadded[:, :, 0], len(signal.blocks) * LANES)


def stack_blocks(features: list[Any]) -> Any:
    return np.stack([to_blocks(branch_features, POINTS_PER_BLOCK) for branch_features in features])


class KMeansEnsemble(ClassicRandomNet):
    """Every branch is the raw series. Use ``selection_rate=1``: the paper applies no selection."""

    def _extract_features(
        self, signal: Signal, count: int, n_steps: int, rng: np.random.Generator
    ) -> Any:
        return stack_blocks([unpack_series(signal)])


class WithoutLSTM(ClassicRandomNet):
    def _extract_features(
        self, signal: Signal, count: int, n_steps: int, rng: np.random.Generator
    ) -> Any:
        return np.ascontiguousarray(
            super()._extract_features(signal, count, n_steps, rng)[:, :, :-LSTM_UNITS]
        )


class WithGRU(ClassicRandomNet):
    """One step from a zero state, as with the LSTM, so the reset gate has no effect."""

    def _extract_features(
        self, signal: Signal, count: int, n_steps: int, rng: np.random.Generator
    ) -> Any:
        weights = draw_ternary(rng, 2, count, 1 + signal.length, LSTM_UNITS).astype(np.float32)
        update, candidate = unpack_series(signal) @ weights[:, :, 1:] + weights[:, :, :1]
        features = super()._extract_features(signal, count, n_steps, rng)
        features[:, :, -LSTM_UNITS:] = stack_blocks(
            list((1 - np.tanh(update / 2)) / 2 * np.tanh(candidate))
        )
        return features


class WithoutReLU(ClassicRandomNet):
    """Also omits the LSTM. Implemented in NumPy, as the compiled layer has its ReLU built in."""

    uses_pooling = True

    def _extract_features(
        self, signal: Signal, count: int, n_steps: int, rng: np.random.Generator
    ) -> Any:
        return stack_blocks([self._run_branch(unpack_series(signal), rng) for _ in range(count)])

    def _run_branch(self, series: Any, rng: np.random.Generator) -> Any:
        steps = series.T[None]
        for _ in range(compute_depth(series.shape[1])):
            n_channels, length, _ = steps.shape
            padded = np.pad(steps, ((0, 0), (1, 1), (0, 0)))
            windows = np.concatenate([padded[:, tap : tap + length] for tap in range(3)])
            filters = draw_ternary(rng, 8, 3 * n_channels).astype(np.float32)
            steps = np.tensordot(filters, windows, 1) + draw_ternary(rng, 8, 1, 1)
            if self.uses_pooling:
                even = np.pad(steps, ((0, 0), (0, length % 2), (0, 0)), "edge")
                steps = np.maximum(even[:, ::2], even[:, 1::2])
        return steps.reshape(-1, len(series)).T


class WithoutPooling(WithoutReLU):
    uses_pooling = False
