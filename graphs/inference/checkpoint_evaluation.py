"""The `eval` command: new episodes from a checkpoint, as metrics, a trace, a video or a window."""

import os
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from components.probes import Episodes
from components.trees import Tree, list_leaves, map_tree
from graphs.checkpoints.wrapper_section import recover_wrapper_state
from graphs.envs.factory import make_env_factories
from graphs.envs.vector_env import VectorEnv
from graphs.inference import video
from graphs.inference.evaluation import Evaluator, summarize_episodes
from graphs.inference.policy import open_run, select_mode
from graphs.seeding import fork_seeded_rng

_EVAL_COMMAND_SEED_KEY = 3
"""Separates the seeds of this command from those of training and of its periodic evaluations."""
_MAX_VIDEO_TILES = 16


class CheckpointEvaluator:
    """Evaluates the checkpoint `which` of `run`: `latest`, `best` or a step. `inputs`, such as a skill, select a mode.

    `seed` selects the episodes, which differ from all those of training. `stochastic` enables exploration, and `trust`
    allows the run to execute its user code.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        which: str | int = "latest",
        inputs: Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
        stochastic: bool = False,
        trust: bool = False,
    ) -> None:
        self.graph, self.checkpoint = open_run(run, which, trust)
        self.mode, self.inputs = select_mode(self.graph, inputs or {})
        factories = make_env_factories(self.graph.spec, self.graph.code)
        self.evaluator = Evaluator(
            self.graph,
            factories,
            self.checkpoint.phase,
            self.checkpoint.step,
            seed_key=(self.graph.spec.run.seed, _EVAL_COMMAND_SEED_KEY, seed),
            wrapper_state=recover_wrapper_state(self.checkpoint, factories[self.checkpoint.phase]),
            explore=stochastic,
        )

    def compute_metrics(self, episode_count: int) -> dict[str, Any]:
        """Return the metrics of `episode_count` episodes.

        Without inputs, the probes of every mode run their own trials. With inputs, the selected mode's probes measure
        these episodes.
        """
        metrics: dict[str, Any] = {"step": self.checkpoint.step}
        if self.mode is None:
            return metrics | self.evaluator.evaluate(episode_count, self.graph.modes).metrics
        episodes = self._run_episodes(episode_count)
        metrics |= summarize_episodes(episodes)
        for name, probe in self.graph.modes[self.mode].probes.items():
            if probe_metrics := probe.measure(episodes).numbers:
                metrics[name] = probe_metrics
        return metrics

    def trace_episode(self) -> Iterator[str]:
        """Run one episode, and yield a line for every step with its observation, state, action and reward."""
        episodes = self._run_episodes(1)
        columns = {"obs": episodes.obs[0], **episodes.state[0], "action": episodes.action[0]}
        for time_step, reward in enumerate(episodes.reward[0]):
            yield f"{time_step:4}  {_format_columns(columns, time_step)}  reward {reward:.4g}"

    def record_video(self, path: Path) -> None:
        """Record a video of one episode to `path`. Without inputs, it is a grid of episodes with example inputs."""
        mode = self.mode
        inputs = self.inputs
        if mode is None:
            mode, inputs = self._select_example_inputs()
        episode_count = len(list_leaves(inputs)[0]) if inputs else 1
        labels = [_format_columns(inputs, index, precision=1) for index in range(episode_count)]
        with video.VideoRecorder(path, labels) as recorder:
            evaluator = self._make_rendering_evaluator(mode, "rgb_array", recorder.record_frame)
            evaluator.run_episodes(episode_count, mode, inputs, record=False)

    def render_in_window(self, episode_count: int) -> None:
        """Render `episode_count` episodes in a window, one after another."""
        evaluator = self._make_rendering_evaluator(self.mode, "human", video.center_cameras)
        evaluator.run_episodes(episode_count, self.mode, self._repeat_inputs(episode_count), record=False)

    def _make_rendering_evaluator(
        self, mode: str | None, render_mode: str, on_frame: Callable[[VectorEnv], None]
    ) -> Evaluator:
        phase = self.graph.modes[mode].phase if mode else self.checkpoint.phase
        factory = self.evaluator.env_factories[phase]
        with factory(evaluation=True) as env:
            video.require_render_mode(env, factory.settings.id, render_mode)
        return attrs.evolve(self.evaluator, render_mode=render_mode, on_frame=on_frame)

    def _select_example_inputs(self) -> tuple[str | None, dict[str, Tree]]:
        """Return the phase's first mode with inputs and probes, and the distinct inputs of its first few trials."""
        for name, mode in self.graph.modes.items():
            if not mode.inputs or not mode.probes or mode.phase != self.checkpoint.phase:
                continue
            first_probe = next(iter(mode.probes.values()))
            with fork_seeded_rng(*self.evaluator.seed_key):
                trial_count, inputs = first_probe.trials()
            labels = [_format_element(inputs, index) for index in range(min(trial_count, _MAX_VIDEO_TILES))]
            distinct_indices = [index for index, label in enumerate(labels) if labels.index(label) == index]
            return name, map_tree(itemgetter(distinct_indices), inputs)
        return None, {}

    def _repeat_inputs(self, episode_count: int) -> dict[str, Tree]:
        """Expand the inputs from `[1, ...]` to `[episode_count, ...]`."""
        return map_tree(lambda tensor: tensor.expand(episode_count, *tensor.shape[1:]), self.inputs)

    def _run_episodes(self, episode_count: int) -> Episodes:
        return self.evaluator.run_episodes(episode_count, self.mode, self._repeat_inputs(episode_count))


def _format_columns(columns: Mapping[str, Tree], index: int, precision: int = 3) -> str:
    """Format the name and the element `index` of every column, on one line."""
    return "  ".join(f"{name} {_format_element(batch, index, precision)}" for name, batch in columns.items())


def _format_element(batch: Tree, index: int, precision: int = 3) -> str:
    """Format the element `index` of `batch` on one line, with `precision` decimal digits."""

    def format_leaf(array: np.ndarray) -> str:
        element = np.asarray(array[index])
        return np.array2string(element, max_line_width=10_000, precision=precision, suppress_small=True, threshold=40)

    text = str(map_tree(format_leaf, batch)).replace("'", "")
    return " ".join(text.split())
