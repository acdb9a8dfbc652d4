import sys

import gymnasium
import numpy as np
import pytest

import graphs
from graphs.inference.checkpoint_evaluation import CheckpointEvaluator
from tests.graphs.specs import make_counter_spec
from tests.helpers import train

OBS = np.float32([1, 0, 0.5])


@pytest.fixture(scope="module")
def skill_policy(tmp_path_factory):
    out = tmp_path_factory.mktemp("skills")
    return graphs.load_policy(train("dads_point", out, params__train_every=20, env__max_episode_steps=6))


def test_policy_acts_as_evaluation_does_without_env_or_replay(monkeypatch):
    run = train()
    episodes = CheckpointEvaluator(run).evaluator.run_episodes(1)
    monkeypatch.setattr(gymnasium, "make", None)
    policy = graphs.load_policy(run)
    actions = [policy(obs) for obs in episodes.obs[0][:-1]]
    assert type(actions[0]) is np.ndarray
    assert actions[0].dtype == np.float32
    np.testing.assert_allclose(actions, episodes.action[0], atol=1e-6)
    assert policy.graph.components["memory"].fields == {}


def test_stochastic_policy_samples():
    policy = graphs.load_policy(train(), stochastic=True)
    assert policy(OBS) != policy(OBS)


def test_skill_input_selects_mode(skill_policy):
    assert (skill_policy([1, 2], skill=[1, 0]) != skill_policy([1, 2], skill=np.array([0.0, -1.0]))).all()


def test_planner_is_deterministic_after_reset(skill_policy):
    skill_policy.reset()
    action = skill_policy([1, 2], goal=(5, 5))
    skill_policy.reset()
    np.testing.assert_array_equal(skill_policy([1, 2], goal=(5, 5)), action)


@pytest.mark.parametrize(
    ("obs", "inputs", "expected"),
    [
        ([1, 2], {"skill": [2, 0]}, r"the skill must be 2 finite number\(s\) from -1 to 1, not \[2, 0\]"),
        ([1, 2], {"skill": [0, 0, 0]}, "the skill must be 2 finite"),
        ([1, 2], {"goal": [np.nan, 0]}, "the goal must be 2 finite"),
        ([1, 2], {"goal": [np.inf, 0]}, "the goal must be 2 finite"),
        ([1, 2], {"speed": 1}, "it takes skill or goal"),
        ([0, 0, 0], {}, "takes one observation of Box"),
    ],
)
def test_policy_rejects_invalid_arguments(skill_policy, obs, inputs, expected):
    with pytest.raises(graphs.SpecError, match=expected):
        skill_policy(obs, **inputs)


@pytest.fixture
def installed_module(write, monkeypatch):
    """Yields a function that uninstalls it."""
    path = write("site/installed_goal_env.py", """
        import attrs, gymnasium

        gymnasium.register("InstalledGoal-v0", "components.envs.bit_flip:BitFlip")

        @attrs.define
        class Identity:
            def __call__(self, obs):
                return obs
        """)  # fmt: skip
    monkeypatch.syspath_prepend(path.parent)

    def uninstall():
        path.unlink(missing_ok=True)
        sys.modules.pop("installed_goal_env", None)
        gymnasium.registry.pop("InstalledGoal-v0", None)

    yield uninstall
    uninstall()


def test_policy_needs_no_env_module(installed_module):
    run = train("her_bit_flip", env={"id": "installed_goal_env:InstalledGoal-v0"})
    policy = graphs.load_policy(run)
    obs = policy.observation_space.sample()
    expected = policy(obs)
    installed_module()
    assert graphs.load_policy(run)(obs) == expected
    with pytest.raises(graphs.SpecError, match="importing 'installed_goal_env' failed"):
        CheckpointEvaluator(run)


def test_policy_names_missing_module_of_component(installed_module):
    components = {"identity": {"type": "Identity"}}
    spec = make_counter_spec(["x = identity(obs)", "return x"], imports=["installed_goal_env"], components=components)
    run = graphs.train(spec, eager=True, quiet=True)
    installed_module()
    with pytest.raises(graphs.SpecError, match="importing 'installed_goal_env' failed"):
        graphs.load_policy(run)
