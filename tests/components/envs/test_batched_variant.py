"""Each batched point, maze, grid, chain, bit flip and Catch env is compared with its single env."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import components.envs  # noqa: F401 (registers the built-in envs)
from components.protocols import supports_tensors

NUM_ENVS = 6
ENV_KWARGS = {
    "Point": {"side": 5.0, "speed": 0.3, "max_episode_steps": 25},
    "PointMaze": {"max_episode_steps": 70},
    "StochasticChain": {"slip": 0.2, "max_episode_steps": 20},
    "EasyChain": {},
    "TrapChain": {},
    "KeyGrid": {"step_cost": 0.01, "max_episode_steps": 20},
    "Grid2x2": {},
    "Grid4x4": {"max_episode_steps": 12},
    "BitFlip": {"bits": 3},
    "Catch": {},
}
all_envs = pytest.mark.parametrize("name", ENV_KWARGS)
all_devices = pytest.mark.parametrize("device", [None, "cpu"])


def make_batch(name, num_envs=NUM_ENVS, **options):
    return gymnasium.make_vec(f"skillwire/{name}-v0", num_envs, "vector_entry_point", **ENV_KWARGS[name] | options)


def sample_actions(batch, step_count):
    """Continuous actions exceed their bounds and repeat, so that a point reaches the walls."""
    rng = np.random.default_rng(0)
    if isinstance(batch.single_action_space, gymnasium.spaces.Discrete):
        actions = rng.integers(batch.single_action_space.n, size=(step_count, NUM_ENVS))
    else:
        actions = rng.uniform(-1.5, 1.5, (step_count // 20, NUM_ENVS, 2)).astype(np.float32).repeat(20, 0)
    return batch.to_array(actions)


def select_env(values, index):
    return tree_map(lambda array: np.asarray(array)[index], values)


def assert_equal_trees(actual, expected):
    np.testing.assert_equal(tree_map(np.asarray, actual), tree_map(np.asarray, expected))


def reset_single_env(env, batch, index):
    """Reset `env` to the random initial state of the batch's env `index`, and return its observation if it is fixed."""
    obs, _ = env.reset(seed=0)
    state = select_env(copy.deepcopy(batch.get_state_arrays()), index)
    single = env.unwrapped
    match type(single).__name__:
        case "PointMaze":
            single.position = state["position"].tolist()
            single.task.goal = state["goal"]
        case "BitFlip":
            vars(single).update(state)
        case "Catch":
            single.column = int(state["column"])
            single.slant = int(state["slant"])
        case _:
            return obs
    return None


def assert_equal_steps(batch_step, single_step):
    obs, reward, terminated, truncated, info = batch_step
    expected_obs, expected_reward, expected_terminated, expected_truncated, expected_info = single_step
    np.testing.assert_equal(obs, expected_obs)
    assert reward == pytest.approx(expected_reward, rel=1e-15, abs=0)  # `math.dist` and `norm` round differently.
    assert terminated == expected_terminated
    assert terminated or truncated == expected_truncated
    np.testing.assert_equal(info, expected_info)


@all_envs
@all_devices
@pytest.mark.parametrize("autoreset_mode", ["NextStep", "Disabled"])
def test_batch_follows_single_envs(name, device, autoreset_mode):
    batch = make_batch(name, device=device, autoreset_mode=autoreset_mode)
    envs = [gymnasium.make(f"skillwire/{name}-v0", **ENV_KWARGS[name]) for _ in range(NUM_ENVS)]
    if name == "StochasticChain":
        sample_outcomes = batch.sample_outcomes

        def share_outcomes():
            outcomes = sample_outcomes()
            for env, outcome in zip(envs, outcomes, strict=True):
                env.unwrapped.slip = float(outcome)
            return outcomes

        batch.sample_outcomes = share_outcomes

    def start_episodes(obs, mask):
        for index in np.flatnonzero(mask):
            expected_obs = reset_single_env(envs[index], batch, index)
            if expected_obs is not None:
                np.testing.assert_equal(select_env(obs, index), expected_obs)

    start_episodes(batch.reset(seed=0)[0], np.ones(NUM_ENVS, bool))
    is_restarting = np.zeros(NUM_ENVS, bool)
    episode_count = 0
    for step_index, actions in enumerate(sample_actions(batch, 100)):
        step = batch.step(actions)
        obs, reward, terminated, truncated, _ = step
        for index in np.flatnonzero(~is_restarting):
            assert_equal_steps(select_env(step, index), envs[index].step(np.asarray(actions)[index]))
        is_done = np.asarray(terminated | truncated)
        episode_count += is_done.sum()
        if autoreset_mode == "NextStep":
            assert not np.asarray(reward)[is_restarting].any()
            assert not is_done[is_restarting].any()
            start_episodes(obs, is_restarting)
            is_restarting = is_done
        else:
            # One env is reset early, so that episodes of a fixed length are not aligned.
            mask = is_done | ((np.arange(NUM_ENVS) == 1) & (step_index == 7))
            start_episodes(batch.reset(options={"reset_mask": mask})[0], mask)
    assert episode_count >= NUM_ENVS


@all_envs
@all_devices
def test_batch_observations_match_space(name, device):
    batch = make_batch(name, device=device)
    obs, info = batch.reset(seed=0)
    assert all(isinstance(array, torch.Tensor if device else np.ndarray) for array in tree_leaves((obs, info)))
    assert all(len(array) == NUM_ENVS for array in info.values())
    space = batch.observation_space
    obs = tree_map(np.asarray, obs)
    assert obs in space
    expected_dtypes = {array.dtype for array in tree_leaves(space.sample())}
    assert {array.dtype for array in tree_leaves(obs)} == expected_dtypes


