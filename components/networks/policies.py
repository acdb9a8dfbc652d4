"""Policy networks. Their actions are in the units of the env's action space."""

import attrs
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import component, non_negative, optional_positive, validate_range
from components.distributions import Joint
from components.networks.heads import (
    UNBOUNDED_FAMILIES,
    BernoulliHead,
    CategoricalHead,
    ContinuousFamily,
    ContinuousHead,
    Head,
)
from components.networks.mlp import Network
from components.preprocessors import ActionScaling
from components.spaces import map_space
from components.trees import Tree, list_leaves, map_tree, tree_where


@component
class Policy(Network):
    """Base class of the policies: an encoder and a multilayer perceptron, whose outputs a subclass interprets."""

    output: Space
    """The action space."""
    visible: int | None = attrs.field(default=None, validator=optional_positive)
    """Use only the first `visible` encoded features, so that the others are privileged inputs of the critic."""

    def _build_network(self, output_size: int) -> None:
        super().__attrs_post_init__()
        input_size = min(self.visible or self.encode.size, self.encode.size)
        self.layers = self._build_mlp(input_size, output_size)

    def _compute_outputs(self, obs: Tree) -> Tensor:
        features = self.encode(obs)
        if self.visible is not None:
            features = features[..., : self.visible]
        return self.layers(features)


@component
class DeterministicPolicy(Policy):
    """A deterministic policy for a Box action space. Its outputs go through tanh and are scaled to the bounds."""

    saturation_cost: float = attrs.field(default=0.0, validator=non_negative)
    """The coefficient of a penalty on the mean squared output before tanh, which keeps tanh from saturating."""
    action_cost: float = attrs.field(default=0.0, validator=non_negative)
    """The coefficient of a penalty on the mean square of the action, scaled to [-1, 1]."""

    def __attrs_post_init__(self) -> None:
        self.scaling = ActionScaling(action=self.output)
        self._build_network(self.scaling.size)

    def forward(self, obs: Tree) -> Tensor:
        """Return the action `[batch, ...]` for `obs`."""
        return self.scaling(self._compute_outputs(obs).tanh())

    def with_cost(self, obs: Tree) -> tuple[Tensor, Tensor]:
        """Return the action for `obs`, and the sum `[batch]` of its saturation penalty and its action penalty."""
        pre_tanh = self._compute_outputs(obs)
        unit_action = pre_tanh.tanh()
        penalties = self.saturation_cost * pre_tanh.square()
        action = self.scaling(unit_action)
        if self.action_cost:
            penalties = penalties + self.action_cost * unit_action.square()
        return action, penalties.mean(-1)

    def closeness(self, obs: Tree, action: Tensor) -> Tensor:
        """Return the negative squared distance `[batch]` from `action` to the action for `obs`, scaled to [-1, 1]."""
        difference = self._compute_outputs(obs).tanh() - self.scaling.to_unit(action)
        return -difference.square().sum(-1)


