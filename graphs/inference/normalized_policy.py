"""Making the env's `NormalizeObservation` a part of an exported policy, which then needs no statistics from outside."""

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

from graphs.assembly.graph import Graph
from graphs.checkpoints.reader import Checkpoint
from graphs.checkpoints.wrapper_section import recover_wrapper_state
from graphs.envs.factory import make_env_factories
from graphs.envs.wrapper_state import load_wrapper_state
from graphs.inference.stateless_policy import FlatPolicy

_NORMALIZER_NAME = gymnasium.wrappers.NormalizeObservation.__name__
_OBSERVATION_PRESERVING_WRAPPERS = (
    gymnasium.ActionWrapper,
    gymnasium.RewardWrapper,
    gymnasium.wrappers.NormalizeReward,
    gymnasium.wrappers.RecordEpisodeStatistics,
    gymnasium.wrappers.RepeatAction,
    gymnasium.wrappers.TimeLimit,
)


class NormalizedPolicy(nn.Module):
    """`policy` with the input `raw_obs` in place of `obs`. It normalizes that input as `normalizer` does."""

    def __init__(self, policy: FlatPolicy, normalizer: gymnasium.wrappers.NormalizeObservation) -> None:
        super().__init__()
        self.policy = policy
        self.output_names = policy.output_names
        self.mean = torch.tensor(normalizer.obs_rms.mean, dtype=torch.float32)
        self.std = torch.tensor(np.sqrt(normalizer.obs_rms.var + normalizer.epsilon), dtype=torch.float32)

    def make_example_inputs(self, batch_size: int) -> dict[str, Tensor]:
        """Return the arguments of `forward` by name, each `[batch_size, ...]`."""
        inputs = self.policy.make_example_inputs(batch_size)
        return {"raw_obs": inputs.pop("obs"), **inputs}

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Return the tensors of `output_names`, for `inputs` in the order of `make_example_inputs`."""
        return self.policy((inputs[0] - self.mean) / self.std, *inputs[1:])


def add_observation_normalizer(
    policy: FlatPolicy, graph: Graph, checkpoint: Checkpoint, phase: str
) -> FlatPolicy | NormalizedPolicy:
    """Return `policy` with the normalizer of `phase`, if that is the last wrapper that changes observations."""
    factories = make_env_factories(graph.spec, graph.code)
    wrappers = [
        {"type": wrapper} if isinstance(wrapper, str) else dict(wrapper)
        for wrapper in factories[phase].settings.wrappers
    ]
    names = [str(options.pop("type")).removeprefix("gymnasium.wrappers:") for options in wrappers]
    if names.count(_NORMALIZER_NAME) != 1:
        return policy
    index = names.index(_NORMALIZER_NAME)
    if not all(map(_preserves_observations, names[index + 1 :])):
        return policy

    placeholder_env = gymnasium.Env[np.ndarray, None]()
    placeholder_env.observation_space = graph.envs[phase].observation_space
    normalizer = gymnasium.wrappers.NormalizeObservation(placeholder_env, **wrappers[index])
    load_wrapper_state(normalizer, recover_wrapper_state(checkpoint, factories[checkpoint.phase]), seed=None)
    return NormalizedPolicy(policy, normalizer)


def _preserves_observations(wrapper_name: str) -> bool:
    wrapper_class = vars(gymnasium.wrappers).get(wrapper_name)
    return isinstance(wrapper_class, type) and issubclass(wrapper_class, _OBSERVATION_PRESERVING_WRAPPERS)
