"""Reduction of multi-step windows and spans to single transitions."""

from operator import itemgetter
from typing import Any, Literal, cast

import attrs
import torch
from torch import Tensor

from components.base import Component, component, unit_interval
from components.batches import Span, Transition, Window
from components.spaces import ShapeMismatchError
from components.trees import map_tree

_get_first_step = itemgetter((slice(None), 0))
_get_last_step = itemgetter((slice(None), -1))
_KEYS_WITHOUT_TIME_AXIS = ("index", "weight")


@component
class NStepReturns(Component):
    """Reduces each sampled window to one n-step transition.

    Fields named `next_*` come from the window's last step, and the others from its first. `reward` becomes the
    discounted sum, and `discount` is `gamma` to the power of the window's length, or 0 if it ends in termination.
    A time limit keeps its discount, so the learner bootstraps through it.
    """

    gamma: float = attrs.field(default=0.99, validator=unit_interval)

    def forward(self, window: Window, rewards: Tensor | None = None) -> Transition:
        """Reduce `window` `[batch, time, ...]` to transitions `[batch, ...]`.

        `rewards` replaces the stored rewards. It is `[batch, time]`, or `[batch]` for the same reward at every step.
        """
        valid = window["valid"]
        if rewards is None:
            if "reward" not in window:
                raise ValueError("the memory has no field 'reward'; store one, or pass the argument 'rewards'")
            rewards = window["reward"]
        if rewards.shape not in (valid.shape, valid.shape[:1]):
            raise ShapeMismatchError(rewards, valid.shape)
        batch: dict[str, Any] = {}
        for name, value in window.items():
            if name in _KEYS_WITHOUT_TIME_AXIS:
                batch[name] = value
            elif name != "before":  # The burn-in steps precede the window, and are no part of the transition.
                batch[name] = map_tree(_get_last_step if name.startswith("next_") else _get_first_step, value)
        step_discounts = self.gamma ** torch.arange(valid.shape[1]) * valid
        batch["reward"] = (step_discounts * rewards.reshape(len(valid), -1)).sum(1)
        batch["terminated"] = _get_last_step(window["terminated"])
        batch["discount"] = self.gamma ** valid.sum(1) * ~batch["terminated"]
        return cast("Transition", batch)


@component
class FoldSpan(Component):
    """Reduces each span of a level to one transition, with `reward`, `discount` and the span's final `next_obs`."""

    gamma: float = attrs.field(default=0.99, validator=unit_interval)
    rewards: Literal["sum", "mean", "discounted"] = "sum"
    """Reward reduction. `sum` and `mean` apply `gamma` once per span; `discounted` once per env step (semi-MDP)."""

    def forward(self, span: Span, rewards: Tensor, ended: Tensor) -> Transition:
        """Reduce `span` to transitions `[batch, ...]`, whose discount is 0 where the mask `ended` `[batch]` is set.

        `rewards` is `[batch, time]`, or `[batch]` for one reward per span.
        """
        step_weights = span["valid"].float()
        lengths = span["valid"].sum(1)
        if self.rewards == "discounted":
            step_weights = step_weights * self.gamma ** torch.arange(step_weights.shape[1])
        elif self.rewards == "mean":
            step_weights = step_weights / lengths[:, None]
        reward = rewards if rewards.ndim == 1 else (step_weights * rewards).sum(1)
        if "penalty" in span:
            is_penalized = span["penalty"] > 0
            reward = torch.where(is_penalized, -span["penalty"], reward)
            ended = ended | is_penalized
        span_discount = self.gamma**lengths if self.rewards == "discounted" else self.gamma
        return {
            "obs": span["obs"],
            "action": span["action"],
            "target": span["target"],
            "index": span["index"],
            "weight": span["weight"],
            "reward": reward,
            "discount": span_discount * ~ended,
            "next_obs": map_tree(_get_last_step, span["next_obs"]),
        }
