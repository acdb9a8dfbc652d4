"""A resumed run equals an uninterrupted one."""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphs
import runner
from graphs.backends.cpu.backend import CpuBackend
from graphs.checkpoints.comparison import get_run_outcome
from graphs.checkpoints.layout import list_checkpoints
from graphs.checkpoints.reader import Checkpoint
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import QUICK, ROOT, read_metrics, train

RUNNER = [sys.executable, str(ROOT / "runner.py")]
BRIEF = QUICK | {"run.steps": 240, "run.checkpoint_every": 135, "run.log_every": 50, "params.capacity": 150}
SKILLS = {"params.train_every": 20, "env.max_episode_steps": 9, "env.count": 3, "params.hold": 4}
LEVELS = {"env.count": 2, "env.max_episode_steps": 45, "params.warmup_steps": 60, "params.capacity": 200}
ENCODER = {"type": "MLP", "input": "$env.observation_space", "size": 4, "hidden": [8]}
CASES = {
    "sac_pendulum": {"components.shared": ENCODER, "components.learner.encoder": "$shared"},
    "dddqn_cartpole": {"params.prioritized": True, "params.n_step": 3, "params.updates_per_step": 0.3},
    "td3_pendulum": {
        "env.wrappers": ["NormalizeObservation", "NormalizeReward", {"type": "FrameStackObservation", "stack_size": 2}]
    },
    "her_fetch_push": {"env.count": 1, "params.cycle": 20},
    "her_point_maze": {"env.count": 2, "env.max_episode_steps": 30},
    "hiro3_point_maze": LEVELS | {"params.capacity": 400, "params.updates_per_step": 0.2},
    "hiro_ant_push": LEVELS | {"params.updates_per_step": 0.2},
    "hdqn_key": {"env.count": 2},
    "dads_ant": SKILLS,
    "dads_ant_on_policy": {
        "params.capacity": 50,
        "params.model_updates": 2,
        "params.skill_updates": 2,
        "params.warmup_steps": None,
    },
    "lsd_point": SKILLS,
    "metra_point": SKILLS | {"env.remote": "process"},
    "sac_blind_pendulum": {"params.updates_per_step": 0.1, "env.count": 1},
    "dqn_catch": {"params.updates_per_step": 0.1, "env.count": 2},
    "ppo_cartpole": {"params.capacity": None, "params.warmup_steps": None, "components.rollout.capacity": 64},
    "diayn_point_manager": SKILLS | {"params.skill_steps": 90, "params.manager_start": 120},
}


def remove_nulls(overrides):
    return {key: value for key, value in overrides.items() if value is not None}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*.*")}


def simulate_kill(run_directory, step, destination):
    """Copy a run as it was just after the checkpoint of `step`, but with all later rows and half of one more."""
    destination = Path(shutil.copytree(run_directory, destination))
    for checkpoint_step, directory in list_checkpoints(destination).items():
        if checkpoint_step > step:
            shutil.rmtree(directory)
    (destination / "summary.json").unlink()
    with (destination / "metrics.jsonl").open("a") as file:
        file.write('{"step": 9')
    return destination


@pytest.mark.parametrize("spec", CASES)
def test_resume_equals_uninterrupted_run(spec, capsys):
    uninterrupted = graphs.train(spec, remove_nulls(BRIEF | CASES[spec]), eager=True, quiet=True)
    assert uninterrupted.summary["updates"] > 0
    for step in list(list_checkpoints(uninterrupted.folder))[:-1]:
        resumed = graphs.resume(simulate_kill(uninterrupted.folder, step, f"from {step}"))
        assert get_run_outcome(resumed.folder) == get_run_outcome(uninterrupted.folder)
    output = capsys.readouterr().err
    assert "resuming" in output
    assert "restore" not in output


def test_resume_keeps_encoder_shared():
    run = graphs.train("sac_pendulum", QUICK | CASES["sac_pendulum"], eager=True, quiet=True)
    components = graphs.load_policy(graphs.resume(run, 80, quiet=True)).graph.components
    assert components["learner.actor"].encoder is components["learner.critic"].encoder is components["shared"]


