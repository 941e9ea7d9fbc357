"""Thread parallelism: the pool, mapping over chunks of series, and other libraries' pools.

Kernels are serial and release the GIL, because Numba's own threading layers abort after a fork.
Reading a file imports this module, so it imports Numba, Dask and threadpoolctl lazily.
"""

import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet.compute.progress import report_progress
from randomnet.errors import InputError

# Values in a chunk: enough to amortise Python's overhead, few enough to fit the CPU cache.
CHUNK_VALUES = 1 << 18
MAX_CHUNK_SERIES = 2048
# Up to this many values, threads only contend for the GIL.
_MAX_SERIAL_VALUES = 30_000
_IMPORT_PID = os.getpid()

_cpu_count: int | None = None
_blas_lock = threading.Lock()
_saved_blas_thread_counts: list[list[int]] = []


def set_cpu_count(count: int) -> None:
    """Supply the CPU count, which avoids importing joblib: that takes as long as a small fit."""
    global _cpu_count
    _cpu_count = count


@dataclass(eq=False)
class Task[Result]:
    """A call that runs once, on the first thread to claim it. Calling the task gives its result."""

    unclaimed: list[Callable[[], Result]]  # At most one item; list.pop is the atomic claim.
    future: Future[Result] = field(default_factory=Future)

    def run_if_unclaimed(self) -> None:
        try:
            function = self.unclaimed.pop()
        except IndexError:
            return
        try:
            self.future.set_result(function())
        except BaseException as error:
            self.future.set_exception(error)
            if not isinstance(error, Exception):  # KeyboardInterrupt propagates immediately.
                raise

    def __call__(self, pending_tasks: Iterable[Task[Result]] = ()) -> Result:
        """Return the result. While another thread computes it, run ``pending_tasks``."""
        self.run_if_unclaimed()
        for task in pending_tasks:
            if self.future.done():
                break
            task.run_if_unclaimed()
        return self.future.result()


