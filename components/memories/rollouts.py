"""The rollout buffer of on-policy learners."""

from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np
from torch import Tensor

from components.base import component, validate_range
from components.memories.arrays import create_rng, gather_rows, gather_tensors, to_tensors
from components.memories.device_minibatches import DeviceMinibatches
from components.memories.fifo_buffer import FifoBuffer
from components.memories.storage import read_batch
from components.protocols import StagedCall, StateDict
from components.trees import Tree, map_tree


@component
class Rollout(FifoBuffer):
    """A rollout buffer for on-policy learning, which serves shuffled minibatches for several epochs.

    When it is `full`, compute the training data from `steps`, pass that to `deal`, and call `draw` for each minibatch.
    The attribute `updates` is the number of minibatches in `epochs` passes.
    """

    state_attributes: ClassVar[tuple[str, ...]] = (
        *FifoBuffer.state_attributes,
        "rng",
        "_training_data",
        "_valid_rows",
        "_pending_rows",
        "_device_minibatches",
    )

    batch_size: int = attrs.field(default=64, validator=validate_range(131_072))
    """The number of steps in a minibatch."""
    epochs: int = attrs.field(default=1, validator=validate_range(10_000))
    """The number of passes over each rollout."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        batches_per_epoch = -(-self.capacity // self.batch_size)
        self.updates = self.epochs * batches_per_epoch
        self.rng = create_rng()
        # Each array is `[num_envs * time, ...]`. The two arrays of rows below index these, not the replay's storage.
        self._training_data: dict[str, Tree] = {}
        self._valid_rows: np.ndarray = np.zeros(0, np.int64)
        self._pending_rows: np.ndarray = np.zeros(0, np.int64)
        # On a device, this replaces the four attributes above.
        self._device_minibatches: DeviceMinibatches | None = None

    def state_dict(self) -> StateDict:
        """Return the buffer's state, the RNG state, the training data and the rows that remain in this epoch."""
        training_data, valid_rows, pending_rows = self._training_data, self._valid_rows, self._pending_rows
        if self._device_minibatches is not None:
            training_data, valid_rows, pending_rows = self._device_minibatches.download()
        return super().state_dict() | {
            "rng": self.rng.bit_generator.state,
            "training_data": training_data,
            "valid_rows": valid_rows,
            "pending_rows": pending_rows,
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`, taking ownership of its arrays. `capacity` must be unchanged."""
        super().load_state_dict(state)
        self.rng.bit_generator.state = state["rng"]
        self._device_minibatches = None
        if self.device is None:
            self._training_data = state["training_data"]
            self._valid_rows = state["valid_rows"]
            self._pending_rows = state["pending_rows"]
        elif len(state["valid_rows"]):
            training_data = map_tree(self._convert_value, state["training_data"])
            minibatches = self._get_device_minibatches(training_data)
            minibatches.restore(training_data, state["valid_rows"], state["pending_rows"], self.rng)

    def steps(self) -> dict[str, Tree]:
        """Return every field, `terminated`, `last` and `discard` as `[num_envs, time, ...]`.

        `last` is true where a step's successor is not in the rollout, so that returns must not accumulate across it.
        """
        return read_batch(self, self._gather_steps)

    def deal(self, **fields: Tree) -> None:
        """Set the training data that `draw` samples. Every field is `[num_envs, time, ...]`, as in `steps`."""
        stored_steps = range(self.oldest_step, self.write_step)

        def flatten_field(value: Tensor) -> Tree:
            if value.shape[:2] != (self.num_envs, len(stored_steps)):
                raise ValueError(f"each field must have the shape [num_envs, time, ...], got {list(value.shape)}")
            return self._convert_value(value.flatten(0, 1))

        training_data = map_tree(flatten_field, fields)
        is_valid = ~self.discarded[self.rows_at(stored_steps)]
        if self.device is not None:
            self._get_device_minibatches(training_data).reset(training_data, is_valid)
            return
        self._training_data = training_data
        self._valid_rows = np.flatnonzero(is_valid)
        self._pending_rows = self._valid_rows[:0]

    def draw(self) -> dict[str, Tree]:
        """Sample the next minibatch, `[batch_size, ...]`, without replacement within an epoch."""
        if self._device_minibatches is not None:
            return self._device_minibatches.draw(self.batch_size)
        if not len(self._valid_rows):
            raise ValueError("the rollout has no training data; an earlier step must call `deal`")
        while len(self._pending_rows) < self.batch_size:
            self._pending_rows = np.concatenate([self._pending_rows, self.rng.permutation(self._valid_rows)])
        rows = self._pending_rows[: self.batch_size]
        self._pending_rows = self._pending_rows[self.batch_size :]
        return read_batch(self, gather_tensors, self._training_data, rows)

    def get_staged_calls(self) -> Mapping[str, StagedCall]:
        """On a device, return `add` once storage is allocated, and `draw` after the first `deal`."""
        calls = dict(super().get_staged_calls())
        if self._device_minibatches is not None:
            calls["draw"] = StagedCall(self.draw)
        return calls

    def get_staged_state(self) -> list[Tensor]:
        """Return the step counters, and the position in the sequence of minibatches."""
        minibatches = self._device_minibatches
        return super().get_staged_state() + ([] if minibatches is None else [minibatches.position])

    def check_errors(self) -> None:
        """Raise a `ValueError` if, on a device, every record of a rollout was discarded."""
        if self._device_minibatches is not None and self._device_minibatches.has_failed:
            raise ValueError("every record of a rollout was discarded; raise its 'capacity'")

    def _gather_steps(self) -> dict[str, Tree]:
        rows = self._get_row_grid(range(self.oldest_step, self.write_step))
        is_last = self._ends_episode(rows)
        is_discarded = gather_rows(self.discarded, rows)
        is_last[:, :-1] |= is_discarded[:, 1:]
        is_last[:, -1] |= True
        return self.gather(rows) | {"last": to_tensors(is_last), "discard": to_tensors(is_discarded)}

    def _get_device_minibatches(self, training_data: dict[str, Tree]) -> DeviceMinibatches:
        if self._device_minibatches is None:
            row_count = self.num_envs * (self.steps_per_env - 1)
            self._device_minibatches = DeviceMinibatches(training_data, row_count, self.epochs)
        return self._device_minibatches
