"""Sampling the spans of every hierarchy level around the same env steps."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from torch import Tensor

from components.base import component
from components.batches import Span
from components.memories.arrays import Array, Step, create_rng
from components.memories.device_sampling import DeviceRowSampler, has_settled_starts, mask_steps
from components.memories.sampler import (
    EMPTY_MEMORY_MESSAGE,
    READY_CHECK_STEPS,
    validate_batch_size,
    validate_capacity,
)
from components.memories.spans import Spans
from components.memories.storage import read_batch
from components.protocols import StagedCall, StateDict, is_built_in


@component
class AlignedSpans:
    """Samples env steps uniformly, and returns each level's span that contains the step, under the level's name."""

    traceable: ClassVar[bool] = False
    state_attributes: ClassVar[tuple[str, ...]] = ("rng", "_row_sampler")

    of: list[Spans]
    """One sampler for each level. All must read the same replay, and none may be prioritized."""

    def __attrs_post_init__(self) -> None:
        if not self.of or any(spans.of is not self.of[0].of or spans.prioritized for spans in self.of):
            raise ValueError("'of' must list one or more Spans that read the same memory and are not prioritized")
        self.rng = create_rng()
        self._row_sampler: DeviceRowSampler | None = None
        if not is_built_in(self):
            self.of[0].of.keep_on_host()

    def state_dict(self) -> StateDict:
        """Return the RNG state. The replay and the samplers in `of` save their own state."""
        return {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`."""
        self.rng.bit_generator.state = state["rng"]

    @property
    def ready(self) -> bool:
        """Whether the replay has a step whose span is complete at every level."""
        replay = self.of[0].of
        # The span that contains a step may extend in either direction from it.
        validate_capacity(replay, 2 * self._max_span_length - 1)
        steps = self._get_complete_steps()
        if not steps:
            return False
        if replay.device is not None:
            return has_settled_starts(replay, self._max_span_length)
        if not replay.discarded[replay.rows(0, steps[-1])]:
            return True
        return not replay.discarded[replay.rows_at(steps[-READY_CHECK_STEPS:])].all()

    def sample(self, batch_size: int) -> dict[str, Span]:
        """Sample `batch_size` env steps with replacement, and return the spans that contain them, by level."""
        replay = self.of[0].of
        if not (self.ready if replay.device is None else self._get_complete_steps()):
            raise ValueError(EMPTY_MEMORY_MESSAGE)
        return read_batch(replay, self._sample_batch, batch_size)

    def around(self, slot: Array, time: Array) -> dict[str, Span]:
        """Return, by level, the spans that contain the env indices `slot` and the time steps `time`, both `[batch]`."""
        return {spans.level: spans.batch_at(slot, spans.containing(slot, time)) for spans in self.of}

    def get_staged_calls(self) -> Mapping[str, StagedCall]:
        """Return `sample`, once the replay is allocated on a device."""
        replay = self.of[0].of
        if replay.device is None or not replay.fields:
            return {}
        self._get_row_sampler()
        return {"sample": StagedCall(self._sample_batch)}

    def get_staged_state(self) -> list[Tensor]:
        """Return the error flag on the device."""
        return [] if self._row_sampler is None else self._row_sampler.list_tensors()

    def check_errors(self) -> None:
        """Raise a `ValueError` if, on a device, a batch had no valid step."""
        if self._row_sampler is not None and self._row_sampler.has_failed:
            raise ValueError(DeviceRowSampler.FAILURE_MESSAGE)

    @property
    def _max_span_length(self) -> int:
        return max(spans.longest for spans in self.of)

    def _sample_batch(self, batch_size: int) -> dict[str, Span]:
        validate_batch_size(batch_size, self._max_span_length)
        replay = self.of[0].of
        if replay.device is not None:
            mask = mask_steps(replay, ~replay.discarded, *self._get_complete_bounds(*replay.step_bounds))
            return self.around(*replay.locate(self._get_row_sampler().sample_uniformly(mask, batch_size)))
        complete_steps = self._get_complete_steps()
        env_indices, steps = np.zeros((2, batch_size), np.int64)
        # Rejection sampling: resample the elements that selected a discarded record.
        is_pending = np.ones(batch_size, bool)
        while pending_count := is_pending.sum():
            env_indices[is_pending] = self.rng.integers(replay.num_envs, size=pending_count)
            steps[is_pending] = self.rng.integers(complete_steps.start, complete_steps.stop, pending_count)
            is_pending = replay.discarded[replay.rows(env_indices, steps)]
        return self.around(env_indices, steps)

    def _get_row_sampler(self) -> DeviceRowSampler:
        if self._row_sampler is None:
            self._row_sampler = DeviceRowSampler(self.of[0].of.discarded.device)
        return self._row_sampler

    def _get_complete_bounds(self, oldest_step: Step, write_step: Step) -> tuple[Step, Step]:
        """Return the first time step whose spans are fully stored at every level, and the one after the last."""
        margin = self._max_span_length - 1
        return oldest_step + margin * (oldest_step > 0), write_step - margin

    def _get_complete_steps(self) -> range:
        replay = self.of[0].of
        return range(*self._get_complete_bounds(replay.oldest_step, replay.write_step))
