import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import rankdata

from freshctr.metrics import Comparison


def draw(rng, count, gap):
    logit = rng.normal(-2.5, 1, count)
    first = logit + rng.normal(0, 0.4, count)
    return rng.random(count) < expit(logit), expit(first), expit(first + rng.normal(0, gap, count))


def plain_figures(label, first, second):
    clicks, others = label.sum(), (~label).sum()
    aucs = [(rankdata(p)[label].mean() - (clicks + 1) / 2) / others for p in (first, second)]
    losses = [-np.log(np.where(label, p, 1 - p)).mean() for p in (first, second)]
    return aucs[0], losses[0], first.sum() / clicks, aucs[0] - aucs[1], losses[0] - losses[1]


def intervals(columns, **settings):
    comparison = Comparison(**settings)
    comparison.add(*columns)
    first, _, difference = comparison.summary()
    own = first.auc_interval, first.log_loss_interval, first.calibration_interval
    return np.array([*own, difference.auc_interval, difference.log_loss_interval])


@pytest.mark.parametrize("sampled_rate", [1, 0.1])
def test_intervals_cover_the_truth_95_times_in_100(sampled_rate):
    rng = np.random.default_rng(0)
    truth = np.array(plain_figures(*draw(rng, 1_000_000, 0.3)))
    covered = []
    for _ in range(150):
        columns = draw(rng, 2000, 0.3)
        kept = columns[0] | (rng.random(2000) < sampled_rate)
        low, high = intervals([column[kept] for column in columns], sampled_rate=sampled_rate).T
        covered.append((low <= truth) & (truth <= high))
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.049)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(("gap", "cells"), [(0.3, 2**17), (0.3, 2048), (0.01, 4096)])
def test_intervals_are_as_wide_as_resampling_the_rows_makes_them(gap, cells):
    rng = np.random.default_rng(1)
    columns = draw(rng, 5000, gap)
    samples = rng.integers(5000, size=(400, 5000))
    replicates = [plain_figures(*(column[rows] for column in columns)) for rows in samples]
    widths = np.diff(intervals(columns, cells=cells)).ravel()
    np.testing.assert_allclose(widths, 2 * 1.96 * np.std(replicates, axis=0), rtol=0.15)
