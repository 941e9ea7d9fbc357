"""The two papers' methods, each from a collection of series to its labels."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Int64Array
from randomnet.clustering.kmeans import run_kmeans_batch
from randomnet.clustering.labels import number_clusters, repair_labels
from randomnet.compute.parallel import (
    ThreadPool,
    compute_chunk_size,
    limit_blas_threads,
    make_slices,
)
from randomnet.compute.progress import report_progress
from randomnet.errors import InputError
from randomnet.features.deep import compute_depth, draw_branches
from randomnet.features.signals import PADDING, Signal, make_signal
from randomnet.labelling import label_collection
from randomnet.model import Clustering
from randomnet.neighbours.duplicates import count_distinct, find_first_occurrences
from randomnet.neighbours.landmarks import draw_landmarks
from randomnet.papers.bipartite import import_metis, partition_bipartite_graph
from randomnet.papers.classic import compute_lstm_input_size, extract_classic_features
from randomnet.papers.lstm import POOLINGS, LSTMEncoder, PooledLSTM
from randomnet.papers.lstm_patches import Patches, fit_patch_extractor
from randomnet.papers.recurrent import draw_lstm_weights
from randomnet.papers.selection import select_partitions
from randomnet.preprocessing.preprocessor import PreprocessedSeries, fit_preprocessor, fit_scaling
from randomnet.series.collection import Axes, SeriesCollection
from randomnet.series.statistics import check_finite
from randomnet.similarity.base import FittedEncoder
from randomnet.validation import check_count, check_enough_series, check_n_clusters, make_rng

if TYPE_CHECKING:  # These modules load Polars and PyTorch.
    from randomnet.io.tables.previous import PreviousLabels
    from randomnet.papers.lstm_training import LSTMAutoencoder, TrainingSet

MAX_LSTM_UNITS = 1024
# As in ``fit_calibration``; fitted to refits on field and archive sets.
LSTM_CONFIDENCE_COEFFICIENTS = (0.2, 0.05, 0.88, -1.0)
# Beyond this magnitude, squared activations overflow float32.
MAX_CLASSIC_VALUE = 1e12
# The fraction of moving points at which k-means stops. The ensemble averages out the remainder.
_KMEANS_TOLERANCE = 0.02
_BYTES_PER_LABEL, _BYTES_PER_VALUE = 4, 32
# A task runs as many branches as these allow, so that it is short and its features stay in cache.
_TASK_VALUES, _TASK_SERIES, _TASK_BRANCHES = 4_000_000, 30_000, 50
_FIXED_K_HINT = " (only RandomNet chooses it)"


class ClassicClustering(NamedTuple):
    """The record of a fit of the classic method, which has no model for new series."""

    labels: Int64Array
    cluster_numbers: Int64Array
    n_selected: int
    parameters: dict[str, Any]


def extract_branch_features(
    signal: Signal, n_branches: int, n_steps: int, rng: np.random.Generator
) -> Float32Array:
    """Draw untrained CNN-LSTM branches, and return the features that each gives for ``signal``."""
    branches = draw_branches(n_branches, signal.n_channels, compute_depth(signal.length), rng)
    weights = draw_lstm_weights(n_branches, compute_lstm_input_size(signal, n_steps), n_steps, rng)
    return extract_classic_features(signal, branches, weights, n_steps)


def fit_classic(
    data: SeriesCollection,
    n_clusters: int = 3,
    *,
    n_branches: int = 800,
    selection_rate: float = 0.1,
    size_bounds: tuple[float, float] = (0.3, 1.5),
    n_steps: int = 1,
    random_state: Any = 0,
    n_jobs: int | None = -1,
    previous: PreviousLabels | None = None,
    extract_features: Callable[..., Float32Array] = extract_branch_features,
) -> ClassicClustering:
    """Run RandomNet as published (Li, Xi and Lin, 2024): an ensemble of k-means partitions.

    The parameters are those of :class:`randomnet.ClassicRandomNet`. Ablations replace
    ``extract_features``.
    """
    import_metis()
    n_series, length = len(data), data.values.shape[2]
    k = check_n_clusters(n_clusters, n_series, _FIXED_K_HINT)
    check_count("n_branches", n_branches)
    check_count("n_steps", n_steps, length)
    if not (isinstance(selection_rate, Real) and 0 < selection_rate <= 1):
        raise InputError(f"selection_rate must be in (0, 1]; got {selection_rate!r}.")
    if np.shape(size_bounds) != (2,) or not 0 <= size_bounds[0] <= size_bounds[1]:
        raise InputError(f"size_bounds must be (lower, upper); got {size_bounds!r}.")
    series = _load_classic_input(data, n_branches)
    first_rows = find_first_occurrences(series)
    check_enough_series(k, count_distinct(first_rows), "distinct series (in float32, unscaled)")
    seed = int(make_rng(random_state).integers(1 << 30))

    # 1. Each branch's features give one partition.
    signal = make_signal(series, PADDING + n_steps)
    partitions = np.empty((n_branches, n_series), np.int16)
    sizes = np.empty((n_branches, k), np.int64)

    def run_branches(branches: slice) -> int:
        rng, count = np.random.default_rng((seed, branches.start)), branches.stop - branches.start
        features = extract_features(signal, count, n_steps, rng)
        runs = run_kmeans_batch(features, n_series, rng.random((count, k, 1)), _KMEANS_TOLERANCE)
        partitions[branches], sizes[branches] = runs.labels, runs.sizes
        return int(branches.stop)

    task_size = min(_TASK_VALUES // signal.blocks.size, _TASK_SERIES // n_series, _TASK_BRANCHES)
    with ThreadPool(n_jobs) as threads:
        for done_count in threads.imap(run_branches, make_slices(n_branches, max(1, task_size))):
            report_progress("Running the branches", done_count, n_branches)

    # 2. The most balanced partitions are combined by cutting their bipartite graph.
    selected = select_partitions(sizes, selection_rate, size_bounds)
    report_progress("Joining the votes", 0, 1)
    labels = repair_labels(partition_bipartite_graph(partitions[selected], k, seed), first_rows, k)
    report_progress("Joining the votes", 1, 1)
    labels, cluster_numbers, _ = number_clusters(labels, k, previous)
    parameters = {
        "n_clusters": n_clusters,
        "n_branches": n_branches,
        "selection_rate": selection_rate,
        "size_bounds": size_bounds,
        "n_steps": n_steps,
        "random_state": random_state,
        "n_jobs": n_jobs,
    }
    return ClassicClustering(labels, cluster_numbers, len(selected), parameters)


def _load_classic_input(data: SeriesCollection, n_branches: int) -> Float32Array:
    """Load all values as the paper takes them: gaps are 0, and a single channel is not scaled."""
    required = math.prod(data.values.shape) * _BYTES_PER_VALUE
    required += len(data) * n_branches * _BYTES_PER_LABEL
    if hasattr(os, "sysconf"):  # Windows lacks it.
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if required > available:
            raise InputError(
                f"ClassicRandomNet holds all series at once: these {len(data):,} may need "
                f"{required / 2**30:,.0f} GiB, and the machine has {available / 2**30:,.0f}. "
                "Use the default method, RandomNet, which streams them."
            )
    reindexer = Axes.from_collection(data).match_collection(data)
    values = reindexer.transform(np.asarray(data.values[:]))
    check_finite(values, 0)
    if values.shape[1] > 1:
        values = fit_scaling(values, "level").transform(values)
    elif (
        max(np.fmax.reduce(values, None), -float(np.fmin.reduce(values, None))) > MAX_CLASSIC_VALUE
    ):
        raise InputError(
            f"ClassicRandomNet does not scale its input and cannot take values beyond "
            f"{MAX_CLASSIC_VALUE:g}. Divide them by a constant, or use the default method, "
            f"RandomNet."
        )
    series = values.astype(np.float32)
    series[np.isnan(series)] = 0
    return series


def build_reconstruction_task(
    series: PreprocessedSeries, patches: Patches, n_units: int, pooling: str
) -> tuple[LSTMAutoencoder, TrainingSet]:
    """Create an LSTM autoencoder, and the targets that it reconstructs from its pooled state."""
    from randomnet.papers.lstm_targets import build_reconstruction_targets
    from randomnet.papers.lstm_training import LSTMAutoencoder, TrainingSet

    targets = build_reconstruction_targets(series)
    training_set = TrainingSet(patches.sequences, patches.step_mask, *targets)
    return LSTMAutoencoder(training_set, n_units, pooling), training_set


def fit_lstm_model(
    data: SeriesCollection,
    n_clusters: int = 3,
    *,
    pooling: str = "mean",
    device: str = "auto",
    scaling: str = "auto",
    n_units: int = 64,
    max_steps: int = 200,
    learning_rate: float = 0.01,
    random_state: Any = 0,
    n_jobs: int | None = -1,
    previous: PreviousLabels | None = None,
    build_task: Callable[..., tuple[LSTMAutoencoder, TrainingSet]] = build_reconstruction_task,
) -> Clustering:
    """Run the method of Qiao and Cheng (2020): unbalanced k-means on pooled LSTM states.

    The parameters are those of :class:`randomnet.LSTMClusterer`. Ablations replace ``build_task``.
    """
    k = check_n_clusters(n_clusters, len(data), _FIXED_K_HINT)
    if pooling not in POOLINGS:
        raise InputError(f"pooling must be one of {', '.join(POOLINGS)}; got {pooling!r}.")
    check_count("n_units", n_units, MAX_LSTM_UNITS)
    check_count("max_steps", max_steps)
    if not (isinstance(learning_rate, Real) and 0 < float(learning_rate) < 1e30):
        raise InputError(f"learning_rate must be a small number above 0; got {learning_rate!r}.")
    if not isinstance(device, str):
        raise InputError(f'device must be a name such as "cpu" or "cuda"; got {device!r}.')
    from randomnet.papers.lstm_training import resolve_device, train_network
    from randomnet.papers.unbalanced import compute_soft_memberships, fit_unbalanced_kmeans

    torch_device, rng = resolve_device(device), make_rng(random_state)
    with ThreadPool(n_jobs, math.prod(data.values.shape)) as threads, limit_blas_threads():
        # 1. Draw the landmarks and preprocess them.
        landmarks = draw_landmarks(data, k, rng, threads)
        report_progress("Finding the groups", 0, 1)
        preprocessor = fit_preprocessor(landmarks.values, landmarks.axis, scaling)
        preprocessed = preprocessor.transform(landmarks.values)
        series = preprocessed.series
        check_enough_series(k, count_distinct(find_first_occurrences(series)))

        # 2. Train the LSTM, and pool its hidden states.
        patch_extractor = fit_patch_extractor(preprocessed)
        patches = patch_extractor.extract_patches(preprocessed)
        network, training_set = build_task(preprocessed, patches, int(n_units), pooling)
        weights, losses = train_network(
            network, training_set, max_steps, float(learning_rate), torch_device, rng
        )
        lstm, rows = PooledLSTM(patch_extractor, *weights, pooling), np.arange(len(series))
        chunks = make_slices(len(series), compute_chunk_size(series.shape))
        batches = [preprocessed.select_rows(rows[chunk]) for chunk in chunks]
        features = np.concatenate(threads.map(lstm.compute_pooled_states, batches))

        # 3. Cluster the states, and label every series.
        _, centres = fit_unbalanced_kmeans(features, k, rng)
        fitted = FittedEncoder(LSTMEncoder(preprocessor, lstm), features, series)
        memberships = compute_soft_memberships(features, centres)
        clustering = label_collection(
            data,
            landmarks,
            fitted,
            memberships,
            LSTM_CONFIDENCE_COEFFICIENTS,
            threads,
            previous=previous,
        )
    parameters = {
        "n_clusters": n_clusters,
        "pooling": pooling,
        "device": device,
        "scaling": scaling,
        "n_units": n_units,
        "max_steps": max_steps,
        "learning_rate": learning_rate,
        "random_state": random_state,
        "n_jobs": n_jobs,
    }
    return replace(
        clustering,
        method="LSTMClusterer",
        parameters=parameters,
        diagnostics={"loss_curve_": losses},
    )
