"""Expand input paths to a list of files, and detect each file's format from its suffix."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from randomnet.errors import InputError, convert_read_errors

type PathLike = str | os.PathLike[str]

MAX_FILES = 100_000

_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat"), "text"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".npy", ".npz"), "array"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json"),
    ".ts": "ts",
    ".tsf": "tsf",
}
# Next to tables, these are usually metadata or copies. A directory's are read if it has no others.
_SECONDARY_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".nc", ".nc4", ".h5", ".hdf5"), "dataset"),
    ".mat": "array",
    ".json": "json",
    ".zip": "zip",
}
_ALL_FORMATS_BY_SUFFIX = _FORMAT_BY_SUFFIX | _SECONDARY_FORMAT_BY_SUFFIX
SUPPORTED_FORMATS = (
    "The supported formats are delimited text, Parquet, Arrow IPC, Excel, JSON, NEM12, NumPy, "
    "MATLAB, NetCDF, HDF5, .ts and .tsf, and ZIP archives of them."
)


def detect_format(path: Path) -> str:
    """Return the format for a file's suffix. An unknown suffix gives "text"."""
    return _ALL_FORMATS_BY_SUFFIX.get(_get_suffix(path), "text")


def has_unknown_suffix(path: Path) -> bool:
    """Return whether a file has a suffix, but not that of a supported format."""
    return _get_suffix(path) not in ("", *_ALL_FORMATS_BY_SUFFIX)


def get_stem(path: Path) -> str:
    """Return the file name without its format suffix and any ``.gz``."""
    return _strip_gzip_suffix(path).stem


def is_data_file(path: Path) -> bool:
    """Return whether a file with this name would be read from an input directory."""
    return not _is_excluded(path) and _get_suffix(path) in _FORMAT_BY_SUFFIX


def list_files(paths: Sequence[PathLike]) -> list[Path]:
    """Return ``paths`` with each directory replaced by its data files in natural sort order."""
    files: list[Path] = []
    for path in map(Path, paths):
        with convert_read_errors(path):
            if path.is_dir():
                files += _list_directory(path)
            elif not path.exists():
                raise InputError(f"{path}: there is no such file or directory.")
            elif not path.is_file():
                raise InputError(f"{path} is a pipe or a device. Save the data to a file first.")
            else:
                files.append(path)
    if not files:
        raise InputError("No input was given. Name at least one file or directory.")
    resolved_paths = set()
    for file in files:
        if file.stat().st_size == 0:
            raise InputError(f"{file} is empty. Export it again, or omit it.")
        if (resolved := file.resolve()) in resolved_paths:
            raise InputError(f"{file} is given twice. Name each file once.")
        resolved_paths.add(resolved)
    return files


def _is_excluded(path: Path) -> bool:
    return bool(re.match(r"[._]|~\$|(readme|licen[cs]e)\b", path.name, re.IGNORECASE))


def _get_suffix(path: Path) -> str:
    return _strip_gzip_suffix(path).suffix.lower()


def _strip_gzip_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _list_directory(directory: Path) -> list[Path]:
    files: list[Path] = []
    secondary_files: dict[str, list[Path]] = {
        name: [] for name in _SECONDARY_FORMAT_BY_SUFFIX.values()
    }
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if name[0] not in "._"]
        for path in (Path(parent, name) for name in names):
            if is_data_file(path):
                files.append(path)
            elif detect_format(path) in secondary_files and not _is_excluded(path):
                secondary_files[detect_format(path)].append(path)
        if len(files) > MAX_FILES:
            raise InputError(
                f"{directory} contains more than {MAX_FILES:,} files. Concatenate them into "
                "larger tables."
            )
    if not (files := files or next(filter(None, secondary_files.values()), [])):
        raise InputError(
            f"{directory} contains no file that ends in {', '.join(_ALL_FORMATS_BY_SUFFIX)}."
        )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))
