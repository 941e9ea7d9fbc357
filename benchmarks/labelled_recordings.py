"""The labelled recordings, the archive sets to join into more, and their folds by family."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from labelled_sets import N_FOLDS, read_rows

from randomnet.regimes import fitting
from randomnet.regimes.scoring import load_scorer


class Source(NamedTuple):
    path: Path
    kind: str  # "tssb" or "real" for a recording, and "archive" for a set of series.
    fold: int


@cache
def list_sources(data_directory: Path) -> list[Source]:
    """Deal the families into folds. A TSSB series shares a fold with the archive sets like it."""
    items, families = [], {}
    for directory in ("ucr", "uea"):
        for row in read_rows(data_directory / directory / "published.csv"):
            items.append((data_directory / directory / f"{row['name']}.npz", "archive"))
            families[row["name"]] = row.get("family") or row["name"]
    for row in read_rows(data_directory / "recordings" / "index.csv"):
        items.append((data_directory / "recordings" / f"{row['name']}.npz", row["kind"]))

    def get_family(name: str) -> str:
        """A name without a listed family joins one with its first three letters, if any."""
        similar = (family for other, family in families.items() if other[:3] == name[:3])
        return families.get(name) or next(similar, name[:3])

    # The real recordings come first, so that they are spread evenly over the folds.
    items.sort(key=lambda item: (item[1] != "real", item[1] != "tssb"))
    order = list(dict.fromkeys(get_family(path.stem) for path, _ in items))
    return [
        Source(path, kind, order.index(get_family(path.stem)) % N_FOLDS) for path, kind in items
    ]


def use_fold_scorer(fold_directory: Path | None, source: Source) -> None:
    """Make the fits of this process use the scorer that has not seen the family of ``source``."""
    if fold_directory:
        fitting.load_scorer = lambda: load_scorer(fold_directory / f"scorer-{source.fold}.npz")
