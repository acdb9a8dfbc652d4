"""Evaluation episodes that leave the graph and the global RNG states unchanged."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import attrs
import numpy as np
import torch

from components.envs.adapters.info_keys import get_success
from components.introspection import walk_components
from components.probes import Episodes, Findings, uses_exploration
from components.protocols import Memory, is_built_in
from components.serialization import Snapshot
from components.trees import Tree, map_tree
from graphs.assembly.graph import Graph
from graphs.envs.creation import create_vector_env
from graphs.envs.factory import EnvFactory
from graphs.envs.vector_env import VectorEnv, VectorEnvOptions
from graphs.envs.wrapper_state import WrapperState, load_batch_wrapper_state
from graphs.ir.nodes import Event, list_calls
from graphs.runtime.device_context import bind_device
from graphs.runtime.executor import GraphExecutor
from graphs.seeding import fork_seeded_rng
from graphs.spec.settings import ACTING_TRIGGERS, EnvSettings

_MIN_SEPARATE_ENVS = 24
_MIN_VECTORIZED_ENVS = 4096
"""Evaluation runs up to this many episodes at once, or as many as training has envs if that is more."""
MAX_EPISODE_STEPS = 100_000
"""The step at which an episode that its env has not ended is cut off, unless the env's time limit is longer."""

_PROBE_SEED_KEY = 1
_CUT_OFF_KEY = "is_cut_off"


@attrs.frozen
class Evaluation:
    """The metrics and figures of one evaluation."""

    metrics: dict[str, Any]
    """The metrics: those of `summarize_episodes`, and a nested mapping under the name of every probe."""
    figures: dict[str, dict[str, Any]]
    """The probes' figures. The first of a probe has its name, and the others `name/1`, `name/2` and so on."""


@attrs.frozen
class Evaluator:
    """Runs the acting events of `graph` on new envs, as in the training phase `phase` at the global step `step`."""

    graph: Graph
    env_factories: Mapping[str, EnvFactory]
    phase: str
    step: int
    seed_key: tuple[int, ...]
    """The entropy that seeds the envs and the global RNGs."""
    wrapper_state: WrapperState = attrs.field(factory=dict, kw_only=True)
    """What the training env's wrappers have learned. Every episode starts from it, with statistics frozen."""
    reports_task_reward: bool = attrs.field(default=True, kw_only=True)
    explore: bool = False
    render_mode: str | None = None
    on_frame: Callable[[VectorEnv], None] | None = None
    """Called after the reset and after every step."""

    def evaluate(self, episode_count: int, modes: Iterable[str]) -> Evaluation:
        """Run `episode_count` episodes of the phase's own events, and then every probe of `modes`."""
        metrics = summarize_episodes(self.run_episodes(episode_count, record=False))
        figures: dict[str, dict[str, Any]] = {}
        device = self.graph.device
        for mode in modes:
            for name, probe in self.graph.modes[mode].probes.items():
                evaluator = attrs.evolve(self, explore=True) if uses_exploration(probe) else self
                with fork_seeded_rng(*self.seed_key, _PROBE_SEED_KEY):
                    trial_count, inputs = bind_device(probe.trials, device)()
                    episodes = evaluator.run_episodes(trial_count, mode, inputs)
                    findings = bind_device(probe.measure, device)(episodes)
                metrics[name] = {key: float(value) for key, value in findings.numbers.items()}
                figures |= _get_named_figures(name, findings)
        return Evaluation(metrics, figures)

    def run_episodes(
        self, episode_count: int, mode: str | None = None, inputs: Mapping[str, Tree] | None = None, record: bool = True
    ) -> Episodes:
        """Run and return `episode_count` episodes of `mode`, or of the phase. `inputs` are `[episode_count, ...]`.

        Unless `record` is set, the result has no observations, actions or states.
        """
        if mode is None:
            phase = self.phase
            events = self.graph.phases[phase]
        else:
            phase = self.graph.modes[mode].phase
            events = self.graph.modes[mode].events
        inputs = dict(inputs or {})
        episodes = Episodes(map_tree(_to_numpy, inputs), obs=[], action=[], reward=[], state=[], final_info=[])
        factory = self.env_factories[phase]
        batch_size = self._get_max_batch_size(factory.settings)
        device = self.graph.device
        device_inputs = map_tree(lambda tensor: tensor.to(device), inputs)

        with contextlib.ExitStack() as stack:
            stack.enter_context(fork_seeded_rng(*self.seed_key))
            stack.enter_context(torch.no_grad())
            snapshot = bind_device(Snapshot, device)(_collect_acting_components(self.graph, events))
            stack.callback(bind_device(snapshot.restore, device))
            env_stack = stack.enter_context(contextlib.ExitStack())
            seeds = np.random.SeedSequence(self.seed_key).generate_state(episode_count).tolist()
            vector_env = None
            for start in range(0, episode_count, batch_size):
                batch = slice(start, start + batch_size)
                executor = GraphExecutor.create_for_acting(self.graph, events, len(seeds[batch]), self.explore)
                if vector_env is None or vector_env.num_envs != executor.num_envs:
                    env_stack.close()
                    metadata = self.graph.envs[phase]
                    options = VectorEnvOptions(metadata, executor.reads_info, self.reports_task_reward, device)
                    vector_env = create_vector_env(factory, executor.num_envs, options, True, self.render_mode)
                    env_stack.callback(vector_env.close)
                batch_inputs = map_tree(itemgetter(batch), device_inputs)
                self._run_batch(executor, vector_env, seeds[batch], batch_inputs, episodes, record)
        return episodes

    def _get_max_batch_size(self, settings: EnvSettings) -> int:
        if self.render_mode == "human":
            return 1
        return max(_MIN_VECTORIZED_ENVS if settings.vectorized else _MIN_SEPARATE_ENVS, settings.count)

    def _run_batch(
        self,
        executor: GraphExecutor,
        vector_env: VectorEnv,
        seeds: list[int],
        inputs: Tree,
        episodes: Episodes,
        record: bool,
    ) -> None:
        """Run one episode in every env of `vector_env`, and append them to `episodes`."""
        vector_env.global_step = self.step
        load_batch_wrapper_state(vector_env, self.wrapper_state, seeds, freeze=True)
        vector_env.reset(seeds)
        max_steps = max(vector_env.time_limit or 0, MAX_EPISODE_STEPS)
        if self.on_frame:
            self.on_frame(vector_env)

        is_active = np.ones(vector_env.num_envs, bool)
        lengths = np.zeros(vector_env.num_envs, int)
        final_infos: dict[int, dict[str, Any]] = {}
        # Every list has one batch for a time step. An env's entries after the end of its episode are padding.
        observations = [vector_env.obs]
        actions: list[Tree] = []
        states: list[Tree] = []
        rewards: list[np.ndarray] = []
        while len(final_infos) < vector_env.num_envs and len(rewards) < max_steps:
            action = executor.act(
                self.step, vector_env.obs, vector_env.info, vector_env.first, vector_env.any_first, inputs
            )
            vector_env.step_async(action)
            result = vector_env.step_wait()
            if self.on_frame:
                self.on_frame(vector_env)
            rewards.append(_to_numpy(torch.as_tensor(vector_env.last_step.task_reward, device="cpu")))
            if record:
                observations.append(result.next_obs)
                actions.append(action)
                states.append(executor.state)
            lengths += is_active
            if result.any_done:
                ended_indices = np.flatnonzero(_to_numpy(result.done) & is_active).tolist()
                final_infos |= zip(ended_indices, vector_env.get_infos(ended_indices), strict=True)
                is_active[ended_indices] = False
                vector_env.retire_finished()
        vector_env.check_errors()

        cut_off_indices = np.flatnonzero(is_active).tolist()
        for env_index, info in zip(cut_off_indices, vector_env.get_infos(cut_off_indices), strict=True):
            final_infos[env_index] = info | {_CUT_OFF_KEY: True}
        episodes.final_info.extend(final_infos[env_index] for env_index in range(vector_env.num_envs))
        rewards_by_env = np.array(rewards).T
        episodes.reward.extend(rewards_by_env[env_index, :length] for env_index, length in enumerate(lengths))
        if record:
            episodes.obs.extend(_split_by_env(observations, lengths + 1))
            episodes.action.extend(_split_by_env(actions, lengths))
            episodes.state.extend(_split_by_env(states, lengths))