def test_resume_extends_finished_run_in_new_process():
    overrides = QUICK | CASES["dddqn_cartpole"] | {"run.steps": 135, "run.eval_episodes": 1, "run.eval_every": 200}
    short = graphs.train("dddqn_cartpole", overrides, eager=True, quiet=True)
    uninterrupted = graphs.train(short.folder / "spec.yaml", {"run.steps": 400}, eager=True, quiet=True)
    subprocess.run([*RUNNER, "resume", short.folder, "--steps", "400"], check=True)
    assert get_run_outcome(short.folder) == get_run_outcome(uninterrupted.folder)
    scalars = EventAccumulator(str(short.folder)).Reload().Scalars("updates")
    assert [scalar.step for scalar in scalars] == [100, 200, 300, 400]
    assert [row["step"] for row in read_metrics(short)] == [100, 200, 300, 400]


def test_compiled_run_resumes_with_compiled_kernels():
    uninterrupted = graphs.train("dqn_cartpole", BRIEF, quiet=True)
    killed = simulate_kill(uninterrupted.folder, min(list_checkpoints(uninterrupted.folder)), "copy")
    with mock.patch.object(CpuBackend, "__init__", autospec=True, side_effect=CpuBackend.__init__) as create_backend:
        resumed = graphs.resume(killed, quiet=True)
    backend = create_backend.call_args.args[0]
    assert "train" in backend.compiled_event_names
    assert backend.fallback_messages == []
    assert get_run_outcome(resumed.folder) == get_run_outcome(uninterrupted.folder)


def test_sigterm_saves_resumable_run_and_lock_excludes_second_writer():
    overrides = QUICK | {"run.steps": 1500, "params.updates_per_step": 0.2}
    arguments = [
        "sac_pendulum",
        *(f"--set={key}={value}" for key, value in overrides.items()),
        "--eager",
        "--out",
        "out",
    ]
    with subprocess.Popen([*RUNNER, *arguments], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (Path("out/metrics.jsonl").exists() and read_metrics("out")):
            time.sleep(0.01)
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(graphs.SpecError, match="another process is writing"):
                graphs.resume("out")
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)
    assert process.returncode == 130
    assert 0 < Checkpoint.find("out").step < 1500
    uninterrupted = graphs.train("sac_pendulum", overrides, eager=True, quiet=True)
    assert get_run_outcome(graphs.resume("out", quiet=True).folder) == get_run_outcome(uninterrupted.folder)


@pytest.fixture(scope="module")
def saved_at_every_step(tmp_path_factory):
    overrides = {"run.checkpoint_every": 1, "run.keep_checkpoints": 0, "run.log_every": 7, "env.max_episode_steps": 6}
    overrides |= {"run.eval_every": 20, "run.eval_episodes": 1, "run.steps": 45, "params.capacity": 16}
    overrides = QUICK | CASES["dddqn_cartpole"] | overrides | {"env.count": 1, "params.warmup_steps": 5}
    return graphs.train("dddqn_cartpole", overrides, tmp_path_factory.mktemp("every"), eager=True, quiet=True).folder


@settings(max_examples=6)
@given(st.integers(1, 45))
def test_resume_from_any_step(saved_at_every_step, step):
    with tempfile.TemporaryDirectory() as temporary_directory, pytest.MonkeyPatch.context() as patched:
        patched.setattr("graphs.reporting.html_report.write_report", str)
        resumed = graphs.resume(
            simulate_kill(saved_at_every_step, step, Path(temporary_directory) / "copy"), quiet=True
        )
        assert get_run_outcome(resumed.folder) == get_run_outcome(saved_at_every_step)


