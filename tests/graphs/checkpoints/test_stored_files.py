"""A run holds the models and data files that it reads, and `resume` rejects edits to them."""

import shutil
from pathlib import Path

import gymnasium
import pytest

import graphs
from graphs.checkpoints.comparison import get_run_outcome
from graphs.checkpoints.reader import Checkpoint
from graphs.inference.policy import open_run
from graphs.training.callbacks.base import Callback
from tests.helpers import QUICK, get_spec_error_message, read_metrics, train

MODEL = """
<mujoco>
  <include file="physics.xml"/>
  <asset><mesh file="meshes/body.obj"/></asset>
  <worldbody><body><joint name="z" type="slide"/><geom type="mesh" mesh="body"/></body></worldbody>
  <actuator><motor joint="z" ctrlrange="-1 1"/></actuator>
</mujoco>
"""
PHYSICS = '<mujoco><option gravity="0 0 {}"/></mujoco>'
LARGE_MESH = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n" + "# padding\n" * 10_000
ENV_CODE = """
from pathlib import Path

import gymnasium

from components.envs.robot import Robot

class Bot(Robot):
    def __init__(self):
        self.root = Path(__file__).{parent}
        super().__init__(str(self.root / "bot.xml"))

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float({reward_path}.read_text()), *rest

gymnasium.register("Bot-v0", Bot, max_episode_steps=5)
"""
NAMED_PATH = '(self.root / "rewards" / f"level_{self.frame_skip}.txt")'
UNNAMED_PATH = 'next((self.root / "rewards").iterdir())'


@pytest.fixture(autouse=True)
def _write_project(write, monkeypatch):
    monkeypatch.setattr("gymnasium.registry", registry := dict(gymnasium.registry))
    monkeypatch.setattr("gymnasium.envs.registration.registry", registry)
    write("project/bot.xml", MODEL)
    write("project/physics.xml", PHYSICS.format(-9))
    write("project/meshes/body.obj", LARGE_MESH)
    write("project/rewards/level_5.txt", "2")
    write("project/unrelated.txt", "")


@pytest.fixture
def model_spec(write):
    env = "{id: skillwire/Robot-v0, max_episode_steps: 5, kwargs: {xml_file: bot.xml}}"
    return write("project/model.yaml", f"extends: sac_pendulum.yaml\nenv: {env}")


@pytest.fixture
def write_code_spec(write):
    def write_spec(sections="imports: [bot.py]\nenv: {id: Bot-v0}", reward_path=NAMED_PATH, module_path="bot.py"):
        parent = "parent.parent" if "/" in module_path else "parent"
        write(f"project/{module_path}", ENV_CODE.format(parent=parent, reward_path=reward_path))
        return write("project/code.yaml", f"extends: sac_pendulum.yaml\n{sections}")

    return write_spec


def make_env(run, selector="latest"):
    graph, _ = open_run(run, selector)
    return graph.envs[""].make().unwrapped


def resume(run, steps=40):
    return graphs.resume(run, steps, eager=True, quiet=True)


def test_resume_uses_stored_model_after_original_is_removed(model_spec):
    settings = {"run__checkpoint_every": 10, "run__keep_checkpoints": 1, "run__eval_episodes": 1}
    expected = get_run_outcome(train(model_spec, run__steps=60, **settings).folder)
    run = train(model_spec, run__steps=30, **settings)
    shutil.rmtree("project")
    outcome = get_run_outcome(resume(run.folder.rename("moved"), 60).folder)
    assert outcome["weights"] == expected["weights"]
    assert outcome["replay"] == expected["replay"]


@pytest.mark.parametrize("remote", [None, "process"])
def test_training_ignores_model_edited_during_run(model_spec, write, remote):
    class EditModel(Callback):
        def on_checkpoint(self, path):
            write("project/physics.xml", "not a model")

    overrides = QUICK | {"run.steps": 10, "run.eval_episodes": 1, "env.remote": remote}
    run = graphs.train(model_spec, overrides, eager=True, quiet=True, callbacks=[EditModel()])
    assert Path("project/physics.xml").read_text() == "not a model"
    assert run.summary["evaluation"]


def test_check_rejects_code_that_reads_unstored_file(write_code_spec):
    assert "under 'data_files'" in get_spec_error_message(write_code_spec(reward_path=UNNAMED_PATH))


