"""Every buffer and sampler, with records that suit them all."""

import functools

import attrs
import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from components.memories import AlignedSpans, FifoBuffer, HindsightSampler, Replay, Rollout, Spans, WindowSampler
from components.protocols import accepts_tensors

NUM_ENVS = 2
EPISODE_LENGTHS = np.array([5, 7])
BATCH_SIZE = 8
# At this step the replay has wrapped, both episodes are unfinished, and the rollout is in mid-epoch.
SAVE_STEP = 33
FINAL_STEP = 60


class RewardOnlyEnv(gymnasium.Env):
    """Has no `compute_terminated`, and only one calling convention works for its `compute_reward`."""

    observation_space = spaces.Dict(desired_goal=spaces.Box(0, 99, (1,)))

    def compute_reward(self, achieved, desired, info):
        return float(achieved[0] == desired[0])


class TerminatingEnv(RewardOnlyEnv):
    def compute_terminated(self, achieved, desired, info):
        return bool((achieved == desired).all())


class TensorGoalEnv(RewardOnlyEnv):
    @accepts_tensors
    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1)

    @accepts_tensors
    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info) * 1.0


def make_level_state(step, chose, renewed):
    return {
        "chose": chose,
        "renewed": renewed,
        "testing": np.zeros(NUM_ENVS, bool),
        "choice": np.full(NUM_ENVS, step),
        "target": np.full(NUM_ENVS, -step),
    }


def make_record(step):
    """Return a record that suits every sampler. Env 0 terminates at its goal, and env 1 is truncated."""
    episode_steps = step % EPISODE_LENGTHS
    is_last = episode_steps == EPISODE_LENGTHS - 1
    position = np.float32(episode_steps[:, None])
    desired_goal = np.float32([[5], [50]])
    manager_chose = episode_steps % 3 == 0
    return {
        "obs": {"achieved_goal": position, "desired_goal": desired_goal},
        "next_obs": {"achieved_goal": position + 1, "desired_goal": desired_goal},
        "reward": np.float32([is_last[0], 0]),
        "worker": make_level_state(step, chose=np.ones(NUM_ENVS, bool), renewed=manager_chose),
        "manager": make_level_state(step, chose=manager_chose, renewed=episode_steps == 0),
        "terminated": is_last & [True, False],
        "truncated": is_last & [False, True],
        "discard": np.array([False, step == 27]),
    }


def read_contents(components, step):
    return components[0].contents()


def draw_minibatch(components, step):
    (rollout,) = components
    if rollout.full:
        rollout.deal(**rollout.steps())
    return rollout.draw() if step >= 7 else None


def sample_batch(components, step):
    sampler = components[-1]
    return sampler.sample(BATCH_SIZE) if sampler.ready else None


def sample_and_update_priorities(components, step):
    batch = sample_batch(components, step)
    if batch is not None:
        components[-1].update(batch["index"], torch.sin(batch["index"] + step) * 5)
    return batch


def make_sampler(cls, **options):
    replay = Replay(capacity=40)
    return [replay, cls(of=replay, **options)]


def make_aligned_spans():
    replay = Replay(capacity=40)
    levels = [Spans(of=replay, level="worker", lookahead=3), Spans(of=replay, level="manager", longest=3)]
    return [replay, *levels, AlignedSpans(of=levels)]


@attrs.frozen
class Scenario:
    """`make_components` returns a list that starts with the memory. `read` uses it after each added record."""

    make_components: object
    read: object

    def run(self, components, steps):
        outputs = []
        for step in steps:
            components[0].add(**make_record(step))
            outputs.append(self.read(components, step))
        return outputs


def make_sampler_scenario(cls, **options):
    read = sample_and_update_priorities if options.get("prioritized") else sample_batch
    return Scenario(functools.partial(make_sampler, cls, **options), read)


SCENARIOS = {
    "replay": Scenario(lambda: [Replay(capacity=40)], read_contents),
    "fifo_buffer": Scenario(lambda: [FifoBuffer(capacity=16)], read_contents),
    "rollout": Scenario(lambda: [Rollout(capacity=16, batch_size=3)], draw_minibatch),
    "windows": make_sampler_scenario(WindowSampler, length=3, burn_in=1),
    "prioritized_windows": make_sampler_scenario(WindowSampler, length=3, prioritized=True),
    "hindsight": make_sampler_scenario(HindsightSampler, make_env=RewardOnlyEnv, length=2, idle_weight=0.5),
    "prioritized_hindsight": make_sampler_scenario(HindsightSampler, make_env=TerminatingEnv, prioritized=True),
    "frames": make_sampler_scenario(WindowSampler, length=2, frames=3, newest=12, within="reward"),
    "tensor_hindsight": make_sampler_scenario(HindsightSampler, make_env=TensorGoalEnv, length=3, idle_weight=0.5),
    "episode_hindsight": make_sampler_scenario(HindsightSampler, make_env=TensorGoalEnv, strategy="episode", share=1),
    "spans": make_sampler_scenario(Spans, level="manager", longest=3, below="worker", below_attempts=3, lookahead=5),
    "prioritized_spans": make_sampler_scenario(Spans, level="manager", longest=3, prioritized=True),
    "aligned_spans": Scenario(make_aligned_spans, sample_batch),
}


def copy_plain_data(value):
    """Copy a state as a checkpoint does: without shared references, and accepting only plain data."""
    if isinstance(value, dict):
        return {key: copy_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(copy_plain_data, value))
    if isinstance(value, np.ndarray):
        return value.copy()
    assert value is None or isinstance(value, int | float | str)
    return value


def to_comparable(value):
    """Copy `value`, and all that it refers to, into built-in types that `==` compares exactly."""
    if isinstance(value, dict):
        return {key: to_comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_comparable(item) for item in value]
    if isinstance(value, np.ndarray | torch.Tensor):
        return str(value.dtype), tuple(value.shape), value.tolist()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if type(value).__module__.startswith("components."):
        return snapshot_attributes(value)
    # Bound methods of different envs are unequal, so compare their functions.
    return getattr(value, "__func__", value)


def snapshot_attributes(instance):
    """Return the comparable attributes of `instance`, except the components in `of`, which save their own state."""
    return {name: to_comparable(value) for name, value in vars(instance).items() if name != "of"}


def restore_components(scenario, components):
    """Build new components, with different seeds, and load the states of `components` into them."""
    restored_components = scenario.make_components()
    for restored, original in zip(restored_components, components, strict=True):
        restored.load_state_dict(copy_plain_data(original.state_dict()))
    return restored_components
