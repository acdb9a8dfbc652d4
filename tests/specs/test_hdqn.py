"""The h-DQN specs."""

import pytest

from tests.helpers import get_spec_error_message, run_loop_steps
from tests.specs.helpers import NO_UPDATES, get_replay_contents, read_report, train_eagerly

PRIORITIZED = {"components.worker.prioritized": True, "components.top.prioritized": True, "params.warmup_steps": 200}


def test_hdqn_counts_each_option_once_on_success_timeout_or_episode_end():
    overrides = NO_UPDATES | {"params.period": 3, "env.count": 1, "env.max_episode_steps": 7}
    graph = run_loop_steps("hdqn_key", 60, overrides).graph
    replay = get_replay_contents(graph)
    worker = replay["worker"]
    success = graph.components["success"]
    reached = replay["next_obs"] == worker["target"]
    unfinished_option_count = worker["renewed"].sum() - success.attempts.sum()
    assert unfinished_option_count in (0, 1)
    assert success.successes.sum() == reached.sum()
    assert worker["tries"].max() == 2


@pytest.mark.parametrize("level", ["worker", "top"])
def test_hdqn_updates_priorities(level):
    graph = run_loop_steps("hdqn_chain", 70, PRIORITIZED).graph
    assert len(set(graph.components[f"{level}.spans"].priorities[range(20)])) > 2


def test_hdqn_gate_blocks_only_manager_updates():
    tensors = run_loop_steps("hdqn_key", 70, PRIORITIZED).graph.tensors
    assert tensors["top.learner.target.calls"] == 0
    assert tensors["worker.learner.target.calls"] > 0


def test_hdqn_learns_to_collect_key():
    overrides = {
        "run.steps": 24_000,
        "run.eval_every": 0,
        "components.success": {"window": 20, "gate_successes": 20},
        "params.hidden": [32],
        "params.lr": 0.005,
        "params.tau": 0.1,
        "params.gamma": 0.9,
        "params.updates_per_step": 0.0625,
    }
    run = train_eagerly("hdqn_key", overrides)
    assert run.summary["evaluation"]["success_rate"] == 1
    report = read_report(run)
    assert "Success for each goal" in report
    assert "visits to each state" in report


def test_hdqn_names_capacity_that_its_spans_need():
    message = get_spec_error_message("hdqn_chain", {"params.capacity": 64, "env.count": 2})
    assert "'capacity' is 64; raise it to at least 100" in message
