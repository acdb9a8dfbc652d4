"""Runs `check_component` on every built-in component."""

import copy
import functools

import pytest
import torch
from gymnasium import spaces
from torch import nn

import components
from components import BUILT_IN, Component, component
from components.testing import check_component
from components.trees import map_tree
from graphs.runtime.interpreter import EagerEmitter, make_getter
from graphs.spec.loader import load_spec
from graphs.validation.effect_analysis import EffectAnalyzer
from graphs.validation.validate import validate_spec
from tests.helpers import SHIPPED_SPECS

VECTOR = spaces.Box(-1, 1, (3,))
CHOICE = spaces.Discrete(3)
IMAGE = spaces.Box(0, 255, (16, 20, 3), "uint8")
NESTED = spaces.Dict(camera=IMAGE, rest=spaces.Tuple([VECTOR, CHOICE, spaces.MultiBinary(2)]))
SCHEDULE_OPTIONS = {"start": 1.0, "end": 0.5, "steps": 300}

# Options, and the spaces of the inputs.
FROM_SPACES = {
    **{name: ({"input": NESTED}, [NESTED]) for name in ("Flatten", "Encoder", "ObservationNormalizer", "ValueNetwork")},
    **{name: ({"input": IMAGE}, [IMAGE]) for name in ("ConvEncoder", "Grayscale")},
    **{
        f"{name}Schedule": (SCHEDULE_OPTIONS, [spaces.Discrete(400)])
        for name in ("Linear", "Polynomial", "Exponential")
    },
    "ConstantSchedule": ({"value": 2.0}, [spaces.Discrete(400)]),
    "OneHot": ({"input": CHOICE}, [CHOICE]),
    "Crop": ({"input": IMAGE, "top": 2}, [IMAGE]),
    "Resize": ({"input": IMAGE, "size": (5, 7)}, [IMAGE]),
    "ActionScaling": ({"action": spaces.Box(0, 9, (3,))}, [VECTOR]),
    "MLP": ({"input": NESTED, "size": 2}, [NESTED]),
    "QNetwork": ({"input": NESTED, "action": VECTOR, "ensemble": 2}, [NESTED, VECTOR]),
    "DeterministicPolicy": ({"input": NESTED, "output": VECTOR}, [NESTED]),
    "InRange": ({"dimensions": [0, 2], "low": 0.0}, [VECTOR]),
}


@component
class OptimizerStep(Component):
    """One step of an optimizer, whose input must be a loss with its autograd graph."""

    optimizer_type: str

    def __attrs_post_init__(self):
        self.network = nn.Linear(3, 1)
        self.optimizer = BUILT_IN[self.optimizer_type](of=self.network, lr=0.1)

    def forward(self, inputs):
        with torch.enable_grad():
            self.optimizer.minimize(self.network(inputs).square().mean())


@pytest.fixture(scope="module")
def recorded_calls():
    """By type and method: a copy of a component as a dry run first called it, with the arguments of that call."""
    calls = {}
    emit_call = EagerEmitter.emit_call

    def record_call(owner, method_name, args, kwargs):
        calls_of_type = calls.setdefault(type(owner).__name__, {})
        if method_name not in calls_of_type:
            arguments = map_tree(lambda leaf: leaf.detach().clone() if torch.is_tensor(leaf) else leaf, (args, kwargs))
            calls_of_type[method_name] = (copy.deepcopy(owner), *arguments)

    def emit_recording_call(self, call):
        handler = emit_call(self, call)

        def record_and_run(values):
            args = [make_getter(operand)(values) for operand in call.args]
            kwargs = {name: make_getter(operand)(values) for name, operand in call.kwargs.items()}
            method_name = "forward" if call.function is call.owner else call.function.__name__
            record_call(call.owner, method_name, args, kwargs)
            handler(values)

        return handler if call.owner is None else record_and_run

    def wrap_method(method):
        @functools.wraps(method)
        def record_and_call(self, *args, **kwargs):
            record_call(self, method.__name__, args, kwargs)
            return method(self, *args, **kwargs)

        return record_and_call

    shipped_specs = [(name, {}) for name in SHIPPED_SPECS if name != "dads_ant_manager"]
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(EagerEmitter, "emit_call", emit_recording_call)
        patched.setattr(EffectAnalyzer, "emit_call", emit_recording_call)
        for type_name, method_name in NESTED_METHODS.items():
            cls = BUILT_IN[type_name]
            patched.setattr(cls, method_name, wrap_method(getattr(cls, method_name)))
        for spec, overrides in [*shipped_specs, *VARIANTS]:
            sizes = {"params.hidden": [8]} | ({} if "ppo" in spec else {"params.capacity": 4000})
            validate_spec(load_spec(spec, sizes | overrides))
    return calls


# The components that only other components call, with the method that is called.
NESTED_METHODS = dict.fromkeys(["HindsightAction", "HindsightGoal", "SubgoalPenalty", "GatedSchedule"], "forward")
NESTED_METHODS |= dict.fromkeys(
    ["SkillCoverage", "SkillSeparation", "GoalReaching", "SubgoalPaths", "SuccessByGoal"], "measure"
)
NESTED_METHODS |= dict.fromkeys(["FixedScale", "RunningScale", "BalancedScale"], "whitening")
VARIANTS = [
    (
        "dads_point",
        {
            "spaces.skill_space": {"type": "Discrete", "n": 4},
            "components.method.planner": {"type": "DiscretePlanner", "model": "$method.model"},
            "components.method.model.scale": {"type": "FixedScale", "std": 1},
        },
    ),
    (
        "hiro_point_maze",
        {
            "components.subgoals": {"type": "AbsoluteGoals", "observation": "$observation", "key": "observation"},
            "components.aligned": {"type": "AlignedSpans", "of": ["$worker.spans"]},
            "events.train_worker.do": ["both = aligned.sample(8)", "worker.learn_from(both.worker)"],
        },
    ),
]
WITHOUT_GRADIENTS = {
    ("EntropyTemperature", "forward"),
    ("RecurrentEncoder", "carry"),
    ("SkillDiscriminator", "accuracy"),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_component_passes_checks(name, recorded_calls):
    cls = BUILT_IN[name]
    if name in FROM_SPACES:
        options, inputs = FROM_SPACES[name]
        check_component(cls(**options), *inputs, native=False)
    elif issubclass(cls, components.optimizers.Optimizer):
        check_component(OptimizerStep(optimizer_type=name), VECTOR, native=False)
    else:
        for method, (subject, args, kwargs) in recorded_calls[name].items():
            skip = ["gradients"] if (name, method) in WITHOUT_GRADIENTS else []
            skip += ["compiling"] if method == "measure" else []
            check_component(subject, *args, method=method, skip=skip, native=False, **kwargs)
