"""Compiled code equals eager code when Python state changes in ways that the generated components do not cover."""

import pytest
import torch

from graphs.backends import compiled_regions
from tests.graphs.backends.helpers import assert_compiled, run_with_backend
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import FxInterpreterBackend, run_loop_steps

SOURCE = """
import attrs
import numpy as np
import torch
from torch import nn

from components import Component, component, eager

GAIN = 1.0


@component
class Annealed(Component):
    beta: float = 1.0

    def forward(self, value):
        return value * self.beta

    def anneal(self):
        self.beta *= 0.5


class GlobalGain(nn.Module):
    def forward(self, value):
        return value * 0 + GAIN

    @eager
    def change(self, *, step):
        global GAIN
        GAIN = float(max(step, 3))


class ClassGain(nn.Module):
    gain = 3.0

    def forward(self, value):
        return value * 0 + self.gain

    @eager
    def change(self, *, step):
        type(self).gain = float(max(step, 3))


class LateHook(nn.Module):
    def forward(self, value):
        return value + 1

    @eager
    def change(self, *, step):
        if step == 4:
            self.register_forward_hook(lambda module, inputs, output: output * 2)


class LargeArray(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = np.zeros(10**6)

    def forward(self, value):
        return value * 0 + self.table[-1]

    @eager
    def change(self, *, step):
        self.table[-1] = max(step, 3) - 3


class HiddenCounter(nn.Module):
    def __init__(self):
        super().__init__()
        count = torch.zeros(())
        self.increment = lambda: count.add_(1)

    def forward(self, value):
        return value * 0 + self.increment()


class Printing(nn.Module):
    def forward(self, value):
        print("called")
        return value


@attrs.define
class OptionChanger:
    target: object
    option: str
    value: float

    @eager
    def __call__(self, *, step):
        if step > 14:
            setattr(self.target, self.option, self.value)


class Features(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Tanh())
        self.scales = [1.0, 2.0]

    def forward(self, obs):
        return self.layers(obs) * self.scales[1]
"""
SMALL_SAC = {"params.hidden": [8], "params.batch_size": 8, "params.warmup_steps": 9}


@pytest.fixture
def source_path(write):
    return str(write("stateful.py", SOURCE))


@pytest.fixture
def backend():
    return FxInterpreterBackend(1, print)


def make_recording_spec(source_path, component_type, steps, events=None, **components):
    spec = make_counter_spec(
        [*steps, "return obs"],
        {"keep": make_event("step", "memory.add(total=total)"), **(events or {})},
        state={"total": "$env.observation_space"},
        components=make_components(custom=component_type, memory={"type": "Replay", "capacity": 99}, **components),
    )
    spec["imports"].append(source_path)
    return spec


def test_guard_follows_attribute_annealed_by_another_event(source_path, backend):
    events = {
        "learn": make_event({"rate": 1}, "error = line.compute_loss()", "loss = custom(error)", "sgd.minimize(loss)"),
        "anneal": make_event({"every": 2}, "custom.anneal()"),
    }
    sgd = {"type": "SGD", "of": "$line", "lr": 0.1}
    spec = make_recording_spec(source_path, "Annealed", [], events, line="Line", sgd=sgd)
    compiled = run_with_backend(backend, spec, 10)
    assert compiled.graph.components["line"].slope == run_loop_steps(spec, 10).graph.components["line"].slope
    assert "learn" in backend.compiled_event_names
    message = "part of 'learn' runs eagerly: the Python attribute 'beta' of Annealed changes"
    assert backend.fallback_messages.count(message) == 1


@pytest.mark.parametrize("component_type", ["GlobalGain", "ClassGain", "LateHook", "LargeArray"])
def test_guard_follows_late_change(source_path, backend, component_type):
    spec = make_recording_spec(source_path, component_type, ["custom.change()", "total = custom(obs)"])
    expected = run_loop_steps(spec, 8).read_memory()
    assert run_with_backend(backend, spec, 8).read_memory() == expected
    assert expected["total"][0][6] != expected["total"][0][0]


def test_masked_branch_does_not_modify_tensor_in_closure(source_path, backend):
    steps = ["late = above(obs)", "total = custom(obs) if late"]
    spec = make_recording_spec(source_path, "HiddenCounter", steps, above={"type": "Above", "level": 0.5})
    stored = run_with_backend(backend, spec, 6).read_memory()
    assert stored["total"][0] == [0, 1, 2, 0, 3, 4]


def test_guard_follows_built_in_option_changed_by_user_component(source_path, backend):
    overrides = SMALL_SAC | {
        "imports": [source_path],
        "components.changer": {"type": "OptionChanger", "target": "$learner.td_loss", "option": "bound", "value": 0.1},
        "events.change": make_event("step", "changer()"),
    }
    eager = run_loop_steps("sac_pendulum", 20, overrides)
    compiled = run_with_backend(backend, "sac_pendulum", 20, overrides, "train")
    torch.testing.assert_close(compiled.graph.tensors, eager.graph.tensors, atol=1e-6, rtol=1e-5)
    assert backend.fallback_messages == ["part of 'train' runs eagerly: the Python attribute 'bound' of TDLoss changes"]


def test_printing_call_runs_at_every_step(source_path, capsys):
    spec = make_recording_spec(source_path, "Printing", ["total = custom(obs)"])
    run_loop_steps(spec, 5)
    expected = capsys.readouterr().out
    backend = FxInterpreterBackend(1, lambda _: None)
    run_with_backend(backend, spec, 5)
    assert capsys.readouterr().out == expected
    assert backend.fallback_messages == ["custom (the spec) runs eagerly: it prints, logs or writes to a file"]


def test_plain_module_stays_compiled(source_path, backend):
    overrides = SMALL_SAC | {
        "imports": [source_path],
        "components.features": {"type": "Features"},
        "components.learner.encoder": "$features",
    }
    run_with_backend(backend, "sac_pendulum", 12, overrides)
    assert_compiled(backend, ["choose", "train"])


def test_built_in_graph_has_no_guard(backend, monkeypatch):
    monkeypatch.delattr(compiled_regions.RegionGuard, "find_eager_reason")
    monkeypatch.delattr("graphs.backends.state_guards.GraphGuards.poll")
    run_with_backend(backend, "sac_pendulum", 11, SMALL_SAC)
    assert_compiled(backend, ["choose", "train"])
