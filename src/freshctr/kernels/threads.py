"""The thread budget, and the one pool that runs serial kernels side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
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


def in_pieces(work: Callable[[int, int], Any], size: int, piece: int, threads: int) -> None:
    """Call `work(start, stop)` on each range of `piece` in `size`, on up to `threads` at once.

    The caller's thread is one. Each takes the next range when it is free, so a thread that starts
    late or shares its core holds up no other.
    """
    starts = iter(range(0, size, piece))

    def take_turns() -> None:
        try:
            for start in starts:
                work(start, min(start + piece, size))
        finally:
            deque(starts, 0)  # After a fault, the others stop too.

    others = [_pool().submit(take_turns) for _ in range(min(threads, -(-size // piece)) - 1)]
    try:
        take_turns()
    finally:
        for other in others:
            if not other.cancel():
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
