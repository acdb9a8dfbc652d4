"""One loop iteration: `episode_start`, `act`, scheduled events, the envs, `step`, `episode_end` and signaled events."""

import math

import numpy as np
import torch

from components.trees import map_tree
from graphs.assembly.graph import Graph
from graphs.checkpoints.training_state import CollectorState
from graphs.envs.vector_env import VectorEnv
from graphs.errors import RunError
from graphs.ir.nodes import get_state_variable
from graphs.runtime.executor import GraphExecutor
from graphs.runtime.interpreter import UPDATE_COUNT
from graphs.runtime.meters import Meter
from graphs.spec.settings import ClockSettings, PhaseSettings
from graphs.training.episode_statistics import EpisodeStatistics
from graphs.training.scheduler import UpdateScheduler
from graphs.validation.dry_run import list_data_sources


def make_divergence_error(name: str, step: int) -> RunError:
    """Return the error for a metric or a tensor that is no longer finite."""
    return RunError(f"'{name}' became NaN or infinite at step {step:,}; try a lower learning rate")


class Collector:
    """Runs the loop of one phase, which begins at `start_step`. All step counts are from the start of the run.

    Call `start_episodes` or `load_state` before the first `step`.
    """

    def __init__(
        self, graph: Graph, phase: PhaseSettings, executor: GraphExecutor, vector_env: VectorEnv, start_step: int
    ) -> None:
        self.phase = phase
        self.executor = executor
        self.vector_env = vector_env
        self.start_step = start_step
        self.step_count = start_step
        self.is_finished = False
        self._end_step = None if phase.steps is None else start_step + phase.steps
        self._schedulers = [
            (event.name, UpdateScheduler(event.settings.at, start_step, list_data_sources(event, graph.device)))
            for event in executor.events
            if isinstance(event.settings.at, ClockSettings)
        ]
        self._signals = [
            (event.name, graph.signals[event.name]) for event in executor.events if event.name in graph.signals
        ]
        # On a GPU, divergence is detected at the next row of metrics.
        self._meter_totals = [
            (name, meter.totals.numpy())
            for name, meter in graph.meters.items()
            if isinstance(meter, Meter) and meter.totals.is_cpu
        ]
        self._episodes = EpisodeStatistics(vector_env.num_envs, start_step, vector_env.array_device)

    @property
    def update_count(self) -> int:
        return self.executor.values[UPDATE_COUNT]

    def is_first_scheduled_run_next(self) -> bool:
        """Return whether the next iteration runs a scheduled event for the first time, and so may compile it."""
        step_count = self.step_count + self.vector_env.num_envs
        for _, scheduler in self._schedulers:  # noqa: SIM110 (a generator is slower)
            if not scheduler.fired_count and scheduler.is_first_run_due(step_count):
                return True
        return False

    def start_episodes(self, seeds: np.random.SeedSequence) -> None:
        """Reset every env, each with its own seed from `seeds`."""
        vector_env = self.vector_env
        vector_env.global_step = self.step_count
        vector_env.reset(seeds.generate_state(vector_env.num_envs).tolist())
        previous = self._episodes
        self._episodes = EpisodeStatistics(vector_env.num_envs, self.step_count, vector_env.array_device)
        self._episodes.set_totals(previous.get_totals(), previous.episode_count)

    def get_state(self) -> CollectorState:
        """Return the position of the loop. It does not include the envs' own state."""
        episode_returns, episode_start_steps = self._episodes.get_episodes()
        return CollectorState(
            start_step=self.start_step,
            step=self.step_count,
            update_count=self.update_count,
            schedulers={
                name: (scheduler.fired_count, scheduler.last_fired_step) for name, scheduler in self._schedulers
            },
            graph_state=map_tree(torch.Tensor.cpu, self.executor.state),
            episode_returns=episode_returns,
            episode_start_steps=episode_start_steps,
            episode_totals=self._episodes.get_totals(),
            episode_count=self._episodes.episode_count,
            is_finished=self.is_finished,
            vector_env=self.vector_env.state_dict(),
        )

    def load_state(self, state: CollectorState) -> None:
        """Restore the result of `get_state` into a collector with the same `start_step`, whose envs have been reset."""
        self.step_count = state.step
        self.executor.values[UPDATE_COUNT] = state.update_count
        for name, scheduler in self._schedulers:
            scheduler.fired_count, scheduler.last_fired_step = state.schedulers[name]
        graph_state = map_tree(lambda tensor: tensor.to(self.vector_env.device), state.graph_state)
        self.executor.values |= {get_state_variable(path): value for path, value in graph_state.items()}
        self._episodes.set_episodes(state.episode_returns, state.episode_start_steps)
        self._episodes.set_totals(state.episode_totals, state.episode_count)
        self.is_finished = self._is_budget_exhausted()  # `resume --steps` may have lifted the budget.
        self.vector_env.load_state_dict(state.vector_env)
        self.vector_env.global_step = state.step

    def flush_episodes(self) -> tuple[dict[str, float], int]:
        """Return the metrics of the episodes that have ended since the previous call, and how many of them diverged."""
        return self._episodes.flush()

    def step(self) -> None:
        """Run one loop iteration, which takes one step in every env."""
        executor = self.executor
        vector_env = self.vector_env
        action = executor.act(self.step_count, vector_env.obs, vector_env.info, vector_env.first, vector_env.any_first)
        step_count = self.step_count + vector_env.num_envs
        vector_env.global_step = step_count
        vector_env.step_async(action)
        for name, scheduler in self._schedulers:
            if pending_count := scheduler.consume_pending_count(step_count):
                self._invoke_event(name, pending_count)
        result = vector_env.step_wait()
        self.step_count = step_count
        self._episodes.add_step(vector_env.last_step, step_count)
        if self._is_budget_exhausted():
            self.is_finished = True
            # The next phase starts new episodes, so no window may continue from these.
            is_running = ~(result.terminated | result.truncated)
            result = result._replace(truncated=~result.terminated, done=result.done | is_running, any_done=True)
        executor.observe(result)
        if self._signals:
            signaled_names = [name for name, is_signaled in self._signals if is_signaled()]
            for name in signaled_names:
                self._invoke_event(name, 1)
        if result.any_done and not self.is_finished:
            vector_env.reset_finished()

    def _invoke_event(self, name: str, count: int) -> None:
        self.executor.invoke(name, count)
        for metric_name, totals in self._meter_totals:
            if not math.isfinite(totals[0]):
                raise make_divergence_error(metric_name, self.vector_env.global_step)

    def _is_budget_exhausted(self) -> bool:
        if self._end_step is not None and self.step_count >= self._end_step:
            return True
        return self.phase.episodes is not None and self._episodes.episode_count >= self.phase.episodes
