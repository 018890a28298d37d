"""Where replays run: in this process, or in a pool of them."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TypeVar

Work = TypeVar("Work")
Result = TypeVar("Result")


def run_all(function: Callable[[Work], Result], jobs: Iterable[Work], workers: int) -> Iterator[Result]:
    """Results in order. Jobs are drawn only as workers come free, since each holds an episode's rows."""
    if workers == 1:
        yield from map(function, jobs)
        return
    # Forking a process that has polars' threads can deadlock.
    pool = ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn"))
    try:
        running: deque[Future[Result]] = deque()
        for job in jobs:
            running.append(pool.submit(function, job))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
