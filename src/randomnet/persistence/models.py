"""Save and load fitted models. docs/model-file.md describes the format."""

from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from randomnet.compute.blocks import check_kernel_inputs
from randomnet.editing import EXAMPLE_ROWS_KEY
from randomnet.model import Clustering, LazyCentres, Model
from randomnet.persistence.model_file import (
    convert_damage_errors,
    read_model_file,
    write_model_file,
)
from randomnet.regimes.pipeline import RegimeModel

# The key under "results" for each attribute of a Clustering.
_RESULT_KEYS = {
    "labels": "labels_",
    "cluster_numbers": "cluster_numbers_",
    "confidence": "confidence_",
    "outlier_scores": "outlier_scores_",
    "explanations": "_findings",
    "exemplars": "exemplars_",
    "nearest_landmarks": "_anchors",
    "centres": "_centres",
    "cluster_names": "cluster_names_",
}
_DIAGNOSTIC_KEYS = {
    "RandomNet": ("k_scores_", "elbow_", "similarity_", "similarity_weights_", "structure_"),
    "LSTMClusterer": ("loss_curve_",),
}


def save_model(path: str | PathLike[str], fitted: Clustering | RegimeModel) -> None:
    """Write a model atomically, as arrays and JSON."""
    parameters = dict(fitted.parameters)
    if not isinstance(parameters["random_state"], Integral):
        parameters["random_state"] = None
    content: dict[str, Any]
    if isinstance(fitted, RegimeModel):
        parts = {"axes": fitted.axes, "segmenter": fitted.segmenter, "channels": fitted.channels}
        content = {"method": "Regimes", "model": parts}
    else:
        results = {key: getattr(fitted, name) for name, key in _RESULT_KEYS.items()}
        if isinstance(fitted.lazy_centres, LazyCentres):
            results["_centres"] = fitted.lazy_centres.compute_masked_medians()
        results["channel_importances_"] = fitted.channel_importances
        content = {
            "method": fitted.method,
            "model": vars(fitted.model),
            "results": results | fitted.diagnostics,
        }
    write_model_file(Path(path), content | {"parameters": parameters})


def load_model(path: str | PathLike[str]) -> Clustering | RegimeModel:
    """Read a model of any released format. Inconsistent parts fail here, not in a prediction."""
    content = read_model_file(Path(path))
    with convert_damage_errors(Path(path)):
        method, parameters = content["method"], content["parameters"]
        if method == "Regimes":
            regime_model = RegimeModel(**content["model"], parameters=parameters)
            segmenter, channels = regime_model.segmenter, regime_model.channels
            segmenter.validate_shapes()
            check_kernel_inputs(len(channels) == len(segmenter.scaling.scale))
            check_kernel_inputs(set(channels) <= set(range(regime_model.axes.n_channels)))
            return regime_model

        model = Model(**content["model"])
        probe = model.create_probe()
        model.create_predictor(probe).predict_chunk(probe.values[:], 0)
        results: dict[str, Any] = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in content["results"].items()
        }
        fields = {name: results[key] for name, key in _RESULT_KEYS.items()}
        keys = [*_DIAGNOSTIC_KEYS[method], *results.keys() & {EXAMPLE_ROWS_KEY}]
        return Clustering(
            model,
            lazy_centres=fields.pop("centres"),
            **fields,
            saved_importances=results.get("channel_importances_"),
            method=method,
            parameters=parameters,
            diagnostics={key: results[key] for key in keys},
        )