def test_checkpoint_alone_creates_env_from_stored_model(model_spec, write):
    shutil.copytree(Checkpoint.find(train(model_spec, run__steps=10)).directory, "checkpoint")
    write("project/physics.xml", PHYSICS.format(-1))
    shutil.rmtree("runs")
    assert make_env("checkpoint").model.opt.gravity[2] == -9


def test_load_policy_needs_no_stored_model(model_spec):
    directory = Checkpoint.find(train(model_spec, run__steps=10)).directory
    shutil.rmtree(directory / "env_files")
    assert graphs.load_policy(directory)([0.0, 0.0]).shape == (1,)


def test_run_stores_large_file_once_and_no_local_path_in_spec(model_spec, tmp_path):
    run = train(model_spec, run__steps=20, run__checkpoint_every=10)
    meshes = list(run.folder.rglob("body.obj"))
    assert len(meshes) == 3
    assert len({path.stat().st_ino for path in meshes}) == 1
    assert str(tmp_path) not in (run.folder / "spec.yaml").read_text()


def test_run_stores_both_models_with_one_name(model_spec, write):
    shutil.copytree("project", "moon")
    write("moon/physics.xml", PHYSICS.format(-1))
    run = train(model_spec, run__steps=10, env__eval_kwargs={"xml_file": "moon/bot.xml"})
    shutil.rmtree("moon")
    graph, _ = open_run(resume(run, 20))
    assert graph.envs[""].make().unwrapped.model.opt.gravity[2] == -9
    assert graph.envs[""].make(evaluation=True).unwrapped.model.opt.gravity[2] == -1


def test_open_run_rejects_edited_model(model_spec):
    run = train(model_spec, run__steps=10)
    (Checkpoint.find(run).directory / "env_files/physics.xml").write_text(PHYSICS.format(-1))
    with pytest.raises(graphs.SpecError, match="if it was edited on purpose, pass --trust"):
        open_run(run)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sections": "env: {id: 'bot:Bot-v0', remote: process}"},
        {"sections": "imports: [envs/bot.py]\nenv: {id: Bot-v0}", "module_path": "envs/bot.py"},
        {"sections": "imports: [bot.py]\ndata_files: [rewards]\nenv: {id: Bot-v0}", "reward_path": UNNAMED_PATH},
    ],
    ids=["beside_module", "module_in_env_id", "above_module", "declared"],
)
def test_resume_reads_stored_data_of_imported_env(write_code_spec, write, options):
    settings = {"run__checkpoint_every": 10, "run__keep_checkpoints": 1, "run__eval_episodes": 1}
    run = train(write_code_spec(**options), run__steps=12, **settings)
    write("project/rewards/level_5.txt", "100")
    write("project/physics.xml", PHYSICS.format(-1))
    resume(run, 25)
    resume(run, 40)
    assert {row["episode/return"] for row in read_metrics(run) if "episode/return" in row} == {10}
    assert make_env(run).model.opt.gravity[2] == -9
    assert not list(run.folder.rglob("unrelated.txt"))


def test_check_rejects_missing_data_file(write_code_spec):
    spec = write_code_spec("data_files: [levels]")
    assert "there is no file or directory 'levels'" in get_spec_error_message(spec)


@pytest.mark.parametrize("name", ["code/bot.py", "code/physics.xml", "code/added.py", "env_files/physics.xml"])
def test_resume_rejects_and_keeps_edit(write_code_spec, model_spec, name):
    run = train(write_code_spec() if name.startswith("code") else model_spec, run__steps=10)
    path = Path(run.folder / name)
    path.write_text("# edited")
    with pytest.raises(graphs.SpecError, match="a run cannot change midway") as caught:
        resume(run)
    assert caught.value.where == path
    assert path.read_text() == "# edited"
    path.unlink()
    assert resume(run, 20).summary["steps"] == 20


def test_resume_rejects_env_with_other_observation_shape(model_spec, monkeypatch, write):
    write("project/bot.xml", MODEL.replace("<motor", '<general dyntype="filter"'))
    run = train(model_spec, run__steps=10)
    monkeypatch.setattr("components.envs.robot.Robot.__init__.__defaults__", (5, 0.1, False, True, False, None, None))
    with pytest.raises(graphs.SpecError, match=r"the observation shape \(3,\), and now has \(2,\)"):
        resume(run)
