"""The fit: generate proposals at each window length, select the best, and build its model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.compute.parallel import ThreadPool
from randomnet.compute.progress import report_progress
from randomnet.errors import InputError, Parameter
from randomnet.preprocessing.preprocessor import Scaling
from randomnet.regimes import tuning
from randomnet.regimes.decoding import decode_labels
from randomnet.regimes.discriminant import (
    Discriminant,
    LabelRegression,
    fit_centroid_discriminant,
    mask_interior_windows,
)
from randomnet.regimes.drift import estimate_trend, has_level_jumps, remove_trends
from randomnet.regimes.encoding import compute_receptive_field
from randomnet.regimes.indices import compute_indices
from randomnet.regimes.labels import find_switches
from randomnet.regimes.model import Segmenter, WindowClassifier, format_too_short_message
from randomnet.regimes.novelty import fit_feature_ranges
from randomnet.regimes.proposals import Proposal, generate_proposals
from randomnet.regimes.recordings import ConcatenatedRecordings, WindowGrid
from randomnet.regimes.scoring import LengthProposals, build_scorer_inputs, load_scorer
from randomnet.regimes.views import compute_statistic_weights, scale_to_noise
from randomnet.regimes.window_features import WindowFeatures, fit_window_features
from randomnet.regimes.window_selection import (
    compute_hop,
    estimate_period,
    list_window_lengths,
    sample_landmark_grid,
)

# The valid window starts of all runs must span at least this many window lengths.
_MIN_SPAN_WINDOWS = 6


class EncodedRecordings(NamedTuple):
    """The windows of each candidate length, and the properties of the recordings."""

    period: int
    level_mask: list[bool]  # For each channel, whether its level has jumps.
    trends: Float64Array | None  # As in ``remove_trends``.
    feature_sets: list[WindowFeatures]  # From the shortest window to the longest.


def fit_segmenter(
    data: ConcatenatedRecordings, scaling: Scaling, n_regimes: int | None, window: int | None,
    rng: np.random.Generator, threads: ThreadPool,
) -> Segmenter:  # fmt: skip
    """Select a window length and a labelling of the windows, and fit a model that reproduces it.

    Parameters
    ----------
    data : ConcatenatedRecordings
        It is detrended in place, as the model's ``prepare_recordings`` will do.
    scaling : Scaling
        The scaling that was applied to ``data``. It is stored in the model.
    n_regimes : int or None
        None selects the number of regimes, which is 1 if no proposal scores above 0.
    window : int or None
        The window length in steps. None selects it.
    rng : numpy.random.Generator
    threads : Threads
        The window lengths are evaluated in parallel.

    Returns
    -------
    Segmenter

    Raises
    ------
    InputError
        If the recordings are too short, or no proposal has ``n_regimes`` regimes.
    """
    encoded = encode_recordings(data, window, rng, threads)
    proposals, inputs = search_proposals(encoded, n_regimes, rng, threads)
    scores = load_scorer().score_proposals(inputs) if proposals else np.zeros(0)
    eligible = [
        index
        for index, proposal in enumerate(proposals)
        if window in (None, proposal.windows.encoder.window) and (n_regimes or scores[index] > 0)
    ]
    if eligible:
        # With fewer windows for each regime, its discriminant and its ranges do not generalise.
        min_windows = 2 * tuning.HOPS_PER_WINDOW * (n_regimes or 0)
        populous = [index for index in eligible if len(proposals[index].labels) >= min_windows]
        best = proposals[max(populous or eligible, key=lambda index: scores[index])]
    elif (n_regimes or 0) > 1:
        raise InputError(
            t"No segmentation with {Parameter('n_regimes', n_regimes)} exists: the recording does "
            t"not vary enough. Reduce the number of regimes."
        )
    else:
        target = window or max(encoded.period, 4 * tuning.MIN_FILTER_WINDOW)
        windows = min(
            encoded.feature_sets, key=lambda item: abs(np.log(item.encoder.window / target))
        )
        labels = np.zeros(len(windows.points), np.int64)
        best = Proposal(windows, "slow", labels, np.zeros((len(labels), 1)), 1.0)
    return _build_segmenter(data, scaling, encoded, best, rng)


def encode_recordings(
    data: ConcatenatedRecordings, window: int | None, rng: np.random.Generator, threads: ThreadPool
) -> EncodedRecordings:
    """Detrend ``data`` in place, and encode its landmark windows of each candidate length."""
    level_mask = [has_level_jumps(channel) for channel in data.values]
    # Only a level that jumps is detrended: the jumps would otherwise drown in its range.
    trends = np.array([
        estimate_trend(channel, data.ends) if has_jumps else 0.0
        for channel, has_jumps in zip(data.values, level_mask, strict=True)
    ])  # fmt: skip
    if trends.any():
        remove_trends(data, trends)
    period = estimate_period(data)
    lengths = _select_window_lengths(data, window, period)

    def encode_length(task: tuple[int, np.random.Generator]) -> WindowFeatures:
        length, task_rng = task
        grid = sample_landmark_grid(data, length, task_rng)
        return fit_window_features(data, grid, length, level_mask, task_rng)

    feature_sets = []
    for windows in threads.imap(encode_length, zip(lengths, rng.spawn(len(lengths)), strict=True)):
        feature_sets.append(windows)
        report_progress("Trying windows", len(feature_sets), len(lengths))
    return EncodedRecordings(period, level_mask, trends if trends.any() else None, feature_sets)


def search_proposals(
    encoded: EncodedRecordings, n_regimes: int | None, rng: np.random.Generator, threads: ThreadPool
) -> tuple[list[Proposal], Float32Array]:
    """Return the proposals of all window lengths, and the scorer's inputs for them."""

    def evaluate_length(task: tuple[WindowFeatures, np.random.Generator]) -> LengthProposals:
        windows, task_rng = task
        proposals = generate_proposals(windows, n_regimes, task_rng)
        indices = compute_indices(windows, proposals) if proposals else []
        return LengthProposals(windows, proposals, indices)

    tasks = zip(encoded.feature_sets, rng.spawn(len(encoded.feature_sets)), strict=True)
    lengths = list(threads.imap(evaluate_length, tasks))
    proposals = [proposal for length in lengths for proposal in length.proposals]
    if not proposals:
        return [], np.empty((0, 0), np.float32)
    return proposals, build_scorer_inputs(lengths, encoded.period, n_regimes is not None)