@all_envs
@all_devices
def test_batch_results_are_not_modified_by_later_calls(name, device):
    batch = make_batch(name, device=device)
    results = [batch.reset(seed=0)]
    expected = copy.deepcopy(results)
    for actions in sample_actions(batch, 20):
        results.append(batch.step(actions))
        expected.append(copy.deepcopy(results[-1]))
    batch.reset()
    assert_equal_trees(results, expected)


@all_envs
@all_devices
def test_batch_state_dict_round_trips(name, device):
    batch = make_batch(name, device=device)
    batch.reset(seed=0)
    actions = sample_actions(batch, 80)
    for action in actions[:7]:
        batch.step(action)
    state = copy.deepcopy(batch.state_dict())
    expected = [batch.step(action) for action in actions[7:]]

    restored = make_batch(name, device=device)
    restored.reset(seed=1)
    restored.load_state_dict(state)
    assert_equal_trees([restored.step(action) for action in actions[7:]], expected)


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.operators.add(operator.overloadpacket)
        return operator(*args, **kwargs or {})


@all_envs
def test_batch_steps_without_host_values(name):
    """Fake tensors raise on a host read or a data-dependent shape, and `lift_fresh` is a tensor built on the host."""
    batch = make_batch(name, device="cpu", autoreset_mode="Disabled")
    actions = sample_actions(batch, 20)[0]
    batch.reset(seed=0)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        for owner in (batch, vars(batch).get("task", batch)):
            tensors = {key: value for key, value in vars(owner).items() if isinstance(value, torch.Tensor)}
            vars(owner).update({key: mode.from_tensor(tensor) for key, tensor in tensors.items()})
        state_arrays = batch.get_state_arrays()
        with OperatorRecorder() as recorder:
            _, _, terminated, truncated, _ = batch.step(mode.from_tensor(actions))
            batch.reset(options={"reset_mask": terminated | truncated})
    assert torch.ops.aten.copy_ in recorder.operators
    assert torch.ops.aten.lift_fresh not in recorder.operators
    assert all(batch.get_state_arrays()[key] is array for key, array in state_arrays.items())


@all_devices
def test_batched_chain_slips_with_given_probability(device):
    batch = make_batch("StochasticChain", 20_000, device=device)
    batch.reset(seed=0)
    obs, *_ = batch.step(np.ones(20_000, np.int64))
    assert np.mean(np.asarray(obs) == 0) == pytest.approx(0.2, abs=0.01)


@all_devices
def test_batched_bit_flip_samples_distinct_pairs_uniformly(device):
    obs, _ = make_batch("BitFlip", 56_000, device=device).reset(seed=0)
    state, goal = (np.asarray(obs[key]) @ [4, 2, 1] for key in ("observation", "desired_goal"))
    counts = np.bincount(8 * state + goal, minlength=64).reshape(8, 8)
    np.testing.assert_allclose(counts, 1000 * (1 - np.eye(8)), rtol=0.15)


@all_devices
def test_batched_point_maze_samples_goals_uniformly_over_free_cells(device):
    obs, _ = make_batch("PointMaze", 7000, device=device).reset(seed=0)
    goals = np.asarray(obs["desired_goal"])
    centers = 8 * np.round(goals / 8)
    cells, counts = np.unique(centers, axis=0, return_counts=True)
    assert set(map(tuple, cells)) == {(0, 0), (8, 0), (16, 0), (16, 8), (16, 16), (8, 16), (0, 16)}
    np.testing.assert_allclose(counts, 1000, rtol=0.15)
    assert (goals - centers).std() == pytest.approx(8 / 12**0.5, rel=0.02)
    assert np.abs(np.asarray(obs["observation"])).max() == pytest.approx(0.1, abs=1e-3)


def test_batched_point_maze_reaches_fixed_goal():
    batch = make_batch("PointMaze", goal=[0, 16], max_episode_steps=150)
    batch.reset(seed=0)
    for action in np.float32([[1, 0], [0, 1], [-1, 0]]).repeat(32, 0):
        obs, _, _, _, info = batch.step(np.tile(action, (NUM_ENVS, 1)))
    assert (obs["desired_goal"] == [0, 16]).all()
    assert info["is_success"].all()


@all_devices
def test_batched_catch_samples_every_initial_state(device):
    batch = make_batch("Catch", 1000, device=device)
    batch.reset(seed=0)
    states = set(zip(batch.column.tolist(), batch.slant.tolist(), strict=True))
    assert states == {(column, slant) for column in range(16) for slant in (-1, 0, 1)}


@pytest.mark.parametrize("to_array", [np.asarray, torch.tensor])
@pytest.mark.parametrize(
    ("name", "desired_goals", "expected_rewards", "expected_terminations"),
    [("BitFlip", [[0, 0], [1, 0]], [0, -1], [True, False]), ("PointMaze", [[0, 0], [3.0, 4]], [0, -0.5], [False] * 2)],
)
def test_goal_functions_preserve_array_type(name, desired_goals, expected_rewards, expected_terminations, to_array):
    env = gymnasium.make(f"skillwire/{name}-v0").unwrapped
    desired = to_array(desired_goals)
    for function, expected in ((env.compute_reward, expected_rewards), (env.compute_terminated, expected_terminations)):
        result = function(0 * desired, desired, {})
        assert supports_tensors(function)
        assert type(result) is type(desired)
        assert result.tolist() == expected


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Point", {"render_mode": "rgb_array"}, "does not render"),
        ("PointMaze", {"goal": [1, 2, 3]}, "must have 2 coordinates"),
        ("Grid2x2", {"rows": ["..", ".G"]}, "exactly one 'S'"),
    ],
)
def test_batch_rejects_invalid_arguments(name, kwargs, message):
    with pytest.raises(ValueError, match=message):
        make_batch(name, **kwargs)
