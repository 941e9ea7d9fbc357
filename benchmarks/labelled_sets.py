"""The labelled sets, their folds by family, and the scorer that has not seen a fold."""

import csv
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from randomnet import SeriesCollection, pipeline, read, supervision
from randomnet.clustering.scorer import Scorer, load_scorer

N_FOLDS = 4
FOLDS_HELP = "the directory from fit_scorer.py --folds; without it the scorer has seen the sets"


class LabelledSet(NamedTuple):
    path: Path
    family: str
    fold: int


@cache
def list_labelled_sets(data_directory: Path) -> list[LabelledSet]:
    """Find the sets, and deal each directory's families into folds, the largest first."""
    sets = []
    for directory in sorted(data_directory.iterdir()):
        paths = [path for path in sorted(directory.glob("*.npz")) if has_series_labels(path)]
        rows = [row for path in directory.glob("*.csv") for row in read_rows(path)] if paths else []
        family_by_name = {row["name"]: row["family"] for row in rows if "family" in row}
        families = [family_by_name.get(path.stem, path.stem) for path in paths]
        order = sorted(set(families), key=lambda family: (-families.count(family), family))
        sets += [
            LabelledSet(path, family, order.index(family) % N_FOLDS)
            for path, family in zip(paths, families, strict=True)
        ]
    return sets


def has_series_labels(path: Path) -> bool:
    with np.load(path) as arrays:
        is_grid = "X" in arrays and "y" in arrays and len(arrays["X"]) == len(arrays["y"]) > 1
        return is_grid or "observation_time" in arrays


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


@cache
def load_set(path: Path) -> tuple[SeriesCollection, NDArray[Any]]:
    """Return the series, and their classes from 0. Observations are read as a long table."""
    with np.load(path) as arrays:
        classes = np.unique(arrays["y"], return_inverse=True)[1]
        if "X" in arrays:
            return SeriesCollection(
                arrays["X"].reshape(len(classes), -1, arrays["X"].shape[-1])
            ), classes
        channels = dict(zip(arrays["channel_names"].tolist(), arrays["values"].T, strict=True))
        table = pl.DataFrame(
            {"id": arrays["series_index"], "time": arrays["observation_time"]} | channels
        )
    data = read(table, id="id", time="time", value=",".join(channels), aggregate="mean")
    return data, classes[np.array(data.ids, int)]


def use_scorer(scorer: Scorer) -> None:
    """Make the fits of this process use ``scorer`` rather than the package's."""
    pipeline.load_scorer = supervision.load_scorer = lambda: scorer


def use_fold_scorer(fold_directory: Path | None, path: Path) -> None:
    """Use the scorer in ``fold_directory`` that has not seen the family of the set at ``path``."""
    if fold_directory:
        sets = list_labelled_sets(path.parent.parent)
        fold = next(item.fold for item in sets if item.path == path)
        use_scorer(load_scorer(fold_directory / f"scorer-{fold}.npz"))
