"""The pool and the look-ahead."""

import pytest

from freshctr.kernels.threads import ahead, in_parts, thread_count


@pytest.mark.parametrize(("size", "parts"), [(0, 1), (10, 0), (10, 3), (2, 5)])
def test_parts_cover_the_range_once(size, parts):
    done = []
    in_parts(lambda start, stop: done.extend(range(start, stop)), size, parts)
    assert sorted(done) == list(range(size))


def test_an_error_in_any_part_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_parts(lambda start, stop: 1 / (start - 5), 10, 2)


def test_items_made_ahead_keep_their_order_and_their_error():
    items = ahead((1 / n for n in (4, 2, 1, 0)), depth=2)
    assert [next(items) for _ in range(3)] == [0.25, 0.5, 1]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_no_more_is_made_than_the_depth_allows():
    source = iter(range(100))
    items = ahead(source, depth=2)
    next(items)
    items.close()
    assert next(source) <= 3


def test_threads_are_capped_at_the_cores():
    assert thread_count(1) == 1
    assert thread_count(10**6) == thread_count()
