"""What all hierarchy specs share: level scheduling, subgoal spaces, pretraining and loading."""

import json

import numpy as np
import pytest
import torch

import graphs
from graphs.training.train import check_spec
from tests.helpers import get_spec_error_message, read_metrics, read_weights, run_loop_steps, train
from tests.specs.helpers import NO_UPDATES, SHORT_HIERARCHY_RUN, get_replay_contents


def test_level_acts_at_its_period_and_at_episode_start():
    overrides = NO_UPDATES | {"env.count": 1, "env.max_episode_steps": 18}
    replay = get_replay_contents(run_loop_steps("hiro3_point_maze", 24, overrides).graph)

    def list_decision_steps(level):
        return np.flatnonzero(replay[level]["chose"][0]).tolist()

    assert list_decision_steps("worker") == list(range(24))
    assert list_decision_steps("middle") == [0, 4, 8, 12, 16, 18, 22]
    assert list_decision_steps("top") == [0, 16, 18]
    position = replay["obs"]["observation"][0, 4]
    subgoal = replay["middle"]["choice"][0, 4]
    torch.testing.assert_close(replay["worker"]["target"][0, 4:8], (position + subgoal).expand(4, 2))
    torch.testing.assert_close(replay["top"]["target"], replay["obs"]["desired_goal"])


def test_levels_delay_actor_updates_independently_and_count_each_update_once():
    run = train("hiro3_point_maze", **SHORT_HIERARCHY_RUN, params__warmup_steps=80)
    weights = read_weights(run)
    assert weights["worker.learner.target.calls"] == 20
    assert weights["middle.learner.target.calls"] == 10
    assert weights["top.learner.target.calls"] == 10
    assert run.summary["updates"] == 40 + 20 + 20
    metric_names = set().union(*read_metrics(run))
    assert {"worker/goals_reached", "middle/goals_reached", "top/learner/critic_loss"} < metric_names


def test_cooperation_trains_only_manager_actor_and_learns_its_weight():
    def train_weights(cooperation):
        overrides = {"params.warmup_steps": 224, "components.top.cooperation": cooperation}
        return read_weights(train("cher_point_maze", **SHORT_HIERARCHY_RUN, **overrides))

    baseline = train_weights({"weight": 0})
    cooperative = train_weights({"weight": 10})
    changed_networks = {
        name.partition(".layers")[0]
        for name in baseline
        if ".layers" in name and not torch.equal(baseline[name], cooperative[name])
    }
    assert changed_networks == {"top.learner.actor", "top.learner.actor_target.copy"}
    assert train_weights({"wanted_return": 100})["top.cooperation.log_weight"] > -4.2


def test_centralized_critic_observes_both_levels_and_actor_does_not():
    graph = run_loop_steps("hiro_centralised_point_maze", 12, NO_UPDATES | {"run.steps": 160}).graph
    replay = get_replay_contents(graph)
    assert torch.equal(replay["next_obs"]["last_goal"], replay["top"]["choice"])
    assert torch.equal(replay["obs"]["last_action"][:, 1:], replay["worker"]["choice"][:, :-1])
    assert replay["obs"]["fingerprint"][0, 5].tolist() == [2.5, 2.5]
    components = graph.components
    assert components["worker.learner.actor"].layers[0].in_features == 4
    assert components["worker.learner.critic"].members[0][0].in_features == 4 + 6 + 2
    assert components["top.learner.actor"].layers[0].in_features == 6
    assert components["top.learner.critic"].members[0][0].in_features == 6 + 4 + 2


def test_levels_learn_from_time_aligned_batches():
    overrides = {
        "components.aligned": {"type": "AlignedSpans", "of": ["$worker.spans", "$top.spans"]},
        "events.train_worker.do": [
            "spans = aligned.sample(8)",
            "worker.learn_from(spans.worker)",
            "top.learn_from(spans.top)",
        ],
        "events.train_top": None,
    }
    assert train("hiro_point_maze", **SHORT_HIERARCHY_RUN, **overrides).summary["updates"] == 2 * 55


