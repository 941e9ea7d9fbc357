"""Model files: tagged parts as an ``.npz`` of arrays and one JSON text, with no pickle."""

import io
import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from randomnet.errors import InputError
from randomnet.io.atomic import write_atomically
from randomnet.persistence import format_1, format_2
from randomnet.persistence.parts import PARTS

FORMAT = "randomnet model"
VERSION = 3
_HEADER = "header.json"
_TAGS = {part.part_type: tag for tag, part in PARTS.items()}


def write_model_file(path: Path, content: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def serialize_value(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name] = value
            return {"$array": name}
        if tag := _TAGS.get(type(value)):
            fields = {key: getattr(value, name) for key, name in PARTS[tag].attributes.items()}
            return {"$part": tag, **serialize_value(fields, name)}
        if isinstance(value, dict):
            if not all(isinstance(key, str) for key in value):  # JSON's keys are text.
                return {"$pairs": serialize_value(list(value.items()), name)}
            return {
                key: serialize_value(part, f"{name}.{key}".lstrip("."))
                for key, part in value.items()
            }
        if isinstance(value, tuple | list):
            return [serialize_value(part, f"{name}.{index}") for index, part in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    header = json.dumps({"format": FORMAT, "version": VERSION, **serialize_value(content, "")})
    arrays[_HEADER] = np.frombuffer(header.encode(), np.uint8)
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read_model_file(path: Path) -> dict[str, Any]:
    """Return the content in the current format. Only the classes in ``PARTS`` are constructed."""
    with convert_damage_errors(path), zipfile.ZipFile(path) as archive:
        has_header = f"{_HEADER}.npy" in archive.namelist()
        header = json.loads(_read_array(archive, _HEADER).tobytes()) if has_header else {}
        if header.get("format") != FORMAT:
            raise InputError(
                f"{path} is not a randomnet model. Give a file that a model was saved to."
            )
        if header["version"] > VERSION:
            raise InputError(
                f"{path} has model format {header['version']}, and this randomnet reads up to "
                f"{VERSION}. Upgrade randomnet to open it."
            )
        tree = _resolve_arrays(header, archive)
        _check_no_nan(tree["model"], "model")
        if tree["version"] == 1:
            return format_1.add_scorer(_build_parts(format_1.migrate_content(tree)))
        if tree["version"] == 2:
            tree = format_2.migrate_content(tree)
        content: dict[str, Any] = _build_parts(tree)
        return content


def _read_array(archive: zipfile.ZipFile, name: str) -> Any:
    # Reading the whole member verifies its checksum before NumPy parses the array's header.
    return np.lib.format.read_array(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)


def _resolve_arrays(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_resolve_arrays(part, archive) for part in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return _read_array(archive, value["$array"])
    return {key: _resolve_arrays(part, archive) for key, part in value.items()}


def _build_parts(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_build_parts, value))
    if not isinstance(value, dict):
        return value
    if "$pairs" in value:
        return dict(_build_parts(value["$pairs"]))
    fields = {key: _build_parts(part) for key, part in value.items() if key != "$part"}
    if "$part" not in value:
        return fields
    part = PARTS[value["$part"]]
    return part.part_type(**{part.attributes[key]: field for key, field in fields.items()})


def _check_no_nan(value: Any, name: str) -> None:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            _check_no_nan(part, f"{name}.{key}")
    elif isinstance(value, float | np.ndarray) and np.any(value != value):
        raise ValueError(f"it has NaN in {name}")


@contextmanager
def convert_damage_errors(path: Path) -> Iterator[None]:
    """Raise whatever a missing, truncated or altered file causes as one InputError."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from None
    except (
        zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError, TypeError,
        AttributeError, RuntimeError, OverflowError, SyntaxError, tokenize.TokenError,
    ) as error:  # fmt: skip
        raise InputError(
            f"{path} is not a randomnet model, or is damaged or cut short ({error}). "
            "Copy or save the model again."
        ) from None
