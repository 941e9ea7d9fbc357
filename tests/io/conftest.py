from pathlib import Path

import pytest

import randomnet


@pytest.fixture
def read_text(tmp_path):
    """Write text or bytes to a file and read it. In text, " / " is a line ending."""

    def write_and_read(text, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.replace(" / ", "\n").encode())
        return randomnet.read(path, **options)

    return write_and_read


@pytest.fixture
def shared_data_directory():
    directory = Path(__file__).resolve().parents[2].parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip(f"the public data directory {directory} does not exist")
    return directory