@component
class StochasticPolicy(Policy):
    """A stochastic policy with one distribution per leaf of the action space: categorical, Bernoulli or `continuous`.

    The density of a Box action is that of the action scaled to [-1, 1], so that a temperature or a target entropy
    does not depend on the action's units.
    """

    continuous: ContinuousFamily = "squashed_normal"
    """The distribution for a Box of floats. `squashed_normal` and `beta` need finite bounds."""
    log_std_range: tuple[float, float] = (-20.0, 2.0)
    """The interval to which the log standard deviation is clamped."""
    std_from_state: bool = True
    """If false, each standard deviation is a state-independent parameter, initially 1."""
    experts: int = attrs.field(default=4, validator=validate_range(1000))
    """The number of normal components of a `mixture`."""
    pathwise: bool = False
    """Require continuous samples that stay in bounds and are differentiable in every output, as SAC does."""

    def __attrs_post_init__(self) -> None:
        nested_heads = map_space(self._create_head, self.output)
        heads = list_leaves(nested_heads)
        self.heads = nn.ModuleList(heads)  # Registered first, so that checkpoint keys begin with `heads`.
        self._nested_heads = nested_heads
        self._head_sizes = [head.size for head in heads]
        self._build_network(sum(self._head_sizes))

    def _create_head(self, leaf_space: Space) -> Head:
        if isinstance(leaf_space, spaces.Box) and leaf_space.low.dtype.kind == "f":
            if self.pathwise and self.continuous in UNBOUNDED_FAMILIES:
                raise ValueError(
                    f"'continuous' must be squashed_normal or beta, not {self.continuous}: this learner differentiates "
                    "its critic at sampled actions, but samples of normal, multivariate_normal and mixture leave the "
                    "action bounds, where the critic is untrained, and a mixture's weights get no gradient from it"
                )
            return ContinuousHead(leaf_space, self.continuous, self.experts, self.log_std_range, self.std_from_state)
        if isinstance(leaf_space, spaces.MultiBinary) or leaf_space.dtype == bool:
            return BernoulliHead(leaf_space)
        return CategoricalHead(leaf_space)

    def _compute_distribution(self, obs: Tree) -> Joint:
        outputs = self._compute_outputs(obs)
        head_outputs = iter(outputs.split_with_sizes(self._head_sizes, -1) if len(self._head_sizes) > 1 else [outputs])
        return Joint(map_tree(lambda head: head(next(head_outputs)), self._nested_heads))

    def _to_action(self, sample: Tree) -> Tree:
        return map_tree(lambda head, leaf: head.to_action(leaf), self._nested_heads, sample)

    def _to_sample(self, action: Tree) -> Tree:
        return map_tree(lambda head, leaf: head.to_sample(leaf), self._nested_heads, action)

    def mode(self, obs: Tree) -> Tree:
        """Return the deterministic action for `obs`."""
        return self._to_action(self._compute_distribution(obs).deterministic())

    def sample(self, obs: Tree, greedy: Tensor | bool = False, *, explore: bool = True) -> Tree:
        """Sample an action for `obs`. It is deterministic where `greedy`, `[batch]`, is true, or when not exploring."""
        if greedy is True or not explore:
            return self.mode(obs)
        distribution = self._compute_distribution(obs)
        sample = distribution.sample()
        if isinstance(greedy, Tensor):
            sample = tree_where(greedy, distribution.deterministic(), sample)
        return self._to_action(sample)

    def sample_with_log_prob(self, obs: Tree) -> tuple[Tree, Tensor]:
        """Return a sampled action for `obs`, reparameterized if continuous, and its log-probability `[batch]`."""
        sample, log_prob = self._compute_distribution(obs).sample_with_log_prob()
        return self._to_action(sample), log_prob

    def log_prob(self, obs: Tree, action: Tree) -> Tensor:
        """Return log π(`action` | `obs`): `[batch]`."""
        return self._compute_distribution(obs).log_prob(self._to_sample(action))

    def log_prob_with_entropy(self, obs: Tree, action: Tree) -> tuple[Tensor, Tensor]:
        """Return log π(`action` | `obs`) and the entropy at `obs`, both `[batch]`.

        An entropy without a closed form is estimated from one new sample.
        """
        distribution = self._compute_distribution(obs)
        needs_estimate = self.continuous in ("squashed_normal", "mixture") and any(
            isinstance(head, ContinuousHead) for head in self.heads
        )
        if needs_estimate:
            _, sample_log_prob = distribution.sample_with_log_prob()
            entropy = -sample_log_prob
        else:
            entropy = distribution.entropy()
        return distribution.log_prob(self._to_sample(action)), entropy

    def all_log_probs(self, obs: Tree) -> Tensor:
        """Return the log-probability of every action of a Discrete space at `obs`: `[batch, actions]`."""
        if not isinstance(self.output, spaces.Discrete):
            raise ValueError(f"all_log_probs enumerates the actions, so 'output' must be Discrete, not {self.output}")
        return self._compute_outputs(obs).log_softmax(-1)
