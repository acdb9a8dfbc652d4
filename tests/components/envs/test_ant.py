import inspect

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.mujoco.ant_v5 import AntEnv
from gymnasium.envs.registration import load_env_creator

from components.envs.adapters.vector_entry_points import get_single_env_kwargs, get_vector_entry_point
from components.envs.ant import BatchedAnt
from tests.mujoco_batches import TRIPOD_PATH, run_steps, sample_actions, select_env

KWARGS = {
    "defaults": {},
    "skills": {
        "exclude_current_positions_from_observation": False,
        "include_cfrc_ext_in_observation": False,
        "terminate_when_unhealthy": False,
        "contact_cost_weight": 0,
    },
    "changed": {
        "frame_skip": 3,
        "forward_reward_weight": 1.7,
        "ctrl_cost_weight": 0.3,
        "contact_cost_weight": 0.02,
        "healthy_reward": 0.1,
        "main_body": "aux_2",
        "healthy_z_range": [0.5, 0.8],
        "contact_force_range": [-3.0, 7.0],
        "reset_noise_scale": 0.2,
        "include_cfrc_ext_in_observation": False,
        "width": 100,
    },
    "other_model": {"xml_file": TRIPOD_PATH, "healthy_z_range": [0.4, 0.6]},
}


@pytest.mark.parametrize("name", KWARGS)
def test_batched_ant_steps_equal_gymnasium_bit_for_bit(name):
    batch = BatchedAnt(3, autoreset_mode="Disabled", **KWARGS[name])
    batch.reset(seed=0)
    envs = [gymnasium.make("Ant-v5", **KWARGS[name]).unwrapped for _ in range(3)]
    for env, qpos, qvel in zip(envs, batch.simulator.qpos, batch.simulator.qvel, strict=True):
        env.set_state(qpos, qvel)
    actions = sample_actions(batch, 60)
    steps = run_steps(batch, actions)
    for step, action in zip(steps, actions, strict=True):
        assert not step[-1].pop("discard").any()
        for index, env in enumerate(envs):
            np.testing.assert_equal(select_env(step, index), env.step(action[index]))
    assert batch.single_observation_space == envs[0].observation_space
    assert batch.single_action_space == envs[0].action_space
    assert any(info["reward_contact"].any() for *_, info in steps) == (name != "skills")
    assert any(terminated.any() for _, _, terminated, _, _ in steps) == (name != "skills")


def test_batched_ant_resets_equal_gymnasium_with_same_seed():
    batch = BatchedAnt(1, reset_noise_scale=0.3)
    env = gymnasium.make("Ant-v5", reset_noise_scale=0.3)
    for seed in (5, None):
        obs, info = select_env(batch.reset(seed=seed), 0)
        expected_obs, expected_info = env.reset(seed=seed)
        np.testing.assert_equal(obs, expected_obs)
        assert {key: value for key, value in info.items() if value} == expected_info
        for action in sample_actions(batch, 12):
            assert batch.step(action)[1][0] == env.step(action[0])[1]


def test_batched_ant_has_gymnasium_defaults():
    expected_parameters = inspect.signature(AntEnv.__init__).parameters
    defaults = {name: parameter.default for name, parameter in inspect.signature(BatchedAnt).parameters.items()}
    del defaults["num_envs"], defaults["options"]
    assert defaults == {name: expected_parameters[name].default for name in defaults}
    forwarded_names = {"self", "xml_file", "frame_skip", "default_camera_config", "kwargs"}
    assert set(expected_parameters) - set(defaults) == forwarded_names


def test_batched_ant_rejects_unknown_argument():
    with pytest.raises(TypeError, match="'healthy_rewrd'"):
        BatchedAnt(1, healthy_rewrd=1)


def test_vector_entry_point_leaves_gymnasium_registry_unchanged():
    assert load_env_creator(get_vector_entry_point("Ant-v5")) is BatchedAnt
    assert get_vector_entry_point("Ant-v4") is None
    assert gymnasium.spec("Ant-v5").vector_entry_point is None


def test_single_env_kwargs_omit_batch_arguments_only_for_third_party_env():
    kwargs = {"frame_skip": 2, "simulator": {}, "randomize": {}}
    assert get_single_env_kwargs("Ant-v5", kwargs) == {"frame_skip": 2}
    assert get_single_env_kwargs("skillwire/Robot-v0", kwargs) == kwargs
