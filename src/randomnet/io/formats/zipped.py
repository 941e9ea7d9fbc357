"""Extract ZIP archives to a temporary directory, to be read as directories are."""

import lzma
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from randomnet.errors import InputError, Parameter, convert_read_errors
from randomnet.io.files import MAX_FILES, detect_format, list_files


@contextmanager
def extract_archives(files: list[Path]) -> Iterator[list[Path]]:
    """Yield ``files`` with each archive replaced by its data files, which are deleted on exit.

    An ``InputError`` from the block names ``archive.zip/member`` instead of the temporary path.
    """
    archive_by_directory: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix="randomnet-") as root:
        try:
            expanded = []
            for index, file in enumerate(files):
                if detect_format(file) != "zip":
                    expanded.append(file)
                    continue
                directory = Path(root, str(index), file.name)
                archive_by_directory[str(directory)] = str(file)
                expanded += _extract_archive(file, directory)
            yield expanded
        except InputError as error:
            message = t""
            for part in (interpolation.value for interpolation in error.message.interpolations):
                for temporary, original in archive_by_directory.items():
                    part = (
                        part if isinstance(part, Parameter) else part.replace(temporary, original)
                    )
                message += t"{part}"
            raise InputError(message) from None


def _extract_archive(path: Path, directory: Path) -> list[Path]:
    directory.mkdir(parents=True)
    # RuntimeError is raised for an encrypted member or an unknown compression method.
    errors = (zipfile.BadZipFile, lzma.LZMAError, RuntimeError, ValueError)
    with convert_read_errors(path, *errors), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        size = sum(member.file_size for member in members)
        if len(members) > MAX_FILES or size > shutil.disk_usage(directory).free / 2:
            raise InputError(
                f"{path} expands to {len(members):,} files of {size:,} bytes, which is too much "
                "for the temporary directory. Extract it yourself."
            )
        extracted = [archive.extract(member, directory) for member in members]
    files = list_files(extracted if len(extracted) == 1 else [directory])
    if any(detect_format(file) == "zip" for file in files):
        raise InputError(f"{path} contains other ZIP archives. Extract it first.")
    return files
