"""The state of components is restored whole, or the command stops."""

import json
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import graphs
import runner
from graphs.checkpoints.comparison import get_run_outcome
from graphs.checkpoints.layout import list_checkpoints
from graphs.checkpoints.reader import Checkpoint
from tests.graphs.specs import make_counter_spec, make_event
from tests.helpers import QUICK, ROOT, get_spec_error_message, read_metrics

MODULE_TEMPLATE = """
import array, collections, functools, itertools, random
import attrs, numpy as np, torch
from scipy.interpolate import interp1d
from torch import nn
from components import Component, component
from components.networks import MLP

class Helper:
    def __init__(self, gain=1.0):
        self.gain = gain
        self.count = 0

def make_counter():
    count = 0
    def add(amount):
        nonlocal count
        count += amount
        return count
    return add

@component
class Table(Component):
    traceable = False
    temperature: float = 1.0
    {declarations}

    def __attrs_post_init__(self):
        {initialize}

    def update(self):
        {update}

    def forward(self, obs):
        return obs * 0 + float({read})
"""
# The statements that create and update the state, and the expression that reads it.
STATE_CASES = {
    "typed array": ("self.q = array.array('d', [0, 0])", "self.q[1] += 1", "self.q[1]"),
    "nested defaultdict": (
        "self.q = collections.defaultdict(lambda: collections.defaultdict(lambda: np.zeros(2)))",
        "self.q[len(self.q) % 3][0][1] += 1",
        "sum(row[0][1] + row[len(row)][0] for row in self.q.values())",
    ),
    "lazily created defaultdict": (
        "self.q = None",
        "self.q = self.q or collections.defaultdict(lambda: 0); self.q['a'] += 1",
        "self.q['a'] + self.q['b'] if self.q else 0",
    ),
    "fitted interpolator": (
        "self.count = 0; self.curve = None",
        "self.count += 1; self.curve = interp1d([0, 1], [0, self.count])",
        "self.curve(1) if self.curve else 0",
    ),
    "closure": ("self.add = make_counter()", "self.add(1)", "self.add(0)"),
    "helper object": ("self.helper = Helper()", "self.helper.count += 1", "self.helper.count"),
    "replaced helper": ("self.helper = Helper(0)", "self.helper = Helper(self.helper.gain + 1)", "self.helper.gain"),
    "bound method": ("self.items = []; self.push = self.items.append", "self.push(1)", "len(self.items)"),
    "partial": ("self.size = functools.partial(len, [])", "self.size.args[0].append(1)", "self.size()"),
    "growing tensor": ("self.x = torch.zeros(0)", "self.x = torch.cat([self.x, torch.ones(1)])", "self.x.sum()"),
    "non-persistent buffer": ("self.x = nn.Buffer(torch.zeros(()), persistent=False)", "self.x += 1", "self.x"),
    "deleted attribute": (
        "self.count = 0; self.is_new = True",
        "self.count += 1; vars(self).pop('is_new', None)",
        "0 if hasattr(self, 'is_new') else self.count",
    ),
    "lazily created layers": (
        "self.mlp = None",
        "self.mlp = self.mlp or MLP(input=__import__('gymnasium').spaces.Box(0, 1, (1,)), size=1, hidden=[]); "
        "self.count = getattr(self, 'count', 0) + 1; nn.init.constant_(self.mlp.layers[0].bias, self.count)",
        "self.mlp(torch.zeros(1)) if self.mlp else 0",
    ),
}


def write_spec(initialize, update="pass", read="0", declarations="", **options):
    source = MODULE_TEMPLATE.format(initialize=initialize, update=update, read=read, declarations=declarations)
    Path("mine.py").write_text(source)
    spec = make_counter_spec(
        ["action = table(obs)", "log(value=action)", "return action"],
        {"update": make_event("step", "table.update()")},
        {"kwargs": {"low": [-1000], "high": [1000]}},
        imports=["mine.py"],
        components={"table": {"type": "Table", **options}},
        run={"steps": 12, "log_every": 1, "eval_episodes": 0},
    )
    Path("spec.json").write_text(json.dumps(spec))
    return "spec.json"


