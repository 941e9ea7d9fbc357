"""The calling thread is one of the pool's workers, and each task runs once."""

import threading
from typing import NamedTuple

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from randomnet.compute.parallel import ThreadPool, limit_blas_threads


class Pair(NamedTuple):
    rows: np.ndarray
    squares: np.ndarray


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_tasks_may_submit_tasks_and_each_runs_once(n_jobs):
    processed_items = []

    def record_item(item):
        processed_items.append(item)
        return item

    with ThreadPool(n_jobs) as threads:
        sums = threads.map(
            lambda start: sum(threads.map(record_item, range(start, start + 10))), range(0, 300, 10)
        )
    assert sums == [sum(range(start, start + 10)) for start in range(0, 300, 10)]
    assert sorted(processed_items) == list(range(300))


def test_the_caller_runs_a_task_that_a_busy_pool_has_not_started():
    started, released = threading.Event(), threading.Event()
    with ThreadPool(2) as threads:
        blocking_task = threads.submit(lambda: started.set() or released.wait(30))
        started.wait(30)
        assert threads.submit(threading.get_ident)() == threading.get_ident()
        released.set()
        assert blocking_task()


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_first_failure_in_order_is_raised(n_jobs):
    def raise_above_four(item):
        if item > 4:
            raise ValueError(item)

    with pytest.raises(ValueError, match=r"^5$"), ThreadPool(n_jobs) as threads:
        threads.map(raise_above_four, range(40))


@pytest.mark.parametrize("size", [3, 10, 50])
def test_slice_results_are_concatenated_in_order(size):
    rows = np.arange(10)
    with ThreadPool(2) as threads:
        result = threads.submit_slices(lambda index: Pair(rows[index], rows[index] ** 2), 10, size)
        assert np.array_equal(result(), [rows, rows**2])
        assert result() is result()


def test_nested_blas_limits_restore_the_thread_counts():
    def get_thread_counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    original_counts = get_thread_counts()
    with limit_blas_threads():
        limited_counts = get_thread_counts()
        with limit_blas_threads():
            pass
        assert get_thread_counts() == limited_counts
    assert 1 in limited_counts
    assert get_thread_counts() == original_counts
