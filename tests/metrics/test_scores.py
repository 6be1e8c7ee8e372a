import pickle

import numpy as np
import pytest
from scipy.special import expit, rel_entr
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss, roc_auc_score

from freshctr.errors import InputError
from freshctr.metrics import (
    Comparison,
    Scores,
    auc_slope,
    compare,
    mean_kl,
    measure,
    relative_improvement,
)


def rows(count, seed=0, bias=-2.5):
    """Labels, and two noisy models' probabilities."""
    rng = np.random.default_rng(seed)
    logit = rng.normal(bias, 1, count)
    first, second = expit(logit + rng.normal(0, [[0.3], [0.5]], (2, count))).astype(np.float32)
    return (rng.random(count) < expit(logit)).astype(np.float32), first, second


def figures(*records):
    values = [value for record in records for value in record.model_dump().values()]
    return np.hstack([value for value in values if value is not None])


@pytest.mark.parametrize("count", [50, 5000, 400_000])
@pytest.mark.parametrize(
    "reshape",
    [lambda p: p, lambda p: 0.02 + 1e-9 * p.astype(float), lambda p: p.round(1)],
    ids=["ordinary", "narrow", "tied"],
)
def test_figures_match_scikit_learn(count, reshape):
    label, probability, _ = rows(count)
    probability = reshape(probability)
    quality = measure(label, probability)
    loss = log_loss(label, probability)
    assert (quality.rows, quality.clicks) == (count, label.sum())
    assert quality.auc == pytest.approx(roc_auc_score(label, probability), abs=1e-6)
    assert quality.log_loss == pytest.approx(loss, rel=1e-5)
    constant = log_loss(label, np.full(count, label.mean()))
    assert quality.normalised_entropy == pytest.approx(loss / constant, rel=1e-5)
    assert quality.calibration == pytest.approx(probability.mean() / label.mean(), rel=1e-5)


def test_weights_match_scikit_learn():
    label, probability, _ = rows(3000)
    weight = np.random.default_rng(1).exponential(size=3000) * (np.arange(3000) % 7 > 0)
    quality = measure(label, probability, weight)
    assert quality.auc == pytest.approx(roc_auc_score(label, probability, sample_weight=weight))
    assert quality.log_loss == pytest.approx(log_loss(label, probability, sample_weight=weight))


def test_reliability_matches_scikit_learn():
    label, probability, _ = rows(5000)
    scores = Scores()
    scores.add(label, probability)
    rate, predicted = calibration_curve(label, probability, n_bins=10, strategy="quantile")
    table = scores.reliability()
    np.testing.assert_allclose([row.click_rate for row in table], rate)
    np.testing.assert_allclose([row.mean_prediction for row in table], predicted)
    assert scores.summary().calibration_error == pytest.approx(np.abs(rate - predicted).mean())
    counts = np.histogram(probability, 40)[0]
    assert [row.rows for row in scores.histogram()] == counts[counts > 0].tolist()


@pytest.mark.parametrize("step", [7, 1000, 6000])
def test_order_chunks_and_processes_do_not_matter(step):
    columns = np.stack(rows(6000))
    whole, parts = Comparison(cells=256), [Comparison(cells=256) for _ in range(3)]
    whole.add(*columns)
    for number, start in enumerate(range(0, 6000, step)):
        parts[number % 3].add(*columns[:, ::-1][:, start : start + step])
    for part in parts[1:]:
        parts[0].merge(pickle.loads(pickle.dumps(part)))
    np.testing.assert_allclose(figures(*parts[0].summary()), figures(*whole.summary()), rtol=1e-9)


def test_memory_is_flat():
    scores = Scores(cells=512)
    for seed in range(100):
        scores.add(*rows(1000, seed)[:2])
    assert len(pickle.dumps(scores)) < 40_000


def test_an_aggregated_log_gives_the_figures_and_intervals_of_its_rows():
    rng = np.random.default_rng(0)
    _, first, second = rows(300)
    views = rng.integers(1, 400, 300)
    clicks = rng.binomial(views, first)
    label = np.concatenate([np.arange(n) < k for n, k in zip(views, clicks, strict=True)])
    aggregated, written_out = Comparison(), Comparison()
    aggregated.add((clicks / views).astype(np.float32), first, second, views.astype(np.float32))
    written_out.add(label, first.repeat(views), second.repeat(views))
    np.testing.assert_allclose(figures(*aggregated.summary()), figures(*written_out.summary()))


def test_down_sampling_is_undone():
    label, probability, _ = rows(20_000)
    scores = Scores(sampled_rate=0.1)
    scores.add(label, probability)
    sampled, weighted = scores.summary(), measure(label, probability, np.where(label, 1, 10))
    assert sampled.rows == 20_000
    for name in ("auc", "log_loss", "calibration", "calibration_error", "normalised_entropy"):
        assert getattr(sampled, name) == pytest.approx(getattr(weighted, name))


def test_the_caller_may_reuse_its_buffers():
    label, probability, _ = rows(100)
    expected, scores = measure(label, probability), Scores()
    scores.add(label, probability)
    probability[:] = 0
    assert scores.summary() == expected


@pytest.mark.parametrize(("label", "note"), [(0, "no row is a click"), (1, "every row is a click")])
def test_an_undefined_auc_has_a_reason(label, note):
    quality = measure([label] * 20, np.linspace(0, 1, 20))
    assert (quality.auc, quality.auc_note, quality.log_loss_interval) == (None, note, None)
    assert compare([label] * 2, [0.1, 0.2], [0.3, 0.4]).auc is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "no rows"),
        (([0, 1], [0.5]), "same length"),
        (([0, 2], [0.5, 0.5]), "Labels"),
        (([0, 1], [0.5, np.nan]), "Probabilities"),
        (([0, 1], [0.5, 0.5], [1, -1]), "Weights"),
    ],
)
def test_bad_rows_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        measure(*arguments)


def test_a_model_does_not_differ_from_itself():
    label, probability, _ = rows(2000)
    difference = compare(label, probability, probability)
    assert difference.auc_interval == difference.log_loss_interval == (0, 0)


def test_mean_kl_matches_scipy():
    _, p, q = np.array(rows(100), float)
    assert mean_kl(p, q) == pytest.approx(np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q)))
    assert mean_kl([0, 1], [0, 1]) == 0


def test_relative_improvement_reproduces_the_paper():
    assert relative_improvement(0.7500, 0.7459) == pytest.approx(1.667, abs=1e-3)
    assert relative_improvement(0.7, 0.5) is None


def test_the_slope_follows_the_calendar_and_skips_undefined_periods():
    assert auc_slope([19_000, 19_001, 19_002, 19_004], [0.7, 0.69, None, 0.66]) == pytest.approx(
        -0.01
    )
    assert auc_slope([1, 2, 3], [0.7, 0.69, 0.1], [1e9, 1e9, 1]) == pytest.approx(-0.01)
    assert auc_slope([1, 2], [0.7, None]) is None