def train_quietly(spec, **overrides):
    return graphs.train(
        spec, {key.replace("__", "."): value for key, value in overrides.items()}, eager=True, quiet=True
    )


def read_values(run):
    return [row["choose/value"] for row in read_metrics(run)]


@pytest.mark.parametrize("case", STATE_CASES)
def test_user_state_survives_load_policy_and_resume(case):
    run = train_quietly(write_spec(*STATE_CASES[case]), run__steps=5)
    assert graphs.load_policy(run)([0.0]) == 5
    assert read_values(graphs.resume(run, 12, quiet=True)) == list(range(12))


@pytest.mark.parametrize("case", STATE_CASES)
def test_evaluation_leaves_acting_state_unchanged(case):
    spec = write_spec(*STATE_CASES[case])
    acting_steps = ["action = table(obs)", "table.update()", "log(value=action)", "return action"]
    overrides = {"events.choose.do": acting_steps, "events.update": None, "run.eval_every": 2, "run.eval_episodes": 2}
    assert read_values(graphs.train(spec, overrides, eager=True, quiet=True)) == list(range(12))


def test_user_state_dict_replaces_reflection():
    declarations = """
    def state_dict(self):
        return {"value": self.value}

    def load_state_dict(self, state):
        self.value = state["value"]
        self.counter = itertools.count(self.value + 1)
    """
    spec = write_spec(
        "self.value = 0; self.counter = itertools.count(1)",
        "self.value = next(self.counter)",
        "self.value",
        declarations,
    )
    run = train_quietly(spec, run__steps=5)
    assert graphs.load_policy(run)([0.0]) == 5
    assert read_values(graphs.resume(run, 12, quiet=True)) == list(range(12))


@pytest.mark.parametrize(
    "value", ["itertools.count()", "open(__file__)", "__import__('tempfile').TemporaryDirectory()"]
)
def test_check_rejects_state_that_cannot_be_saved(value):
    message = get_spec_error_message(write_spec(f"self.helper = Helper({value})"))
    assert "spec.json:1" in message
    assert "'table.helper.gain' is a" in message
    assert "`unsaved`" in message


def test_write_only_log_file_needs_no_declaration():
    run = train_quietly(write_spec("self.log = open('log', 'a')", "print('.', file=self.log)"), run__steps=5)
    assert graphs.resume(run, 12, quiet=True).summary["steps"] == 12


def test_state_that_becomes_unsavable_stops_run_at_next_checkpoint():
    update = "self.count += 1; self.source = itertools.count() if self.count > 7 else None"
    with pytest.raises(graphs.RunError, match="at step 10: 'table.source' is a count.*`unsaved`"):
        graphs.train(write_spec("self.count = 0", update), {"run.checkpoint_every": 5}, "run", eager=True, quiet=True)
    assert list(list_checkpoints(Path("run"))) == [5]


def test_state_that_cannot_be_restored_stops_every_command_and_changes_nothing(capsys):
    run = train_quietly(write_spec(*STATE_CASES["replaced helper"]))
    code_path = Checkpoint.find(run).directory / "code/mine.py"
    code_path.write_text(code_path.read_text().replace("Helper", "Renamed"))
    files = {path: path.read_bytes() for path in run.folder.rglob("*.*")}
    for command in (["eval"], ["resume", "--steps", "20"], ["export", "--out", "policy.onnx"]):
        assert runner.main([*command, str(run.folder), "--trust"]) == 2
        assert "'table.helper' cannot be restored: it needs Helper" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in run.folder.rglob("*.*")} == files


def test_resume_builds_graph_with_run_seed_and_no_dry_run_value():
    initialize = (
        "self.count = 0; self.offset = np.random.rand(); self.noise = nn.Buffer(torch.rand(()), persistent=False)"
    )
    spec = write_spec(
        initialize, "self.count += 1", "self.count + self.offset + self.noise", "unsaved = ('count', 'offset')"
    )
    run = train_quietly(spec, run__seed=5, run__steps=1)
    (first_value,) = read_values(run)
    assert graphs.load_policy(run)([0.0]) == pytest.approx(first_value)
    assert read_values(graphs.resume(run, 3, quiet=True)) == pytest.approx([first_value, first_value, first_value + 1])


