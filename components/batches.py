"""The keys and shapes of the batches that samplers return and that learners consume.

At run time each type is a plain dict. A `Tree` is a tensor, or nested dicts and tuples of tensors; its shape below is
that of each leaf. A memory stores any named fields, so a batch can also have keys that are not declared here, such as
`skill`. Code that iterates over all keys takes the batch as a `Mapping[str, Tree]`.
"""

from typing import NotRequired, TypedDict

from torch import Tensor

from components.trees import Tree


class Steps(TypedDict):
    """Consecutive steps of one env and one episode. Each stored field is `[batch, time, ...]`."""

    valid: Tensor
    """Boolean `[batch, time]`: false where a step is padding, which repeats the nearest valid step."""
    terminated: Tensor
    """Boolean `[batch, time]`: whether the step terminated its episode. A truncation does not count."""
    obs: NotRequired[Tree]
    """`[batch, time, ...]`, or `[batch, time, frames, ...]` from a sampler with `frames`."""
    action: NotRequired[Tree]
    """`[batch, time, ...]`."""
    reward: NotRequired[Tensor]
    """`[batch, time]`."""
    next_obs: NotRequired[Tree]
    """The observation after each step, before any reset. It has the shape of `obs`."""


class Window(Steps):
    """A batch from `WindowSampler` or `HindsightSampler`. `time` is the sampler's `length`; padding comes last."""

    before: NotRequired[Steps]
    """The burn-in steps that precede the window. `time` is the sampler's `burn_in`; padding comes first."""
    index: NotRequired[Tensor]
    """Int64 `[batch]`: the replay row of the first step, for the sampler's `update`. Only `cut` omits it."""
    weight: NotRequired[Tensor]
    """`[batch]`: importance-sampling weights, which are 1 without priorities. Only `cut` omits it."""


class SpanAttempts(TypedDict):
    """The actions that the lower level selected during a span. Padding repeats the last attempt."""

    obs: Tree
    """`[batch, attempts, ...]`: the observation at the start of each attempt."""
    action: Tree
    """`[batch, attempts, ...]`."""
    next_obs: Tree
    """`[batch, attempts, ...]`: the observation at the end of each attempt."""
    valid: Tensor
    """Boolean `[batch, attempts]`: false where an attempt is padding."""
    target: Tensor
    """`[batch, ...]`: the lower level's goal at the start of the span."""
    spent: Tensor
    """Boolean `[batch]`: whether the lower level used all of its attempts."""


class Span(TypedDict):
    """A batch from `Spans`: the env steps from one action of a hierarchy level to its next.

    `time` is the sampler's `longest`. Padding repeats the last valid step.
    """

    obs: Tree
    """`[batch, ...]`: the observation at the first step."""
    target: Tensor
    """`[batch, ...]`: the level's own goal."""
    action: Tree
    """`[batch, ...]`: the level's action. Above the lowest level, it is a subgoal."""
    testing: Tensor
    """Boolean `[batch]`: whether the lower levels pursued the action without exploration noise."""
    reward: Tensor
    """`[batch, time]`: the env's rewards."""
    next_obs: Tree
    """`[batch, time, ...]`: the observation after each step."""
    valid: Tensor
    """Boolean `[batch, time]`: false where a step is padding."""
    terminated: Tensor
    """Boolean `[batch]`: whether the last step terminated the episode."""
    index: NotRequired[Tensor]
    """Int64 `[batch]`: the replay row of the first step, for the sampler's `update`. Only `cut` omits it."""
    weight: NotRequired[Tensor]
    """`[batch]`: importance-sampling weights, which are 1 without priorities. Only `cut` omits it."""
    below: NotRequired[SpanAttempts]
    """The lower level's attempts, from a sampler with `below`."""
    future_obs: NotRequired[Tree]
    """`[batch, ...]`: the last observation of this or a later span with the same goal. It needs `lookahead`."""
    proposed: NotRequired[Tensor]
    """`[batch, ...]`: the stored `action`, before `HindsightAction` relabeled it."""
    missed: NotRequired[Tensor]
    """Boolean `[batch]`, from `HindsightAction`: whether the lower level failed to reach its goal."""
    penalty: NotRequired[Tensor]
    """`[batch]`, from `SubgoalPenalty`: where positive, the reward is `-penalty` and the discount is 0."""


class Transition(TypedDict):
    """A batch for a temporal-difference update, whose target is `reward + discount * value(next_obs)`.

    `NStepReturns` and `SequenceReturns` compute it from a `Window`, and `FoldSpan` from a `Span`.
    """

    reward: Tensor
    """`[batch]`: the rewards of the covered steps, combined into one."""
    discount: Tensor
    """`[batch]`: the factor of the bootstrapped value, which is 0 after a termination."""
    obs: NotRequired[Tree]
    """`[batch, ...]`: the observation at the first step."""
    action: NotRequired[Tree]
    """`[batch, ...]`: the action at the first step."""
    next_obs: NotRequired[Tree]
    """`[batch, ...]`: the observation after the last step."""
    index: NotRequired[Tensor]
    """Int64 `[batch]`: the replay row of the first step. `SequenceReturns` omits it."""
    weight: NotRequired[Tensor]
    """`[batch]`: the weight of each transition in the loss."""
    terminated: NotRequired[Tensor]
    """Boolean `[batch]`, from `NStepReturns`: whether the last step terminated the episode."""
    valid: NotRequired[Tensor]
    """Boolean `[batch]`, from `NStepReturns`: always true, because a window's first step is never padding."""
    target: NotRequired[Tensor]
    """`[batch, ...]`, from `FoldSpan`: the level's own goal."""
