"""A buffer that is emptied each time it has been filled."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from components.base import component
from components.memories.replay import Replay
from components.protocols import StagedCall
from components.trees import Tree


@component
class FifoBuffer(Replay):
    """A buffer that collects `capacity` records and then triggers the event `full`. The next `add` clears it."""

    @property
    def full(self) -> bool:
        """Whether the buffer has at least `capacity` records."""
        return len(self) >= self.capacity

    def add(
        self,
        *,
        terminated: Tensor | bool | None = None,
        truncated: Tensor | bool | None = None,
        discard: Tensor | bool = False,
        **fields: Tree,
    ) -> None:
        """Store one record for each env, after clearing the buffer if it is full. Every field is `[num_envs, ...]`."""
        if self.full:
            self.clear()
        super().add(terminated=terminated, truncated=truncated, discard=discard, **fields)

    def get_staged_calls(self) -> Mapping[str, StagedCall]:
        """Return `add`, once storage is allocated on a device."""
        calls = dict(super().get_staged_calls())
        if "add" in calls:
            calls["add"] = StagedCall(self._clear_and_write_tensors, self._clear_and_advance_host_steps)
        return calls

    def _clear_and_write_tensors(self, **arguments: Any) -> None:
        oldest_step, write_step = self.step_bounds
        is_full = (write_step - oldest_step) * self.num_envs >= self.capacity
        oldest_step.copy_(torch.where(is_full, write_step, oldest_step))
        self._write_tensors(**arguments)

    def _clear_and_advance_host_steps(self) -> None:
        if self.full:
            self.oldest_step = self.write_step
        self._advance_host_steps()
