"""RandomNet as a clusterer of aeon."""

from typing import Any, ClassVar

from randomnet.adapters.delegation import RandomNetDelegate, require_library
from randomnet.pipeline import MAX_AUTO_CLUSTERS

with require_library("aeon"):
    from aeon.clustering.base import BaseClusterer


class RandomNetClusterer(RandomNetDelegate, BaseClusterer):  # type: ignore[misc]
    """:class:`randomnet.RandomNet` for aeon's pipelines.

    It takes several channels, unequal lengths and missing values.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
    similarity : str, default="auto"
    scaling : str, default="auto"
    max_clusters : int, default=100
    random_state : int or None, default=0
    n_jobs : int, default=1
        All as in :class:`randomnet.RandomNet`.

    Attributes
    ----------
    labels_ : array of shape (n_series,)
    estimator_ : RandomNet
        The fitted model, for saving, plots and the report.

    Examples
    --------
    >>> from randomnet.adapters.aeon import RandomNetClusterer
    >>> clusterer = RandomNetClusterer(n_clusters=3)
    """

    _tags: ClassVar[dict[str, Any]] = {
        "X_inner_type": ["np-list", "numpy3D"],
        "algorithm_type": "feature",
        "capability:multivariate": True,
        "capability:unequal_length": True,
        "capability:missing_values": True,
        "capability:multithreading": True,
    }

    def __init__(
        self,
        n_clusters: int | str = "auto",
        similarity: str = "auto",
        scaling: str = "auto",
        max_clusters: int = MAX_AUTO_CLUSTERS,
        random_state: Any = 0,
        n_jobs: int = 1,
    ) -> None:
        self.n_clusters = n_clusters
        self.similarity = similarity
        self.scaling = scaling
        self.max_clusters = max_clusters
        self.random_state = random_state
        self.n_jobs = n_jobs
        super().__init__()

    @classmethod
    def _get_test_params(cls, parameter_set: str = "default") -> dict[str, Any]:
        return {"n_clusters": 2}
