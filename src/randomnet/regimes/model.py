"""The fitted regime model, and its segmentation of recordings."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Float64Array, Int64Array
from randomnet.compute.blocks import check_kernel_inputs
from randomnet.compute.parallel import ThreadPool, make_slices
from randomnet.compute.progress import report_progress
from randomnet.errors import InputError
from randomnet.preprocessing.preprocessor import Scaling
from randomnet.regimes.decoding import decode_labels, remove_transition_segments
from randomnet.regimes.discriminant import Discriminant
from randomnet.regimes.drift import remove_trends
from randomnet.regimes.encoding import WindowEncoder
from randomnet.regimes.labels import find_segment_starts
from randomnet.regimes.novelty import FeatureRanges
from randomnet.regimes.recordings import (
    ConcatenatedRecordings,
    Recording,
    WindowGrid,
    build_window_grid,
    concatenate_recordings,
    count_windows,
)
from randomnet.series.time_axis import TimeAxis

MAX_WINDOW = 100_000
# The number of candidate positions for a boundary, within half a window of the decoded one.
_BOUNDARY_CANDIDATES = 65
# Windows are decoded in chunks, each with _CONTEXT_WINDOWS more on either side.
_CHUNK_WINDOWS, _CONTEXT_WINDOWS = 1 << 18, 1 << 12


class SegmentArrays(NamedTuple):
    """Consecutive segments that cover every step. Gaps and odd segments have regime -1."""

    starts: Int64Array
    regimes: Int64Array
    confidence: Float64Array
    odd: BoolArray


@dataclass(frozen=True)
class WindowClassifier:
    """An encoder for one window length, and a linear discriminant on its features."""

    encoder: WindowEncoder
    discriminant: Discriminant

    def reorder_regimes(self, order: Int64Array) -> WindowClassifier:
        matrix, offsets = self.discriminant.matrix, self.discriminant.offsets
        return replace(self, discriminant=Discriminant(matrix[:, order], offsets[order]))


@dataclass(frozen=True)
class Segmenter:
    """The fitted state of ``Regimes``."""

    scaling: Scaling
    coarse: WindowClassifier
    hop: int
    switch_cost: float
    fine: WindowClassifier | None  # Classifies short windows, to refine the boundaries.
    ranges: FeatureRanges
    odd_switch_cost: float
    max_cost: float = np.inf  # As in ``decode_labels``.
    trends: Float64Array | None = None  # As in ``remove_trends``.
    bridges_random_gaps: bool = False  # As in ``concatenate_recordings``.

    @property
    def n_regimes(self) -> int:
        return len(self.coarse.discriminant.offsets)

    def prepare_recordings(self, recordings: list[Recording]) -> ConcatenatedRecordings:
        """Scale, concatenate and detrend the recordings as the fit did."""
        data = concatenate_recordings(recordings, self.scaling, self.bridges_random_gaps)
        if self.trends is not None:
            remove_trends(data, self.trends)
        return data

    def predict_segments(self, data: ConcatenatedRecordings, threads: ThreadPool) -> SegmentArrays:
        """Classify the windows, smooth the labels by Viterbi decoding, and refine the boundaries.

        Parameters
        ----------
        data : ConcatenatedRecordings
            The result of ``prepare_recordings``.
        threads : Threads

        Returns
        -------
        SegmentArrays
            Arrays of shape (n_segments,), with ``starts`` as indices into ``data``.
        """
        encoder, odd_label = self.coarse.encoder, self.n_regimes
        runs = data.find_runs(encoder.window)
        first_windows, run_indices, labels, confidence = self._decode_windows(data, runs, threads)
        is_run_start, is_regime = np.diff(run_indices, prepend=-1) > 0, labels < odd_label
        boundaries = first_windows + (encoder.receptive_field - self.hop + 1) // 2
        starts = np.where(is_run_start, runs[run_indices, 0], boundaries)
        stops = np.where(np.roll(is_run_start, -1), runs[run_indices, 1], np.roll(starts, -1))
        switches = np.flatnonzero(~is_run_start & is_regime & np.roll(is_regime, 1))
        if self.fine and len(switches):
            max_shifts = (np.minimum(stops - starts, encoder.window + 1) - 1) // 2
            estimates = starts[switches]
            limits = estimates - max_shifts[switches - 1], estimates + max_shifts[switches]
            regime_pairs = labels[switches - 1], labels[switches]
            starts[switches] = stops[switches - 1] = self._refine_boundaries(
                self.fine, data, estimates, limits, regime_pairs, threads
            )

        # The intervals that no decoded segment covers are gaps.
        edges = np.unique(np.r_[0, data.ends, starts, stops])[:-1]
        count, rows = len(edges), np.searchsorted(edges, starts)
        segments = SegmentArrays(
            edges, np.full(count, -1), np.full(count, np.nan), np.zeros(count, bool)
        )
        segments.regimes[rows], segments.odd[rows] = np.where(is_regime, labels, -1), ~is_regime
        segments.confidence[rows] = np.where(is_regime, confidence, np.nan)
        return segments

    def sort_regimes_by_size(
        self, segments: SegmentArrays, data: ConcatenatedRecordings
    ) -> tuple[Segmenter, SegmentArrays]:
        """Return the model and ``segments`` with the regimes numbered by decreasing step count."""
        lengths = np.diff(segments.starts, append=data.ends[-1])
        sizes = np.bincount(segments.regimes + 1, lengths, self.n_regimes + 1)[1:]
        order = np.argsort(-sizes, kind="stable")
        fine = self.fine.reorder_regimes(order) if self.fine else None
        segmenter = replace(self, coarse=self.coarse.reorder_regimes(order), fine=fine)
        return segmenter, segments._replace(regimes=np.r_[np.argsort(order), -1][segments.regimes])

    def validate_shapes(self) -> None:
        """Classify a window of zeros, so that an inconsistent model file raises at load time."""
        check_kernel_inputs(0 < self.hop <= self.coarse.encoder.window)
        for classifier in filter(None, (self.coarse, self.fine)):
            n_steps = classifier.encoder.receptive_field
            check_kernel_inputs(0 < n_steps <= 4 * MAX_WINDOW)
            recording = Recording(np.zeros((len(self.scaling.scale), n_steps)), TimeAxis(n_steps))
            data = self.prepare_recordings([recording])
            features = classifier.encoder.encode_windows(data, np.zeros(1, np.int64))
            check_kernel_inputs(
                classifier.discriminant.compute_costs(features).shape == (1, self.n_regimes)
            )
            if classifier is self.coarse:
                self.ranges.score_novelty(features)

    def _decode_windows(
        self, data: ConcatenatedRecordings, runs: Int64Array, threads: ThreadPool
    ) -> tuple[Int64Array, Int64Array, Int64Array, Float64Array]:
        """Return each segment's first window start, run, label and confidence.

        An odd segment has the label ``n_regimes``.
        """
        encoder, odd_label = self.coarse.encoder, self.n_regimes
        length = encoder.receptive_field
        n_windows = int(count_windows(runs, length, self.hop).sum())
        if not n_windows:
            message = format_too_short_message(data, encoder.window, length)
            raise InputError(f"{message} Use a longer recording.")
        chunks, chunk_segments = make_slices(n_windows, _CHUNK_WINDOWS), []
        for completed_count, chunk in enumerate(chunks, 1):
            start = max(chunk.start - _CONTEXT_WINDOWS, 0)
            indices = np.arange(start, min(chunk.stop + _CONTEXT_WINDOWS, n_windows))
            grid = build_window_grid(runs, length, self.hop, indices)
            costs, is_odd = self._classify_windows(data, grid, threads)
            labels = decode_labels(costs, grid.run_indices, self.switch_cost, self.max_cost)
            novelty = decode_labels(np.c_[is_odd, ~is_odd], grid.run_indices, self.odd_switch_cost)
            labels[novelty == 1] = odd_label
            labels = remove_transition_segments(labels, grid.run_indices, -(-length // self.hop))
            likelihoods = np.exp(-costs / 2)
            posteriors = likelihoods[np.arange(len(labels)), labels.clip(max=odd_label - 1)]
            posteriors /= likelihoods.sum(axis=1)
            rows = slice(chunk.start - start, chunk.stop - start)
            weights = posteriors[rows].astype(float), np.ones(len(labels[rows]))
            chunk_segments.append(
                _merge_segments(grid.starts[rows], grid.run_indices[rows], labels[rows], *weights)
            )
            report_progress("Labelling windows", completed_count, len(chunks))
        columns = map(np.concatenate, zip(*chunk_segments, strict=True))
        starts, run_indices, labels, posterior_sums, window_counts = _merge_segments(*columns)
        return starts, run_indices, labels, posterior_sums / window_counts

    def _classify_windows(
        self, data: ConcatenatedRecordings, grid: WindowGrid, threads: ThreadPool
    ) -> tuple[Float32Array, BoolArray]:
        """Return each window's cost for each regime, relative to its minimum, and its odd flag."""
        encoder = self.coarse.encoder
        costs = np.empty((len(grid.starts), self.n_regimes), np.float32)
        is_odd = np.empty(len(costs), bool)

        def classify_batch(batch: slice) -> None:
            features = encoder.encode_windows(data, grid.starts[batch])
            batch_costs = self.coarse.discriminant.compute_costs(features)
            costs[batch] = batch_costs - batch_costs.min(axis=1, keepdims=True)
            is_odd[batch] = self.ranges.score_novelty(features) > 1

        threads.map(classify_batch, encoder.split_batches(len(costs), len(data.values)))
        return costs, is_odd

    def _refine_boundaries(
        self, fine: WindowClassifier, data: ConcatenatedRecordings, estimates: Int64Array,
        limits: tuple[Int64Array, Int64Array], regime_pairs: tuple[Int64Array, Int64Array],
        threads: ThreadPool,
    ) -> Int64Array:  # fmt: skip
        """Return each boundary's posterior mean, with a Gaussian prior around its estimate."""
        window, length = self.coarse.encoder.window, fine.encoder.receptive_field
        spacing = -(-window // (_BOUNDARY_CANDIDATES - 1))
        shifts = np.arange(-(window // 2 // spacing), window // 2 // spacing + 1) * spacing
        candidates = estimates[:, None] + shifts
        starts = (candidates + spacing // 2 - length // 2).clip(0, data.ends[-1] - length).ravel()
        left, right = (np.repeat(regimes, len(shifts)) for regimes in regime_pairs)

        def compute_cost_differences(batch: slice) -> Float64Array:
            features = fine.encoder.encode_windows(data, starts[batch])
            costs, rows = fine.discriminant.compute_costs(features), np.arange(len(features))
            return np.asarray(costs[rows, left[batch]] - costs[rows, right[batch]])

        batches = fine.encoder.split_batches(len(starts), len(data.values))
        differences = np.concatenate(threads.map(compute_cost_differences, batches))
        differences = differences.reshape(candidates.shape)
        costs = (np.cumsum(differences, axis=1) - differences) * spacing / fine.encoder.window
        costs += (shifts / (window / 4)) ** 2
        costs[(candidates < limits[0][:, None]) | (candidates > limits[1][:, None])] = np.inf
        weights = np.exp((costs.min(axis=1, keepdims=True) - costs) / 2)
        return np.asarray(np.rint(np.average(candidates, axis=1, weights=weights)), np.int64)


def _merge_segments(
    starts: Int64Array, run_indices: Int64Array, labels: Int64Array, *weights: Float64Array
) -> tuple[NDArray[Any], ...]:
    """Merge consecutive entries with the same run and label, and sum their ``weights``."""
    indices = find_segment_starts(labels, run_indices)
    sums = (np.add.reduceat(column, indices) for column in weights)
    return starts[indices], run_indices[indices], labels[indices], *sums


def format_too_short_message(data: ConcatenatedRecordings, window: int, required_steps: int) -> str:
    max_run_length = int(np.diff(data.find_runs(window)).max(initial=0))
    return (
        f"The recording is too short: windows of {window:,} steps require {required_steps:,} steps "
        f"without a long gap, and its longest such interval has {max_run_length:,}."
    )
