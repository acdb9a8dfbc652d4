"""The HAC spec."""

import pytest
import torch

from tests.helpers import run_loop_steps
from tests.specs.helpers import MAZE_CORRIDOR, NO_UPDATES, get_replay_contents, train_eagerly


@pytest.mark.parametrize(
    ("goals_path", "level", "renewed_levels"),
    [
        ("subgoals", "worker", ["worker"]),
        ("far_goals", "middle", ["middle", "worker"]),
        ("top.goals", "top", ["top", "middle", "worker"]),
    ],
)
def test_hac_renews_goals_at_and_below_level_that_reaches_its_goal(goals_path, level, renewed_levels):
    graph = run_loop_steps("hac_point_maze", 150, NO_UPDATES | {"components.top.goals.threshold": 5}).graph
    replay = get_replay_contents(graph)
    next_obs = {key: value[:, :-1] for key, value in replay["next_obs"].items()}
    reached = graph.components[goals_path].reached(next_obs, replay[level]["target"][:, :-1])
    assert reached.any()
    for renewed_level in renewed_levels:
        is_renewed_on_next_step = replay[renewed_level]["renewed"][:, 1:]
        assert is_renewed_on_next_step[reached].all(), renewed_level


def test_subgoal_testing_disables_noise_at_all_lower_levels():
    overrides = {"params.warmup_steps": 0, "params.updates_per_step": 0, "components.worker.view.normalize": False}
    graph = run_loop_steps("hac_point_maze", 40, overrides).graph
    replay = get_replay_contents(graph)
    policy_input = graph.components["worker.view"](replay["obs"], replay["worker"]["target"])
    greedy_action = graph.components["worker.learner.actor"](policy_input)
    is_noiseless = (greedy_action - replay["worker"]["choice"]).abs().amax(-1) < 1e-6
    is_middle_testing = replay["middle"]["testing"]
    is_top_testing = replay["top"]["testing"]
    assert torch.equal(is_noiseless, is_middle_testing)
    assert is_middle_testing[is_top_testing].all()
    assert is_top_testing.any()
    assert is_top_testing.sum() < is_middle_testing.sum()
    assert not is_middle_testing.all()


def test_hac_learns_to_approach_goal_in_corridor():
    overrides = {
        "run.steps": 24_000,
        "params.warmup_steps": 4000,
        "params.lr": {"start": 0.01, "end": 0.001},
        "params.tau": 0.2,
        "params.gamma": 0.8,
    }
    run = train_eagerly("hac_point_maze", MAZE_CORRIDOR | overrides)
    # HAC takes much longer to learn to stay at the goal than to reach it, so this checks the return, not the success.
    # A stationary policy gives -28, and the untrained policy gives -36.
    assert run.summary["evaluation"]["return_mean"] > -20
