"""The DADS specs."""

import pytest

from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec
from tests.helpers import read_metrics, run_loop_steps
from tests.specs.helpers import get_replay_contents, train_skills


def test_dads_learns_continuous_skills_and_plans_with_them():
    evaluation = train_skills("dads_point", 10_000, {}).summary["evaluation"]
    assert evaluation["skills"]["sectors"] >= 7
    assert evaluation["planner"]["final_distance"] < 2  # A stationary policy gives 7.6.


def test_dads_learns_discrete_skills_on_policy_with_state_conditioned_model():
    overrides = {
        "spaces.skill_space": {"type": "Discrete", "n": 4},
        "params.hold": None,
        "env.max_episode_steps": 20,
        "components.method.model.hide": [],
        "components.method.planner": {"type": "DiscretePlanner", "model": "$method.model", "hold": 2},
        "components.memory": {"type": "FifoBuffer", "capacity": 400},
        "events.train_model": {"at": "memory.full", "times": 32},
        "events.rescale.at": "memory.full",
        "events.train_skills": {"at": "memory.full", "times": 48},
        "modes.plan.probes.planner.goals": {"type": "Box", "low": -4, "high": 4, "shape": [2]},
    }
    run = train_skills("dads_point", 10_000, overrides)
    assert read_metrics(run)[-1]["train_skills/skill_reward"] > 0.9  # The maximum is log 4 = 1.39.
    assert run.summary["evaluation"]["planner"]["final_distance"] < 1  # A stationary policy gives 3.1.


def test_replay_stores_skill_that_selected_each_action():
    result = run_loop_steps("dads_point", 7, {"params.hold": 3, "env.count": 1})
    skills = get_replay_contents(result.graph)["skill"][0].tolist()
    first_occurrences = [skills.index(skill) for skill in skills]
    assert first_occurrences == [0, 0, 0, 3, 3, 3, 6]
    assert skills[-1] == result.executor.state["skill"][0].tolist()


def test_off_policy_dads_stores_behavior_log_probability():
    overrides = {"params.hidden": [16], "params.warmup_steps": 1000}
    graph = run_loop_steps("dads_ant_paper", 1, overrides).graph
    replay = get_replay_contents(graph)
    # The action was selected before the normalizer's first update.
    initial_normalizer = validate_spec(load_spec("dads_ant_paper", overrides)).build().components["normalizer"]
    policy_input = graph.components["view"](initial_normalizer(replay["obs"][..., 2:]), replay["skill"])
    expected_log_prob = graph.components["learner.actor"].log_prob(policy_input, replay["action"])
    assert replay["behaviour"].item() == pytest.approx(expected_log_prob.item())
