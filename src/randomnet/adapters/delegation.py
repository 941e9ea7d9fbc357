"""What the adapters share: they delegate to a ``RandomNet`` that has their parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from randomnet._typing import Float64Array, Int64Array
from randomnet.errors import MissingDependencyError
from randomnet.estimators.default import RandomNet
from randomnet.io.inputs import to_numeric_array
from randomnet.series.collection import SeriesCollection


@contextmanager
def require_library(name: str) -> Iterator[None]:
    """Raise MissingDependencyError if an import in the block finds no package ``name``."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != name:
            raise
        raise MissingDependencyError(f"This adapter needs {name}: pip install {name}") from error


class RandomNetDelegate:
    """The private methods of both libraries' base classes. A subclass stores the parameters."""

    get_params: Any

    def _list_series(self, X: Any) -> Any:
        """Return the library's inner format as arrays of shape (n_channels, n_steps)."""
        return X

    def _fit(self, X: Any, y: Any = None) -> Any:
        self.estimator_ = RandomNet(**self.get_params(deep=False)).fit(self._to_collection(X))
        self.labels_ = self.estimator_.labels_
        return self

    def _predict(self, X: Any, y: Any = None) -> Int64Array:
        return self.estimator_.predict(self._to_collection(X))

    def _predict_proba(self, X: Any) -> Float64Array:
        return self.estimator_.predict_proba(self._to_collection(X))

    def _to_collection(self, X: Any) -> SeriesCollection:
        """Pad to one length. The order of the axes is known here, so nothing is inferred."""
        series = self._list_series(X)
        if not isinstance(series, np.ndarray):
            n_steps = max(item.shape[1] for item in series)
            padded = np.full((len(series), len(series[0]), n_steps), np.nan)
            for row, item in zip(padded, series, strict=True):
                row[:, : item.shape[1]] = item
            series = padded
        names = tuple(f"channel {index}" for index in range(series.shape[1]))
        return SeriesCollection(to_numeric_array(series), channels=names)
