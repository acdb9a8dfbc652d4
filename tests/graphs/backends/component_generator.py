"""Generates the source of users' components with mutable state, and specs that use several of them."""

import random
import textwrap

import attrs

STEP_COUNT = 14

HEADER = """
import array, collections, copy, dataclasses, functools, random, types

import attrs
import numpy as np
import torch
from torch import nn

from components import Component, component, eager
from components.losses import ReturnRange
from tests.graphs.backends.differential import RECORDS


class Helper:
    def __init__(self, value):
        self.value = value


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


class Submodule(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = value


def make_closure(value):
    return lambda: value


def make_helper_with_alias(value):
    helper = Helper(value)
    helper.parent = helper
    return helper


@attrs.define
class Recorder:
    traceable = False

    def __call__(self, name, value, *, training, slots):
        if slots == 1:
            RECORDS.get().append((training, name, value.item()))


@attrs.define
class Level:
    traceable = False

    def __call__(self, start, *, step):
        RECORDS.get().append((None, None, None))  # An earlier kernel call is not the next record's.
        return max(0, int(step) - start + 1)


@attrs.define
class Changer:
    target: object = None

    def change_target(self):
        self.target.change()

    def change_argument(self, target):
        target.change()
"""

# The constructor of a container around `{}`, and the assignable expression for its item.
CONTAINERS = {
    "list": ("[0, {}]", "{}[1]"),
    "dict": ("dict(key={})", "{}['key']"),
    "tuple_key": ("dict([((0, 1), {})])", "{}[0, 1]"),
    "deque": ("collections.deque([{}], maxlen=2)", "{}[0]"),
    "defaultdict": ("collections.defaultdict(list, key={})", "{}['key']"),
    "tuple": ("([{}],)", "{}[0][0]"),
    "helper": ("Helper({})", "{}.value"),
    "cycle": ("make_helper_with_alias({})", "{}.parent.value"),
    "slots": ("Slotted({})", "{}.value"),
    "namespace": ("types.SimpleNamespace(value={})", "{}.value"),
    "module": ("Submodule({})", "{}.value"),
    "closure": ("make_closure({})", "{}.__closure__[0].cell_contents"),
    "partial": ("functools.partial(Helper, value={})", "{}.keywords['value']"),
}

# The initial value, the expression that reads `{0}` as a number, and the statements that can change `{0}`.
LEAVES = {
    "float": ("1.0", "{0}", ["{0} *= 0.5", "{0} = 3 - {0}"]),
    "int": ("1", "{0}", ["{0} += 1"]),
    "bool": ("False", "int({0})", ["{0} = not {0}"]),
    "string": ("'a'", "len({0})", ["{0} += 'b'"]),
    "none": ("None", "({0} or 0)", ["{0} = ({0} or 0) + 1"]),
    "list": ("[1.0]", "sum({0})", ["{0}.append(0.5)", "{0} = {0} + [2]", "{0}[0] = 3 - {0}[0]"]),
    "set": ("set()", "len({0})", ["{0}.add(len({0}))"]),
    "counter": ("collections.Counter()", "{0}['key']", ["{0}['key'] += 1"]),
    "typed_array": ("array.array('d', [1])", "{0}[0]", ["{0}[0] += 1"]),
    "numpy_scalar": ("np.float32(1)", "float({0})", ["{0} = {0} / 2"]),
    "numpy": ("np.ones(3)", "float({0}.sum())", ["{0}[2] += 1", "{0} = {0} * 0.5", "{0} = np.append({0}, 1)"]),
    "numpy_view": ("np.ones((2, 3))[:, 1]", "torch.tensor({0}).sum().float()", ["{0}[1] += 1"]),
    "numpy_rng": ("np.random.default_rng(0)", "{0}.bit_generator.state['state']['state'] % 97", ["{0}.random()"]),
    "python_rng": ("random.Random(0)", "{0}.getstate()[1][-1]", ["{0}.random()"]),
    "tensor": (
        "torch.ones(2)",
        "{0}.sum()",
        ["{0}.add_(1)", "{0} = {0} * 0.5", "{0} = torch.cat([{0}, {0}[:1]])", "{0}.data = {0} + 1"],
    ),
    "random_tensor": ("torch.rand(2)", "{0}.sum()", ["{0}.mul_(0.5)", "{0} = {0} + 1"]),
    "buffer": ("nn.Buffer(torch.ones(2))", "{0}.sum()", ["{0}.add_(1)", "{0} = {0} + 1"]),
    "transient_buffer": ("nn.Buffer(torch.ones(2), persistent=False)", "{0}.sum()", ["{0}.add_(1)", "{0} = {0} + 1"]),
    "built_in_option": ("ReturnRange(gamma=0.5)", "{0}.gamma", ["{0}.gamma *= 0.5"]),
}

