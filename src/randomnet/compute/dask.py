"""Dask scheduling. Each task applies, to one block of series, the function that runs locally."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet.errors import InputError, MissingDependencyError, Parameter

try:
    import dask
    import dask.array
    import distributed
except ImportError:
    raise MissingDependencyError(
        'This needs Dask. In the source directory of randomnet, run: pip install ".[dask]"'
    ) from None

CONNECT_TIMEOUT_SECONDS = 10
NO_WORKER_TIMEOUT_SECONDS = 60
# A task of this many values takes about 0.2 s, which amortises Dask's overhead.
BLOCK_VALUES = 4_000_000


class _OpaqueFunction:
    """Wraps a function so that Dask does not search its arguments for tasks."""

    def __init__(self, function: Callable[[NDArray[Any], int], Any]) -> None:
        self.function = function

    def process_block(self, block: NDArray[Any], start: int) -> Any:
        return self.function(block, start)


def map_blocks(
    function: Callable[[NDArray[Any], int], Any], array: Any, n_threads: int
) -> Iterator[tuple[Any, int]]:
    """Apply a function to each block of a Dask array, on the current client if there is one.

    Parameters
    ----------
    function : callable
        Called as ``function(block, index of the block's first series)``.
    array : Dask array of shape (n_series, n_channels, n_steps)
    n_threads : int
        The number of local workers, if there is no client.

    Yields
    ------
    result, stop
        In order, each block's result and the index after its last series.
    """
    array = array.rechunk({1: -1, 2: -1})
    stops = np.cumsum(array.chunks[0]).tolist()
    # One node of the graph, so that each worker fetches the model once.
    function_node = dask.delayed(_OpaqueFunction(function), traverse=False)
    tasks = {
        stop: dask.delayed(_OpaqueFunction.process_block)(function_node, block, start)
        for block, start, stop in zip(array.to_delayed().ravel(), [0, *stops], stops, strict=False)
        if stop > start
    }
    try:
        client = distributed.get_client()
    except ValueError:
        yield from zip(dask.compute(*tasks.values(), num_workers=n_threads), tasks, strict=True)
        return
    futures = client.compute(list(tasks.values()))[::-1]
    try:
        for stop in tasks:
            yield _wait_for_result(futures.pop(), client), stop
    finally:
        for future in futures:
            future.release()


def _wait_for_result(future: Any, client: Any) -> Any:
    last_worker_time = time.monotonic()
    while True:
        try:
            return future.result(timeout=2)
        except TimeoutError:
            if client.status == "running" and client.nthreads():
                last_worker_time = time.monotonic()
            elif time.monotonic() - last_worker_time > NO_WORKER_TIMEOUT_SECONDS:
                raise InputError(
                    f"The Dask cluster has had no worker for {NO_WORKER_TIMEOUT_SECONDS} s. Start "
                    "one with `dask worker ADDRESS`, then run again."
                ) from None


@contextmanager
def distribute_values(address: str, values: Any) -> Iterator[Any]:
    """Connect to the scheduler at ``address``, and yield ``values`` as a Dask array."""
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            t"Cannot reach a Dask scheduler at {address} ({error}). Check the address, or omit "
            t"{Parameter('scheduler')} to run on this machine."
        ) from None
    try:
        with client, warnings.catch_warnings():
            # An in-memory input is embedded in the graph on purpose.
            warnings.filterwarnings("ignore", "Sending large graph")
            yield _to_dask_array(values, sum(client.nthreads().values()))
    except (
        distributed.KilledWorker,
        distributed.CancelledError,
        distributed.comm.CommClosedError,
    ) as error:
        raise InputError(
            f"The Dask cluster at {address} failed: {error}. See its logs, then run again."
        ) from None


def _to_dask_array(values: Any, n_threads: int) -> Any:
    n_series, n_channels, n_steps = values.shape
    balanced_size = -(-n_series // (4 * max(n_threads, 1)))
    block_size = max(1, min(BLOCK_VALUES // (n_channels * n_steps), balanced_size))
    if isinstance(values, np.ndarray):
        return dask.array.from_array(values, chunks=(block_size, -1, -1), name=False)
    chunks = dask.array.core.normalize_chunks((block_size, -1, -1), values.shape)
    values = getattr(values, "by_path", values)  # Workers read the files directly.
    meta = np.empty((0, 0, 0), values.dtype)
    return dask.array.map_blocks(partial(_read_block, values, block_size), chunks=chunks, meta=meta)


def _read_block(values: Any, block_size: int, block_id: tuple[int, ...] = ()) -> NDArray[Any]:
    return np.asarray(values[block_id[0] * block_size : (block_id[0] + 1) * block_size])
