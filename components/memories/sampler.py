"""The base class of samplers, which selects the first step of each sample uniformly or by priority."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
import torch
from torch import Tensor

from components.base import component, non_negative, optional_positive
from components.batches import Span, Window
from components.memories.arrays import (
    Array,
    Step,
    TensorRng,
    create_rng,
    get_maximum,
    make_ones,
    to_array,
    to_tensors,
)
from components.memories.device_sampling import DevicePriorities, DeviceRowSampler, has_settled_starts, mask_steps
from components.memories.replay import Replay
from components.memories.storage import read_batch, to_indices
from components.memories.sum_tree import SumTree
from components.protocols import StagedCall, StateDict, is_built_in
from components.schedules import Schedule, get_scheduled_value, validate_non_negative_setting

_MAX_BATCH_SIZE = 2**17
_MAX_STEPS_PER_BATCH = 2**23

READY_CHECK_STEPS = 10
"""`ready` is polled often, so it inspects only this many of the newest possible starts in each env."""

EMPTY_MEMORY_MESSAGE = "the memory is empty; an event must add records to it before it is sampled"
_NON_FINITE_ERRORS_MESSAGE = "the TD errors are not finite; try a lower learning rate"
_ZERO_PRIORITIES_MESSAGE = "cannot sample: every priority is 0; set 'epsilon' above 0"


def validate_capacity(replay: Replay, step_count: int) -> None:
    """Raise a `ValueError` if `replay` is allocated and can never hold `step_count` consecutive steps of each env."""
    if 0 < replay.steps_per_env <= step_count:
        raise ValueError(
            f"a sample needs {step_count:,} consecutive steps of each of {replay.num_envs:,} envs, but the memory's "
            f"'capacity' is {replay.capacity:,}; raise it to at least {step_count * replay.num_envs:,}"
        )


def validate_batch_size(batch_size: int, steps_per_sample: int) -> None:
    """Raise a `ValueError` if `batch_size` is not positive, or is too large for samples of `steps_per_sample` steps."""
    max_batch_size = min(_MAX_BATCH_SIZE, _MAX_STEPS_PER_BATCH // steps_per_sample)
    if not 1 <= batch_size <= max_batch_size:
        raise ValueError(f"the batch size must be at least 1 and at most {max_batch_size:,}, not {batch_size}")


@component
class Sampler[Batch: (Window, Span)](ABC):
    """Samples batches from a replay, uniformly or by priority (Schaul et al. 2016).

    This class selects the env index and time step at which each sample starts. A subclass gathers the samples in `cut`.
    A user's subclass keeps its replay on the host, so that it always works with NumPy arrays.
    """

    traceable: ClassVar[bool] = False
    state_attributes: ClassVar[tuple[str, ...]] = (
        "rng",
        "priorities",
        "max_priority",
        "_prioritized_steps",
        "_row_sampler",
        "_device_priorities",
    )

    of: Replay
    """The replay to sample from."""
    newest: int | None = attrs.field(default=None, validator=optional_positive)
    """Sample only from this many of the most recent records."""
    prioritized: bool = False
    """Sample in proportion to (|TD error| + epsilon) ** alpha. New records get the maximum priority so far."""
    alpha: float | Schedule = attrs.field(default=0.6, validator=validate_non_negative_setting)
    """The priority exponent. 0 samples uniformly."""
    beta: float | Schedule = attrs.field(default=0.4, validator=validate_non_negative_setting)
    """The importance-sampling exponent. Schedule it to reach 1, which corrects the bias fully."""
    epsilon: float = attrs.field(default=1e-6, validator=non_negative)
    """Added to each absolute TD error, so that a record with no error can still be sampled."""

    def __attrs_post_init__(self) -> None:
        self.rng = create_rng()
        # Indexed by replay row. It is created on first use, because the replay allocates lazily.
        self.priorities: SumTree | None = None
        self.max_priority = 1.0
        # The time steps whose rows have entries in `priorities`.
        self._prioritized_steps = range(0)
        # On a device, these replace `rng` and the attributes above. They too are created on first use.
        self._row_sampler: DeviceRowSampler | None = None
        self._device_priorities: DevicePriorities | None = None
        if not is_built_in(self):
            self.of.keep_on_host()

    def state_dict(self) -> StateDict:
        """Return the RNG state and the priorities. The replay saves its own state."""
        tree, max_priority, steps = self.priorities, self.max_priority, self._prioritized_steps
        if self._device_priorities is not None:
            first_step = self._get_start_steps().start
            tree, max_priority, steps = self._device_priorities.download(first_step, self._can_start(slice(None)))
        return {
            "rng": self.rng.bit_generator.state,
            "priorities": None if tree is None else tree.state_dict(),
            "max_priority": max_priority,
            "prioritized_steps": (steps.start, steps.stop),
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`, taking ownership of its arrays."""
        self.rng.bit_generator.state = state["rng"]
        self.priorities = None
        if state["priorities"] is not None:
            self.priorities = SumTree(1)  # Loading replaces the size.
            self.priorities.load_state_dict(state["priorities"])
        self.max_priority = state["max_priority"]
        self._prioritized_steps = range(*state["prioritized_steps"])
        self._device_priorities = None

    @abstractmethod
    def cut(self, slot: Array, start: Array) -> Batch:
        """Gather the samples that begin at the env indices `slot` and the time steps `start`, both `[batch]`."""

    @property
    def ready(self) -> bool:
        """Whether the replay has a record at which a sample can start. On a device, only its length decides."""
        replay = self.of
        interval = self._max_start_interval
        start_steps = self._get_start_steps()
        if len(start_steps) >= interval and not replay.any_discarded:
            return True
        if not start_steps:
            validate_capacity(replay, interval)
            return False
        if replay.device is not None:
            return has_settled_starts(replay, interval)
        # The first env nearly always decides, at a cost that does not grow with the number of envs.
        if any(self._can_start(replay.rows(0, step)) for step in reversed(start_steps[-2 * interval :])):
            return True
        return bool(self._can_start(replay.rows_at(start_steps[-READY_CHECK_STEPS * interval :])).any())

    def sample(self, batch_size: int, *, step: Tensor | None = None) -> Batch:
        """Sample `batch_size` elements with replacement.

        The batch also has `index`, to pass to `update`, and the importance-sampling `weight`. Both are `[batch]`.
        """
        validate_batch_size(batch_size, self._steps_per_sample)
        if not (self.ready if self.of.device is None else self._get_start_steps()):
            raise ValueError(EMPTY_MEMORY_MESSAGE)
        return read_batch(self.of, self._sample_batch, batch_size, step)

    def batch_at(self, slot: Array, start: Array) -> Batch:
        """Return the result of `cut` with `index`, the replay row of each start, and a `weight` of 1."""
        slot, start = to_indices(self.of, slot), to_indices(self.of, start)
        batch = self.cut(slot, start)
        rows = self.of.rows(slot, start)
        batch["index"] = to_tensors(rows)
        batch["weight"] = to_tensors(make_ones(rows, "float32"))
        return batch

    def update(self, index: Tensor, td_error: Tensor, *, step: Tensor | None = None) -> None:
        """Set the priorities of the latest batch from its `index` and `td_error`, both `[batch]`."""
        alpha = get_scheduled_value(self.alpha, step)
        if self.of.device is not None:
            self._sync_device_priorities().update(index, (td_error.detach().double().abs() + self.epsilon) ** alpha)
            return
        priorities = (np.abs(to_array(td_error), dtype=float) + self.epsilon) ** float(alpha)
        if not np.isfinite(priorities).all():
            raise ValueError(_NON_FINITE_ERRORS_MESSAGE)
        tree = self._sync_priority_tree()
        tree[to_array(index)] = priorities
        self.max_priority = max(self.max_priority, priorities.max())

    def draw_uniformly(self, count: int) -> tuple[Array, Array]:
        """Sample `count` valid starts uniformly, and return their env indices and time steps."""
        replay = self.of
        if replay.device is not None:
            return replay.locate(self._get_row_sampler().sample_uniformly(self._get_start_mask(), count))
        start_steps = self._get_start_steps()
        interval = self._max_start_interval
        if interval == 1 and not replay.any_discarded:
            return self._locate_candidates(start_steps, self._sample_candidates(start_steps, count))
        # Rejection sampling.
        accepted = np.zeros(0, np.int64)
        while len(accepted) < count:
            candidates = self._sample_candidates(start_steps, count * interval + count // 4)
            is_valid = self._can_start(replay.rows(*self._locate_candidates(start_steps, candidates)))
            accepted = np.concatenate([accepted, candidates[is_valid]]) if len(accepted) else candidates[is_valid]
            if not len(accepted):
                self._require_valid_start(start_steps)
        return self._locate_candidates(start_steps, accepted[:count])

    def get_staged_calls(self) -> Mapping[str, StagedCall]:
        """Return `sample` and, with priorities, `update`, once the replay is allocated on a device."""
        if self.of.device is None or not self.of.fields:
            return {}
        self._get_row_sampler()
        calls = {"sample": StagedCall(self._sample_staged)}
        if self.prioritized:
            self._get_device_priorities()
            calls["update"] = StagedCall(self.update)
        return calls

    def get_staged_state(self) -> list[Tensor]:
        """Return the error flags and the priorities on the device."""
        parts = (self._row_sampler, self._device_priorities)
        return [tensor for part in parts if part is not None for tensor in part.list_tensors()]

    def check_errors(self) -> None:
        """Raise a `ValueError` if, on a device, a TD error was not finite or a batch had no valid start."""
        if self._device_priorities is not None and self._device_priorities.has_non_finite_error:
            raise ValueError(_NON_FINITE_ERRORS_MESSAGE)
        if self._row_sampler is not None and self._row_sampler.has_failed:
            self._require_valid_start(self._get_start_steps())
            if self.prioritized and not self.epsilon:
                raise ValueError(_ZERO_PRIORITIES_MESSAGE)
            raise ValueError(DeviceRowSampler.FAILURE_MESSAGE)

    @property
    def _max_start_interval(self) -> int:
        """The maximum number of time steps from one valid start to the next."""
        return 1

    @property
    def _steps_per_sample(self) -> int:
        """The number of time steps in one sample, which limits the batch size."""
        return self._max_start_interval

    def _get_rng(self) -> Any:
        """Return the generator whose samples are in the replay's array library."""
        return self.rng if self.of.device is None else TensorRng(self.of.device)

    def _sample_staged(self, batch_size: int, *, step: Tensor | None = None) -> Batch:
        validate_batch_size(batch_size, self._steps_per_sample)
        return self._sample_batch(batch_size, step)

    def _sample_batch(self, batch_size: int, step: Tensor | None) -> Batch:
        if not self.prioritized:
            return self.batch_at(*self.draw_uniformly(batch_size))
        beta = get_scheduled_value(self.beta, step)
        rows: Array
        priority_ratios: Array
        if self.of.device is None:
            rows, priority_ratios = self._sample_priority_tree(batch_size)
            beta = float(beta)
        else:
            priorities = self._sync_device_priorities()
            rows, priority_ratios = priorities.sample(self._get_row_sampler(), self._get_start_mask(), batch_size)
        batch = self.batch_at(*self.of.locate(rows))
        batch["weight"] = to_tensors(priority_ratios**beta).float()
        return batch

    def _sample_priority_tree(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Sample `count` rows by priority. Return them, and the minimum priority divided by the priority of each."""
        tree = self._sync_priority_tree()
        total_priority = tree.total
        if not total_priority:
            self._require_valid_start(self._prioritized_steps)
            raise ValueError(_ZERO_PRIORITIES_MESSAGE)
        # Stratified sampling: one sample from each of `count` equal intervals of the total priority.
        rows = tree.find_indices((np.arange(count) + self.rng.random(count)) * (total_priority / count))
        return rows, tree.minimum / tree[rows]

    def _can_start(self, rows: Array | slice) -> Array:
        """Return a mask of the `rows` at which a sample can start."""
        return ~self.of.discarded[rows]

    def _get_start_bounds(self, oldest_step: Step, write_step: Step) -> tuple[Step, Step]:
        """Return the first time step at which a sample can start, and the one after the last, ignoring `newest`."""
        return oldest_step, write_step - (self._max_start_interval - 1)

    def _limit_to_newest(self, first_step: Step, write_step: Step) -> Step:
        """Return `first_step`, or the first time step of the `newest` records if that is later."""
        if self.newest is None:
            return first_step
        newest_per_env = -(-self.newest // max(self.of.num_envs, 1))
        return get_maximum(first_step, write_step - newest_per_env)

    def _get_start_steps(self) -> range:
        """Return the time steps from which starts are sampled, according to the counters on the host."""
        replay = self.of
        first_step, stop_step = self._get_start_bounds(replay.oldest_step, replay.write_step)
        return range(self._limit_to_newest(first_step, replay.write_step), stop_step)

    def _get_start_mask(self) -> Tensor:
        """Return whether a sample can start at each row of a replay on a device."""
        replay = self.of
        oldest_step, write_step = replay.step_bounds
        first_step, stop_step = self._get_start_bounds(oldest_step, write_step)
        can_start = self._can_start(slice(None))
        mask = mask_steps(replay, can_start, first_step, stop_step)
        if self.newest is None:
            return mask
        # If all of the newest records are discarded, `ready` cannot delay the event, so older ones are sampled.
        newest_mask = mask_steps(replay, can_start, self._limit_to_newest(first_step, write_step), stop_step)
        return torch.where(newest_mask.any(), newest_mask, mask)

    def _sample_candidates(self, steps: range, count: int) -> np.ndarray:
        """Sample `count` records at `steps`, valid or not, as `(step - steps.start) * num_envs + env_index`."""
        return (self.rng.random(count) * (len(steps) * self.of.num_envs)).astype(np.int64)

    def _locate_candidates(self, steps: range, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the env indices and time steps of a result of `_sample_candidates`."""
        if self.of.num_envs == 1:
            return np.zeros(len(candidates), np.int64), candidates + steps.start
        step_offsets, env_indices = np.divmod(candidates, self.of.num_envs)
        return env_indices, step_offsets + steps.start

    def _get_row_sampler(self) -> DeviceRowSampler:
        if self._row_sampler is None:
            self._row_sampler = DeviceRowSampler(self.of.discarded.device)
        return self._row_sampler

    def _get_device_priorities(self) -> DevicePriorities:
        if self._device_priorities is None:
            stop_step = self._prioritized_steps.stop
            self._device_priorities = DevicePriorities(self.of, self.priorities, self.max_priority, stop_step)
            self.priorities = None
        return self._device_priorities

    def _sync_device_priorities(self) -> DevicePriorities:
        """Give new records the maximum priority, and return the priorities on the device."""
        _, stop_step = self._get_start_bounds(*self.of.step_bounds)
        priorities = self._get_device_priorities()
        priorities.add_steps(stop_step)
        return priorities

    def _require_valid_start(self, steps: range) -> None:
        """Raise a `ValueError` if no sample can start at any of `steps`."""
        rows = self.of.rows_at(steps)
        if not self._can_start(rows).any():
            raise ValueError(f"cannot sample: {self._describe_invalid_starts(len(rows))}")

    def _describe_invalid_starts(self, record_count: int) -> str:
        """Explain why `_can_start` rejects all `record_count` candidates."""
        return f"all {record_count:,} stored steps are discarded"

    def _sync_priority_tree(self) -> SumTree:
        """Zero the priorities of evicted records, give new records the maximum priority, and return the tree."""
        replay = self.of
        previous_steps = self._prioritized_steps
        current_steps = self._get_start_steps()
        if self.priorities is None:
            self.priorities = SumTree(replay.num_envs * replay.steps_per_env)
        if evicted_steps := range(previous_steps.start, min(previous_steps.stop, current_steps.start)):
            self.priorities[replay.rows_at(evicted_steps)] = np.zeros(1)
        if new_steps := range(max(previous_steps.stop, current_steps.start), current_steps.stop):
            new_rows = replay.rows_at(new_steps)
            self.priorities[new_rows] = self.max_priority * self._can_start(new_rows)
        self._prioritized_steps = current_steps
        return self.priorities
