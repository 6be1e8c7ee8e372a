from dataclasses import replace

import numpy as np
import pytest
from scoring.examples import example, plain_logits, random_perceptron

from freshctr.artifact.quantised import QuantisedPerceptron
from freshctr.errors import ModelError

FIELDS, DIM, NUMBERS, SAMPLE = 12, 8, 5, 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def network(rng):
    return random_perceptron(rng, FIELDS * DIM, NUMBERS, (64, 32), fm=False)


@pytest.fixture
def embeddings(rng):
    return rng.normal(0, 0.5, (2 * SAMPLE, FIELDS, DIM)).astype("f4")


@pytest.fixture
def numbers(rng):
    return rng.normal(size=(2 * SAMPLE, NUMBERS)).astype("f4")


def assert_close_on_unseen_rows(network, embeddings, numbers):
    """An error of 0.03 in the logit costs a quarter of the divergence that INT8 is allowed."""
    quantised = QuantisedPerceptron.calibrate(network, embeddings[:SAMPLE], numbers[:SAMPLE])
    unseen = embeddings[SAMPLE:], numbers[SAMPLE:]
    errors = plain_logits(quantised, *unseen) - plain_logits(network, *unseen)
    assert np.sqrt(np.mean(errors**2)) < 0.03
    return errors


def test_logits_are_close_and_unbiased(network, embeddings, numbers):
    assert abs(assert_close_on_unseen_rows(network, embeddings + 0.3, numbers).mean()) < 0.002


def test_fields_may_differ_widely_in_scale(network, embeddings, numbers):
    scales = np.geomspace(1e-3, 1e2, FIELDS, dtype="f4")
    (weight, bias), second = network.layers
    weight = weight / np.concatenate([scales.repeat(DIM), np.ones(NUMBERS, "f4")])
    network = replace(network, layers=((weight, bias), second))
    assert_close_on_unseen_rows(network, embeddings * scales[:, None], numbers)


def test_freak_numbers_in_the_sample_spoil_no_other_row(network, embeddings, numbers):
    numbers[:2, 0] = 1e4
    assert_close_on_unseen_rows(network, embeddings, numbers)


def test_a_field_that_is_constant_in_the_sample_may_vary_later(network, embeddings, numbers):
    embeddings[:SAMPLE, 0] = embeddings[0, 0]
    assert_close_on_unseen_rows(network, embeddings, numbers)


def test_dead_units_and_unused_inputs_do_no_harm(network, embeddings, numbers):
    (weight, bias), (second, _) = network.layers
    weight[:, :DIM] = weight[:3] = second[:, 5] = numbers[:, 1] = 0
    bias[10:20] = -100
    assert_close_on_unseen_rows(network, embeddings, numbers)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("layout", lambda array: array + np.array([1, 0, 0, 0]), "'input_scales'"),
        ("layout", lambda array: array + np.array([0, 0, 0, 1]), "no tensor 'weights.2'"),
        ("layout", lambda array: array * [-1, -1, 1, 1], "negative"),
        ("weights.0", lambda array: array[1:], "'scales.0'"),
        ("weights.1", lambda array: array[:, 1:], "'weights.1'"),
        ("weights.1", lambda array: np.full_like(array, -128), "beyond ±64"),
        ("biases.1", lambda array: array.astype("f8"), "float64"),
        ("head", lambda array: array[None], "'head'"),
        ("bias", lambda array: array * np.inf, "not finite"),
    ],
)
def test_unsound_tensors_are_refused(name, damage, message):
    tensors = example().quantised.tensors()
    with pytest.raises(ModelError, match=message):
        QuantisedPerceptron.from_tensors(tensors | {name: damage(tensors[name])})
