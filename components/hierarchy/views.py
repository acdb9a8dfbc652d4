"""The inputs of a level's networks."""

import attrs
import torch
from gymnasium import Space, spaces
from torch import Tensor

from components.base import Component, component, positive
from components.hierarchy.goals import Goals
from components.preprocessors import Flatten, RunningNormalizer, Select
from components.preprocessors.encoding import join_vectors, make_unbounded_vector_space
from components.trees import Tree

_GOAL_KEYS = ("achieved_goal", "desired_goal")
_FINGERPRINT_SCALE = 5


@component
class GoalView(Component):
    """The input vector of a level's learner: selected observation features, the encoded goal, then `critic_keys`."""

    input: Space
    goals: Goals
    """The goals that this level receives."""
    keys: list[str] | None = None
    """Keys of a Dict observation to include; by default all but `achieved_goal`, `desired_goal` and `critic_keys`."""
    keep: list[int] | None = None
    """Dimensions of the flattened features to keep."""
    drop: list[int] | None = None
    """Dimensions of the flattened features to drop."""
    critic_keys: list[str] = attrs.field(factory=list)
    """Keys that are appended for the critic only. Set the actor's `visible` to this view's `actor_size`."""
    normalize: bool = True
    """Standardize the features with running statistics."""
    goal_gain: float = attrs.field(default=1.0, validator=positive)
    """Scale factor for the encoded goal. Values above 1 give it more influence early in training."""

    def __attrs_post_init__(self) -> None:
        self.select_keys = self._make_key_selector()
        self.flatten = Flatten(input=self.input if self.select_keys is None else self.select_keys.output_space)
        self.select = Select(
            input=self.flatten.output_space,
            keep=None if self.keep is None else [*self.keep],
            drop=None if self.drop is None else [*self.drop],
        )
        feature_size = len(self.select.kept)
        self.normalizer = None
        if self.normalize and feature_size:
            self.normalizer = RunningNormalizer(input=self.select.output_space)
        self.actor_size = feature_size + self.goals.encoded_size
        output_size = self.actor_size
        self.select_extras = None
        if self.critic_keys:
            self.select_extras = Select(input=self.input, keep=[*self.critic_keys])
            self.extras_normalizer = RunningNormalizer(input=self.select_extras.output_space)
            output_size += self.extras_normalizer.flatten.size
        self.output_space = make_unbounded_vector_space(output_size)

    def _make_key_selector(self) -> Select | None:
        """Create the component that selects the actor's keys, or return None if the whole input is used."""
        if self.keys:
            return Select(input=self.input, keep=[*self.keys])
        if not isinstance(self.input, spaces.Dict):
            return None
        excluded_keys = (*_GOAL_KEYS, *self.critic_keys)
        return Select(input=self.input, keep=[key for key in self.input if key not in excluded_keys])

    def _extract_features(self, obs: Tree) -> Tensor:
        if self.select_keys is not None:
            obs = self.select_keys(obs)
        return self.select(self.flatten(obs))

    def forward(self, obs: Tree, target: Tensor) -> Tensor:
        """Concatenate the features of `obs` and the encoding of `target` into `[..., size]`."""
        features = self._extract_features(obs)
        encoded_goal = self.goal_gain * self.goals.shown(obs, target)
        if self.normalizer is not None:
            features = self.normalizer(features)
        vectors = [features, encoded_goal]
        if self.select_extras is not None:
            vectors.append(self.extras_normalizer(self.select_extras(obs)))
        return join_vectors([vector for vector in vectors if vector.shape[-1]])

    def observe(self, obs: Tree, *, training: bool = True) -> None:
        """Update the normalization statistics with `obs`, during training only."""
        if not training:
            return
        if self.normalizer is not None:
            self.normalizer.update(self._extract_features(obs))
        if self.select_extras is not None:
            self.extras_normalizer.update(self.select_extras(obs))


@component
class Attach(Component):
    """Adds entries to a Dict observation."""

    input: spaces.Dict
    parts: dict[str, Space]
    """The space of each new entry, by key."""

    def __attrs_post_init__(self) -> None:
        self.output_space = spaces.Dict([*self.input.items(), *self.parts.items()])

    def forward(self, obs: dict[str, Tree], **parts: Tree) -> dict[str, Tree]:
        """Return `obs` merged with the keyword arguments, whose names must be the keys of the option `parts`."""
        if parts.keys() != self.parts.keys():
            raise ValueError(
                f"expected the keyword arguments {', '.join(self.parts)}, got {', '.join(parts) or 'none'}"
            )
        return obs | parts


@component
class Fingerprint(Component):
    """Encodes training progress f as (5f, 5(1 - f)), so that a manager can model how its worker changes over time."""

    steps: int = attrs.field(validator=positive)
    """The env step at which f reaches 1."""

    def __attrs_post_init__(self) -> None:
        self.output_space = spaces.Box(0, _FINGERPRINT_SCALE, (2,))

    def forward(self, *, step: Tensor, slots: int) -> Tensor:
        """Return the fingerprint `[num_envs, 2]` of the current step."""
        progress = (step / self.steps).clamp(max=1)
        return (_FINGERPRINT_SCALE * torch.stack([progress, 1 - progress])).expand(slots, 2)
