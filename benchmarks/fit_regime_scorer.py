"""Fit the scorer of regime proposals: python benchmarks/fit_regime_scorer.py DATA

DATA holds recordings/, ucr/ and uea/. The training recordings come from synthetic_recordings.py,
from the labelled recordings and from joining archive series. The script needs PyTorch, and
overwrites the package's scorer.

With --folds DIRECTORY it also writes a scorer for each fold of families, which has seen no
recording or set of that fold. regimes.py measures accuracy with those.
"""

import argparse
import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from labelled_recordings import Source, list_sources
from labelled_sets import N_FOLDS, load_set
from numpy.typing import NDArray
from scorer_networks import TrainingSettings, train_ensemble
from synthetic_recordings import GENERATORS, LabelledRecording, concatenate_archive_series

from randomnet import InputError
from randomnet.compute.parallel import ThreadPool, limit_blas_threads
from randomnet.regimes.fitting import encode_recordings, search_proposals
from randomnet.regimes.labels import compute_adjusted_rand_indices
from randomnet.regimes.recordings import Recording, concatenate_recordings, fit_recording_scaling
from randomnet.regimes.scoring import SCORER_PATH, RegimeScorer
from randomnet.series.time_axis import TimeAxis

# The number of recordings that are drawn from each source, and from each generator.
DRAW_COUNTS = {"tssb": 2, "real": 8, "archive": 7, "synthetic": 32}
# These generators span the widest ranges, so they are drawn from three times as often.
BROAD_GENERATORS = [
    "ladder",
    "gradual change",
    "steady cycle",
    "awkward noise",
    "slopes",
    "idle plant",
    "random walk",
    "smooth curve",
]
# How often a list of proposals is put in a batch.
LIST_WEIGHTS = {"tssb": 4.0, "real": 1.0, "archive": 2.0, "synthetic": 1.4}
BATCH_LISTS, LIST_LENGTH = 24, 64
POLICY_TEMPERATURE = 0.05
# A proposal with this ARI gains the bonus for the true k, because one split hardly lowers the ARI.
BONUS_ARI, TRUE_K_BONUS = 0.8, 0.12
# The reward of the rows that pad a list.
PADDING = -9.0
SETTINGS = TrainingSettings(
    n_networks=6, n_units=24, n_steps=2000, weight_decay=0.6, output_gain=0.5
)


class ProposalList(NamedTuple):
    """The proposals of one fit."""

    inputs: NDArray[np.float32]  # (n_proposals, n_inputs)
    ari: NDArray[np.float32]  # (n_proposals,)
    counts: NDArray[np.int64]  # Each proposal's number of regimes.
    true_k: int
    is_k_given: bool
    origin: Source | str  # A generator's name for a synthetic recording.


def draw_recording(origin: Source | str, draw: int, rng: np.random.Generator) -> LabelledRecording:
    """Draw 0 of a labelled recording is all of it; others are cropped and lose some channels."""
    if isinstance(origin, str):
        return GENERATORS[origin](rng)
    if origin.kind == "archive":
        return concatenate_archive_series(rng, *load_set(origin.path))
    with np.load(origin.path) as arrays:
        values, states = arrays["X"], arrays["y"]
    if not draw:
        return values, states
    length = int(len(states) * rng.uniform(0.5, 1))
    steps = (rng.integers(len(states) - length) + np.arange(length))[:: rng.choice([1, -1])]
    channels = rng.permutation(len(values))[: max(1, round(len(values) * rng.uniform(0.6, 1)))]
    return values[channels][:, steps], states[steps]


