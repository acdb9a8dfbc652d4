"""The HIRO specs."""

import pytest
import torch

from graphs.inference.policy import open_run
from tests.helpers import run_loop_steps
from tests.specs.helpers import MAZE_CORRIDOR, NO_UPDATES, read_report, train_eagerly


def set_constant_std(sac_actor):
    """Give a SAC actor with 2-D actions a small constant std, so that the nearest mean has the highest likelihood."""
    output_layer = sac_actor.layers[2]
    output_layer.weight.data[2:] = 0.0
    output_layer.bias.data[2:] = -6.0


@pytest.mark.parametrize(
    ("spec", "lower_level"),
    [("hiro_point_maze", "worker"), ("hiro_sac_point_maze", "worker"), ("hiro3_point_maze", "middle")],
)
def test_off_policy_correction_recovers_goal_that_produced_actions(spec, lower_level):
    graph = run_loop_steps(spec, 40, NO_UPDATES).graph
    span = graph.components["top.spans"].sample(32)
    correction = graph.components["top.relabel"]
    candidates = correction.goals.half_range * (2 * torch.rand(32, 5, 2) - 1)
    true_subgoals = candidates[:, 3]

    target = correction.goals.target(span["obs"], true_subgoals)
    policy_input = graph.components[f"{lower_level}.view"](span["below"]["obs"], target[:, None])
    _, mode_flow = graph.root.evaluate(graph.spec.tree.replace(f"${lower_level}.learner.mode"), None)
    span["below"]["action"] = mode_flow(policy_input)
    if spec == "hiro_sac_point_maze":
        set_constant_std(graph.components["worker.learner.actor"])
    assert torch.equal(correction.best(span, candidates), true_subgoals)


def test_hiro_learns_to_reach_goal_in_corridor():
    overrides = {
        "run.steps": 16_000,
        "params.warmup_steps": 2000,
        "params.lr": 0.005,
        "params.tau": 0.1,
        "components.top.gamma": 0.7,
    }
    run = train_eagerly("hiro_point_maze", MAZE_CORRIDOR | overrides)
    assert run.summary["evaluation"]["success_rate"] == 1
    graph, _ = open_run(run)
    assert graph.components["memory"].fields == {}
    assert "each level&#39;s subgoals" in read_report(run)
