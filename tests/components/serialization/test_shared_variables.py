"""A component's state in globals and class attributes is saved, and is isolated from dry runs and evaluation."""

import numpy as np
import pytest

import graphs
from tests.graphs.specs import make_components, make_counter_spec
from tests.helpers import get_spec_error_message, read_metrics

SOURCE = """
import collections
import itertools

import numpy as np
from torch import nn

OFFSET = np.random.rand()
TOTAL = 0
RNG = np.random.default_rng(0)
SCALE = 1
ITERATOR = None


class ClassTable(nn.Module):
    counts = collections.Counter()

    def forward(self, obs):
        self.counts["calls"] += 1
        return obs * 0 + self.counts["calls"] * SCALE


class ClassScalar(nn.Module):
    total = 0

    def forward(self, obs):
        type(self).total += 1
        return obs * 0 + self.total


class GlobalScalar(nn.Module):
    def forward(self, obs):
        global TOTAL
        TOTAL += 1
        return obs * 0 + TOTAL


class GlobalGenerator(nn.Module):
    def forward(self, obs):
        return obs * 0 + RNG.random()


class RandomConstant(nn.Module):
    def forward(self, obs):
        return obs * 0 + OFFSET


class GlobalIterator(nn.Module):
    def forward(self, obs):
        global ITERATOR
        ITERATOR = ITERATOR or itertools.count()
        return obs * 0 + next(ITERATOR)


class UnsavedIterator(GlobalIterator):
    unsaved = ("ITERATOR",)
"""
EXPECTED_VALUES = {
    "ClassTable": np.arange(1, 10),
    "ClassScalar": np.arange(1, 10),
    "GlobalScalar": np.arange(1, 10),
    "GlobalGenerator": np.random.default_rng(0).random(9),
}


@pytest.fixture
def make_spec(write):
    def create_spec(class_name, steps=4, **options):
        write("shared.py", SOURCE)
        spec = make_counter_spec(
            ["value = custom(obs)", "log(value=value)", "return value"],
            components=make_components(custom={"type": class_name, **options}),
            run={"steps": steps, "log_every": 1, "eval_every": 2, "eval_episodes": 1},
            imports=["shared.py"],
        )
        spec["env"]["kwargs"] = {"high": [99]}
        return spec

    return create_spec


def read_values(run):
    return [value for row in read_metrics(run) for name, value in row.items() if name.endswith("value")]


@pytest.mark.parametrize("class_name", EXPECTED_VALUES)
def test_shared_state_continues_after_resume_and_in_loaded_policy(make_spec, class_name):
    expected = EXPECTED_VALUES[class_name]
    run = graphs.train(make_spec(class_name), eager=True, quiet=True)
    graphs.resume(run, 8, quiet=True)
    assert read_values(run) == pytest.approx(expected[:8])
    policies = [graphs.load_policy(run), graphs.load_policy(run)]
    assert [policy([0.0]).item() for policy in policies] == pytest.approx([expected[8]] * 2)


def test_second_run_in_one_process_starts_from_imported_state(make_spec):
    graphs.train(make_spec("ClassTable"), eager=True, quiet=True)
    assert read_values(graphs.train(make_spec("ClassTable"), eager=True, quiet=True)) == [1, 2, 3, 4]


def test_load_restores_changed_variable_and_keeps_edited_constant(make_spec, write):
    source_run = graphs.train(make_spec("ClassTable"), eager=True, quiet=True)
    spec = make_spec("ClassTable", steps=2, load=str(source_run.folder))
    write("shared.py", SOURCE.replace("SCALE = 1", "SCALE = 10"))
    assert read_values(graphs.train(spec, eager=True, quiet=True)) == [50, 60]


def test_check_rejects_global_that_cannot_be_saved(make_spec):
    assert "shared.ITERATOR" in get_spec_error_message(make_spec("GlobalIterator"))
    assert graphs.train(make_spec("UnsavedIterator"), eager=True, quiet=True).summary["steps"] == 4


def test_global_drawn_at_import_is_equal_in_loaded_policy(make_spec):
    run = graphs.train(make_spec("RandomConstant"), eager=True, quiet=True)
    assert graphs.load_policy(run)([0.0]).item() == pytest.approx(read_values(run)[0])
