"""RandomNet as a clusterer of sktime."""

from typing import Any, ClassVar

from randomnet.adapters.delegation import RandomNetDelegate, require_library
from randomnet.pipeline import MAX_AUTO_CLUSTERS

with require_library("sktime"):
    from sktime.clustering.base import BaseClusterer


class RandomNetClusterer(RandomNetDelegate, BaseClusterer):  # type: ignore[misc]
    """:class:`randomnet.RandomNet` for sktime's pipelines.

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
    >>> from randomnet.adapters.sktime import RandomNetClusterer
    >>> clusterer = RandomNetClusterer(n_clusters=3)
    """

    _tags: ClassVar[dict[str, Any]] = {
        "X_inner_mtype": ["df-list", "numpy3D"],
        "capability:random_state": True,
        "property:randomness": "derandomized",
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

    def _check_clusterer_input(self, X: Any, enforce_min_instances: int = 1) -> Any:
        # The base class records each input's metadata, but a prediction must not change the state.
        fitted_metadata = self._X_metadata if self.is_fitted else None  # type: ignore[has-type]
        series = super()._check_clusterer_input(X, enforce_min_instances)
        self._X_metadata = fitted_metadata or self._X_metadata  # type: ignore[has-type]
        return series

    def _list_series(self, X: Any) -> Any:
        return [frame.to_numpy(float).T for frame in X] if isinstance(X, list) else X

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return the parameters of the instances that sktime's estimator checks run on."""
        return [{"n_clusters": 2}, {"n_clusters": 3, "similarity": "timing"}]
