"""The classifier of a model whose clusters were merged or split after the fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from randomnet._typing import Float32Array, Int64Array
from randomnet.neighbours.classifier import ClassProbabilities, NeighbourClassifier
from randomnet.neighbours.search import Neighbours


@dataclass(frozen=True)
class EditedClassifier(NeighbourClassifier):
    """Votes among the fitted clusters, and then follows the winner's nearest landmark.

    A plain vote among the edited clusters would also move series of the other clusters, because a
    merge pools votes and a split divides them.
    """

    fitted_memberships: Float32Array  # (n_landmarks, n_fitted_clusters)

    @cached_property
    def _fitted_classifier(self) -> NeighbourClassifier:
        return NeighbourClassifier(self.fitted_memberships, self.n_neighbours, self.power)

    @cached_property
    def _cluster_overlaps(self) -> Int64Array:
        """The number of landmarks in each fitted (row) and each edited (column) cluster."""
        overlaps = np.zeros((self.fitted_memberships.shape[1], self.memberships.shape[1]), np.int64)
        pairs = self.fitted_memberships.argmax(axis=1), self.memberships.argmax(axis=1)
        np.add.at(overlaps, pairs, 1)
        return overlaps

    def predict_probabilities(self, neighbours: Neighbours) -> ClassProbabilities:
        classifier = self._fitted_classifier
        fitted = classifier.predict_probabilities(neighbours).probabilities.argmax(axis=1)
        nearest = classifier.find_nearest_members(fitted, neighbours)
        clusters = np.where(
            self.fitted_memberships.argmax(axis=1)[nearest] == fitted,
            self.memberships.argmax(axis=1)[nearest],
            self._cluster_overlaps.argmax(axis=1)[fitted],
        )
        probabilities, concentration = super().predict_probabilities(neighbours)
        return ClassProbabilities(force_argmax(probabilities, clusters), concentration)


def force_argmax[Rows: np.ndarray](weights: Rows, labels: Int64Array) -> Rows:
    """Return ``weights`` with each row's largest entry at its label, and the same row sums."""
    rows = np.flatnonzero(weights.argmax(axis=1) != labels)
    forced = weights.copy()
    forced[rows, labels[rows]] = 1.001 * weights[rows].max(axis=1)
    forced[rows] *= (weights[rows].sum(axis=1) / forced[rows].sum(axis=1))[:, None]
    return forced
