"""The views of the series, and the blends of views from which candidate partitions are made."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Int64Array
from randomnet.compute.parallel import ThreadPool
from randomnet.errors import InputError, Parameter
from randomnet.features.mixed_model import fit_mixed_model
from randomnet.features.signals import downsample_mean
from randomnet.preprocessing.preprocessor import (
    Preprocessor,
    fit_preprocessor_pair,
    measure_series,
)
from randomnet.series.calendar import CYCLE_LENGTHS
from randomnet.series.cycles import DetectedCycle, Folding, find_cycle
from randomnet.series.statistics import measure_sparsity
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import FittedEncoder
from randomnet.similarity.blend import blend_encoders
from randomnet.similarity.cycle import fit_cycle
from randomnet.similarity.derived import fit_derived, list_derivations
from randomnet.similarity.level import LEVEL_VIEWS, fit_level
from randomnet.similarity.movement import (
    fit_change_extractor,
    fit_movement,
    restrict_to_training_dates,
)
from randomnet.similarity.pattern import (
    SHAPE_SPECS,
    STATISTIC_SPECS,
    TEXTURE_SPECS,
    VALUE_SPECS,
    fit_pattern,
)
from randomnet.similarity.timing import fit_timing
from randomnet.similarity.trajectory import TRAJECTORY_VIEWS, fit_trajectory

# The similarity to which each view belongs. docs/methods.md describes the views.
VIEW_SIMILARITIES = {
    **dict.fromkeys(["value_pattern", "shape_pattern", "texture", "statistics"], "pattern"),
    **dict.fromkeys(["timing", "values", "trend", "increments", "active"], "timing"),
    **dict.fromkeys(
        ["channel_timing", "channel_values", "subset_timing", "subset_values"], "timing"
    ),
    **dict.fromkeys(TRAJECTORY_VIEWS, "timing"),
    **dict.fromkeys(["movement", "changes"], "movement"),
    **dict.fromkeys(LEVEL_VIEWS, "level"),
    **dict.fromkeys(["cycle", "day"], "cycle"),
}
SIMILARITIES = ("pattern", "timing", "movement", "cycle", "level")
# Each blend's views, with their relative weights. The scorer is fitted to this table.
BLENDS: dict[str, dict[str, float]] = {
    "pattern": {"value_pattern": 6, "texture": 5},
    "shape_pattern": {"shape_pattern": 3, "texture": 4, "statistics": 2},
    "pattern_changes": {"value_pattern": 3, "texture": 2, "statistics": 2.5, "changes": 2.5},
    "pattern_timing": {"value_pattern": 3, "texture": 2, "timing": 3, "movement": 2},
    "pattern_level": {
        "value_pattern": 7, "texture": 6, "values": 4, "mean": 2, "deviation": 1, "roughness": 1,
    },
    "level": {"mean": 2, "deviation": 1},
    "channel": {"channel_timing": 2, "channel_values": 1},
    "subset": {"subset_timing": 2, "subset_values": 1},
    "trajectory_course": {"trajectory": 2, "course": 2, "spread": 1},
    "course_shape": {"course_shape": 3, "spread": 1},
    **{
        view: {view: 1}
        for view in [
            "movement", "timing", "values", "trend", "roughness", "cycle", "day", "increments",
            "active", "trajectory", "course", "spread",
        ]
    },
}  # fmt: skip
# The mixed model applies if a median series lacks more than this fraction of the steps.
MIN_SPARSITY = 0.4
# The trend view averages a series over this many windows.
TREND_WINDOWS = 16
# Channels are ranked on this many series, averaged over this many windows.
_RANKING_SHAPE = 96, 32


class TrainingData(NamedTuple):
    """The landmarks, with what all views of them share."""

    values: NDArray[Any]  # (n_landmarks, n_channels, n_steps), raw.
    level_series: Float32Array  # The output of ``level_preprocessor``.
    axis: TimeAxis
    scaling: str
    level_preprocessor: Preprocessor  # Keeps offsets and amplitudes, unless ``scaling`` is "shape".
    shape_preprocessor: Preprocessor  # z-normalises each series, unless ``scaling`` is "level".
    cycle: DetectedCycle | None
    channel_ranking: Int64Array  # The most clustered channel first.
    view_names: list[str]  # The views that apply.
    are_visits: bool  # The series have few observations, at individual times.

    def select_rows(self, rows: Int64Array) -> TrainingData:
        return self._replace(values=self.values[rows], level_series=self.level_series[rows])


def prepare_training_data(
    values: NDArray[Any],
    axis: TimeAxis,
    similarity: str,
    scaling: str,
    repeats: tuple[int, ...] = (),
) -> TrainingData:
    """Fit the preprocessors, detect a cycle, rank the channels, and list the views that apply.

    With ``repeats`` above 1 the user has weighted the channels, so no view selects among them.
    """
    level, shape = fit_preprocessor_pair(values, axis, scaling)
    level_series, cycle = level.transform(values).series, None
    # Stretched series have no common steps, so only an explicit request compares cycles or changes.
    if similarity == "cycle" or not level.is_stretched:
        cycle = find_cycle(values, axis, 2)
    if similarity == "cycle" and not (cycle := cycle or find_cycle(values, axis, 1)):
        raise InputError(
            t"These series show no cycle: they span no day, week or year of dates, and their "
            t"spectrum has no peak. Leave out {Parameter('similarity', 'cycle')}."
        )
    if similarity == "level" and scaling == "shape":
        raise InputError(
            t"{Parameter('similarity', 'level')} compares what {Parameter('scaling', 'shape')} "
            t"removes. Leave out one of them."
        )
    n_channels = values.shape[1]
    ranking = np.zeros(1, np.int64)
    if n_channels > 1:
        rows = slice(_RANKING_SHAPE[0])
        ranking = _rank_channels([level_series[rows], shape.transform(values[rows]).series])
    sparsity, are_visits = measure_sparsity(values)
    derivations = list_derivations(values)
    applies = {
        **dict.fromkeys(
            ["movement", "changes"], similarity == "movement" or not level.is_stretched
        ),
        **{name: name in derivations for name in ("increments", "active")},
        **dict.fromkeys(
            TRAJECTORY_VIEWS, are_visits or (sparsity > MIN_SPARSITY and not level.is_stretched)
        ),
        "trend": level_series.shape[2] > TREND_WINDOWS,
        "cycle": cycle is not None,
        "day": cycle is not None and cycle.folding.name == "week" and "day" in axis.cycles,
        **dict.fromkeys(LEVEL_VIEWS, scaling != "shape"),
        **dict.fromkeys(
            [*BLENDS["channel"], *BLENDS["subset"]], n_channels > 1 >= max(repeats, default=1)
        ),
    }
    names = [name for name in VIEW_SIMILARITIES if applies.get(name, True)]
    if are_visits and similarity in ("auto", "timing"):  # Other views would see mostly imputation.
        names = list(TRAJECTORY_VIEWS)
    if scaling == "shape":
        names = [name for name in names if name not in ("trajectory", "course", "spread")]
    return TrainingData(
        values, level_series, axis, scaling, level, shape, cycle, ranking, names, are_visits
    )


@cache
def get_main_similarity(blend: str) -> str:
    """Return the similarity of the blend's heaviest view."""
    return VIEW_SIMILARITIES[max(BLENDS[blend], key=BLENDS[blend].__getitem__)]


