"""Preparing rows on several threads, where a machine has cores to spare."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")
THREADS_FOR_A_HELPER = 4
_MOST_HELPERS = 8


def helpers(threads: int) -> int:
    """How many threads of a budget to give one stage of the work. Each holds rows in memory."""
    return min(max(threads // THREADS_FOR_A_HELPER, 1), _MOST_HELPERS)


def has_spare_cores(threads: int, busy: int) -> bool:
    """Whether to prepare rows while `busy` threads work on earlier ones.

    A step's threads spin as they wait for each other, so on few cores taking turns is quicker.
    """
    return busy < threads or threads > THREADS_FOR_A_HELPER


def side_by_side(work: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """`map`, with up to `threads` items in work at once."""
    if threads <= 1:
        yield from map(work, items)
        return
    pending: deque[Future[U]] = deque()
    with ThreadPoolExecutor(threads, thread_name_prefix="freshctr-helper") as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) == threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
