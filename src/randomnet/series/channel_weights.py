"""Channel weights. Every view takes them alike, as the number of times that it sees a channel."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from randomnet.errors import InputError, Parameter
from randomnet.series.collection import Axes, SeriesCollection

_MAX_REPEATS = 16


def build_weighted_axes(data: SeriesCollection, channel_weights: Any) -> Axes:
    """Return the axes of ``data``, with the fewest repeats whose ratios are near the weights'.

    Parameters
    ----------
    data : SeriesCollection
    channel_weights : mapping, sequence or None
        By channel name, with 1 for those that are left out, or by index.

    Returns
    -------
    Axes
    """
    axes, parameter = Axes.from_collection(data), Parameter("channel_weights")
    if channel_weights is None:
        return axes
    if isinstance(channel_weights, Mapping):
        names = [name.casefold() for name in data.channels or map(str, range(axes.n_channels))]
        by_name = {str(name).casefold(): weight for name, weight in channel_weights.items()}
        for name in channel_weights:
            if str(name).casefold() not in names:
                raise InputError(
                    t"{parameter} names the channel {name!r}, which the data lacks. Its channels "
                    t"are {', '.join(data.channels or names)}."
                )
        channel_weights = [by_name.get(name, 1) for name in names]
    try:
        weights = np.array(channel_weights, float)
    except TypeError, ValueError:
        weights = np.zeros(0)
    is_valid = weights.shape == (axes.n_channels,) and np.isfinite(weights).all()
    if not (is_valid and weights.min() >= 0 and weights.any()):
        raise InputError(
            t"{parameter} needs a number of at least 0 for each of the {axes.n_channels} "
            t"channel(s), not all of them 0; got {channel_weights!r}."
        )
    weights /= weights.max()
    for largest in range(1, _MAX_REPEATS + 1):
        repeats = np.maximum(np.round(weights * largest), weights > 0)
        if np.allclose(repeats, weights * largest, rtol=0.1):
            break
    return axes if (repeats == 1).all() else replace(axes, repeats=tuple(map(int, repeats)))
