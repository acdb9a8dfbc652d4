"""`check_component` finds each class of error."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from components import Component, component
from components.losses import TDLoss
from components.testing import BatchAxis, check_component

VECTOR = spaces.Box(-1, 1, (3,))


def make_component(function, **attribute_factories):
    @component
    class Subject(Component):
        def __attrs_post_init__(self):
            self.calls = 0
            for name, factory in attribute_factories.items():
                setattr(self, name, factory())

        forward = function

    return Subject()


def count_calls(self, x):
    self.calls += 1
    return x * self.calls


def make_class_level_gain():
    return type("Gain", (), {"value": np.random.rand()})()


def make_parameter():
    return nn.Parameter(torch.ones(3))


@pytest.mark.parametrize(
    ("subject", "options", "expected"),
    [
        (make_component(lambda self, x: x.log()), {}, "'shapes': a result holds NaN"),
        (make_component(lambda self, x: x.mul_(2)), {}, "modifies its inputs"),
        (make_component(lambda self, x: x[:, :1].squeeze()), {}, r"returns \[11\] for a batch of 11, but \[\]"),
        (make_component(lambda self, x: x[:, :1] - x[:, 0]), {}, r"\[11, 11\] has two batch axes"),
        (make_component(lambda self, x: x[:, :2]), {"output": VECTOR}, r"its space requires \[\[11, 3\]\]"),
        (
            make_component(lambda self, x: x * self.gain.detach(), gain=make_parameter),
            {},
            "'gradients': no gradient reaches self.gain",
        ),
        (make_component(lambda self, x: (0 * x).sqrt()), {}, "the gradient of input 0 holds NaN"),
        (
            make_component(lambda self, x: x * self.gain.value, gain=make_class_level_gain),
            {},
            "'saving': a restored copy computes other results",
        ),
        (
            make_component(lambda self, x: x, counter=itertools.count),
            {},
            "'self.counter' is a count, which cannot be saved",
        ),
        (make_component(count_calls), {}, "'compiling': call 2 differs"),
        (make_component(lambda self, x: x * x.max().item()), {}, "cannot be traced"),
        (make_component(lambda self, x: torch.tensor(x.detach().numpy())), {}, "'compiling': call 1 differs"),
    ],
)
def test_check_component_names_error(subject, options, expected):
    with pytest.raises(AssertionError, match=expected):
        check_component(subject, VECTOR, native=False, **options)


def test_check_component_accepts_module_factory():
    check_component(lambda: nn.Linear(3, 2), VECTOR, output=spaces.Box(-9, 9, (2,)), native=False)


def test_check_component_leaves_component_unchanged():
    subject = make_component(count_calls)
    subject.traceable = False
    check_component(subject, VECTOR)
    assert subject.calls == 0


def test_check_component_accepts_unsaved_open_file(tmp_path):
    with (tmp_path / "log").open("w+") as log:
        subject = make_component(lambda self, x: x + 0 * self.log.write("."), log=lambda: log)
        type(subject).unsaved = ("log",)
        check_component(subject, VECTOR, native=False)
    assert (tmp_path / "log").read_text().startswith("...")


@component
class Annealed(Component):
    beta: float = 1.0

    def forward(self, x):
        return self.beta * x

    def anneal(self, *, step):
        if step > 500:
            self.beta *= 0.5


@component
class InfoNCELoss(Component):
    min_batch_size: int = 2

    def forward(self, queries, keys):
        logits = queries @ keys.T
        negative_logits = logits.masked_fill(torch.eye(len(logits), dtype=torch.bool), -torch.inf)
        return (negative_logits.logsumexp(1) - logits.diagonal()).mean()


def test_check_component_finds_state_changed_by_another_method():
    with pytest.raises(AssertionError, match="`anneal` changes the Python attribute 'beta' of Annealed"):
        check_component(Annealed(), VECTOR, native=False)


def test_check_component_accepts_td_loss_with_batch_axis():
    scalar = spaces.Box(0, 1, ())
    check_component(TDLoss(), BatchAxis(VECTOR, 1), scalar, scalar, scalar, native=False)


def test_check_component_compares_output_batch_axis():
    subject = make_component(lambda self, x: x.T * 2)
    check_component(subject, VECTOR, output=BatchAxis(VECTOR, 1), native=False)
    with pytest.raises(AssertionError, match=r"its space requires \[\[11, 3\]\]"):
        check_component(subject, VECTOR, output=BatchAxis(VECTOR, 0), native=False)


@pytest.mark.parametrize("min_batch_size", [2, 32])
def test_check_component_respects_min_batch_size(min_batch_size):
    check_component(InfoNCELoss(min_batch_size=min_batch_size), VECTOR, VECTOR, native=False)


def test_check_component_tries_min_batch_size():
    with pytest.raises(AssertionError, match="a result holds NaN or infinity"):
        check_component(InfoNCELoss(min_batch_size=1), VECTOR, VECTOR, native=False)
