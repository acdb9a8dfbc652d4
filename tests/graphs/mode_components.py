"""User-defined components whose results depend on train and eval mode."""

import torch
from torch import nn

from components import component


class Regularized(nn.Sequential):
    def __init__(self, inputs: int = 3, size: int = 4, dropout: float = 0.5):
        super().__init__(nn.Linear(inputs, size), nn.BatchNorm1d(size), nn.Dropout(dropout))


class ModeRecorder(nn.Module):
    """Has no parameters, and records its mode in each invocation."""

    def __init__(self):
        super().__init__()
        self.modes = []

    def forward(self, value):
        self.modes.append("train" if self.training else "eval")
        return value * 1


class Recorded(nn.Module):
    def __init__(self, inputs: int = 3, size: int = 3):
        super().__init__()
        self.recorder = ModeRecorder()
        self.linear = nn.Linear(inputs, size)

    def forward(self, value):
        return self.linear(self.recorder(value))


class PartlyFixed(nn.Module):
    """Trains `head`. The parameters of `backbone` are fixed, and `train` keeps `pinned` in eval mode."""

    def __init__(self):
        super().__init__()
        self.backbone = Recorded().requires_grad_(False)
        self.pinned = Recorded()
        self.head = Recorded()

    def train(self, mode=True):
        super().train(mode)
        self.pinned.eval()
        return self

    def forward(self, value):
        return self.head(self.pinned(self.backbone(value)))


@component
class MeanSquare:
    def __call__(self, value):
        return value.square().mean()


@component
class ActorCritic:
    """Runs its own optimizers, from its call number `warmup_calls` on."""

    warmup_calls: int = 0

    def __attrs_post_init__(self):
        self.actor = Recorded()
        self.critic = Recorded()
        self.actor_optimizer = torch.optim.SGD(self.actor.parameters())
        self.critic_optimizer = torch.optim.SGD(self.critic.parameters())
        self.call_count = 0

    def act(self, obs):
        self.actor.eval()
        action = self.actor(obs)
        self.actor.train()
        return action

    @torch.enable_grad()
    def learn(self, obs):
        self.call_count += 1
        if self.call_count <= self.warmup_calls:
            return
        with torch.no_grad():
            target = self.critic(self.actor(obs))
        self.critic_optimizer.zero_grad()
        (self.critic(obs) - target).square().mean().backward()
        self.critic_optimizer.step()
        self.actor_optimizer.zero_grad()
        self.critic(self.actor(obs)).mean().backward()
        self.actor_optimizer.step()


@component
class FlowCaller:
    function: object

    def __call__(self, value):
        return self.function(value)


class StaticBatchSize(nn.Linear):
    """Converts the batch size to an integer, which an exporter records as a constant."""

    def __init__(self):
        super().__init__(2, 4)

    def forward(self, value):
        return super().forward(value.reshape(len(value), -1))