BASES = {
    "component": "@component\nclass {name}(Component):\n    def __attrs_post_init__(self):\n",
    "module": "class {name}(nn.Module):\n    def __init__(self):\n        super().__init__()\n",
}

METHODS = """\
        self.state = {initial}
        self.is_enabled = {is_enabled}

    def forward(self, obs, level=0):
        if self.is_enabled or level:
            self.change()
        return obs.sum() * 0.25 + {read}

    def change(self):
        {change}

    @eager
    def change_from(self, start, *, step):
        if int(step) >= start:
            self.change()

    @eager
    def enable_from(self, start, *, step):
        if int(step) >= start:
            self.is_enabled = True
"""

STATE_DICT_METHODS = """
    def state_dict(self):
        return {"state": self.state, "is_enabled": self.is_enabled}

    def load_state_dict(self, state):
        self.state = state["state"]
        self.is_enabled = state["is_enabled"]
"""

# The step that changes the state, if it is not the call that reads it. The dry run ends before step `start`.
CHANGERS = {
    "nothing": None,
    "own_call": None,
    "own_call_by_argument": None,
    "own_call_late": "{name}.enable_from({start})",
    "other_call": "{name}.change()",
    "other_call_late": "{name}.change_from({start})",
    "other_component": "{name}_changer.change_target()",
    "argument_of_other_component": "changer.change_argument(${name})",
}


@attrs.frozen
class Case:
    """One generated component, and the steps that use it, as pairs of a trigger and a step."""

    name: str
    changer: str
    source: str
    steps: list[tuple[str, str]]


def generate_case(seed):
    rng = random.Random(seed)
    name = f"case_{seed}"
    initial, read, changes = LEAVES[rng.choice(list(LEAVES))]
    change = rng.choice(changes)
    containers = [CONTAINERS[key] for key in rng.choices(list(CONTAINERS), k=rng.randrange(3))]
    target = "self.state"
    for _, accessor in containers:
        target = accessor.format(target)
    for constructor, _ in reversed(containers):
        initial = constructor.format(initial)
    change = change.format(target)
    if containers and rng.random() < 0.2:
        change = f"self.state = copy.copy(self.state); {change}"

    changer = rng.choice(list(CHANGERS))
    source = BASES[rng.choice(list(BASES))].format(name=name.title())
    source += METHODS.format(initial=initial, is_enabled=changer == "own_call", read=read.format(target), change=change)
    if rng.random() < 0.1:
        source += STATE_DICT_METHODS

    start = rng.randrange(4, STEP_COUNT - 3)
    read_trigger = rng.choice(["act", "act", "step", "clock"])
    steps = [f"{name}_value = {name}(obs)", f"record('{name}', {name}_value)"]
    if changer == "own_call_by_argument":
        steps[:1] = [f"{name}_level = level({start})", f"{name}_value = {name}(obs, {name}_level)"]
    triggered_steps = [(read_trigger, step) for step in steps]
    if CHANGERS[changer]:
        change_trigger = rng.choice(["act", "step", "clock", "episode_end"])
        triggered_steps.append((change_trigger, CHANGERS[changer].format(name=name, start=start)))
    return Case(name, changer, source, triggered_steps)


def write_spec(cases, directory):
    """Write the source of `cases` into `directory`, and return a spec in which each has a region of its own."""
    path = directory / "generated.py"
    path.write_text("\n\n".join([textwrap.dedent(HEADER), *(case.source for case in cases)]), encoding="utf-8")
    components = {"record": {"type": "Recorder"}, "level": {"type": "Level"}, "changer": {"type": "Changer"}}
    steps = {"act": [], "step": [], "clock": [], "episode_end": []}
    for case in cases:
        components[case.name] = {"type": case.name.title()}
        if case.changer == "other_component":
            components[f"{case.name}_changer"] = {"type": "Changer", "target": f"${case.name}"}
        for trigger, step in case.steps:
            steps[trigger].append(step)
            if "=" not in step and not step.startswith("record"):
                steps[trigger].append(f"{case.name}_separator = level(0)")
    steps["act"].append("return obs")
    # A scheduled event has no `obs`.
    steps["clock"] = [step.replace("(obs", "(step") for step in steps["clock"]]
    return {
        "imports": [str(path)],
        "env": {"id": "Counter-v0"},
        "run": {"steps": STEP_COUNT, "eval_episodes": 1, "eval_every": 0, "threads": 1},
        "components": components,
        "events": {
            f"on_{trigger}": {"at": {"every": 2} if trigger == "clock" else trigger, "do": trigger_steps}
            for trigger, trigger_steps in steps.items()
            if trigger_steps
        },
    }
