"""A running review: its history, and the files that it writes."""

from dataclasses import dataclass
from pathlib import Path

from randomnet.errors import InputError, Parameter
from randomnet.estimators.result import build_result
from randomnet.io.tables.labels import write_labels
from randomnet.model import Clustering
from randomnet.persistence.models import save_model
from randomnet.review.actions import Action
from randomnet.review.history import History
from randomnet.review.journal import Journal


@dataclass
class Session:
    """An action is recorded before it takes effect, so a failed one changes nothing."""

    history: History
    journal: Journal
    labels_path: Path | None = None
    model_path: Path | None = None
    command: str = ""  # The command line that repeats the result.
    revision: int = 0  # Counts the changes, to detect a form from an outdated page.
    last_event: str = ""  # An action's kind, "undo" or "save".
    earlier: Clustering | None = None  # Before the last change.
    is_saved: bool = False

    @property
    def output_paths(self) -> list[Path]:
        return [path for path in (self.labels_path, self.model_path) if path]

    def apply_action(self, action: Action) -> None:
        history = self.history
        earlier, state = history.clustering, history.compute_state(action)
        _ = state.clustering  # It is computed on first use, which may raise.
        self.journal.record_actions([*history.actions, action])
        history.push_action(action, state)
        self._register_change(action.kind, earlier)

    def undo_action(self) -> None:
        history = self.history
        if not history.actions:
            raise InputError("There is no answer or edit to undo.")
        earlier = history.clustering
        self.journal.record_actions(history.actions[:-1])
        history.pop_action()
        self._register_change("undo", earlier)

    def save_outputs(self) -> None:
        """Write the labels, the model and the edits file, of those that have a path."""
        if not self.output_paths:
            raise InputError(
                t"There is no file to save to. Start the review with "
                t"{Parameter('output', 'labels.csv')} or {Parameter('save', 'model.npz')}."
            )
        history = self.history
        if self.journal.path:
            self.journal.record_actions(history.actions)
        if self.labels_path:
            write_labels(self.labels_path, history.data, build_result(history.clustering).columns())
        if self.model_path:
            save_model(self.model_path, history.clustering)
        self.last_event, self.earlier, self.is_saved = "save", None, True

    def _register_change(self, event: str, earlier: Clustering) -> None:
        self.is_saved &= earlier is self.history.clustering
        self.revision, self.last_event, self.earlier = self.revision + 1, event, earlier