def summarize_episodes(episodes: Episodes) -> dict[str, Any]:
    """Return the count, return statistics and mean length of `episodes`, and their success rate if any reports one."""
    returns = np.array([rewards.sum() for rewards in episodes.reward])
    metrics = {
        "episodes": len(returns),
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std()),
        "length_mean": float(np.mean([len(rewards) for rewards in episodes.reward])),
    }
    if cut_off_count := sum(_CUT_OFF_KEY in info for info in episodes.final_info):
        metrics["cut_off_episodes"] = cut_off_count
    # Some envs set the key only on success, so a missing key counts as a failure.
    successes = [get_success(info) for info in episodes.final_info]
    if any(success is not None for success in successes):
        metrics["success_rate"] = float(np.mean([success or 0.0 for success in successes]))
    return metrics


def _get_named_figures(probe_name: str, findings: Findings) -> dict[str, dict[str, Any]]:
    figures = [findings.figure] if isinstance(findings.figure, dict) else findings.figure or []
    return {f"{probe_name}/{index}" if index else probe_name: figure for index, figure in enumerate(figures)}


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy(force=True)


def _split_by_env(batches: list[Tree], lengths: np.ndarray) -> list[Tree]:
    """Convert a batch `[num_envs, ...]` for every time step to NumPy arrays `[lengths[i], ...]` for every env `i`."""
    stacked = map_tree(lambda *values: _to_numpy(torch.stack(values, 1)), *batches)
    return [map_tree(itemgetter(np.s_[env_index, :length]), stacked) for env_index, length in enumerate(lengths)]


def _collect_acting_components(graph: Graph, events: list[Event]) -> dict[str, object]:
    """Return the components that the acting events among `events` can change."""
    acting_events = [event for event in events if event.settings.at in ACTING_TRIGGERS]
    calls = [call for event in acting_events for call in list_calls(event.body)]
    components = {call.id: call.owner for call in calls if call.owner is not None}
    # A component can reach any of the user's through a flow. Those that refer to a memory would be costly to copy.
    for path, component in graph.components.items():
        parts = [part for _, part in walk_components({path: component})]
        if not all(map(is_built_in, parts)) and not any(isinstance(part, Memory) for part in parts):
            components[path] = component
    return components
