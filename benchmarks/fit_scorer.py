"""Fit the scorer of candidate partitions: python benchmarks/fit_scorer.py DATA

DATA holds directories of labelled .npz sets (X and y), such as field/, ucr/ and uea/. A CSV in each
gives the sets' families. The training collections come from synthetic_collections.py, and from
resampling the labelled sets. The script needs PyTorch, and overwrites the package's scorer.

With --folds DIRECTORY it also writes a scorer for each fold of families, which has seen no set of
that fold. cross_validate.py measures accuracy with those.
"""

import argparse
import pickle
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from labelled_sets import N_FOLDS, LabelledSet, list_labelled_sets, load_set, use_scorer
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scorer_networks import TrainingSettings, train_ensemble
from sklearn.linear_model import LogisticRegression
from synthetic_collections import draw_collection

from randomnet import SeriesCollection, pipeline
from randomnet.clustering import selection
from randomnet.clustering.alternatives import compute_ari
from randomnet.clustering.scorer import SCORER_PATH, STRUCTURES, Ensemble, Scorer
from randomnet.compute.parallel import ThreadPool, limit_blas_threads
from randomnet.features.signals import downsample_mean
from randomnet.model import ChunkPredictor, apply_to_chunks
from randomnet.neighbours.landmarks import draw_landmarks
from randomnet.similarity.views import list_eligible_blends, prepare_training_data

# A batch has this many lists, each with candidates of the true k and then candidates of any k.
BATCH_LISTS, TRUE_K_CANDIDATES, ANY_K_CANDIDATES = 24, 30, 50
# The softmax temperature of the policy whose expected ARI is maximised.
POLICY_TEMPERATURE = 0.05
# How often a real collection is drawn against a synthetic one, in a family of typical size.
REAL_WEIGHT = 4.0
# A partition with this ARI shows that there are groups, and a lower one leaves that open.
GROUPS_ARI = 0.8
# Such a partition gains this much for having the true k, because one split hardly lowers the ARI.
TRUE_K_BONUS = 0.08
RANKING_SETTINGS = TrainingSettings(
    n_networks=12, n_units=16, n_steps=1500, weight_decay=0.8, output_gain=0.2
)
STRUCTURE_SETTINGS = TrainingSettings(
    n_networks=4, n_units=36, n_steps=3000, weight_decay=0.2, output_gain=2
)


class CandidateList(NamedTuple):
    """The candidates of one collection in one view space."""

    inputs: NDArray[np.float16]  # (n_candidates, n_inputs)
    ari: NDArray[np.float32]  # (n_candidates,)
    has_true_k: NDArray[np.bool_]
    structure: str  # One of STRUCTURES; for real data "several classes" or "one class".
    family: str  # "" for a synthetic collection.


