"""The thread budget, and the one pool that runs serial kernels side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

T = TypeVar("T")


def thread_count(wanted: int | None = None) -> int:
    """The threads to use: as asked, but no more than the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(wanted or cores or 1, cores or 1)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="freshctr")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parts(work: Callable[[int, int], Any], size: int, parts: int) -> None:
    """Call `work(start, stop)` on `parts` even ranges of `size` at once; the first runs inline."""
    if parts <= 1:
        work(0, size)
        return
    first, *rest = pairwise(size * part // parts for part in range(parts + 1))
    others = [_pool().submit(work, *bounds) for bounds in rest]
    try:
        work(*first)
    finally:
        for other in others:
            other.result()


def ahead(items: Iterable[T], depth: int = 1) -> Iterator[T]:
    """The same items, each made on another thread while the caller works on an earlier one."""
    source = iter(items)
    end: Any = object()
    maker = ThreadPoolExecutor(1, thread_name_prefix="freshctr-ahead")
    try:
        pending: deque[Future[T]] = deque(maker.submit(next, source, end) for _ in range(depth))
        while (item := pending.popleft().result()) is not end:
            pending.append(maker.submit(next, source, end))
            yield item
    finally:
        maker.shutdown(cancel_futures=True)
