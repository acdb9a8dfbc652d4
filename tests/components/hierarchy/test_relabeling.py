from unittest import mock

import numpy as np
import pytest
import torch
from torch import tensor

from components.hierarchy import (
    AbsoluteGoals,
    Chain,
    HindsightAction,
    HindsightGoal,
    OffPolicyCorrection,
    RandomGoal,
    RelativeGoals,
    SubgoalPenalty,
)
from components.losses import FoldSpan
from components.rewards import SparseGoalReward
from tests.components.span_factory import LINE, PLANE, make_span

# Each case ends at (1, 0). `achieved` is the subgoal that describes that position from `start`.
parametrize_goal_spaces = pytest.mark.parametrize(
    ("goals", "start", "achieved"),
    [(AbsoluteGoals(observation=PLANE), [0, 0], (1, 0)), (RelativeGoals(observation=PLANE, bound=5), [-1, 0], (2, 0))],
    ids=["absolute", "relative"],
)


def score_proportional_worker(obs, target, action):
    """Score `action` under a worker that moves half of the remaining distance to `target`."""
    return -(action - (target - obs) / 2).square().sum(-1)


def collect_hac_transitions(goals, start, subgoal, testing, spent=True):
    """Return the distinct (action, reward, discount) that HAC's relabeling makes of a span from `start` to (1, 0)."""
    batch_size = 100
    span = make_span([start, *[[1, 0]] * 5], batch_size=batch_size, action=subgoal, target=[9.0, 9.0], testing=testing)
    span["below"]["target"] = goals.target(span["obs"], span["action"])
    span["below"]["spent"] = torch.full((batch_size,), spent)
    span = Chain(of=[HindsightAction(goals=goals), SubgoalPenalty(penalty=5)])(span)
    rewards, is_terminal = SparseGoalReward(goals=goals)(span)
    batch = FoldSpan(gamma=0.5)(span, rewards, is_terminal)
    actions = map(tuple, batch["action"].tolist())
    return set(zip(actions, batch["reward"].tolist(), batch["discount"].tolist(), strict=True))


def test_off_policy_correction_selects_highest_scoring_candidate():
    correction = OffPolicyCorrection(goals=RelativeGoals(observation=LINE, bound=5), score=score_proportional_worker)
    span = make_span([[0], [1], [1.5], [1.75]], worker_actions=[[1], [0.5], [0.25]])
    assert correction.best(span, tensor([[[-2.0], [1.75], [2.0]]])).item() == 2


def test_off_policy_correction_ignores_padding():
    correction = OffPolicyCorrection(goals=RelativeGoals(observation=LINE, bound=5), score=score_proportional_worker)
    span = make_span([[0], [1], [1.5], [1.5]], worker_actions=[[1], [0.5], [-99.0]], valid=[True, True, False])
    assert correction.best(span, tensor([[[-2.0], [1.75], [2.0]]])).item() == 2


@pytest.mark.parametrize(
    ("goals", "achieved"), [(RelativeGoals(observation=LINE, bound=10), 1), (AbsoluteGoals(observation=LINE), 4)]
)
def test_off_policy_correction_proposes_stored_achieved_and_sampled_subgoals(goals, achieved):
    correction = OffPolicyCorrection(goals=goals, score=score_proportional_worker, candidates=2002)
    with mock.patch.object(correction, "best") as best:
        correction(make_span([[3], [4]], worker_actions=[[1.0]], action=[-7.0]))
    _, candidates = best.call_args.args
    stored_candidate, achieved_candidate, *samples = candidates[0, :, 0].tolist()
    assert stored_candidate == -7
    assert achieved_candidate == achieved
    # The standard deviation is 5, and the samples are clamped to the upper bound of 10.
    np.testing.assert_allclose(np.percentile(samples, [16, 50, 100]), [achieved - 5, achieved, 10], atol=0.5)


@parametrize_goal_spaces
def test_failed_subgoal_test_yields_hindsight_and_penalty_transitions(goals, start, achieved):
    transitions = collect_hac_transitions(goals, start, subgoal=[3.0, 3.0], testing=True)
    assert transitions == {(achieved, -1, 0.5), ((3, 3), -5, 0)}


@parametrize_goal_spaces
@pytest.mark.parametrize(("testing", "spent"), [(False, True), (True, False)])
def test_subgoal_penalty_requires_test_with_all_attempts(goals, start, achieved, testing, spent):
    transitions = collect_hac_transitions(goals, start, subgoal=[3.0, 3.0], testing=testing, spent=spent)
    assert transitions == {(achieved, -1, 0.5)}


@parametrize_goal_spaces
def test_hindsight_action_keeps_subgoal_within_threshold(goals, start, achieved):
    subgoal = (float(achieved[0]), 0.25)
    assert collect_hac_transitions(goals, start, subgoal=subgoal, testing=True) == {(subgoal, -1, 0.5)}


@pytest.mark.parametrize(("future_obs", "expected_reward", "expected_terminal"), [(2.0, 0, True), (5.0, -1, False)])
def test_hindsight_goal_determines_reward_and_termination(future_obs, expected_reward, expected_terminal):
    goals = RelativeGoals(observation=LINE, bound=5)
    span = HindsightGoal(goals=goals, share=1)(make_span([[1], [2]], target=[9.0], future_obs=[future_obs]))
    reward, is_terminal = SparseGoalReward(goals=goals)(span)
    assert span["target"].item() == future_obs
    assert reward.item() == expected_reward
    assert is_terminal.item() == expected_terminal


def test_random_goal_samples_subgoals_at_first_observation():
    span = make_span([[5], [6]], batch_size=2000, target=[0.0])
    targets = RandomGoal(goals=RelativeGoals(observation=LINE, bound=1), share=0.25)(span)["target"]
    relabeled_targets = targets[targets != 0]
    assert len(relabeled_targets) == pytest.approx(500, rel=0.1)
    assert relabeled_targets.min().item() == pytest.approx(4, rel=0.1)
    assert relabeled_targets.max().item() == pytest.approx(6, rel=0.1)


@pytest.mark.parametrize(
    "goals",
    [
        RelativeGoals(observation=LINE, bound=1.5, threshold=0.3),
        AbsoluteGoals(observation=LINE, low=-2.5, high=2.5, threshold=0.3),
    ],
    ids=["relative", "absolute"],
)
def test_hindsight_action_is_reached_beyond_subgoal_bounds(goals):
    span = make_span([[1], [3]], action=[-1.0])
    span["below"]["target"] = goals.target(span["obs"], span["action"])
    action = HindsightAction(goals=goals)(span)["action"]
    assert goals.target(span["obs"], action).item() == 3
