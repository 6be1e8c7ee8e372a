"""Counting keys, against `collections.Counter`."""

from collections import Counter
from functools import reduce

import numpy as np
import pytest

from freshctr.features.counts import Counts
from freshctr.features.keys import MISSING


def batches(count=6, size=3000):
    random = np.random.default_rng(0)
    made = [(random.zipf(1.3, size) * 2654435761).astype(np.uint32) for _ in range(count)]
    for keys in made:
        keys[::17] = MISSING
    return made


def as_dict(counts):
    return dict(zip(counts.keys.tolist(), counts.rows.tolist(), strict=True))


def exact(parts):
    return Counter(key for keys in parts for key in keys.tolist() if key != MISSING)


@pytest.mark.parametrize("order", [range(6), [3, 0, 5, 1, 4, 2]])
def test_counts_and_periods_add_up_in_any_order(order):
    parts = batches()
    counts = reduce(Counts.plus, (Counts.of(parts[period], period) for period in order), Counts())
    assert as_dict(counts) == exact(parts)
    assert (counts.keys[1:] > counts.keys[:-1]).all()
    seen = [set(keys.tolist()) for keys in parts]
    periods = [[p for p in range(6) if key in seen[p]] for key in counts.keys.tolist()]
    assert counts.first.tolist() == [each[0] for each in periods]
    assert counts.last.tolist() == [each[-1] for each in periods]


@pytest.mark.parametrize("keys", [[], [MISSING], [0], [2**32 - 1, 0, 0, MISSING, MISSING]])
def test_few_keys(keys):
    keys = np.array(keys, np.uint32)
    assert as_dict(Counts.of(keys, 0)) == exact([keys])


def test_thinning_never_loses_a_frequent_key():
    parts, counts = batches(), Counts()
    for keys in parts:
        counts = counts.plus(Counts.of(keys, 0)).thinned(50)
        assert len(counts.keys) <= 50
    truth, found = exact(parts), as_dict(counts)
    frequent = {key for key, rows in truth.items() if rows > truth.total() / 50}
    assert len(frequent) > 3
    assert frequent <= found.keys()
    assert all(rows <= truth[key] for key, rows in found.items())


def test_the_commonest_keys():
    (keys,) = batches(1)
    counts, truth = Counts.of(keys, 0), exact([keys])
    assert as_dict(counts.commonest(10**6, 5)) == {k: n for k, n in truth.items() if n >= 5}
    top = counts.commonest(20)
    assert sorted(top.rows, reverse=True) == [rows for _, rows in truth.most_common(20)]
    assert (top.keys[1:] > top.keys[:-1]).all()
    assert not len(counts.commonest(0).keys)


def test_only_some_keys():
    counts = Counts.of(np.array([1, 1, 5, 9, 12], np.uint32), 0)
    assert as_dict(counts.among(np.array([1, 7, 9], np.uint32))) == {1: 2, 9: 1}
    assert as_dict(counts.among(np.array([], np.uint32))) == {}
