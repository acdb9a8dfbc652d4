"""N-step transitions from every step of a window, for recurrent learners."""

import attrs
import torch
from torch import Tensor

from components.base import Component, component, unit_interval, validate_range
from components.batches import Transition, Window
from components.trees import map_tree, tree_where


@component
class SequenceReturns(Component):
    """Converts every step of a window to a transition over up to `n_step` steps. Padding gets the weight 0."""

    gamma: float = attrs.field(default=0.99, validator=unit_interval)
    n_step: int = attrs.field(default=1, validator=validate_range(1000))
    worst_share: float = attrs.field(default=0.9, validator=unit_interval)
    """Weight of the maximum TD error in a window's priority. The mean error has the remaining weight."""

    def forward(self, window: Window, seen: Tensor) -> Transition:
        """Convert `window` `[batch, time, ...]` to transitions `[batch * time, ...]`.

        `seen` `[batch, time + 1, size]` contains the learner's features before the first step and after every step.
        """
        valid = window["valid"]
        times = torch.arange(valid.shape[1])
        lengths = valid.sum(1, keepdim=True)
        # Entry [i, j] of the banded matrix is the discount of reward i in the return of step j.
        delays = times[:, None] - times
        discount_matrix = torch.where((delays >= 0) & (delays < self.n_step), self.gamma ** delays.clamp(min=0), 0)
        bootstrap_times = torch.minimum(times + self.n_step, lengths)
        is_terminal = (bootstrap_times == lengths) & window["terminated"][:, -1:]
        batch = {
            # The actor's loss is unweighted, so padding must contain real features.
            "obs": tree_where(valid, seen[:, :-1], seen[:, :1]),
            "action": window["action"],
            "reward": (window["reward"] * valid) @ discount_matrix,
            "discount": self.gamma ** (bootstrap_times - times).clamp(min=1) * ~is_terminal,
            "next_obs": seen.detach().take_along_dim(bootstrap_times[:, :, None], 1),
            "weight": window["weight"][:, None] * valid / valid.float().mean(),
        }
        return map_tree(lambda value: value.flatten(0, 1), batch)

    def priority(self, window: Window, td_error: Tensor) -> Tensor:
        """Reduce `td_error` `[batch * time]` to one priority per window, `[batch]` (Kapturowski et al. 2019)."""
        valid = window["valid"]
        errors = td_error.reshape(valid.shape).abs() * valid
        return self.worst_share * errors.amax(1) + (1 - self.worst_share) * errors.sum(1) / valid.sum(1)
