"""Value targets and policy losses of learners with a greedy or deterministic policy: DQN, DDPG and TD3."""

from torch import Tensor

from components.base import Component, component


@component
class LowestValue(Component):
    """The minimum over an ensemble of critics, as in clipped double Q-learning."""

    def forward(self, q: Tensor) -> Tensor:
        """Reduce `q` `[ensemble, batch]` to `[batch]`."""
        return q.amin(0)


@component
class DeterministicPolicyLoss(Component):
    """The deterministic policy gradient loss: minus the first critic's mean estimate (Silver et al. 2014)."""

    def forward(self, q: Tensor, cost: Tensor | float = 0.0) -> Tensor:
        """Return `mean(cost - q[0])`, where `q` `[ensemble, batch]` is evaluated at the policy's actions."""
        return (cost - q[0]).mean()


@component
class GreedyValue(Component):
    """The target network's value of the greedy action, as in DQN."""

    double: bool = True  # type: ignore[assignment]
    """Double Q-learning: select the action with the online network (van Hasselt et al. 2016)."""

    def forward(self, target_values: Tensor, online_values: Tensor) -> Tensor:
        """Reduce both arguments `[ensemble, batch, actions]` to `[batch]`.

        The ensemble's mean selects the action, and its minimum is the value.
        """
        selection_values = online_values if self.double else target_values
        greedy_action = selection_values.mean(0).argmax(-1, keepdim=True)
        return target_values.amin(0).gather(-1, greedy_action).squeeze(-1)
