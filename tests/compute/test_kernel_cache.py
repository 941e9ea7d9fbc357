"""A kernel returns the right result even if its cache entry is corrupt, stale or unwritable."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import randomnet

SOURCE = """
from randomnet.compute.jit import kernel

@kernel
def double(x):
    return 2 * x
"""
SUBKERNEL_SOURCE = """
from randomnet.compute.jit import subkernel
from randomnet.example_constants import FACTOR

@subkernel
def scale_value(x):
    return FACTOR * x
"""
CALLER_SOURCE = """
from randomnet.compute.jit import kernel
from randomnet.example_subkernel import scale_value

@kernel
def call_subkernel(x):
    return scale_value(x)

print(call_subkernel(10), bool(call_subkernel.stats.cache_misses))
"""


@pytest.fixture
def is_cache_miss(tmp_path, monkeypatch):
    """Call a kernel as a new process would, and return whether that was a cache miss."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels.py").write_text(SOURCE)

    def call_kernel(value=21):
        double = runpy.run_path(tmp_path / "kernels.py", run_name=__name__)["double"]
        assert double(value) == 2 * value
        return bool(double.stats.cache_misses)

    return call_kernel


def test_each_signature_is_compiled_once(is_cache_miss):
    assert [is_cache_miss(value) for value in (1, 1.5, 2, 2.5)] == [True, True, False, False]


@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:1000] + bytes(500) + content[1500:],
    ],
    ids=["empty", "truncated", "zeroed"],
)
def test_a_corrupt_entry_is_replaced(is_cache_miss, tmp_path, corrupt_content):
    is_cache_miss()
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(corrupt_content(entry.read_bytes()))
    assert [is_cache_miss(), is_cache_miss()] == [True, False]


def test_a_full_disk_only_causes_recompilation(is_cache_miss, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    assert [is_cache_miss(), is_cache_miss()] == [True, True]


def test_an_unreadable_entry_is_a_cache_miss(is_cache_miss, tmp_path):
    is_cache_miss()
    (entry,) = tmp_path.rglob("*.nbc")
    entry.unlink()
    entry.mkdir()
    assert is_cache_miss()


def test_another_version_invalidates_the_cache(is_cache_miss, monkeypatch):
    is_cache_miss()
    monkeypatch.setattr(randomnet, "__version__", "99")
    assert is_cache_miss()


def test_editing_the_kernel_invalidates_the_cache(is_cache_miss, tmp_path):
    is_cache_miss()
    (tmp_path / "kernels.py").write_text(SOURCE.replace("2 * x", "x + x"))
    assert [is_cache_miss(), is_cache_miss()] == [True, False]


def test_editing_an_inlined_subkernel_or_constant_invalidates_the_cache(tmp_path):
    package = tmp_path / "randomnet"
    shutil.copytree(randomnet.__path__[0], package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "example_constants.py").write_text("FACTOR = 2")
    (package / "example_subkernel.py").write_text(SUBKERNEL_SOURCE)
    (package / "example_caller.py").write_text(CALLER_SOURCE)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run_caller():
        # -B: Python's bytecode cache can miss an edit that keeps the size, within one second.
        command = [sys.executable, "-B", "-m", "randomnet.example_caller"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert [run_caller(), run_caller()] == ["20 True", "20 False"]
    (package / "example_subkernel.py").write_text(SUBKERNEL_SOURCE.replace("* x", "+ x"))
    assert run_caller() == "12 True"
    (package / "example_constants.py").write_text("FACTOR = 3")
    assert run_caller() == "13 True"