def _select_window_lengths(
    data: ConcatenatedRecordings, window: int | None, period: int
) -> list[int]:
    """Return the candidate lengths for which ``data`` has enough windows."""
    # A specified window is supported by proposals at half and at double its length.
    candidates = [window // 2, window, 2 * window] if window else list_window_lengths(data, period)
    lengths = []
    for length in candidates:
        spans = np.maximum(np.diff(data.find_runs(length)) - compute_receptive_field(length), 0)
        if length >= tuning.MIN_WINDOW and spans.sum() >= _MIN_SPAN_WINDOWS * length:
            lengths.append(length)
    if not lengths or (window and window not in lengths):
        length = window or candidates[0]
        required_steps = _MIN_SPAN_WINDOWS * length + compute_receptive_field(length)
        message = format_too_short_message(data, length, required_steps)
        alternative = t", or a shorter {Parameter('window')}" if window else ""
        raise InputError(t"{message} Use a longer recording{alternative}.")
    return lengths


def _build_segmenter(
    data: ConcatenatedRecordings, scaling: Scaling, encoded: EncodedRecordings, proposal: Proposal,
    rng: np.random.Generator,
) -> Segmenter:  # fmt: skip
    windows, labels, n_regimes = proposal.windows, proposal.labels, proposal.n_regimes
    window, discriminant = windows.encoder.window, _fit_discriminant(proposal, windows, labels)
    # Longer segments give noise more opportunities for a false switch, so the cost grows with them.
    dwell = data.ends[-1] / window / (len(find_switches(labels)) + 1)
    switch_cost = float(max(proposal.switch_cost, 3 * tuning.HOPS_PER_WINDOW * np.log(dwell)))
    max_cost = np.inf if proposal.view == "slow" else tuning.MAX_COST
    costs = discriminant.compute_costs(windows.features)
    while switch_cost > 0.1:
        decoded = decode_labels(costs, windows.grid.run_indices, switch_cost, max_cost)
        if len(np.unique(decoded)) >= n_regimes:
            break
        switch_cost /= 2
    hop, fine = compute_hop(window), None
    if n_regimes > 1 and hop > 1:
        fine = _fit_fine_classifier(data, proposal, encoded.level_mask, rng)
    coarse = WindowClassifier(windows.encoder, discriminant)
    ranges = fit_feature_ranges(windows, labels, ignores_levels=proposal.view == "slopes")
    odd_switch_cost = tuning.MIN_NOVELTY_WINDOWS * tuning.HOPS_PER_WINDOW / 2
    if proposal.view == "slopes":
        # A counter leaves its training range, where the scaling would compress its slopes.
        limits = np.full(len(scaling.scale), np.inf)
        scaling = replace(scaling, low=-limits, high=limits)
    return Segmenter(
        scaling, coarse, hop, switch_cost, fine, ranges, odd_switch_cost, max_cost, encoded.trends,
        bridges_random_gaps=True,
    )  # fmt: skip


def _fit_discriminant(
    proposal: Proposal, windows: WindowFeatures, labels: Int64Array
) -> Discriminant:
    """Fit the kind of discriminant that produced ``proposal`` to labelled ``windows``."""
    if proposal.view == "slow":
        return LabelRegression(windows).fit_discriminant(labels)
    gains = scale_to_noise(windows, compute_statistic_weights(proposal.windows, proposal.view))
    return fit_centroid_discriminant(windows, gains, labels)


def _fit_fine_classifier(
    data: ConcatenatedRecordings, proposal: Proposal, level_mask: list[bool],
    rng: np.random.Generator,
) -> WindowClassifier:  # fmt: skip
    """Fit a classifier of quarter-length windows, centred in the labelled coarse windows."""
    coarse, labels = proposal.windows, proposal.labels
    # The length is odd, so that each window has a centre step.
    window = max(coarse.encoder.window // 4 | 1, tuning.MIN_WINDOW)
    receptive_field = compute_receptive_field(window)
    # Windows near a switch would transfer the coarse windows' boundary error.
    is_interior = mask_interior_windows(labels)
    starts = coarse.grid.starts[is_interior] + (coarse.grid.length - receptive_field) // 2
    grid = WindowGrid(starts, coarse.grid.run_indices[is_interior], receptive_field)
    fine = fit_window_features(data, grid, window, level_mask, rng)
    return WindowClassifier(fine.encoder, _fit_discriminant(proposal, fine, labels[is_interior]))
