"""Overrides and training functions shared by the tests of the shipped specs."""

import graphs

FAST_LEARNER = {
    "params.hidden": [32],
    "params.lr": 0.01,
    "params.tau": 0.1,
    "params.batch_size": 64,
    "params.warmup_steps": 200,
    "env.count": 8,
    "params.updates_per_step": 0.125,
}
"""An off-policy learner that solves the test envs in a few thousand steps."""

SMALL_SKILL_LEARNER = {
    "run.eval_every": 0,
    "params.hidden": [32, 32],
    "params.batch_size": 64,
    "params.train_every": 100,
}

NO_UPDATES = {"params.warmup_steps": 10**6, "params.hidden": [16]}
"""A small agent that stays in warm-up."""

SHORT_HIERARCHY_RUN = {"env.count": 4, "run.steps": 240, "params.updates_per_step": 0.25}

MAZE_CORRIDOR = {
    "env": {"kwargs": {"goal": [7, 0]}, "eval_kwargs": {"goal": [7, 0]}, "max_episode_steps": 40},
    "run.eval_every": 0,
    "params.hidden": [32, 32],
    "params.updates_per_step": 0.06,
    "events.train_top.at.per": 1,
}
"""The point maze with a fixed goal in its first corridor."""


def train_eagerly(spec, overrides):
    """Train `spec` without compiling, and return the run. Unlike `tests.helpers.train`, it adds no overrides."""
    return graphs.train(spec, overrides, eager=True, quiet=True)


def train_on_env(spec, env_id, steps, overrides):
    """Train `spec` on `env_id` for `steps` env steps, with a final evaluation of 40 episodes."""
    run_settings = {"steps": steps, "eval_every": 0, "eval_episodes": 40}
    return train_eagerly(spec, overrides | {"env.id": env_id, "run": run_settings})


def train_skills(spec, steps, overrides):
    """Train the skill-discovery spec `spec` for `steps` env steps, with small networks."""
    return train_eagerly(spec, SMALL_SKILL_LEARNER | {"run.steps": steps} | overrides)


def get_replay_contents(graph):
    """Return the fields of the component `memory`, each as `[num_envs, time, ...]`."""
    return graph.components["memory"].contents()


def read_report(run):
    """Return the HTML of the report of `run`."""
    return (run.folder / "report.html").read_text()