@pytest.mark.parametrize("spec", ["sac_pendulum", "hiro_point_maze"])
def test_resume_from_initial_checkpoint(spec, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr("graphs.training.collector.Collector.step", mock.Mock(side_effect=KeyboardInterrupt))
        train(spec, "out")
    assert list(list_checkpoints(Path("out"))) == [0]
    assert get_run_outcome(graphs.resume("out", quiet=True).folder) == get_run_outcome(train(spec).folder)


USER_CODE = """
import collections, dataclasses, enum, random
import attrs, gymnasium, numpy as np, torch

class Level(enum.Enum):
    LOW, HIGH = 1, 2

@dataclasses.dataclass
class Entry:
    total: float
    level: Level

@attrs.define
class History:
    entries: collections.deque = attrs.field(factory=lambda: collections.deque(maxlen=3))
    counts: dict = attrs.field(factory=lambda: collections.defaultdict(int))
    drift: np.ndarray = attrs.field(factory=lambda: np.zeros(1))
    rng: random.Random = attrs.field(factory=lambda: random.Random(1))
    last: object = None

    def write(self, obs):
        self.counts[int(obs)] += 1
        self.drift += self.rng.random() + np.random.rand() + self.counts[0]
        self.entries.append(Entry(float(self.drift[0]), Level.HIGH if self.counts[0] % 2 else Level.LOW))
        self.last = obs.clone()

    def __call__(self, obs):
        value = sum(entry.total * entry.level.value for entry in self.entries) + (0 if self.last is None else self.last)
        return (obs * 0 + value / 1000).float()

class Walk(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-99, 99, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros(2)
        self.position = self.state[:1]
        return self.position, {}

    def step(self, action):
        self.state += self.np_random.normal() + action
        return self.position, float(self.state[1]), False, False, {}

gymnasium.register("Walk-v0", Walk, max_episode_steps=5)
"""


def test_resume_restores_user_component_and_env_after_run_has_moved(write):
    write("project/mine.py", USER_CODE)
    spec = make_counter_spec(
        ["action = history(obs)", "log(action=action)", "return action"],
        {"write": make_event("step", "history.write(next_obs)")},
        {"id": "mine:Walk-v0"},
        imports=["mine.py"],
        components=make_components(history="History"),
        run={"steps": 16, "log_every": 2, "eval_episodes": 1, "checkpoint_every": 2},
    )
    path = write("project/spec.json", json.dumps(spec))
    uninterrupted = graphs.train(path, eager=True, quiet=True)
    short = graphs.train(path, {"run.steps": 7}, eager=True, quiet=True)
    shutil.rmtree("project")
    moved = graphs.resume(shutil.move(short.folder, "moved é"), 16, quiet=True)
    assert get_run_outcome(moved.folder) == get_run_outcome(uninterrupted.folder)
    assert graphs.load_policy(moved)([0.0]) == graphs.load_policy(uninterrupted)([0.0]) != 0
    load_overrides = {"components.history.load": str(uninterrupted.folder), "events.write": None}
    loaded = graphs.train(moved.folder / "spec.yaml", load_overrides, eager=True, quiet=True)
    assert graphs.load_policy(loaded)([0.0]) == graphs.load_policy(uninterrupted)([0.0])


def test_resume_after_env_error_starts_new_episodes(capsys):
    with pytest.raises(graphs.RunError, match="on fire"):
        train(out="out", env__id="Counter-v0", env__kwargs={"fails_at": 40})
    assert graphs.resume("out").summary["steps"] == 60
    assert "saved at an error" in capsys.readouterr().err


def test_resume_extends_last_phase_budget():
    spec = make_counter_spec(phases={"first": {"steps": 4}, "second": {"steps": 4}}, run={"eval_episodes": 0})
    summary = graphs.resume(graphs.train(spec, eager=True, quiet=True), 20, quiet=True).summary
    assert summary["phases"] == {"first": {"start": 0, "end": 4}, "second": {"start": 4, "end": 20}}


def test_resume_of_finished_run_overrides_nothing(capsys):
    run = train()
    files = read_files(run.folder)
    assert runner.main(["resume", str(run.folder)]) == 0
    assert "finished at step 60" in capsys.readouterr().err
    assert read_files(run.folder) == files


def test_resume_rejects_invalid_arguments_and_overrides_nothing(capsys):
    run = train()
    files = read_files(run.folder)
    format_1_run = shutil.copytree(ROOT / "tests/stored/format-1/ppo_cartpole", "format 1")
    for arguments, expected in [
        ([run.folder, "--steps", 30], "already taken 60 steps"),
        ([Checkpoint.find(run).directory], "this is one checkpoint"),
        (["nowhere"], "there is no checkpoint here"),
        ([format_1_run], "format 1, which holds no replay"),
    ]:
        assert runner.main(["resume", *map(str, arguments)]) == 2
        assert expected in capsys.readouterr().err
    assert read_files(run.folder) == files


def test_resume_rejects_edited_spec():
    run = train()
    spec_path = run.folder / "spec.yaml"
    spec_path.write_text(spec_path.read_text().replace("batch_size: 16", "batch_size: 8"))
    with pytest.raises(graphs.SpecError, match="differs from the spec that was trained"):
        graphs.resume(run, 100)
