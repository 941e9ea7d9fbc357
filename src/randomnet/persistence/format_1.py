"""The migration from model format 1, which release 0.1.0 wrote, to the current format.

The bare numbers are that release's constants, which its files do not hold. They never change.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from randomnet.compute.parallel import ThreadPool, limit_blas_threads
from randomnet.neighbours.search import build_index
from randomnet.outliers.explanation import EXPLANATION_DTYPE
from randomnet.outliers.scoring import OUTLIER_NEIGHBOUR_COUNT, fit_scorer
from randomnet.outliers.summaries import N_STATISTICS, SPIKE, fit_summariser
from randomnet.preprocessing.preprocessor import Scaling
from randomnet.series.time_axis import UNRECORDED_ZONE, TimeAxis

type Tree = dict[str, Any]

_EXTRACTOR_TAGS = {
    "DilatedFilters": "dilated filters",
    "Branches": "branches",
    "Spectrum": "spectrum",
    "Outline": "outline",
}


def migrate_content(content: Tree) -> Tree:
    """Convert a file's content, whose arrays are resolved and whose parts are not yet built."""
    model, results = content["model"], content["results"]
    encoder, landmarks = model["encoder"], model["voters"]
    convert = {"Views": _migrate_pattern, "PooledLSTM": _migrate_lstm}[encoder["$type"]]
    rows = np.full(len(landmarks["points"]), -1)
    parts = {
        "axes": _migrate_axes(model["axes"]),
        "encoder": convert(encoder, _migrate_preprocessor(model["preparation"])),
        "index": _make_part(
            "index", points=landmarks["points"], rows=rows, hubness=landmarks["handicaps"]
        ),
        "classifier": _make_part(
            "classifier", memberships=landmarks["shares"], n_neighbours=6, power=2
        ),
    }
    for name in {"k_scores_", "elbow_"} & results.keys():
        results[name] = {int(k): score for k, score in results[name].items()}
    results["cluster_numbers_"] = np.arange(landmarks["shares"].shape[1])
    results["cluster_names_"] = [""] * landmarks["shares"].shape[1]
    results["_findings"] = np.zeros(0, EXPLANATION_DTYPE)
    results["_anchors"] = results["_centres"] = None
    if content["method"] == "RandomNet":
        results["similarity_"], results["similarity_weights_"] = "pattern", {"pattern": 1.0}
        results["structure_"] = "groups" if landmarks["shares"].shape[1] > 1 else "none"
        content["parameters"]["similarity"] = "pattern"
    return content | {"model": parts}


def add_scorer(content: Tree) -> Tree:
    """Calibrate an outlier scorer on the only series that the file holds: its templates."""
    model = content["model"]
    encoder, axis = model["encoder"], model["axes"].axis
    preprocessor = encoder.preprocessor
    values = _invert_scaling(preprocessor.templates, preprocessor.scaling)
    axis = TimeAxis(values.shape[2]) if preprocessor.is_stretched else axis
    features = encoder.transform(values, axis).features
    summariser = fit_summariser(values, axis, preprocessor.is_stretched, any_span=False)
    classifier, threads = model["classifier"], ThreadPool()
    with limit_blas_threads():
        index = build_index(features, np.full(len(values), -1), threads)
    neighbours = index.start_landmark_search(OUTLIER_NEIGHBOUR_COUNT + 1, threads)()
    votes = classifier.predict_probabilities(
        model["index"].find_neighbours(features, classifier.n_neighbours)
    )
    # Scaling by series lost the units of all statistics, and stretching smoothed spikes and runs.
    is_unreliable = np.zeros((values.shape[1], N_STATISTICS), bool)
    is_unreliable[:, SPIKE:] = preprocessor.is_stretched
    is_unreliable[preprocessor.scaling.by_series] = True
    summaries = summariser.summarise_series(values, summariser.assign_windows(axis))
    is_sampled = np.ones(len(values), bool)
    scorer, _ = fit_scorer(
        summariser,
        values,
        summaries,
        neighbours,
        votes.probabilities,
        is_sampled,
        threads,
        is_unreliable,
    )
    return content | {"model": model | {"scorer": replace(scorer, index=index)}}


def _invert_scaling(templates: Any, scaling: Scaling) -> Any:
    low, high, unit = scaling.low[:, None], scaling.high[:, None], scaling.scale[:, None]
    scaled = templates * unit
    clipped = np.clip(scaled, low, high)
    excess = np.copysign(unit * np.expm1(abs(scaled - clipped) / unit), scaled - clipped)
    values = clipped + excess + scaling.centre[:, None]
    # Zeros were rounded with the rest, and a run of them is not a stuck sensor.
    return np.where(abs(values) < 1e-6 * (unit + abs(scaling.centre[:, None])), 0, values)


def _make_part(tag: str, /, **fields: Any) -> Tree:
    return {"$part": tag, **fields}


def _copy_fields(old: Tree, *excluded: str) -> Tree:
    return {name: value for name, value in old.items() if name not in ("$type", *excluded)}


def _migrate_axes(old: Tree) -> Tree:
    axis = _make_part("time axis", n_steps=old["n_steps"], times=old["times"], zone=UNRECORDED_ZONE)
    return _make_part("axes", **_copy_fields(old, "n_steps", "times"), axis=axis)


def _migrate_preprocessor(old: Tree) -> Tree:
    return _make_part(
        "preparation",
        **_copy_fields(old, "scaling", "donors"),
        scaling=_make_part("scaling", **_copy_fields(old["scaling"])),
        templates=old["donors"],
        reach=1.5,
    )


def _migrate_pattern(old: Tree, preparation: Tree) -> Tree:
    views = []
    for view in old["views"]:
        reader, table = view["reader"], _unpack_tiles(view["components"])
        views.append(
            _make_part(
                "view",
                **_copy_fields(view, "reader", "components"),
                reader=_make_part(_EXTRACTOR_TAGS[reader["$type"]], **_copy_fields(reader)),
                components=_make_part("components", matrix=table[1:], offsets=table[0]),
            )
        )
    margin = max(6, 4 * round(preparation["templates"].shape[2] / 16))
    return _make_part(
        "pattern", preparation=preparation, views=views, margin=margin, change_scale=1.3
    )


def _migrate_lstm(old: Tree, preparation: Tree) -> Tree:
    n_units = old["from_hidden"].shape[2] - 1
    inputs, hidden = (
        np.vstack([_unpack_tiles(gate).T[:n_units] for gate in old[name]])
        for name in ("from_inputs", "from_hidden")
    )
    length = max(4 * old["patching"]["stride"], 8)
    network = _make_part(
        "pooled lstm",
        patching=_make_part(
            "patching", **_copy_fields(old["patching"]), length=length, steepest=5.0
        ),
        inputs=inputs[:, 1:],
        hidden=hidden[:, 1:],
        biases=inputs[:, 0] + hidden[:, 0],
        pooling=old["pooling"],
    )
    return _make_part("lstm", preparation=preparation, network=network)


def _unpack_tiles(tiles: Any) -> Any:
    """From (tile, 1 + input, output in the tile) to (1 + input, output), the offsets first."""
    return np.hstack(list(tiles))