class ThreadPool(AbstractContextManager["ThreadPool", None]):
    """A pool for one ``with`` block, in which the calling thread is one of the workers.

    A caller that blocked instead would release its core, and short tasks would share another.

    Parameters
    ----------
    n_jobs : int or None
        As in scikit-learn: None is one thread, -1 one for each CPU, and -2 all but one.
    n_values : int, optional
        The size of the input. A small input runs serially.
    """

    def __init__(self, n_jobs: int | None = 1, n_values: float = math.inf) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise InputError(f"n_jobs must be a number of threads, or -1 for all; got {n_jobs!r}.")
        thread_count = int(n_jobs or 1)
        if thread_count < 0:
            if _cpu_count is None:
                from joblib import cpu_count  # Respects a container's CPU quota.

                set_cpu_count(cpu_count())
            thread_count = max(1, (_cpu_count or 1) + 1 + thread_count)
        self.thread_count = thread_count if n_values > _MAX_SERIAL_VALUES else 1
        worker_count = self.thread_count - 1
        self._executor = ThreadPoolExecutor(worker_count) if worker_count else None

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._executor:
            self._executor.shutdown(wait=error_type is None, cancel_futures=True)

    def submit[Result](self, function: Callable[[], Result]) -> Task[Result]:
        """Queue ``function``. If no worker has started it, calling the task runs it."""
        task = Task([function])
        if self._executor:
            self._executor.submit(task.run_if_unclaimed)
        return task

    def submit_slices[Arrays: NamedTuple](
        self, function: Callable[[slice], Arrays], count: int, size: int
    ) -> Callable[[], Arrays]:
        """Queue ``function`` for each slice of ``size`` rows out of ``count``.

        Each call returns a named tuple of arrays. The returned callable concatenates them by field.
        """
        tasks = deque(self.submit(partial(function, rows)) for rows in make_slices(count, size))

        @cache
        def concatenate_results() -> Arrays:
            results = [tasks.popleft()(tasks) for _ in range(len(tasks))]
            if len(results) == 1:
                return results[0]
            return results[0]._make(map(np.concatenate, zip(*results, strict=True)))

        return concatenate_results

    def imap[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield ``function(item)`` in order, with about four tasks queued for each thread."""
        items = list(items)
        if self._executor is None or len(items) < 2:
            yield from map(function, items)
            return
        tasks: deque[Task[Result]] = deque()
        for item in items:
            tasks.append(self.submit(partial(function, item)))
            if len(tasks) > 4 * self.thread_count:
                yield tasks.popleft()(tasks)
        while tasks:
            yield tasks.popleft()(tasks)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        return list(self.imap(function, items))


def make_slices(count: int, size: int) -> list[slice]:
    """Partition ``range(count)`` into slices of at most ``size``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield ``items``, none of which may be None, while another thread produces the next one."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item


def is_dask_array(values: Any) -> bool:
    return hasattr(values, "__dask_graph__")


def compute_chunk_size(shape: tuple[int, ...], thread_count: int | None = None) -> int:
    """Return the number of series in a chunk, reduced if needed to occupy ``thread_count``."""
    from randomnet.compute.simd import LANES

    n_series, n_channels, n_steps = shape
    size = CHUNK_VALUES // (n_channels * n_steps) // LANES * LANES
    size = max(LANES, min(size, MAX_CHUNK_SERIES))
    return min(size, max(8 * LANES, -(-n_series // thread_count))) if thread_count else size


def map_chunks[Result](
    function: Callable[[NDArray[Any], int], Result],
    values: Any,
    threads: ThreadPool,
    stage: str,
    combine: Callable[[list[Result]], Result] | None = None,
) -> Iterator[Result]:
    """Apply a function to every chunk of series, on threads or through Dask.

    Parameters
    ----------
    function : callable
        Called as ``function(chunk, index of the chunk's first series)``.
    values : array-like or Dask array of shape (n_series, n_channels, n_steps)
    threads : ThreadPool
    stage : str
        The name under which progress is reported.
    combine : callable, optional
        Reduces the results of consecutive chunks on a Dask worker, so that less is transferred.

    Yields
    ------
    The results, in the order of the series.
    """
    n_series = values.shape[0]
    if is_dask_array(values):
        from randomnet.compute.dask import map_blocks

        process_block = partial(_process_dask_block, function, combine)
        for results, stop in map_blocks(process_block, values, threads.thread_count):
            yield from results
            report_progress(stage, stop, n_series)
        return
    chunks = make_slices(n_series, compute_chunk_size(values.shape, threads.thread_count))
    chunk_results = threads.imap(
        lambda rows: function(np.asarray(values[rows]), rows.start), chunks
    )
    for rows, result in zip(chunks, chunk_results, strict=True):
        yield result
        report_progress(stage, rows.stop, n_series)


def _process_dask_block[Result](
    function: Callable[[NDArray[Any], int], Result],
    combine: Callable[[list[Result]], Result] | None,
    block: Any,
    start: int,
) -> list[Result]:
    chunks = make_slices(len(block), compute_chunk_size(block.shape))
    results = [function(np.asarray(block[rows]), start + rows.start) for rows in chunks]
    return [combine(results)] if combine else results


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread: more would compete with the pool, and change the summation order."""
    # The limit is process-wide, so the last of several concurrent fits to end restores it.
    with _blas_lock:
        _saved_blas_thread_counts.append(_set_blas_threads([1] * len(_find_blas_libraries())))
    try:
        yield
    finally:
        with _blas_lock:
            _set_blas_threads(_saved_blas_thread_counts.pop())


@cache
def _find_blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(thread_counts: list[int]) -> list[int]:
    """Set each BLAS library's thread count, and return the previous counts."""
    libraries = _find_blas_libraries()
    previous_counts = [library.num_threads for library in libraries]
    for library, count, previous in zip(libraries, thread_counts, previous_counts, strict=True):
        if count != previous:
            # threadpoolctl ignores other threads while the first to set OpenBLAS's limit is alive.
            thread = threading.Thread(target=library.set_num_threads, args=(count,))
            thread.start()
            thread.join()
    return previous_counts


def check_polars_fork_safety() -> None:
    """Raise InputError in a forked process in which Polars would deadlock.

    A fork copies Polars' thread pool without its threads. The check works on Linux only.
    """
    task_directory = Path("/proc/self/task")
    process_module = sys.modules.get("multiprocessing.process")
    is_worker = process_module and process_module.parent_process()
    if not (is_worker or os.getpid() != _IMPORT_PID) or not task_directory.is_dir():
        return
    import polars as pl

    pl.thread_pool_size()  # Starts the pool, unless the parent process already did.
    for _ in range(100):  # A new thread sets its name asynchronously.
        with suppress(OSError):
            if any(path.read_text() == "polars-0\n" for path in task_directory.glob("*/comm")):
                return
        time.sleep(0.01)
    raise InputError(
        "Tables cannot be read in a process that was forked after Polars had been used. Start "
        'the workers with multiprocessing.get_context("spawn"), or read before forking.'
    )
