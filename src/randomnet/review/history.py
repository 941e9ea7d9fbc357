"""The clusterings that a sequence of actions leads through, for the live page and for a replay."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from randomnet import editing
from randomnet.errors import InputError
from randomnet.estimators.alternatives import restore_alternatives
from randomnet.io.tables.previous import PreviousLabels
from randomnet.model import Clustering
from randomnet.review.actions import Action
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_ids
from randomnet.supervision import Supervisor, get_example_names


@dataclass(frozen=True, eq=False)
class State:
    """The clustering after the last edit, and the answers since.

    The result does not depend on the answers' order, so a replay computes only the last of a run.
    """

    supervisor: Supervisor
    edited: Clustering
    answers: dict[int, str] = field(default_factory=dict)

    @cached_property
    def clustering(self) -> Clustering:
        if not self.answers:
            return self.edited
        edited = self.edited
        earlier_names = get_example_names(edited)
        names = earlier_names | self.answers
        # A cluster that was only renamed has no examples to hold its name against the answers.
        used_names, covered = set(names.values()), set(edited.labels[list(names)].tolist())
        for index, (number, name) in enumerate(edited.names_by_number.items()):
            has_examples = name in earlier_names.values()
            if name and not has_examples and (name in used_names or number in covered):
                names = dict.fromkeys(edited.exemplars[index].tolist(), name) | names
        no_rows = pl.DataFrame(schema={"cluster": pl.Int64})
        previous = PreviousLabels(edited.labels, np.ones(len(edited.labels), bool), no_rows)
        return self.supervisor.apply_examples(edited, names, previous=previous)


class History:
    """A stack of actions and their states.

    Pushing is separate from computing, so that an action can be recorded before it takes effect.

    Parameters
    ----------
    data : SeriesCollection
    initial : Clustering
        Fitted on ``data``.
    n_jobs : int or None
    """

    def __init__(self, data: SeriesCollection, initial: Clustering, n_jobs: int | None) -> None:
        self.data, self.initial, self.n_jobs = data, initial, n_jobs
        self.supervisor = Supervisor(data, initial.parameters, len(initial.cluster_numbers), n_jobs)
        self.actions: list[Action] = []
        self.states = [State(self.supervisor, initial)]
        self._alternatives: dict[int, Clustering] = {}

    @property
    def clustering(self) -> Clustering:
        return self.states[-1].clustering

    @property
    def n_alternatives(self) -> int:
        return len(self._initial_with_alternatives.alternatives or ())

    def compute_state(self, action: Action) -> State:
        """Return the state after ``action``, or raise InputError. The history is unchanged."""
        for row in action.rows:
            if not 0 <= row < len(self.data):
                raise InputError(f"A series' row is from 0 to {len(self.data) - 1}; got {row}.")
            if self.initial.labels[row] < 0:
                series_id = format_ids(self.data, [row])[0]
                raise InputError(f"The series {series_id!r} has too few values. Choose another.")
        state = self.states[-1]
        if action.kind == "skip":
            return state
        if action.kind == "name":
            return replace(state, answers=state.answers | {action.rows[0]: action.name})
        if action.kind == "alternative":
            return State(self.supervisor, self.get_alternative(action.number))
        clustering = state.clustering
        numbers = clustering.labels[list(action.rows)].tolist()
        if action.kind == "merge":
            clustering = editing.merge_clusters(clustering, numbers)
        elif action.kind == "split":
            clustering = editing.split_cluster(clustering, numbers[0], action.number)
        else:
            clustering = editing.rename_clusters(clustering, {numbers[0]: action.name})
        return State(self.supervisor, clustering)

    def push_action(self, action: Action, state: State) -> None:
        self.actions.append(action)
        self.states.append(state)

    def pop_action(self) -> None:
        del self.actions[-1], self.states[-1]

    def replay_actions(self, actions: Sequence[Action], source: str) -> None:
        """Apply recorded actions. ``source`` names their file in an error."""
        for number, action in enumerate(actions, 1):
            try:
                self.push_action(action, self.compute_state(action))
            except InputError as error:
                raise InputError(
                    t"Action {number} ({action.kind}) of {source} does not apply to this data. "
                    t"{error.message}"
                ) from None

    def get_alternative(self, index: int) -> Clustering:
        """Return the model of one of the initial clustering's alternatives."""
        if index not in self._alternatives:
            self._alternatives[index] = editing.select_alternative(
                self._initial_with_alternatives, self.data, index, self.n_jobs
            )
        return self._alternatives[index]

    def suggest_row(self) -> int | None:
        """Return the series to ask about next, or None if all were asked about."""
        asked = [action.rows[0] for action in self.actions if action.kind in ("name", "skip")]
        excluded = np.r_[np.array(asked, np.int64), np.flatnonzero(self.initial.labels < 0)]
        rows = self.supervisor.suggest_examples(get_example_names(self.clustering), excluded, 1)
        return int(rows[0]) if len(rows) else None

    @cached_property
    def _initial_with_alternatives(self) -> Clustering:
        return restore_alternatives(self.initial, self.data, self.n_jobs)
