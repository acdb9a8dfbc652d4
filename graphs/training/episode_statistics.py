"""The returns, lengths and successes of training episodes, accumulated with array operations."""

from typing import Any

import numpy as np
import torch

from components.envs.batched import Array
from graphs.envs.vector_env import EnvStep

TOTAL_NAMES = ("count", "return", "step_span", "success", "success_count", "discarded")
"""The sums over finished episodes. `step_span` is their lengths times the number of envs."""


class EpisodeStatistics:
    """Follows `num_envs` episodes that begin at the global `step`. Its arrays are on `device`, or NumPy's if None."""

    def __init__(self, num_envs: int, step: int, device: torch.device | None) -> None:
        self._num_envs = num_envs
        self._device = device
        self._xp: Any = np if device is None else torch
        self.returns = self._to_array(np.zeros(num_envs))
        self.start_steps = self._to_array(np.full(num_envs, step))
        self.totals = self._to_array(np.zeros(len(TOTAL_NAMES)))
        """The sums `TOTAL_NAMES` since the latest `flush`."""
        self._flushed_count = 0

    @property
    def episode_count(self) -> int:
        """The number of episodes that have ended. On a GPU, this waits for the device."""
        return self._flushed_count + int(self.totals[0])

    def add_step(self, result: EnvStep, step: int) -> None:
        """Add `result`, the step that ends at the global `step`."""
        self.returns += result.task_reward
        if not result.any_done:
            return
        xp = self._xp
        done = result.done
        success = xp.full_like(self.returns, np.nan) if result.success is None else result.success
        terms = (done, self.returns, step - self.start_steps, success == 1, ~xp.isnan(success), result.discard)
        self.totals += (xp.stack(terms) * done).sum(1)
        # A step that only resets an env is truncated too, and belongs to no episode.
        has_ended = result.terminated | result.truncated
        self.returns = xp.where(has_ended, 0.0, self.returns)
        self.start_steps = xp.where(has_ended, step, self.start_steps)

    def flush(self) -> tuple[dict[str, float], int]:
        """Clear the totals. Return the mean return, length and success, and the number of diverged steps."""
        totals = self.get_totals()
        self.totals = self._xp.zeros_like(self.totals)
        count = totals["count"]
        self._flushed_count += int(count)
        if not count:
            return {}, 0
        metrics = {
            "episode/return": totals["return"] / count,
            "episode/length": totals["step_span"] / self._num_envs / count,
        }
        if totals["success_count"]:  # Some envs set the key only on success, so a missing key counts as a failure.
            metrics["episode/success"] = totals["success"] / count
        return metrics, int(totals["discarded"])

    def get_totals(self) -> dict[str, float]:
        """Return the sums by name."""
        return dict(zip(TOTAL_NAMES, self.totals.tolist(), strict=True))

    def get_episodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of the running episodes' returns and start steps."""
        returns, start_steps = (
            torch.asarray(array, device="cpu").numpy() for array in (self.returns, self.start_steps)
        )
        return returns.copy(), start_steps.copy()

    def set_episodes(self, returns: Any, start_steps: Any) -> None:
        """Replace the running episodes."""
        self.returns = self._to_array(np.array(returns, np.float64))
        self.start_steps = self._to_array(np.array(start_steps, np.int64))

    def set_totals(self, totals: dict[str, float], episode_count: int) -> None:
        """Restore the results of `get_totals` and `episode_count`."""
        self.totals = self._to_array(np.array([totals[name] for name in TOTAL_NAMES], np.float64))
        self._flushed_count = episode_count - int(totals["count"])

    def _to_array(self, array: np.ndarray) -> Array:
        return self._xp.asarray(array, device=self._device)