def list_eligible_blends(similarity: str, data: TrainingData) -> list[str]:
    """Return the blends that consist of ``similarity`` alone, or all of them for "auto"."""
    return [
        blend
        for blend, weights in BLENDS.items()
        if max(weights, key=weights.__getitem__) in data.view_names
        and (similarity == "auto" or {VIEW_SIMILARITIES[name] for name in weights} == {similarity})
    ]


def _rank_channels(scaled_samples: list[Float32Array]) -> Int64Array:
    """Sort by the ratio of near-neighbour to mean squared distance, under the better scaling."""
    rows = np.stack([downsample_mean(sample, _RANKING_SHAPE[1]) for sample in scaled_samples])
    rows = (rows - rows.mean(axis=1, keepdims=True)).swapaxes(1, 2)
    gram = rows @ rows.swapaxes(2, 3)
    norms = np.einsum("...ii->...i", gram)
    distances = np.sort(norms[..., None] + norms[..., None, :] - 2 * gram)
    rank = min(rows.shape[2] - 1, 1 + rows.shape[2] // 12)
    ratios = (distances[..., rank].mean(axis=2) + 1e-4) / (distances.mean(axis=(2, 3)) + 1e-4)
    return np.argsort(np.sqrt(ratios).sum(axis=0), kind="stable")


def fit_views(
    data: TrainingData, names: Iterable[str], rng: np.random.Generator, threads: ThreadPool
) -> dict[str, FittedEncoder]:
    """Fit an encoder for each view.

    Parameters
    ----------
    data : TrainingData
    names : iterable of str
        Keys of ``VIEW_SIMILARITIES``. Those that do not apply to ``data`` are skipped.
    rng : numpy.random.Generator
        Each view gets a child generator, so the result does not depend on ``threads``.
    threads : ThreadPool

    Returns
    -------
    dict of str to FittedEncoder
    """
    values, level, shape = data.values, data.level_preprocessor, data.shape_preprocessor
    names = [name for name in data.view_names if name in set(names)]
    level_series = data.level_series
    shape_series = level_series if shape is level else shape.transform(values).series
    # What several views share is computed once, and only if one of them is fitted.
    if not set(names).isdisjoint(LEVEL_VIEWS):
        statistics = measure_series(level.artefact_filter.transform(values))
    if not set(names).isdisjoint(["movement", "changes"]):
        change_extractor = fit_change_extractor(shape, values, data.scaling)
        changes = change_extractor.transform(values)
    if not set(names).isdisjoint(TRAJECTORY_VIEWS):
        mixed_model = fit_mixed_model(values, data.axis.coordinates)
        estimates = mixed_model.estimate_curves(values, data.axis.coordinates)
    ranking, is_normalised = data.channel_ranking, data.scaling != "level"
    # Of two channels, each is a subset of its own.
    subset = ranking[: max(2, len(ranking) // 3)] if len(ranking) > 2 else ranking[1:]

    def fit_view(name: str, rng: np.random.Generator) -> FittedEncoder:
        channels = {"channel": ranking[:1], "subset": subset}.get(name.partition("_")[0])
        match name.removeprefix("channel_").removeprefix("subset_"):
            case "value_pattern":
                return fit_pattern(level, level_series, rng, threads, VALUE_SPECS)
            case "shape_pattern":
                return fit_pattern(shape, shape_series, rng, threads, SHAPE_SPECS)
            case "texture":
                return fit_pattern(shape, shape_series, rng, threads, TEXTURE_SPECS)
            case "statistics":
                return fit_pattern(shape, shape_series, rng, threads, STATISTIC_SPECS)
            case "timing":
                return fit_timing(shape, shape_series, is_normalised, rng, channels)
            case "values":
                return fit_timing(level, level_series, False, rng, channels)
            case "trend":
                n_windows = min(shape_series.shape[2] // 2, TREND_WINDOWS)
                return fit_timing(shape, shape_series, is_normalised, rng, None, n_windows)
            case "movement" | "changes":
                return fit_movement(shape, change_extractor, changes, name == "movement", rng)
            case "increments" | "active":
                return fit_derived(values, name, data.scaling, rng)
            case "mean" | "deviation" | "roughness":
                return fit_level(level, statistics, LEVEL_VIEWS.index(name), level_series, rng)
            case "cycle" | "day":
                assert data.cycle
                folding = data.cycle.folding
                if name == "day":
                    folding = Folding("day", CYCLE_LENGTHS["day"], folding.width)
                return fit_cycle(values, data.axis, folding, data.scaling, rng)
        return fit_trajectory(
            mixed_model, estimates, data.axis, name, level.min_values, data.are_visits, rng
        )

    tasks = zip(names, rng.spawn(len(names)), strict=True)
    return dict(zip(names, threads.map(lambda task: fit_view(*task), tasks), strict=True))


def fit_blend(
    blend: str, views: Mapping[str, FittedEncoder], data: TrainingData
) -> tuple[FittedEncoder, dict[str, float]]:
    """Return the encoder of just the blend's ``views``, and the weight of each similarity in it."""
    weights = {name: weight for name, weight in BLENDS[blend].items() if name in views}
    fits, total = {name: views[name] for name in weights}, sum(weights.values())
    similarity_weights: dict[str, float] = {}
    for name, weight in weights.items():
        similarity = VIEW_SIMILARITIES[name]
        similarity_weights[similarity] = similarity_weights.get(similarity, 0) + weight / total
    if get_main_similarity(blend) == "movement":
        fits["movement"] = restrict_to_training_dates(fits["movement"], data.values, data.axis)
    fitted = blend_encoders(list(fits.values()), list(weights.values()))
    # An exemplar is typical in level and size too, unless derived curves are compared.
    if weights.keys().isdisjoint(["cycle", "day", "increments", "active", *TRAJECTORY_VIEWS]):
        fitted = fitted._replace(curves=data.level_series)
    return fitted, similarity_weights
