"""Other ways to group the training series, with a label for each."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from randomnet._typing import Int64Array
from randomnet.clustering.labels import sort_clusters_by_size
from randomnet.clustering.scorer import Structure
from randomnet.model import ChunkPredictor, Clustering, apply_to_chunks
from randomnet.neighbours.search import find_nearest, pack_references
from randomnet.pipeline import fit_model
from randomnet.series.collection import SeriesCollection


@dataclass(frozen=True, eq=False)
class Alternative:
    """Another grouping of the series, which scored well and differs from the model's.

    Attributes
    ----------
    similarity : str
        The similarity that counts most in it.
    n_clusters : int
    comparison : str
        The phrase that follows "grouped", such as "by their typical day".
    structure : {"groups", "continuum"}
    labels : array of shape (n_series,)
        Each series' cluster, or -1 where it has too few values.
    description : str
        One sentence that says all this.
    """

    similarity: str
    n_clusters: int
    comparison: str
    structure: Structure
    labels: Int64Array = field(repr=False)

    @property
    def description(self) -> str:
        kind = "distinct groups" if self.structure == "groups" else "ranges of a continuum"
        return f"{self.n_clusters} {kind}, formed {self.comparison}."


def restore_alternatives(
    clustering: Clustering, data: SeriesCollection, n_jobs: int | None
) -> Clustering:
    """Repeat the fit of a loaded model, whose file holds only the views of its own clusters."""
    if clustering.alternatives is not None:
        return clustering
    parameters: dict[str, Any] = clustering.parameters | {"n_jobs": n_jobs}
    return replace(clustering, alternatives=fit_model(data, **parameters).alternatives)


def label_alternatives(
    clustering: Clustering, data: SeriesCollection, n_jobs: int | None
) -> list[Alternative]:
    """Give each series the label of its nearest sampled series, under each alternative."""
    alternatives = []
    for model in restore_alternatives(clustering, data, n_jobs).alternatives or ():
        predictor = replace(clustering.model, encoder=model.encoder).create_predictor(data)
        features = apply_to_chunks(ChunkPredictor.transform_chunk, predictor, data, n_jobs)
        nearest, _ = find_nearest(np.nan_to_num(features), pack_references(model.features), 1)
        labels = np.where(np.isnan(features[:, 0]), -1, model.labels[nearest[:, 0]])
        labels, _ = sort_clusters_by_size(labels, model.n_clusters)
        alternatives.append(
            Alternative(
                model.similarity, model.n_clusters, model.comparison, model.structure, labels
            )
        )
    return alternatives
