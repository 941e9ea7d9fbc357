"""Atomic file writes, and validation of output paths."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from randomnet.errors import InputError
from randomnet.io.files import PathLike, is_data_file


def check_output_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Validate an output path before a long computation starts.

    Parameters
    ----------
    path : path
        The file to be written.
    inputs : iterable of paths
        The input files and directories. The output may not replace or become one of the inputs.

    Raises
    ------
    InputError
        If the path cannot be written, is an input, or would be read as one next time.
    """
    path = Path(path)
    with _convert_write_errors(path):
        if path.is_dir():
            raise InputError(f"{path} is a directory. Give the name of a file to write.")
        if _is_stream(path):
            return
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: the directory {target.parent} does not exist.")
        for source in map(Path, inputs):
            if source.exists() and target.exists() and target.samefile(source):
                raise InputError(f"{path} is also an input. Write to another file.")
            if source.is_dir() and target.is_relative_to(source.resolve()) and is_data_file(target):
                raise InputError(
                    f"{path} is inside the input directory {source} and would be read as data "
                    "next time. Write it to another directory."
                )
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only. Write to another file.")
        _create_temporary_sibling(target).unlink()


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` when the block succeeds.

    It has the same suffix as ``path`` and is removed on any failure or interrupt. A symbolic link
    is written through, and a device or pipe is yielded unchanged.

    Raises
    ------
    InputError
        If the write fails with an ``OSError``, as on a full disk.
    """
    path = Path(path)
    with _convert_write_errors(path):
        if _is_stream(path):
            yield path
            return
        target = Path(os.path.realpath(path))
        temporary = _create_temporary_sibling(target, path.suffix)
        try:
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    # Redirected to a file, /dev/stdout looks like a link to a regular file.
    is_descriptor = str(path.absolute()).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def _create_temporary_sibling(target: Path, suffix: str = "") -> Path:
    # A new output gets the default permissions (the umask applies). A replacement is private from
    # its creation until it is complete, because chmod does not revoke an open descriptor.
    temporary = target.with_name(f".randomnet-{secrets.token_hex(6)}{suffix}")
    temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    return temporary


@contextmanager
def _convert_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
