"""Checks of the parameters that several estimators share."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from randomnet.errors import InputError

MAX_CLUSTERS = 1000


def check_n_clusters(n_clusters: Any, n_series: int, hint: str = "") -> int:
    """Return ``n_clusters`` as an int if it is valid. ``hint`` extends the message on its range."""
    if n_series < 2:
        raise InputError(f"Clustering needs at least 2 series; got {n_series} sample(s).")
    if isinstance(n_clusters, bool) or not isinstance(n_clusters, Integral) or n_clusters < 1:
        raise InputError(f"The number of clusters must be 1 or more{hint}; got {n_clusters!r}.")
    if int(n_clusters) > MAX_CLUSTERS:
        raise InputError(f"At most {MAX_CLUSTERS} clusters are supported; got {n_clusters}.")
    check_enough_series(int(n_clusters), n_series, "series")
    return int(n_clusters)


def check_enough_series(
    n_clusters: int, n_series: int, description: str = "distinct series"
) -> None:
    """Raise unless ``n_clusters <= n_series``. ``description`` names what was counted."""
    if n_clusters > n_series:
        raise InputError(
            f"Cannot make {n_clusters} clusters of {n_series} {description}. "
            f"Ask for at most {n_series}."
        )


def check_count(name: str, value: Any, maximum: float = math.inf) -> None:
    """Raise unless the parameter ``name`` is an integer from 1 to ``maximum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= maximum:
        limit = "up" if maximum == math.inf else f"to {maximum}"
        raise InputError(f"{name} must be a whole number from 1 {limit}; got {value!r}.")


def make_rng(random_state: Any) -> np.random.Generator:
    """Create a generator from a seed, from None, or from one draw of another generator."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        random_state = int(random_state.random() * 2**53)
    try:
        return np.random.default_rng(random_state)
    except TypeError, ValueError:
        raise InputError(
            f"The seed (random_state) must be 0 or more, or None; got {random_state!r}."
        ) from None
