"""Synthetic spans, for tests of the components that relabel, reward and reduce them."""

import torch
from gymnasium import spaces

LINE = spaces.Box(-10, 10, (1,))
PLANE = spaces.Box(-10, 10, (2,))
GOAL_OBSERVATION = spaces.Dict(observation=spaces.Box(-10, 10, (3,)), achieved_goal=PLANE, desired_goal=PLANE)


def make_span(states, worker_actions=None, valid=None, batch_size=1, **fields):
    """Return `batch_size` copies of a span through `states`, in which the worker acts at every step.

    `fields` are further entries of the span, without the batch axis.
    """

    def repeat_over_batch(value):
        return torch.tensor([value] * batch_size)

    trajectory = repeat_over_batch(states).float()
    valid_mask = repeat_over_batch(valid or [True] * (len(states) - 1))
    attempts = {
        "obs": trajectory[:, :-1],
        "action": repeat_over_batch(worker_actions) if worker_actions else None,
        "next_obs": trajectory[:, 1:],
        "valid": valid_mask,
        "spent": repeat_over_batch(True),
    }
    span = {
        "obs": trajectory[:, 0],
        "next_obs": trajectory[:, 1:],
        "valid": valid_mask,
        "terminated": repeat_over_batch(False),
        "below": attempts,
        "index": None,
        "weight": None,
    }
    return span | {name: repeat_over_batch(value) for name, value in fields.items()}
