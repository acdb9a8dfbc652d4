import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import graphs
from graphs.checkpoints.comparison import get_run_outcome, restore_graph
from tests.graphs.specs import make_components, make_counter_spec, make_event

ENV_TEMPLATE = """
import itertools, pathlib, sqlite3, subprocess, tempfile
import gymnasium, numpy as np

def make_counter():
    count = 0
    def increment():
        nonlocal count
        count += 1
        return count
    return increment

class Source(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-999, 999, (1,))

    def __init__(self):
        {initialize}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return [0], {{}}

    def step(self, action):
        return [float({read})], 0.0, False, False, {{}}

gymnasium.register("Source-v0", Source)
"""
MEMORY = make_components(
    memory={"type": "Replay", "capacity": 50}, sampler={"type": "WindowSampler", "of": "$memory", "length": 9}
)
STORE_EVENT = {"store": make_event("step", "memory.add(obs=obs, next_obs=next_obs)")}


def write_spec(initialize, read, **env):
    Path("mine.py").write_text(ENV_TEMPLATE.format(initialize=initialize, read=read))
    spec = make_counter_spec(events=STORE_EVENT, env={"id": "mine:Source-v0", **env}, components=MEMORY)
    Path("spec.json").write_text(json.dumps(spec))
    return "spec.json"


@pytest.mark.parametrize(
    ("initialize", "read", "class_name"),
    [
        ("self.handle = itertools.count(1)", "next(self.handle)", "count"),
        ("self.handle = open('numbers.txt')", "self.handle.readline()", "TextIOWrapper"),
        (
            "self.handle = sqlite3.connect(':memory:').execute('values (1), (2), (3), (4)')",
            "self.handle.fetchone()[0]",
            "Cursor",
        ),
        (
            "self.handle = tempfile.TemporaryDirectory()",
            "tempfile.mkstemp(dir=self.handle.name) and len(list(pathlib.Path(self.handle.name).iterdir()))",
            "TemporaryDirectory",
        ),
    ],
)
def test_env_with_handle_starts_new_episodes_and_no_window_crosses_the_break(initialize, read, class_name, capsys):
    Path("numbers.txt").write_text("1\n2\n3\n4\n")
    run = graphs.resume(graphs.train(write_spec(initialize, read), {"run.steps": 3}, eager=True, quiet=True), 5)
    assert f"the env cannot be restored ('env 0, layer 1: Source.handle' is a {class_name}," in capsys.readouterr().err
    sampler = restore_graph(run.folder).components["sampler"]
    assert sampler.of.contents()["obs"].flatten().tolist() == [0, 1, 2, 0, 1]
    window = sampler.cut(np.zeros(1, int), np.zeros(1, int))
    assert window["next_obs"][window["valid"]].flatten().tolist() == [1, 2, 3]


@pytest.mark.parametrize("remote", [None, "process"])
@pytest.mark.parametrize(
    ("initialize", "read"),
    [
        ("self.increment = make_counter()", "self.increment()"),
        ("self.sample = np.random.default_rng(0).normal", "self.sample()"),
        ("self.log = open('log', 'a')", "self.log.write('.') * self.np_random.normal()"),
        ("self.path = pathlib.Path(__file__)", "self.path.exists() * self.np_random.normal()"),
    ],
)
def test_env_resumes_identically_after_run_has_moved(initialize, read, remote, capsys):
    spec = write_spec(initialize, read, remote=remote)
    uninterrupted = graphs.train(spec, {"run.steps": 8}, eager=True, quiet=True)
    run = graphs.train(spec, {"run.steps": 3}, eager=True, quiet=True)
    Path("mine.py").unlink()
    resumed = graphs.resume(shutil.move(run.folder, "moved"), 8)
    assert "restore" not in capsys.readouterr().err
    assert get_run_outcome(resumed.folder)["replay"] == get_run_outcome(uninterrupted.folder)["replay"]
