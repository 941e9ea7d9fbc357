"""Dask, on a cluster of separate processes that listens on loopback only."""

import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from randomnet import InputError, RandomNet, read
from randomnet.compute.progress import on_progress
from randomnet.series import storage
from tests.shapes import make_clusters

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dask_backend = pytest.importorskip("randomnet.compute.dask")

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


@pytest.fixture(scope="module")
def local_fit():
    series, _ = make_clusters([3000, 2000, 20], length=32, noise=1)
    series[::50, 7] = np.nan
    return series, RandomNet(4).fit(series)


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(n_workers=2, **LOOPBACK) as cluster:
        yield cluster


def assert_same_predictions(model, expected):
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.confidence_, expected.confidence_)


def test_a_dask_array_without_a_cluster(local_fit):
    series, expected = local_fit
    array = da.from_array(series, (777, 10))
    assert_same_predictions(RandomNet(4).fit(array), expected)
    assert_array_equal(expected.transform(array), expected.transform(series))


@pytest.mark.parametrize("chunks", [(333, 32), (5020, 5), ((1, 0, 5000, 19), (32,))])
def test_any_chunking_gives_the_local_result(local_fit, cluster, chunks):
    series, expected = local_fit
    with distributed.Client(cluster):
        array = da.from_array(series, chunks)
        assert_same_predictions(RandomNet(4).fit(array), expected)
        assert_array_equal(expected.predict(array), expected.labels_)


def test_the_command_line_on_a_cluster(local_fit, cluster, tmp_path):
    np.save(tmp_path / "series.npy", local_fit[0])
    command = [sys.executable, "-m", "randomnet", "cluster", tmp_path / "series.npy", "-k", "4"]
    output = subprocess.check_output(
        [*command, "--scheduler", cluster.scheduler_address], text=True
    )
    labels = [int(line.split(",")[1]) for line in output.splitlines()[1:]]
    assert labels == local_fit[1].labels_.tolist()


@pytest.fixture
def disk_values(local_fit, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(dask_backend, "BLOCK_VALUES", 32 * 50)
    np.save(tmp_path / "series.npy", local_fit[0])
    values = read(tmp_path / "series.npy").values
    assert isinstance(values, storage.DiskValues)
    return values


def test_the_error_for_a_truncated_file_has_its_name(disk_values, cluster, tmp_path):
    os.truncate(tmp_path / "series.npy", 100_000)
    with (
        pytest.raises(InputError, match=r"series\.npy"),
        dask_backend.distribute_values(cluster.scheduler_address, disk_values) as values,
    ):
        RandomNet(4).fit(values)


def test_a_killed_worker_does_not_change_the_result(local_fit, disk_values, cluster):
    with dask_backend.distribute_values(cluster.scheduler_address, disk_values) as values:
        pids_to_kill = list(distributed.get_client().run(os.getpid).values())[:1]

        def kill_worker(stage, done, total):
            if stage == "Labelling" and pids_to_kill:
                os.kill(pids_to_kill.pop(), signal.SIGTERM)

        with on_progress(kill_worker):
            assert_same_predictions(RandomNet(4).fit(values), local_fit[1])
    assert not pids_to_kill


def test_a_cluster_without_workers_times_out(local_fit, monkeypatch):
    monkeypatch.setattr(dask_backend, "NO_WORKER_TIMEOUT_SECONDS", 0)
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty_cluster,
        pytest.raises(InputError, match="no worker"),
        dask_backend.distribute_values(
            empty_cluster.scheduler_address, local_fit[0][:, None]
        ) as values,
    ):
        RandomNet(4).fit(values)


def test_an_unreachable_scheduler_is_an_input_error(monkeypatch):
    monkeypatch.setattr(dask_backend, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        with (
            pytest.raises(InputError, match="Cannot reach") as error,
            dask_backend.distribute_values(address, None),
        ):
            pass
    assert [parameter.name for parameter in error.value.parameters] == ["scheduler"]
