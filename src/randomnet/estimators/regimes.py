"""Regimes, the segmentation of long recordings, as a scikit-learn estimator."""

from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from randomnet._typing import Int64Array
from randomnet.estimators.segmentation import Segmentation, build_segmentation
from randomnet.regimes.inputs import to_recordings
from randomnet.regimes.pipeline import RegimeModel, fit_regime_model, segment_recordings

if TYPE_CHECKING:
    import polars as pl


class Regimes(BaseEstimator):  # type: ignore[misc]
    """Find which stretches of one long recording, or of several, belong together.

    Parameters
    ----------
    n_regimes : int or "auto"
        "auto" chooses up to 12, and gives 1 for a steady signal or plain noise.
    window : int, str or "auto"
        The stretch that shows a state: a number of steps, or a period such as "2s".
    random_state : int or None
    n_jobs : int
        Threads; -1 uses every core.

    Attributes
    ----------
    labels_ : array of shape (time,), or a list of them for several recordings
        Each step's regime, where 0 has the most time. Long gaps and odd stretches get -1.
    segments_ : polars.DataFrame
        A row for each segment: its recording, start, end, duration, regime and confidence.
    n_regimes_, window_ : int
        The window is in steps.
    n_features_in_ : int
        The number of channels.
    channels_ : list of int
        The channels that count: all but those that are absent for much of the time.

    Examples
    --------
    >>> import numpy as np
    >>> noise = np.random.default_rng(0).normal(size=3000)
    >>> regimes = Regimes().fit(noise + np.repeat([0, 6, 0], [1000, 500, 1500]))
    >>> regimes.segments_.select("start", "end", "regime").rows()
    [(0, 1000, 0), (1000, 1500, 1), (1500, 3000, 0)]
    """

    def __init__(
        self,
        n_regimes: int | str = "auto",
        window: int | str = "auto",
        *,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_regimes = n_regimes
        self.window = window
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Segment recordings, and cluster the segments into regimes.

        Parameters
        ----------
        X : array, data frame or SeriesCollection, or a list or dict of those
            An array has shape (n_steps,) or (n_channels, n_steps), with NaN in gaps.
        y : ignored

        Returns
        -------
        self
        """
        recordings = to_recordings(X)
        model, segments = fit_regime_model(
            recordings,
            self.n_regimes,
            self.window,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        self._set_fitted_attributes(model)
        self._segmentation = build_segmentation(model, recordings, segments)
        return self

    def _set_fitted_attributes(self, model: RegimeModel) -> None:
        self.model_, self.channels_ = model, list(model.channels)
        self.n_features_in_ = model.axes.n_channels
        self.n_regimes_ = model.segmenter.n_regimes
        self.window_ = model.segmenter.coarse.encoder.window

    def fit_predict(self, X: Any, y: Any = None) -> Int64Array | list[Int64Array]:
        """Fit, and return ``labels_``."""
        return self.fit(X).labels_

    def predict(self, X: Any) -> Int64Array | list[Int64Array]:
        """Return each step's regime; -1 in long gaps, and in segments unlike any regime."""
        return self.assign(X).labels

    def assign(self, X: Any) -> Segmentation:
        """Segment other recordings, which are passed as to ``fit``."""
        check_is_fitted(self, "model_")
        recordings = to_recordings(X)
        segments = segment_recordings(self.model_, recordings, self.n_jobs)
        return build_segmentation(self.model_, recordings, segments)

    def result(self) -> Segmentation:
        """Return the segmentation of the training recordings."""
        if "_segmentation" not in vars(self):
            raise AttributeError("Only a fit gives labels and segments. Call fit(), or assign().")
        return self._segmentation

    @property
    def labels_(self) -> Int64Array | list[Int64Array]:
        return self.result().labels

    @property
    def segments_(self) -> pl.DataFrame:
        return self.result().segments

    @property
    def reading_options(self) -> dict[str, Any]:
        """The options of :func:`randomnet.read` that binned the training recordings."""
        return self.model_.axes.reading_options

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, without the recordings or their labels, for :func:`randomnet.load`."""
        from randomnet.persistence.models import save_model

        check_is_fitted(self, "model_")
        save_model(path, self.model_)
