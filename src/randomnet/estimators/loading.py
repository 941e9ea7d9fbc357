"""Open a model file as a scikit-learn estimator."""

from os import PathLike
from pathlib import Path
from typing import Any

import randomnet
from randomnet.model import Clustering
from randomnet.persistence.model_file import convert_damage_errors
from randomnet.persistence.models import load_model


def load(path: str | PathLike[str]) -> Any:
    """Open a saved model. Opening one runs no code from it.

    Parameters
    ----------
    path : path
        A file that an estimator's ``save`` or the command line wrote.

    Returns
    -------
    RandomNet, LSTMClusterer or Regimes
        A fitted estimator.

    Raises
    ------
    InputError
        If the file is missing, damaged, or of a newer format.
    """
    fitted = load_model(path)
    with convert_damage_errors(Path(path)):
        method = fitted.method if isinstance(fitted, Clustering) else "Regimes"
        estimator = getattr(randomnet, method)(**fitted.parameters)
        estimator._set_fitted_attributes(fitted)
    return estimator
