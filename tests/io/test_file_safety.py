"""Outputs stay private while they are written, and corrupt model files are rejected."""

import os
import stat
import zipfile

import pytest

from randomnet import InputError, RandomNet, load
from randomnet.io.atomic import write_atomically
from tests.shapes import make_clusters


@pytest.mark.skipif(os.name != "posix", reason="Requires POSIX permissions.")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_temporary_file_is_no_more_readable_than_the_output(tmp_path, mode):
    path = tmp_path / "labels.csv"
    path.touch()
    default_mode = path.stat().st_mode
    path.chmod(mode)
    with write_atomically(path) as temporary:
        assert not stat.S_IMODE(temporary.stat().st_mode) & ~mode
    assert stat.S_IMODE(path.stat().st_mode) == mode
    with write_atomically(tmp_path / "new.csv"):
        pass
    assert (tmp_path / "new.csv").stat().st_mode == default_mode


def test_any_flipped_bit_in_an_array_header_is_rejected(tmp_path):
    path = tmp_path / "model.npz"
    RandomNet(2).fit(make_clusters([10, 10])[0]).save(path)
    content = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        offset = max(archive.infolist(), key=lambda member: member.file_size).header_offset
    start = content.index(b"\x93NUMPY", offset)
    for index in range(start, content.index(b"}", start) + 1):
        corrupt = bytearray(content)
        corrupt[index] ^= 1 << index % 8
        path.write_bytes(corrupt)
        with pytest.raises(InputError, match="is damaged"):
            load(path)
