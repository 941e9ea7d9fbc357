"""The method of Qiao and Cheng (2020) as a scikit-learn estimator."""

from typing import Any, Self

from randomnet.estimators.base import LandmarkClusterer
from randomnet.estimators.changes import read_previous_labels
from randomnet.io.inputs import to_collection
from randomnet.paper_pipelines import build_reconstruction_task, fit_lstm_model


class LSTMClusterer(LandmarkClusterer):
    """Train an LSTM on the series, pool its hidden states, and run unbalanced k-means on them.

    Fitting needs PyTorch (the ``lstm`` extra); a fitted or loaded model does not. A large set is
    fitted on a sample and the rest is streamed, as in :class:`RandomNet`.

    Parameters
    ----------
    n_clusters : int
    pooling : {"mean", "max", "sum", "last"}
        How the hidden states of all steps become one vector. "last" is no pooling. Steps that
        hold only gaps or padding are left out.
    device : str
        Where to train, by PyTorch's name. "auto" is "cuda" where there is one, else "cpu".
    scaling : {"auto", "level", "shape"}
        As in :class:`RandomNet`.
    n_units : int
        The LSTM's hidden units, and so the number of features.
    max_steps : int
        The most mini-batches to train on. Training stops sooner once the loss stops falling.
    learning_rate : float
    random_state : int or None
        On the CPU, the same seed gives the same result, for any ``n_jobs``.
    n_jobs : int or None
        Threads for all but the training; -1 uses every core.

    Attributes
    ----------
    labels_, n_clusters_, confidence_, outlier_scores_, odd_, exemplars_
        As in :class:`RandomNet`.
    loss_curve_ : list of float
        The mean squared error before training and after every 20 steps, on held-out series
        where there are enough. Guessing the average series scores about 1.

    Examples
    --------
    >>> import numpy as np
    >>> time = np.linspace(0, 12, 64)
    >>> noise = np.random.default_rng(0).normal(0, 0.1, (9, 64))
    >>> series = np.array([np.sin(time)] * 5 + [time / 6 - 1] * 4) + noise
    >>> LSTMClusterer(n_clusters=2).fit(series).labels_
    array([0, 0, 0, 0, 0, 1, 1, 1, 1])
    """

    _build_task = staticmethod(build_reconstruction_task)  # Ablations override it.

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        pooling: str = "mean",
        device: str = "auto",
        scaling: str = "auto",
        n_units: int = 64,
        max_steps: int = 200,
        learning_rate: float = 0.01,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.pooling = pooling
        self.device = device
        self.scaling = scaling
        self.n_units = n_units
        self.max_steps = max_steps
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, *, previous: Any = None) -> Self:
        """Cluster the series.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            An array has shape (n_series, n_steps) or (n_series, n_channels, n_steps), with NaN in
            gaps. Memory maps and Dask arrays are read in chunks.
        y : ignored
        previous : path or data frame, optional
            A previous labels table. Clusters then keep the numbers of their best matches in it.

        Returns
        -------
        self
        """
        data = to_collection(X)
        clustering = fit_lstm_model(
            data,
            self.n_clusters,
            pooling=self.pooling,
            device=self.device,
            scaling=self.scaling,
            n_units=self.n_units,
            max_steps=self.max_steps,
            learning_rate=self.learning_rate,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            previous=read_previous_labels(previous, data),
            build_task=self._build_task,
        )
        self._set_fitted_attributes(clustering)
        return self
