"""Sampling windows of consecutive steps."""

import attrs
import torch

from components.base import component, validate_range
from components.batches import Steps, Window
from components.memories.arrays import Array, Step, get_maximum, get_minimum, get_namespace, to_tensors
from components.memories.sampler import Sampler
from components.trees import Tree, list_leaves, map_tree


@component
class WindowSampler(Sampler[Window]):
    """Samples windows of up to `length` consecutive steps. Every stored field is `[batch, length, ...]`.

    A window never crosses the end of an episode or the newest record. A shorter one is padded with its last step,
    and `valid` is false for the padding. `NStepReturns` reduces windows to transitions.
    """

    length: int = attrs.field(default=1, validator=validate_range(10_000))
    """The number of steps in a window, including padding."""
    within: str | None = None
    """A field, such as the skill, that must be constant within a window."""
    fields: list[str] | None = None
    """The fields to return; by default all."""
    burn_in: int = attrs.field(default=0, validator=validate_range(10_000, 0))
    """Also return `before`: this many preceding steps of the episode, padded at the front, with their own `valid`."""
    frames: int | None = attrs.field(default=None, validator=validate_range(1000))
    """Stack this many frames in each `obs` and `next_obs`, as `FrameStack` does. Each frame is stored only once."""

    def cut(self, slot: Array, start: Array) -> Window:
        """Gather the windows that begin at the env indices `slot` and the time steps `start`, both `[batch]`."""
        rows, valid = self._get_window_rows(slot, start)
        return self._gather_window(slot, start, rows, valid)

    @property
    def _steps_per_sample(self) -> int:
        return (self.length + self.burn_in) * (self.frames or 1)

    def _get_start_bounds(self, oldest_step: Step, write_step: Step) -> tuple[Step, Step]:
        """Exclude the oldest steps once their burn-in steps or earlier frames may have been evicted."""
        history_length = self.burn_in + (self.frames or 1) - 1
        if not history_length:
            return oldest_step, write_step
        # Always keep the newest step, even if the replay is shorter than the history.
        first_step = get_minimum(oldest_step + history_length * (oldest_step > 0), write_step - 1)
        return get_maximum(oldest_step, first_step), write_step

    def _get_window_rows(self, env_indices: Array, start_steps: Array) -> tuple[Array, Array]:
        """Return the rows and validity mask of the windows, both `[batch, length]`."""
        breaks = self._detect_field_changes if self.within else None
        return self.of.runs(env_indices, start_steps, self.length, breaks)

    def _gather_window(self, env_indices: Array, start_steps: Array, rows: Array, valid: Array) -> Window:
        window: Tree = self._gather_steps(rows, valid)
        if self.burn_in:
            burn_in_rows, burn_in_valid = self.of.history(env_indices, start_steps, self.burn_in)
            window["before"] = self._gather_steps(burn_in_rows, burn_in_valid)
        return window

    def _gather_steps(self, rows: Array, valid: Array) -> Steps:
        steps: Tree = self.of.gather(rows, self.fields)
        steps["valid"] = to_tensors(valid)
        if self.frames:
            replay = self.of
            earlier_rows, _ = replay.history(*replay.locate(rows.ravel()), self.frames - 1)
            frame_rows = get_namespace(rows).dstack([earlier_rows.reshape(*rows.shape, self.frames - 1), rows])
            steps["obs"] = replay.gather(frame_rows, ["obs"])["obs"]
            steps["next_obs"] = map_tree(_push_frame, steps["obs"], steps["next_obs"])
        return steps

    def _detect_field_changes(self, rows: Array) -> Array:
        """Return a `[batch, length - 1]` mask of the later steps whose field `within` differs from the first step's."""
        assert self.within is not None
        xp = get_namespace(rows)
        has_changed = xp.zeros_like(rows[:, 1:], dtype=xp.bool)
        for array in list_leaves(self.of.take(self.within, rows)):
            values = array.reshape(*rows.shape, -1)
            for column in range(values.shape[2]):  # NumPy reduces short axes slowly.
                has_changed |= values[:, 1:, column] != values[:, :1, column]
        return has_changed


def _push_frame(stacks: torch.Tensor, frame: torch.Tensor) -> torch.Tensor:
    """Drop the oldest frame of `stacks`, `[batch, time, frames, ...]`, and append `frame`, `[batch, time, ...]`."""
    return torch.cat([stacks[:, :, 1:], frame[:, :, None]], 2)
