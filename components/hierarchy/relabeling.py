"""Relabeling of sampled spans, which keeps old experience valid while the lower level's policy changes."""

from collections.abc import Callable

import attrs
import torch
from torch import Tensor

from components.base import Component, component, non_negative, positive, unit_interval, validate_range
from components.batches import Span
from components.hierarchy.goals import StateGoals
from components.spaces import sample
from components.trees import Tree, map_tree, tree_where


def get_final_obs(span: Span) -> Tree:
    """Return the observation `[batch, ...]` at the end of each span."""
    # Padding repeats the last valid step, so the last index is correct for a span of any length.
    return map_tree(lambda leaf: leaf[:, -1], span["next_obs"])


def _add_candidate_axis(tree: Tree) -> Tree:
    return map_tree(lambda leaf: leaf[:, None], tree)


@component
class Chain(Component):
    """The sequential composition of the components in `of`. With an empty list, it is the identity."""

    of: list[Callable[[Tree], Tree]] = attrs.field(factory=list)

    def forward(self, value: Tree) -> Tree:
        """Pass `value` through each component in order."""
        for transform in self.of:
            value = transform(value)
        return value


@component
class OffPolicyCorrection(Component):
    """Relabels a manager's subgoal with the one that best explains its worker's actions (HIRO, Nachum et al. 2018).

    The candidates are the stored subgoal, the achieved subgoal, and Gaussian samples around the achieved one.
    """

    goals: StateGoals
    """The goals that the worker receives."""
    score: Callable[[Tree, Tensor, Tensor], Tensor]
    """The worker's flow from an observation, a target and an action to a score, such as the log-probability."""
    candidates: int = attrs.field(default=10, validator=validate_range(10_000, 2))
    """Number of candidates, including the stored and the achieved subgoal."""
    spread: float = attrs.field(default=0.5, validator=non_negative)
    """Standard deviation of the samples, as a fraction of half the subgoal range."""

    @torch.no_grad()
    def forward(self, span: Span) -> Span:
        """Return `span` with its `action` replaced by the best candidate."""
        achieved = self.goals.offer(span["obs"], self.goals.achieved(get_final_obs(span)))[:, None]
        noise = torch.randn(len(achieved), self.candidates - 2, achieved.shape[-1])
        sampled = self.goals.clip(achieved + self.spread * self.goals.half_range * noise)
        candidates = torch.cat([span["action"][:, None], achieved, sampled], 1)
        return span | {"action": self.best(span, candidates)}

    def best(self, span: Span, candidates: Tensor) -> Tensor:
        """Select from `candidates` `[batch, candidate, size]` the subgoal `[batch, size]` with the highest score.

        A candidate's score is the sum of `score` over the worker's valid actions in `span`.
        """
        attempts = span["below"]
        targets = self.goals.target(_add_candidate_axis(span["obs"]), candidates)
        # The arguments broadcast to [batch, candidate, attempt, ...].
        scores = self.score(_add_candidate_axis(attempts["obs"]), targets[:, :, None], attempts["action"][:, None])
        best_indices = scores.where(attempts["valid"][:, None], 0).sum(-1).argmax(1)
        return candidates.take_along_dim(best_indices[:, None, None], 1).squeeze(1)


@component
class HindsightAction(Component):
    """Relabels a subgoal that the lower level missed with the state that it reached (HAC, Levy et al. 2019).

    The new subgoal exceeds the subgoal bounds if no subgoal within them was reached.
    """

    goals: StateGoals
    """The goals that the lower level receives."""

    def forward(self, span: Span) -> Span:
        """Return `span` with `action` relabeled, the original action as `proposed`, and the mask `missed`."""
        final_obs = get_final_obs(span)
        is_missed = ~self.goals.reached(final_obs, span["below"]["target"])
        achieved_target = self.goals.achieved(final_obs)
        clipped_subgoal = self.goals.offer(span["obs"], achieved_target)
        clipped_target = self.goals.target(span["obs"], clipped_subgoal)
        exact_subgoal = clipped_subgoal + (achieved_target - clipped_target)
        reached_subgoal = tree_where(self.goals.reached(final_obs, clipped_target), clipped_subgoal, exact_subgoal)
        action = tree_where(is_missed, reached_subgoal, span["action"])
        return span | {"action": action, "proposed": span["action"], "missed": is_missed}


@component
class HindsightGoal(Component):
    """Relabels a level's goal with a state that it reached later. The `Spans` sampler must set `lookahead`."""

    goals: StateGoals
    """The goals that this level receives."""
    share: float = attrs.field(default=0.75, validator=unit_interval)
    """Probability that a span is relabeled."""

    def forward(self, span: Span) -> Span:
        """Return `span` with a random subset of `target` replaced by the goal achieved at `future_obs`."""
        if "future_obs" not in span:
            raise ValueError("HindsightGoal requires spans with 'future_obs'; set 'lookahead' on the sampler")
        is_relabeled = torch.rand(len(span["valid"])) < self.share
        future_target = self.goals.achieved(span["future_obs"])
        return span | {"target": tree_where(is_relabeled, future_target, span["target"])}


@component
class RandomGoal(Component):
    """Relabels a level's goal with a uniform subgoal, so that it also trains on those that its manager rarely sets."""

    goals: StateGoals
    """The goals that this level receives."""
    share: float = attrs.field(default=0.5, validator=unit_interval)
    """Probability that a span is relabeled."""

    def forward(self, span: Span) -> Span:
        """Return `span` with a random subset of `target` replaced by uniform subgoals, issued at its `obs`."""
        batch_size = len(span["valid"])
        random_target = self.goals.target(span["obs"], sample(self.goals.space, batch_size))
        is_relabeled = torch.rand(batch_size) < self.share
        return span | {"target": tree_where(is_relabeled, random_target, span["target"])}


@component
class SubgoalPenalty(Component):
    """Penalizes tested subgoals that the lower level missed after all its attempts (HAC, Levy et al. 2019).

    A penalized span keeps its original subgoal, gets the reward `-penalty` and does not bootstrap. Apply this after
    `HindsightAction`.
    """

    penalty: float = attrs.field(validator=positive)
    share: float = attrs.field(default=0.5, validator=unit_interval)
    """Probability that a failed test is penalized. Otherwise it remains a hindsight transition."""

    def forward(self, span: Span) -> Span:
        """Return `span` with `penalty` `[batch]`, and with the original `action` where that is nonzero."""
        if "missed" not in span:
            raise ValueError("SubgoalPenalty requires spans with 'missed'; put HindsightAction before SubgoalPenalty")
        is_failed = span["testing"] & span["missed"] & span["below"]["spent"]
        is_penalized = is_failed & (torch.rand(len(is_failed)) < self.share)
        action = tree_where(is_penalized, span["proposed"], span["action"])
        return span | {"action": action, "penalty": self.penalty * is_penalized}