@pytest.mark.parametrize(
    ("initialize", "scale"),
    [
        ("self.scale = 1 / self.temperature", "self.scale"),
        ("self.scale = nn.Buffer(torch.tensor(1 / self.temperature))", "self.scale"),
        ("self.scale = np.full(2, 1 / self.temperature)", "self.scale[0]"),
        ("self.helper.gain = 1 / self.temperature", "self.helper.gain"),
        ("scale = 1 / self.temperature; self.get_scale = lambda: scale", "self.get_scale()"),
    ],
)
def test_load_takes_options_and_derived_values_from_spec(initialize, scale):
    spec = write_spec(f"self.helper = Helper(); {initialize}", "self.helper.count += 1", f"self.helper.count + {scale}")
    source = train_quietly(spec)
    loaded = train_quietly(spec, components__table={"load": str(source.folder), "temperature": 10})
    assert read_values(loaded)[0] == pytest.approx(12 + 0.1)


def test_load_restores_random_initial_values():
    spec = write_spec("self.offset = random.random(); self.noise = torch.rand(())", read="self.offset + self.noise")
    source = train_quietly(spec)
    assert read_values(train_quietly(spec, run__seed=1)) != read_values(source)
    assert read_values(train_quietly(spec, run__seed=1, components__table__load=str(source.folder))) == read_values(
        source
    )


def test_load_from_format_2_takes_derived_values_from_spec():
    source = ROOT / "tests/stored/format-2/user_defined"
    overrides = {"components.bonus": {"load": str(source), "temperature": 10}, "events.record": None, "run.steps": 2}
    bonus = graphs.load_policy(graphs.train(source / "spec.yaml", overrides, eager=True, quiet=True)).graph.components[
        "bonus"
    ]
    assert bonus.scale == 0.1
    assert sum(bonus.counts.values()) >= 45


def test_resume_keeps_option_that_class_has_gained():
    run = train_quietly(write_spec("self.count = 0; self.scale = 1", "self.count += 1", "self.count * self.scale"))
    code_path = Checkpoint.find(run).directory / "code/mine.py"
    source = code_path.read_text().replace("self.scale = 1", "self.scale = self.gain")
    code_path.write_text(source.replace("temperature: float = 1.0", "temperature: float = 1.0\n    gain: float = 2.0"))
    assert read_values(graphs.resume(run, 13, quiet=True, trust=True))[-1] == 24


def test_resume_restores_option_that_training_changed():
    run = train_quietly(write_spec("pass", "self.temperature += 1", "self.temperature", temperature=0), run__steps=5)
    assert read_values(graphs.resume(run, 12, quiet=True)) == list(range(12))


def test_checkpoint_resumes_after_built_ins_are_refactored():
    overrides = QUICK | {"params.prioritized": True, "run.log_every": 20}
    uninterrupted = graphs.train("td3_pendulum", overrides | {"run.checkpoint_every": 40}, eager=True, quiet=True)
    run = Path(shutil.copytree(uninterrupted.folder, "run"))
    shutil.rmtree(list_checkpoints(run)[60])
    (run / "summary.json").unlink()
    for package in ("components", "graphs"):
        shutil.copytree(ROOT / package, Path("refactored", package), ignore=shutil.ignore_patterns("__pycache__"))
    memories = Path("refactored/components/memories")
    (memories / "windows.py").rename(memories / "moved.py")
    replacements = {
        r"memories\.windows": "memories.moved",
        r"\b_prioritized_steps\b": "_renamed_steps",
        r"\b_head_sizes\b": "_renamed_sizes",
        r"(\n    prioritized: bool = False)": r"\n    added_option: int = 1\1",
    }
    for pattern, replacement in replacements.items():
        paths = [path for path in Path("refactored").rglob("*.py") if re.search(pattern, path.read_text())]
        assert paths
        for path in paths:
            path.write_text(re.sub(pattern, replacement, path.read_text()))
    program = """
        import graphs
        from components.memories import WindowSampler
        assert WindowSampler.__module__ == "components.memories.moved"
        graphs.resume("../run", quiet=True)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], cwd="refactored", check=True)
    assert get_run_outcome(run) == get_run_outcome(uninterrupted.folder)
