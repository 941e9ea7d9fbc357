"""Accuracy, cross-validated by family: python benchmarks/cross_validate.py DATA FOLDS

FOLDS is the directory that fit_scorer.py --folds wrote. With --ablate, each blend is also left out
in turn, without refitting the scorer.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import print_header, print_row
from labelled_sets import LabelledSet, list_labelled_sets, load_set, use_fold_scorer
from sklearn.metrics import adjusted_rand_score

from randomnet import RandomNet, pipeline
from randomnet.similarity.views import BLENDS, VIEW_SIMILARITIES, list_eligible_blends


def score_set(
    options: argparse.Namespace, omitted: tuple[str, ...], item: LabelledSet
) -> list[Any]:
    """For k given and selected: the mean ARI, the gain from two alternatives, and a selection."""
    use_fold_scorer(options.fold_directory, item.path)

    def list_remaining_blends(*arguments: Any) -> list[str]:
        blends = list_eligible_blends(*arguments)
        # Visits have only views of timing, and keep them.
        return [blend for blend in blends if BLENDS[blend].keys().isdisjoint(omitted)] or blends

    pipeline.list_eligible_blends = list_remaining_blends
    values, classes = load_set(item.path)
    scores, gains, selections = [], [], []
    for k in (int(classes.max()) + 1, "auto"):
        models = [
            RandomNet(k, random_state=seed, n_jobs=1).fit(values) for seed in range(options.seeds)
        ]
        model_scores = [adjusted_rand_score(classes, model.labels_) for model in models]
        scores.append(np.mean(model_scores))
        alternative_scores = [
            [adjusted_rand_score(classes, item.labels) for item in model.alternatives(values)[:2]]
            for model in models * options.each
        ]
        pairs = zip(model_scores, alternative_scores, strict=False)
        gains.append(np.mean([max([score, *others]) - score for score, others in pairs] or [0]))
        selections.append(
            f"{models[0].similarity_}, {models[0].n_clusters_}, {models[0].structure_}"
        )
    return [*scores, *gains, *selections]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("fold_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--each", action="store_true", help="print each set, and the alternatives' gain"
    )
    parser.add_argument("--ablate", action="store_true", help="omit each group of views in turn")
    options = parser.parse_args()
    sets = list_labelled_sets(options.data_directory)
    sources = np.array([item.path.parent.name for item in sets])
    ablations = {"none": ()}
    if options.ablate:
        ablations |= {name: (name,) for name in ("value_pattern", "statistics")}
        for similarity in ("timing", "movement", "level", "cycle"):
            ablations[similarity] = tuple(
                view for view, name in VIEW_SIMILARITIES.items() if name == similarity
            )

    rows = []
    with ProcessPoolExecutor() as pool:
        for name, omitted in ablations.items():
            results = list(pool.map(partial(score_set, options, omitted), sets))
            scores = np.array([result[:2] for result in results])
            means = [scores[sources == source].mean(axis=0) for source in np.unique(sources)]
            rows.append([name, *(f"{with_k:.3f}, {without_k:.3f}" for with_k, without_k in means)])
            if options.each and not omitted:
                gains = np.array([result[2:4] for result in results])
                for source in np.unique(sources):
                    print(
                        f"{source}: the best of two alternatives gains",
                        gains[sources == source].mean(axis=0).round(3),
                    )
                print_header("set", "ARI with k", "without k", "selection with k", "without k")
                for item, result in zip(sets, results, strict=True):
                    print_row(
                        item.path.stem, *(f"{score:.2f}" for score in result[:2]), *result[4:]
                    )
    print_header("views omitted", *(f"{source}: with k, without" for source in np.unique(sources)))
    for row in rows:
        print_row(*row)


if __name__ == "__main__":
    main()
