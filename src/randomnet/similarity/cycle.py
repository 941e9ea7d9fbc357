"""The cycle similarity: compares the mean day, week or year of series of any span."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray
from randomnet.errors import InputError
from randomnet.preprocessing.preprocessor import Matching, fit_preprocessor_pair
from randomnet.series.cycles import Folding
from randomnet.series.statistics import compute_nanmean
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import EncodedSeries, Encoder, FittedEncoder
from randomnet.similarity.timing import fit_timing

# New data must cover this fraction of a cycle.
MIN_CYCLE_COVERAGE = 0.8


@dataclass(frozen=True)
class CycleEncoder:
    folding: Folding
    phase_bins: NDArray[np.intp]  # Those with training data: business days have no weekend.
    inner_encoder: Encoder  # Encodes the mean cycles,
    is_relative: bool = False  # each divided by its own mean magnitude.

    @property
    def by_shape(self) -> BoolArray:
        return self.inner_encoder.by_shape | self.is_relative

    @property
    def matching(self) -> Matching:
        return Matching.ANY_SPAN

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        coverage = np.isin(self.phase_bins, self.folding.compute_slots(axis)[0]).mean()
        if coverage < MIN_CYCLE_COVERAGE:
            period = self.folding.description
            raise InputError(
                f"The model compares each series' typical {period}, and these series cover only "
                f"{coverage:.0%} of one. Give at least one whole {period}."
            )
        means = self.folding.fold_series(values, axis)[..., self.phase_bins]
        means = _divide_by_magnitude(means) if self.is_relative else means
        return self.inner_encoder.transform(means, _make_phase_axis(self.phase_bins))


def fit_cycle(
    values: NDArray[Any],
    axis: TimeAxis,
    folding: Folding,
    scaling: str,
    rng: np.random.Generator,
) -> FittedEncoder:
    """Average each series over a period (epoch folding), and fit the timing of the mean cycles.

    Parameters
    ----------
    values : array of shape (n_landmarks, n_channels, n_steps)
        Raw landmarks in random order.
    axis : TimeAxis
    folding : Folding
        The period and its phase bins.
    scaling : {"auto", "level", "shape"}
        "auto" divides non-negative cycles by their means, as for load profiles, because
        z-normalising a flat one would amplify its noise. It z-normalises others.
    rng : numpy.random.Generator

    Returns
    -------
    FittedEncoder
        Its curves are the mean cycles.
    """
    means = folding.fold_series(values, axis)
    phase_bins = np.flatnonzero((means == means).any(axis=(0, 1)))
    means = means[..., phase_bins]
    if is_relative := scaling == "auto" and not (means < 0).any():
        means = _divide_by_magnitude(means)
    is_normalised = scaling != "level" and not is_relative
    preprocessor = fit_preprocessor_pair(means, _make_phase_axis(phase_bins), scaling)[
        is_normalised
    ]
    fitted = fit_timing(preprocessor, preprocessor.transform(means).series, is_normalised, rng)
    return fitted._replace(encoder=CycleEncoder(folding, phase_bins, fitted.encoder, is_relative))


def _divide_by_magnitude(means: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(means / (compute_nanmean(abs(means))[..., None] + 1e-300))


def _make_phase_axis(phase_bins: NDArray[np.intp]) -> TimeAxis:
    """Times rather than positions, so that a cycle whose end is missing is never stretched."""
    return TimeAxis(len(phase_bins), phase_bins.astype("m8[s]"))
