import numpy as np
import pytest
import torch
from gymnasium import spaces

from components.memories import Replay, WindowSampler
from components.networks import RecurrentEncoder
from components.spaces import sample, zeros

OBSERVATION_SPACE = spaces.Box(-1, 1, (2,))
ACTION_SPACE = spaces.Discrete(3)
EPISODE_LENGTH = 7


def collect_episode(encoder, replay):
    """Add one random episode to `replay`, and return the encoding that acting computed at each step."""
    hidden = zeros(encoder.hidden_space, 1)
    action = zeros(ACTION_SPACE, 1)
    obs = sample(OBSERVATION_SPACE, 1)
    encodings = []
    for step in range(EPISODE_LENGTH):
        carry = encoder.carry(hidden, action)
        encoding, hidden = encoder(obs, carry)
        action = sample(ACTION_SPACE, 1)
        next_obs = sample(OBSERVATION_SPACE, 1)
        replay.add(obs=obs, action=action, next_obs=next_obs, carry=carry, truncated=step == EPISODE_LENGTH - 1)
        encodings.append(encoding[0])
        obs = next_obs
    return torch.stack(encodings)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
@pytest.mark.parametrize("burn_in", [0, 3])
def test_recurrent_encoder_unroll_matches_acting(cell, burn_in):
    encoder = RecurrentEncoder(input=OBSERVATION_SPACE, action=ACTION_SPACE, cell=cell)
    replay = Replay(capacity=99)
    acting_encodings = torch.cat([collect_episode(encoder, replay) for _ in range(2)])
    # Steps 0 and 7 start an episode, and the burn-in of step 8 is truncated by an episode boundary.
    start_steps = np.array([0, 4, 7, 8])
    env_indices = np.zeros(4, int)
    window = WindowSampler(of=replay, length=2, burn_in=burn_in).cut(env_indices, start_steps)
    expected = acting_encodings[start_steps[:, None] + np.arange(3)]
    torch.testing.assert_close(encoder.unroll(window), expected)