def describe_recording(origin: Source | str, draw: int) -> list[ProposalList]:
    """Generate a recording's proposals as a fit does, with and without k, and their true ARI."""
    name = origin if isinstance(origin, str) else f"{origin.kind} {origin.path.stem}"
    rng, threads = np.random.default_rng([draw, *name.encode()]), ThreadPool()
    values, states = draw_recording(origin, draw, rng)
    recordings = [Recording(np.atleast_2d(values).astype(float), TimeAxis(len(states)))]
    data = concatenate_recordings(recordings, fit_recording_scaling(recordings))
    try:
        encoded = encode_recordings(data, None, rng, threads)
    except InputError:  # Too short.
        return []
    steps = np.flatnonzero(states >= 0)
    steps = steps[:: -(-len(steps) // 4000)]
    states = np.unique(states[steps], return_inverse=True)[1]
    true_k, lists = int(states.max()) + 1, []
    # The labels of a real recording are one grouping of many, so they do not tell its k.
    is_real = not isinstance(origin, str) and origin.kind == "real"
    for k in [None] * (not is_real) + [true_k] * (true_k > 1 and (is_real or draw % 2 == 0)):
        proposals, inputs = search_proposals(encoded, k, rng, threads)
        ari = np.zeros(len(proposals), np.float32)
        for index, proposal in enumerate(proposals):
            nearest, is_covered = proposal.windows.grid.find_nearest_windows(steps)
            pair = proposal.labels[nearest[is_covered]], states[is_covered]
            ari[index] = compute_adjusted_rand_indices(pair[0][None], pair[1][None]).item()
        counts = np.array([proposal.n_regimes for proposal in proposals])
        lists += [ProposalList(inputs, ari, counts, true_k, bool(k), origin)] * bool(proposals)
    return lists


def compute_rewards(item: ProposalList) -> NDArray[Any]:
    """Return each proposal's advantage over the answer that there is one regime."""
    if item.true_k == 1:
        return np.full(len(item.ari), -1.0)
    return item.ari + TRUE_K_BONUS * ((item.counts == item.true_k) & (item.ari > BONUS_ARI))


def compute_loss(outputs: Any, rewards: Any) -> Any:
    """The expected reward of a softmax policy over the proposals and a single regime.

    A cross-entropy with the best proposals keeps the gradient alive where the policy is wrong.
    """
    import torch

    scores, rewards = (torch.nn.functional.pad(item[..., 0], (0, 1)) for item in (outputs, rewards))
    logits = (scores / POLICY_TEMPERATURE).masked_fill(rewards == PADDING, -1e4).log_softmax(dim=2)
    targets = (rewards / POLICY_TEMPERATURE).softmax(dim=2)
    return -(logits.exp() * rewards + 0.03 * targets * logits).sum(dim=2).mean()


def train_scorer(lists: list[ProposalList]) -> RegimeScorer:
    inputs = np.concatenate([item.inputs for item in lists] + [lists[0].inputs[:1]])
    rewards = np.concatenate([*map(compute_rewards, lists), [PADDING]], dtype=np.float32)
    bounds = np.quantile(inputs, [0.0005, 0.9995], axis=0).astype(np.float32)
    sizes, rng = np.array([len(item.ari) for item in lists]), np.random.default_rng(0)
    starts = np.cumsum(sizes) - sizes
    weights = np.array([LIST_WEIGHTS[getattr(item.origin, "kind", "synthetic")] for item in lists])

    def draw_batch(n_networks: int) -> NDArray[Any]:
        """A short list is padded, and a long one gives a cyclic run of its proposals."""
        chosen = rng.choice(len(lists), (n_networks, BATCH_LISTS, 1), p=weights / weights.sum())
        offsets = np.arange(LIST_LENGTH)
        rows = starts[chosen] + (rng.integers(sizes[chosen]) + offsets) % sizes[chosen]
        return np.where(offsets < sizes[chosen], rows, len(inputs) - 1)

    ensemble = train_ensemble(
        inputs.clip(*bounds), rewards[:, None], draw_batch, compute_loss, SETTINGS
    )
    return RegimeScorer(ensemble, bounds)


def save_scorer(path: Path, scorer: RegimeScorer) -> None:
    path.parent.mkdir(exist_ok=True)
    np.savez(path, input_bounds=scorer.input_bounds, **scorer.ensemble._asdict())


def generate_lists(data_directory: Path, cache_path: Path | None) -> list[ProposalList]:
    """Describe every training recording that is not yet in the cache."""
    counts = {source: DRAW_COUNTS[source.kind] for source in list_sources(data_directory)}
    counts |= {
        name: DRAW_COUNTS["synthetic"] * (1 + 2 * (name in BROAD_GENERATORS)) for name in GENERATORS
    }
    tasks = [(origin, draw) for origin, count in counts.items() for draw in range(count)]
    cache = pickle.loads(cache_path.read_bytes()) if cache_path and cache_path.exists() else {}
    with limit_blas_threads():
        cache |= {
            task: list(map(tuple, describe_recording(*task))) for task in tasks if task not in cache
        }
    if cache_path:
        cache_path.write_bytes(pickle.dumps(cache))
    return [ProposalList(*fields) for task in tasks for fields in cache[task]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--cache", type=Path, help="keep the proposals in this file, or reuse it")
    parser.add_argument(
        "--folds", type=Path, help="also write each fold's scorer to this directory"
    )
    options = parser.parse_args()
    lists = generate_lists(options.data_directory, options.cache)
    print(f"{len(lists):,} lists with {sum(len(item.ari) for item in lists):,} proposals")
    save_scorer(SCORER_PATH, train_scorer(lists))
    for fold in range(N_FOLDS if options.folds else 0):
        subset = [item for item in lists if getattr(item.origin, "fold", None) != fold]
        save_scorer(options.folds / f"scorer-{fold}.npz", train_scorer(subset))


if __name__ == "__main__":
    main()
