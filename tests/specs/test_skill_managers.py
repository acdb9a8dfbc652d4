"""Managers that learn a task over frozen skills."""

import numpy as np
import torch

import graphs
from tests.helpers import ROOT, read_weights, run_loop_steps
from tests.specs.helpers import read_report, train_eagerly, train_skills


def make_point_navigation_overrides(skills_run):
    """Return the overrides that run agents/skill_manager.yaml on the point env, with the skills of `skills_run`."""
    env = {
        "id": "skillwire/Point-v0",
        "count": 10,
        "max_episode_steps": 60,
        "wrappers": [{"type": "Navigation", "side": 16}],
    }
    return {"env": env, "params.skills_run": str(skills_run), "params.period": 4, "run.steps": 100}


def test_manager_learns_in_second_phase_and_report_separates_phases():
    overrides = {
        "run.eval_episodes": 40,
        "params.skill_steps": 12_000,
        "params.manager_start": 15_000,
        "events.train_manager.at.rate": 0.15,
        "components.manager": {"batch_size": 64, "gamma": 0.9, "lr": 0.003},
    }
    run = train_skills("diayn_point_manager", 24_000, overrides)
    assert run.summary["evaluation"]["length_mean"] < 50  # The time limit is 200, and arrival ends an episode.
    assert run.summary["evaluation"]["success_rate"] > 0.85
    assert graphs.load_policy(run)([0, 0], skill=3).shape == (2,)

    pretrained = read_weights(run, 12_000)
    final = read_weights(run)
    changed_components = {name.partition(".")[0] for name in final if not torch.equal(pretrained[name], final[name])}
    assert changed_components == {"manager"}

    phase_sections = read_report(run).partition("<h2>Wiring")[0]
    _, discover_section, task_section = phase_sections.split("<h2>Phase: ")
    assert "success_rate" not in discover_section
    assert "success_rate" in task_section
    for skill_text in ("accuracy", "Where each skill"):
        assert skill_text in discover_section
        assert skill_text not in task_section


def test_manager_discounts_per_env_step_and_bootstraps_at_time_limit():
    overrides = make_point_navigation_overrides(ROOT / "tests/stored/format-1/dads_point")
    overrides |= {"params.gamma": 0.5, "env": {"id": "Beacon-v0"}}
    components = run_loop_steps("agents/skill_manager.yaml", 8, overrides).graph.components
    span = components["manager.spans"].batch_at(np.zeros(2, int), np.array([0, 4]))
    rewards, ended = components["manager.reward"](span)
    batch = components["manager.fold"](span, rewards, ended)
    # The reward is 1 per step, and the time limit truncates the second span to 2 steps.
    assert batch["reward"].tolist() == [1.875, 1.5]
    assert batch["discount"].tolist() == [0.5**4, 0.5**2]


def test_manager_learns_over_frozen_skills_of_earlier_run():
    skills_run = train_skills("metra_point", 4000, {"run.eval_episodes": 0})
    overrides = make_point_navigation_overrides(skills_run.folder) | {
        "run.steps": 20_000,
        "run.eval_episodes": 40,
        "params.warmup_steps": 3000,
        "params.gamma": 0.95,
        "params.updates_per_step": 0.1,
        "params.batch_size": 64,
        "params.lr": 0.003,
        "components.manager.learner.temperature": {"initial": 0.01, "learned": False},
    }
    run = train_eagerly("agents/skill_manager.yaml", overrides)
    assert run.summary["evaluation"]["success_rate"] > 0.85

    manager_run_weights = read_weights(run)
    for name, tensor in read_weights(skills_run).items():
        if "optimizer" not in name:
            assert torch.equal(manager_run_weights[f"skills.{name}"], tensor), name

    # Resuming must not need the run that the skills came from.
    skills_run.folder.rename("moved")
    assert graphs.resume(run, 20_010, quiet=True).summary["steps"] == 20_010