def resample_set(path: Path, rng: np.random.Generator, mode: str) -> tuple[Any, Any]:
    """Draw from a labelled set: "whole", or "one class" or "varied", also cropped or with noise."""
    data, classes = load_set(path)
    values = np.asarray(data.values)
    n_classes, is_whole = classes.max() + 1, mode == "whole"
    weights = rng.lognormal(0, 0 if is_whole else rng.choice([0, 0, 0.7]), n_classes)
    if mode == "one class":
        weights = 1.0 * (np.arange(n_classes) == rng.choice(classes))
    elif n_classes > 2 and not is_whole and rng.random() < 0.65:
        weights[rng.permutation(n_classes)[rng.integers(2, min(n_classes, 16) + 1) :]] = 0
    size = 1000 if is_whole else int(np.exp(rng.uniform(np.log(40), np.log(900))))
    size = min(size, np.count_nonzero(weights[classes]), max(256, 400_000 // values[0].size))
    rows = rng.choice(len(classes), size, False, weights[classes] / weights[classes].sum())
    values, classes, length = values[rows], classes[rows], values.shape[2]
    if is_whole:
        return values, classes
    if length > 30 and rng.random() < 0.4:
        length = int(length * rng.uniform(0.4, 0.9))
        values = values[..., rng.integers(values.shape[2] - length) :][..., :length]
    if length > 600 or (length > 60 and rng.random() < 0.25):
        values = downsample_mean(values, length // int(rng.integers(2, 4)))
    if rng.random() < 0.2:
        deviations = np.ma.masked_invalid(values).std(axis=2, keepdims=True).filled(0)
        values = values + rng.normal(size=values.shape) * deviations * rng.uniform(0, 0.4)
    return values[..., :: rng.choice([1, -1], p=[0.85, 0.15])], classes


def describe_collection(task: tuple[int, LabelledSet | None, str]) -> list[CandidateList]:
    """Generate a collection's candidates as a fit does, with their true ARI."""
    seed, labelled_set, mode = task
    rng, threads = np.random.default_rng([seed, 1]), ThreadPool()
    if labelled_set:
        values, classes = resample_set(labelled_set.path, rng, mode)
        structure = mode if mode == "one class" else "several classes"
    else:
        values, classes, structure = draw_collection(seed)
    landmarks = draw_landmarks(SeriesCollection(values), 1, rng, threads)
    classes = np.unique(classes[landmarks.rows], return_inverse=True)[1]
    true_k, family = int(classes.max()) + 1, labelled_set.family if labelled_set else ""
    if len(classes) < 4 or (true_k == 1 and structure in ("several classes", "groups")):
        return []
    training = prepare_training_data(landmarks.values, landmarks.axis, "auto", "auto")
    rows, lists = selection.select_sample_rows(len(classes)), []
    expected_k = true_k if true_k > 1 and rng.random() < 0.5 else selection.TYPICAL_CLUSTER_COUNT

    def add_list(blends: Any, counts: Any, max_k: int, effort: Any, truth: Any) -> str:
        """Record one list of candidates, and return a blend that a fit might select from it."""
        counts = sorted({int(np.clip(k, 2, max(2, len(truth) // 2))) for k in counts})
        embeddings = search.embed_blends(blends, max(counts[-1], max_k), effort, rng)
        candidates = search.generate_candidates(embeddings, counts, effort, rng)
        ari = compute_ari(np.array([candidate.labels for candidate in candidates]), truth)
        inputs = np.array(
            [np.r_[item.indices, search.meta_features] for item in candidates], np.float16
        )
        has_true_k = np.array([candidate.k == true_k for candidate in candidates])
        lists.append(CandidateList(inputs, ari, has_true_k, structure, family))
        # Where there are no groups, a fit selects the blend that looks most clustered.
        merits = ari if true_k > 1 else [-item.unexplained_variance / 4 for item in candidates]
        return candidates[np.argmax(rng.normal(merits, 0.07))].blend

    with limit_blas_threads():
        search = selection.start_search(
            training.select_rows(rows),
            expected_k,
            None,
            rng,
            threads,
            list_eligible_blends("auto", training)[0],
        )
        counts = [min(true_k, 40), *rng.choice(selection.PROBE_CLUSTER_COUNTS, 3, replace=False)]
        blend = add_list(
            list(search.space.blend_weights), counts, 2, selection.PROBE_EFFORT, classes[rows]
        )
        if len(rows) < len(classes):
            search = selection.extend_search(search, training, rows, blend, expected_k, rng)
        counts = [2, 3, 4, *range(true_k - 2, true_k + 3), *rng.integers(5, 21, 4), true_k * 3 // 2]
        add_list([blend], counts, selection.MAX_SWEPT_CLUSTERS, selection.SWEEP_EFFORT, classes)
    return lists


def train_scorer(lists: list[CandidateList]) -> Scorer:
    """Train the ranking ensemble, and then the structure ensemble on the candidates it prefers."""
    inputs = np.concatenate([item.inputs for item in lists], dtype=np.float32)
    bounds = np.quantile(inputs[::11], [0.0005, 0.9995], axis=0).astype(np.float32)
    np.clip(inputs, *bounds, out=inputs)
    rows = np.split(np.arange(len(inputs)), np.cumsum([len(item.ari) for item in lists])[:-1])
    family_sizes = Counter(item.family for item in lists)
    typical_size = np.median([size for family, size in family_sizes.items() if family] or [1])
    frequencies = np.array([
        REAL_WEIGHT * (typical_size / family_sizes[item.family]) ** 0.5 if item.family else 1
        for item in lists
    ])  # fmt: skip
    ranking = train_ranking(lists, inputs, rows, frequencies)
    structure = train_structure(lists, inputs, rows, ranking.predict(inputs)[:, 0])
    return Scorer(ranking, structure, bounds, np.array([0.0, 0, 1, 0]))


def train_ranking(
    lists: list[CandidateList], inputs: NDArray[Any], rows: list[Any], frequencies: NDArray[Any]
) -> Ensemble:
    """``rows`` has each list's rows of ``inputs``, and ``frequencies`` how often it is drawn."""
    # Each list's rows, repeated to one length: those with the true k, and all.
    ranked = np.flatnonzero([item.has_true_k.any() for item in lists])
    pools = np.array([
        [np.resize(rows[index][mask], 720) for mask in (lists[index].has_true_k, slice(None))]
        for index in ranked
    ], np.int32)  # fmt: skip
    ari = np.concatenate([item.ari for item in lists])
    has_true_k = np.concatenate([item.has_true_k for item in lists])
    rewards = ari + np.float32(TRUE_K_BONUS) * (has_true_k & (ari > GROUPS_ARI))
    pool_indices = np.repeat([0, 1], [TRUE_K_CANDIDATES, ANY_K_CANDIDATES])
    probabilities, rng = frequencies[ranked] / frequencies[ranked].sum(), np.random.default_rng(0)

    def draw_batch(n_networks: int) -> NDArray[Any]:
        chosen = rng.choice(len(ranked), (n_networks, BATCH_LISTS, 1), p=probabilities)
        columns = rng.integers(720, size=(*chosen.shape[:2], len(pool_indices)))
        return pools[chosen, pool_indices, columns]

    return train_ensemble(
        inputs, rewards[:, None], draw_batch, compute_ranking_loss, RANKING_SETTINGS
    )


def train_structure(
    lists: list[CandidateList],
    inputs: NDArray[Any],
    rows: list[Any],
    scores: NDArray[Any],
) -> Ensemble:
    """A fit classifies its best candidate, at its own k or a given one, and other blends' too."""
    likelihoods, chosen_rows = np.ones((len(inputs), 3), np.float32), []
    rng = np.random.default_rng(0)
    for item, list_rows in zip(lists, rows, strict=True):
        order = list_rows[np.argsort(-scores[list_rows])]
        chosen_rows.append(np.r_[np.resize(order, 4), rng.choice(order[: len(order) // 3 + 1], 2)])
        likelihoods[list_rows] = get_structure_likelihoods(item)
    pools = np.array(chosen_rows)

    def draw_batch(n_networks: int) -> NDArray[Any]:
        return pools[rng.integers(len(lists), size=(n_networks, 64))]

    return train_ensemble(
        inputs, likelihoods, draw_batch, compute_structure_loss, STRUCTURE_SETTINGS
    )


def get_structure_likelihoods(item: CandidateList) -> NDArray[Any]:
    """Return how compatible each candidate's ground truth is with each of STRUCTURES."""
    if item.structure in STRUCTURES[1:]:
        return np.eye(3)[STRUCTURES.index(item.structure)]
    if item.structure == "one class":  # It may still have groups that its labels do not show.
        return np.array([0.4, 1, 1])
    # Synthetic groups that no candidate recovers may be undetectable.
    may_be_none = item.structure == "groups" and item.ari.max() < 0.3
    # A partition that is far from the classes more likely cuts through a dense region.
    groups = np.interp(item.ari, [0, GROUPS_ARI / 2], [0.7, 1])
    return np.column_stack([groups, item.ari <= GROUPS_ARI, np.full(len(item.ari), may_be_none)])


def compute_ranking_loss(outputs: Any, rewards: Any) -> Any:
    """The expected reward of a softmax policy, and a squared error that keeps the ARI's scale."""
    scores, rewards = outputs[..., 0], rewards[..., 0]
    errors = scores - rewards
    loss = (errors - errors.mean(dim=2, keepdim=True)).square().mean()
    for part in (slice(TRUE_K_CANDIDATES), slice(TRUE_K_CANDIDATES * 3 // 4, None)):
        policy = (scores[..., part] / POLICY_TEMPERATURE).softmax(dim=2)
        loss = loss - (policy * rewards[..., part]).sum(dim=2).mean() / 2
    return loss


def compute_structure_loss(logits: Any, likelihoods: Any) -> Any:
    """The cross-entropy with partial labels."""
    return -((logits.softmax(dim=3) * likelihoods).sum(dim=3) + 1e-6).log().mean()


def measure_stability(scorer: Scorer, task: tuple[int, LabelledSet | None]) -> NDArray[np.float64]:
    """For held-out series: the log odds of the largest probability, and whether a refit agrees."""
    use_scorer(scorer)
    rng = np.random.default_rng(task[0])
    values, classes, *_ = (
        resample_set(task[1].path, rng, "whole") if task[1] else draw_collection(task[0])
    )
    if len(values) < 40:
        return np.empty((0, 2))
    training, new = (
        values[: len(values) * 2 // 3],
        SeriesCollection(values[len(values) * 2 // 3 :][:100]),
    )
    # Users also ask for clusters where there are no groups.
    k = int(classes.max() + 1 if classes.any() else rng.integers(2, 7))
    k = min(k, len(training) // 4)
    subset = np.unique(rng.integers(len(training), size=len(training)))
    models = [
        pipeline.fit_model(SeriesCollection(series), k, random_state=seed, n_jobs=1).model
        for seed, series in enumerate((training, training[subset]))
    ]
    votes = []
    for model in models:
        features = apply_to_chunks(
            ChunkPredictor.transform_chunk, model.create_predictor(new), new, 1
        )
        neighbours = model.index.find_neighbours(
            np.nan_to_num(features), model.classifier.n_neighbours
        )
        votes.append(model.classifier.predict_probabilities(neighbours))
    labels, refit_labels = (vote.probabilities.argmax(axis=1) for vote in votes)
    overlaps = np.bincount(refit_labels * k + labels, minlength=k * k).reshape(k, k)
    agrees = linear_sum_assignment(overlaps, maximize=True)[1][refit_labels] == labels
    largest = votes[0].probabilities.max(axis=1)
    log_odds = np.log((largest + 0.01) / (1.01 - largest))
    return np.column_stack([log_odds, agrees])


def disable_scoring() -> None:
    """Candidates are generated before there is a scorer for their inputs."""
    selection.score_candidates = lambda _, inputs: (
        np.zeros(len(inputs)),
        np.zeros((len(inputs), 3)),
    )


def save_scorer(path: Path, scorer: Scorer) -> None:
    arrays = scorer._asdict()
    for name in ("ranking", "structure"):
        arrays |= {f"{name}.{key}": array for key, array in arrays.pop(name)._asdict().items()}
        arrays[f"{name}.input_weights"] = arrays[f"{name}.input_weights"].astype(np.float16)
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--synthetic", type=int, default=5500, help="the number of collections")
    parser.add_argument("--cache", type=Path, help="keep the candidates in this file, or reuse it")
    parser.add_argument(
        "--folds", type=Path, help="also write each fold's scorer to this directory"
    )
    options, start_time = parser.parse_args(), time.perf_counter()
    sets = list_labelled_sets(options.data_directory)

    if options.cache and options.cache.exists():
        lists = pickle.loads(options.cache.read_bytes())
    else:
        # Sets from the field are the closest to what users bring, so they count twice.
        repeated = sets + [item for item in sets if item.path.parent.name in ("field", "irregular")]
        modes = ["whole"] * 4 + ["varied"] * 7 + ["one class"]
        sources = [(None, "")] * options.synthetic + [
            (item, mode) for item in repeated for mode in modes
        ]
        with ProcessPoolExecutor(initializer=disable_scoring) as pool:
            tasks = [(seed, *source) for seed, source in enumerate(sources)]
            lists = list(chain.from_iterable(pool.map(describe_collection, tasks, chunksize=7)))
        if options.cache:
            options.cache.write_bytes(pickle.dumps(lists))
    print(f"{len(lists):,} lists of candidates after {time.perf_counter() - start_time:.0f} s")

    folds = {item.family: item.fold for item in sets}
    held_out = [-1, *range(N_FOLDS if options.folds else 0)]
    subsets = (
        [item for item in lists if folds.get(item.family, N_FOLDS) != fold] for fold in held_out
    )
    with ProcessPoolExecutor() as pool:
        scorers = pool.map(train_scorer, subsets)
        full_scorer = next(scorers)
        rows = np.concatenate(
            list(
                pool.map(
                    partial(measure_stability, full_scorer), enumerate(sets + [None] * len(sets))
                )
            )
        )
    regression = LogisticRegression().fit(rows[:, :1], rows[:, 1])
    # Platt scaling. Slopes for the size and the concentration change sign between refits.
    coefficients = np.r_[regression.intercept_, 0, regression.coef_[0], 0]
    for fold, scorer in zip(held_out, [full_scorer, *scorers], strict=True):
        path = SCORER_PATH if fold < 0 else options.folds / f"scorer-{fold}.npz"
        save_scorer(path, scorer._replace(confidence_coefficients=coefficients))
    print(f"Confidence coefficients: {coefficients.round(2).tolist()}")
    print(f"Wrote {SCORER_PATH} after {time.perf_counter() - start_time:.0f} s")


if __name__ == "__main__":
    main()
