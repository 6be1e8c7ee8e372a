"""The pool and the look-ahead."""

import pytest

from freshctr.kernels.threads import ahead, in_pieces, thread_count


@pytest.mark.parametrize(("size", "piece", "threads"), [(0, 4, 2), (9, 4, 1), (9, 2, 3), (2, 5, 2)])
def test_pieces_cover_the_range_once(size, piece, threads):
    done = []
    in_pieces(lambda start, stop: done.extend(range(start, stop)), size, piece, threads)
    assert sorted(done) == list(range(size))


def test_an_error_in_any_piece_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_pieces(lambda start, stop: 1 / (start - 5), 10, 5, 2)


def test_work_that_shares_out_more_work_does_not_wait_for_a_full_pool():
    done = []
    in_pieces(lambda *_: in_pieces(lambda *_: done.append(1), 8, 1, 8), 8, 1, 8)
    assert len(done) == 64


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
