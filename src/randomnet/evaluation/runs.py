"""Resumable evaluation of methods on labelled datasets."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.evaluation.scores import SCORES, score_labels
from randomnet.io.atomic import write_atomically
from randomnet.io.reading import read
from randomnet.io.tables.labels import escape_formulas
from randomnet.series.collection import SeriesCollection

# Takes (n_classes, seed) and returns an unfitted estimator.
type EstimatorFactory = Callable[[int, int], Any]

_SCHEMA = {
    "set": pl.String,
    "method": pl.String,
    "seed": pl.Int64,
    "classes": pl.Int64,
    "clusters": pl.Int64,
    **dict.fromkeys((*SCORES, "seconds"), pl.Float64),
}
_SPLIT_SUFFIX = re.compile(r"_(TRAIN|TEST)$", re.IGNORECASE)


def find_datasets(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Map each dataset's name to its files. ``NAME_TRAIN`` and ``NAME_TEST`` are one dataset."""
    datasets: dict[tuple[Path, str], list[Path]] = {}
    for path in paths:
        files = sorted(filter(_is_dataset_file, path.rglob("*"))) if path.is_dir() else [path]
        if not files:
            raise InputError(
                f"{path} contains no labelled datasets: .npz, .ts or NAME_TRAIN.tsv files."
            )
        for file in files:
            key = (file.parent / _SPLIT_SUFFIX.sub("", file.stem), file.suffix)
            if file not in datasets.setdefault(key, []):
                datasets[key].append(file)
    names = [stem.name for stem, _ in datasets]
    return {
        stem.name if names.count(stem.name) == 1 else f"{stem}{suffix}": sorted(files)[::-1]
        for (stem, suffix), files in datasets.items()
    }


def _is_dataset_file(file: Path) -> bool:
    suffix = file.suffix.lower()
    return suffix in (".npz", ".ts") or (suffix == ".tsv" and bool(_SPLIT_SUFFIX.search(file.stem)))


def read_labelled_dataset(
    files: Sequence[Path], label: str | None = None, **read_options: Any
) -> SeriesCollection:
    """Read a dataset with its classes. For a table, ``label`` names the class column."""
    if label is None:
        data = read(files, **read_options)
    else:
        ignored = read_options.pop("ignore", ())
        data = read(files, ignore=[*ignored, label], **read_options)
        # Read again with the class column as an additional id, which gives one row per series.
        read_options.pop("id", None)
        ids = [] if data.id_table is None else data.id_table.columns
        id_table = read(files, id=[*ids, label], ignore=ignored or None, **read_options).id_table
        if id_table is None or len(id_table) != len(data):
            raise InputError(f"{files[0]}: the column {label} must have one value for each series.")
        data = replace(data, classes=id_table.to_series(len(ids)).to_numpy())
    if data.classes is None:
        raise InputError(
            t"{files[0]} has no classes to compare with. Name their column with "
            t"{Parameter('label')}, or pass an .npz with X and y, a .ts file, or the archive's "
            t"_TRAIN.tsv and _TEST.tsv."
        )
    return data


def evaluate_datasets(
    loaders: Mapping[str, Callable[[], SeriesCollection]],
    methods: Mapping[str, EstimatorFactory],
    n_seeds: int,
    output: Path | None = None,
) -> Iterator[dict[str, Any]]:
    """Fit and score each method on each dataset, with seeds 0 to ``n_seeds - 1``.

    Parameters
    ----------
    loaders : mapping
        For each dataset name, a function that reads it. It is called only if a run is missing.
    methods : mapping
        For each method name, a function from ``(n_classes, seed)`` to an estimator.
    n_seeds : int
    output : Path or None
        A CSV file that is rewritten after each run. Runs that it contains are not repeated.

    Yields
    ------
    dict
        One row for ``to_results_table``.
    """
    table = _read_previous_results(output)
    completed = {
        (row["set"], row["method"], row["seed"]): row for row in table.iter_rows(named=True)
    }
    compiled_methods: set[str] = set()
    for name, load_dataset in loaders.items():
        data, escaped_name = None, escape_formulas(pl.Series([name])).item()
        for method, make_estimator in methods.items():
            for seed in range(n_seeds):
                if (escaped_name, method, seed) in completed:
                    yield completed[escaped_name, method, seed]
                    continue
                data = data or load_dataset()
                if method not in compiled_methods:  # A warm-up keeps compilation out of the timing.
                    make_estimator(2, 0).fit(np.sin(np.arange(4096.0) ** 2).reshape(128, 32))
                    compiled_methods.add(method)
                row = {"set": escaped_name, "method": method, "seed": seed}
                row |= _fit_and_score(data, make_estimator, seed)
                if output:
                    table = pl.concat([table, to_results_table([row])], rechunk=True)
                    with write_atomically(output) as temporary_path:
                        temporary_path.write_bytes(table.write_csv(float_precision=4).encode())
                yield row


def to_results_table(rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """Convert rows from ``evaluate_datasets`` to a table with fixed column types."""
    return pl.DataFrame(rows, schema=_SCHEMA)


def _fit_and_score(
    data: SeriesCollection, make_estimator: EstimatorFactory, seed: int
) -> dict[str, Any]:
    classes = np.asarray(data.classes)
    n_classes = len(np.unique(classes))
    estimator = make_estimator(n_classes, seed)
    start_time = time.perf_counter()
    labels = estimator.fit_predict(replace(data, classes=None))
    seconds = time.perf_counter() - start_time
    counts = {"classes": n_classes, "clusters": int(labels.max()) + 1}
    return {**counts, **score_labels(classes, labels), "seconds": seconds}


def _read_previous_results(output: Path | None) -> pl.DataFrame:
    if output is None or not output.is_file() or not output.stat().st_size:
        return to_results_table([])
    try:
        table = pl.read_csv(output.read_bytes(), infer_schema=False)
        if table.columns == list(_SCHEMA):
            return table.cast(pl.Schema(_SCHEMA))
    except pl.exceptions.PolarsError:
        pass
    raise InputError(f"{output} exists and is not a table of results. Write to another file.")