def test_pretraining_updates_only_worker_and_then_only_manager():
    overrides = {"params.pretrain_steps": 120, "run.eval_every": 40, "run.eval_episodes": 1}
    run = train("hiro_pretrained_point_maze", **SHORT_HIERARCHY_RUN, **overrides)
    pretrained = read_weights(run, 120)
    final = read_weights(run, 240)
    assert pretrained["top.learner.target.calls"] == 0
    assert pretrained["worker.learner.target.calls"] == 12
    changed_levels = {name.partition(".")[0] for name in final if not torch.equal(final[name], pretrained[name])}
    assert changed_levels == {"top"}


@pytest.mark.parametrize("frozen", [False, True])
def test_worker_loads_into_another_task_and_skips_warmup(frozen):
    source_run = train("hiro_point_maze", **SHORT_HIERARCHY_RUN, run__checkpoint_every=120)
    overrides = {
        "components.worker": {"load": {"run": str(source_run.folder), "checkpoint": 120}, "frozen": frozen},
        "env.kwargs.goal": [16, 0],
    }
    weights = read_weights(train("hiro_point_maze", **SHORT_HIERARCHY_RUN, **overrides))
    name = "worker.learner.actor.layers.0.weight"
    assert torch.equal(weights[name], read_weights(source_run, 120)[name]) == frozen
    assert weights["worker.learner.target.calls"] == (12 if frozen else 12 + 27)
    graph = check_spec("hiro_point_maze", NO_UPDATES | overrides).dry_run_graph
    assert graph.components["worker.learner.warmup"].steps == 0


def test_load_rejects_missing_level_and_mismatched_shape():
    train("hiro_point_maze", out="two_levels", **SHORT_HIERARCHY_RUN)
    with pytest.raises(graphs.SpecError, match="no weights for 'middle'"):
        train("hiro3_point_maze", components__worker__load="two_levels", components__middle__load="two_levels")
    expected_message = r"'worker.view.normalizer.mean' is \[2\] in the checkpoint, but \[27\] here"
    with pytest.raises(graphs.SpecError, match=expected_message):
        train("hiro_ant_maze", components__worker__load="two_levels")


@pytest.mark.parametrize(
    ("spec", "override", "expected_message"),
    [
        ("hiro_point_maze", "components.subgoals.dimensions=[0,2]", "dimension 2 is outside"),
        ("hiro_point_maze", "components.subgoals.bound=.inf", "'bound' must be set to finite numbers"),
        ("hiro_point_maze", "components.subgoals.bound=3.4e38", "'bound' must be set to finite numbers"),
        (
            "hiro_ant_maze",
            "components.subgoals={type: AbsoluteGoals, observation: $observation, key: observation}",
            "'low' must be set",
        ),
        ("hiro_point_maze", "components.subgoals.key=observatoin", "'key' must name a part"),
        ("hiro_point_maze", "params.period=0", "must be > 0"),
        ("hdqn_key", "components.subgoals.predicates=[9]", "states of a Discrete observation"),
    ],
)
def test_invalid_goal_or_period_is_rejected_at_its_override(spec, override, expected_message):
    message = get_spec_error_message(spec, [override])
    assert message.startswith(f"--set {override}\n")
    assert expected_message in message


def test_subgoal_figure_has_walls_of_batched_maze():
    run = train("hiro_point_maze", env__vectorized=True, env__max_episode_steps=12, run__steps=16, run__eval_episodes=1)
    figures = json.loads((run.folder / "figures.json").read_text())
    assert [-4, 4, 8, 8] in figures["subgoals"]["walls"]


def test_absolute_subgoals_stay_within_bounds():
    subgoals = {
        "type": "AbsoluteGoals",
        "observation": "$observation",
        "key": "observation",
        "dimensions": [0, 1],
        "low": 2,
        "high": 3,
    }
    graph = run_loop_steps("hiro_ant_maze", 12, NO_UPDATES | {"components.subgoals": subgoals, "env.count": 4}).graph
    targets = get_replay_contents(graph)["worker"]["target"]
    assert targets.min() >= 2
    assert targets.max() <= 3
    assert targets.min() < targets.max()
