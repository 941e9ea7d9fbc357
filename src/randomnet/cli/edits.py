"""Start or repeat a review: reconcile the options with an edits file, fit, and replay it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from randomnet.cli.console import print_status
from randomnet.editing import check_training_data, restore_centres
from randomnet.errors import InputError, Parameter
from randomnet.estimators.result import assign_series
from randomnet.io.reading import read
from randomnet.model import Clustering
from randomnet.persistence.models import load_model
from randomnet.pipeline import fit_model
from randomnet.review.history import History
from randomnet.review.journal import Header, compute_checksum, parse_actions, read_journal
from randomnet.series.collection import SeriesCollection

_DEFAULT_PARAMETERS = {
    "n_clusters": "auto",
    "similarity": "auto",
    "scaling": "auto",
    "random_state": 0,
}
# Equal series with different names, and rounding on another machine, may change a few labels.
_MIN_REPEATED_FRACTION = 0.95


class ReviewStart:
    """The settings of a review's first clustering, and any recorded actions.

    Parameters
    ----------
    parameters, read_options : dict
        From the command line. Where they are not defaults, they must equal those in the file.
    edits_path : Path or None
    resumes : bool
        Whether to read ``edits_path``.
    model_path : Path, optional
        A model to start from, instead of a fit.
    """

    def __init__(
        self,
        parameters: dict[str, Any],
        read_options: dict[str, Any],
        edits_path: Path | None,
        resumes: bool,
        model_path: Path | None = None,
    ) -> None:
        parameters = {
            name: value
            for name, value in parameters.items()
            if value not in (None, _DEFAULT_PARAMETERS[name])
        }
        if model_path and parameters:
            option = Parameter(next(iter(parameters)))
            raise InputError(t"{Parameter('model')} is already fitted. Leave out {option}.")
        directory = edits_path.parent if edits_path else Path()
        model = os.path.relpath(model_path.resolve(), directory.resolve()) if model_path else None
        self.edits_path, self.header = edits_path, Header(parameters, read_options, model)
        self.entries: list[dict[str, Any]] = []
        if edits_path and resumes:
            recorded, self.entries = read_journal(edits_path)
            _check_settings(self.header, recorded, edits_path)
            self.header = recorded
        self.model_path = directory / self.header.model if self.header.model else None
        self.loaded = _load_clustering(self.model_path) if self.model_path else None
        self.training_axes = self.loaded.model.axes if self.loaded else None

    def build_history(self, data: SeriesCollection, n_jobs: int) -> History:
        """Fit or check the first clustering, and apply the recorded actions to it."""
        actions = parse_actions(self.entries, data, self.edits_path) if self.edits_path else []
        if initial := self.loaded:
            check_training_data(initial, data)
            labels = assign_series(initial, data, None, n_jobs).cluster
            if np.mean(labels == initial.labels) < _MIN_REPEATED_FRACTION:
                raise InputError(
                    f"{self.model_path} was fitted on other series, or in another order. Pass the "
                    "data that it was fitted on."
                )
            initial = restore_centres(initial, data)
        else:
            initial = fit_model(data, n_jobs=n_jobs, **self.header.parameters)
        checksum = compute_checksum(initial.labels)
        if actions and checksum != self.header.checksum:
            print_status(
                f"Warning: the clusters differ from those that {self.edits_path} started from. "
                "Each edit applies to the cluster that now holds its series."
            )
        self.header = replace(self.header, checksum=checksum)
        history = History(data, initial, n_jobs)
        history.replay_actions(actions, str(self.edits_path))
        return history


def _check_settings(specified: Header, recorded: Header, path: Path) -> None:
    pairs: Sequence[tuple[dict[str, Any], dict[str, Any], Any]] = (
        (specified.parameters, recorded.parameters, _DEFAULT_PARAMETERS),
        (specified.read_options, recorded.read_options, list(signature(read).parameters)[1:]),
        (
            {"model": specified.model} if specified.model else {},
            {"model": recorded.model},
            ["model"],
        ),
    )
    for specified_values, recorded_values, known_names in pairs:
        for name, value in recorded_values.items():
            items = value if isinstance(value, list) else [value]
            if name not in known_names or not all(
                isinstance(item, str | int | None) for item in items
            ):
                raise InputError(f"Line 1 of {path} has the invalid setting {name!r}. Remove it.")
        for name, value in specified_values.items():
            if recorded_values.get(name) != value:
                raise InputError(
                    t"{path} was made with another value of {Parameter(name)}. Leave that option "
                    t"out, or give another file to {Parameter('edits')}."
                )


def _load_clustering(path: Path) -> Clustering:
    fitted = load_model(path)
    if not isinstance(fitted, Clustering) or fitted.method != "RandomNet":
        raise InputError(f"{path} is a model of another method. A review needs the default one.")
    if fitted.nearest_landmarks is None:
        raise InputError(f"{path} was saved by 0.1.0, and cannot be reviewed. Fit it again.")
    return fitted
