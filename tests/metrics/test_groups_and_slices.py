import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from freshctr.metrics import Comparison, Groups, Rest, Scores, Slices, compare, measure


def rows(count, groups):
    rng = np.random.default_rng(0)
    probability = rng.beta(2, 5, count).astype(np.float32)
    return rng.integers(groups, size=count), 1.0 * (rng.random(count) < probability), probability


def grouped_auc(*columns, **settings):
    groups = Groups(**settings)
    groups.add(*columns)
    return groups.summary()


def test_grouped_auc_is_the_weighted_mean_of_each_groups():
    group, label, probability = rows(600, 80)
    probability = probability.round(1)
    members = [group == key for key in range(80) if len(set(label[group == key])) == 2]
    aucs = [roc_auc_score(label[rows], probability[rows]) for rows in members]
    result = grouped_auc(group.astype(str), label, probability)
    assert (result.groups, result.sampled_share) == (len(members), 1)
    assert result.auc == pytest.approx(np.average(aucs, weights=np.sum(members, axis=1)))


def test_many_groups_are_sampled_whole_in_any_order():
    group, label, probability = rows(40_000, 2000)
    groups = Groups(cells=6000)
    for start in range(40):
        groups.add(group[start::40], label[start::40], probability[start::40])
    sampled = groups.summary()
    assert sampled == grouped_auc(group, label, probability, cells=6000)
    assert sampled.sampled_share == 1 / 8
    assert sampled.auc == pytest.approx(grouped_auc(group, label, probability).auc, abs=0.02)


def test_a_few_large_groups_are_all_kept():
    columns = rows(100_000, 2)
    rounded = grouped_auc(*columns, cells=30_000)
    assert (rounded.groups, rounded.sampled_share) == (2, 1)
    assert rounded.auc == pytest.approx(grouped_auc(*columns).auc, abs=1e-5)


def test_rows_without_a_group_are_not_one():
    result = grouped_auc(pa.array([None, None, "a"]), [0, 1, 1], [0.1, 0.2, 0.3])
    assert result.auc is None
    assert "no group" in result.note


def test_each_slice_has_the_figures_of_its_own_rows():
    key, label, probability = rows(3000, 4)
    slices, weight = Slices(Comparison), 1 + key
    for part in np.split(np.arange(3000), [0, 1, 700]):
        columns = label[part], probability[part], probability[part] ** 2
        slices.add(key[part], *columns, weight=weight[part])
    assert slices.parts.keys() == {0, 1, 2, 3}
    for value, part in slices.parts.items():
        own = key == value
        expected = compare(label[own], probability[own], probability[own] ** 2, weight[own])
        assert part.summary()[2] == expected


def test_keys_beyond_the_limit_share_one_slice():
    slices = Slices(Scores, limit=2)
    slices.add(["a", None, "c", "a", "d"], [0, 0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4, 0.5])
    slices.add(["e", "a"], [1, 1], [0.2, 0.7])
    sizes = {key: part.rows for key, part in slices.parts.items()}
    assert sizes == {"a": 3, None: 1, Rest.REST: 3}
    assert slices.parts[Rest.REST].summary().auc == measure([0, 1, 1], [0.3, 0.5, 0.2]).auc
