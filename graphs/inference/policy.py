"""Opening a trained run, and acting with it."""

import contextlib
import functools
import logging
import os
from collections.abc import Mapping
from typing import Any

import attrs
import gymnasium
import numpy as np
import torch
from gymnasium import Space, spaces

from components.serialization import Snapshot
from components.spaces import map_space, unstack
from components.spaces.values import get_range, stack_arrays
from components.trees import Tree, map_tree
from graphs.assembly.env_metadata import EnvMetadata
from graphs.assembly.graph import Graph, Mode
from graphs.assembly.user_code import UserCode
from graphs.backends.compiled_regions import CompilingEmitter
from graphs.backends.cpu.backend import CpuBackend
from graphs.checkpoints.graph_state import restore_graph
from graphs.checkpoints.reader import Checkpoint
from graphs.checkpoints.trust import get_spec_path, is_trusted
from graphs.checkpoints.wrapper_section import read_wrapper_section, recover_wrapper_state
from graphs.envs.factory import make_env_factories
from graphs.envs.wrapper_state import FrozenWrapperState
from graphs.errors import SpecError
from graphs.inference.policy_steps import ExecutorStep, TracedStep, has_only_built_in_calls
from graphs.runtime.executor import GraphExecutor
from graphs.seeding import TRAINING_STREAM, fork_seeded_rng
from graphs.validation.dry_run import dry_run_acting
from graphs.validation.effect_analysis import EffectAnalyzer


def open_run(
    run: str | os.PathLike[str], selector: str | int = "latest", trust: bool = False, *, needs_env: bool = True
) -> tuple[Graph, Checkpoint]:
    """Return the graph of one of a run's checkpoints, restored for acting, and that checkpoint.

    No env is created and no replay is allocated. Unless `needs_env` is set, an import that fails is an error only if
    a component needs it.
    """
    checkpoint = Checkpoint.find(run, selector)
    spec = checkpoint.load_spec(get_spec_path(checkpoint, trust))
    with fork_seeded_rng(0):
        code = UserCode(spec, trust or is_trusted(checkpoint.directory), defer_import_errors=not needs_env)
    factories = make_env_factories(spec, code)
    envs = {
        name: attrs.evolve(metadata, make=functools.partial(factories[name]))
        for name, metadata in checkpoint.envs.items()
    }
    with fork_seeded_rng(spec.run.seed, TRAINING_STREAM):
        try:
            graph = Graph(spec, envs, code)
            restore_graph(graph, checkpoint)
        except SpecError:
            if code.import_errors:
                raise code.import_errors[0] from None
            raise
    return graph, checkpoint


def select_mode(graph: Graph, inputs: Mapping[str, Any]) -> tuple[str | None, dict[str, Tree]]:
    """Return the name of the mode that takes exactly `inputs`, or None for no inputs, and them as a batch of one."""
    name, arrays = _select_mode_with_arrays(graph, inputs)
    return name, map_tree(torch.from_numpy, arrays)


def _select_mode_with_arrays(graph: Graph, inputs: Mapping[str, Any]) -> tuple[str | None, dict[str, Tree]]:
    if not inputs:
        return None, {}
    for name, mode in graph.modes.items():
        if mode.inputs.keys() == inputs.keys():
            return name, {key: _convert_input(key, space, inputs[key]) for key, space in mode.inputs.items()}
    accepted = " or ".join(" with ".join(mode.inputs) for mode in graph.modes.values() if mode.inputs)
    raise SpecError(f"this policy cannot take {' with '.join(inputs)}; it takes {accepted or 'only an observation'}")


def _convert_input(name: str, space: Space, value: Any) -> Tree:
    try:
        if space.shape == (1,) and np.ndim(value) == 0:
            value = [value]
        batch = stack_arrays(space, [value])
        map_space(_require_in_bounds, space, batch)
        return batch
    except ValueError, TypeError, KeyError, OverflowError:
        raise SpecError(f"the {name} must be {_describe_space(space)}, not {value!r}") from None


def _require_in_bounds(space: Space, array: np.ndarray) -> None:
    # Several times faster than `space.contains`.
    low, high = (space.low, space.high) if isinstance(space, spaces.Box) else get_range(space)
    if np.count_nonzero(np.isfinite(array) & (array >= low) & (array <= high)) < array.size:
        raise ValueError("the value is not finite, or is outside its space")


def _describe_space(space: Space) -> str:
    if isinstance(space, spaces.Discrete):
        return f"an integer from {space.start} to {space.start + space.n - 1}"
    if isinstance(space, spaces.Box) and len(space.shape) == 1 and len({*zip(space.low, space.high, strict=True)}) == 1:
        bounds = f" from {space.low[0]:g} to {space.high[0]:g}" if space.is_bounded() else ""
        return f"{space.shape[0]} finite number(s){bounds}"
    return f"in {space}"


class Policy:
    """Maps one observation, as the env of `make_env` returns it, to an action as NumPy in that env's units.

    A keyword input, such as `skill=` or `goal=`, selects the mode that takes it.
    """

    def __init__(self, graph: Graph, checkpoint: Checkpoint, stochastic: bool = False, compiled: bool = False) -> None:
        self.graph = graph
        self._checkpoint = checkpoint
        self._is_stochastic = stochastic
        self._is_compiled = compiled
        self._env = graph.envs[checkpoint.phase]
        self.observation_space = self._env.observation_space
        self.action_space = self._env.action_space
        self._wrapper_state = read_wrapper_section(checkpoint)  # Training may prune the checkpoint later.
        self._steps: dict[str | None, ExecutorStep | TracedStep] = {}
        self._private_rng = _PrivateRng()
        self.reset()

    def reset(self) -> None:
        """Start a new episode. A change of mode starts one too."""
        self._last_step: ExecutorStep | TracedStep | None = None
        self._private_rng.rewind()

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        """Return the env of evaluation: the spec's wrappers have the statistics of the checkpoint, frozen."""
        factory = make_env_factories(self.graph.spec, self.graph.code)[self._checkpoint.phase]
        wrapper_state = self._wrapper_state or recover_wrapper_state(self._checkpoint, factory)
        return FrozenWrapperState(factory(evaluation=True, render_mode=render_mode), wrapper_state)

    def __call__(self, obs: Any, info: Mapping[str, Any] | None = None, **inputs: Any) -> Any:
        mode = None
        if inputs:
            supplied_inputs = {name: value for name, value in inputs.items() if value is not None}
            mode, inputs = _select_mode_with_arrays(self.graph, supplied_inputs)
        if mode not in self._steps:
            self._steps[mode] = self._create_step(mode)
        step = self._steps[mode]
        env = self.graph.envs[self.graph.modes[mode].phase] if mode else self._env
        try:
            obs_batch = stack_arrays(env.observation_space, [obs])
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise SpecError(f"the policy takes one observation of {env.observation_space}: {error}") from None
        info_batch = _stack_info(env, info) if step.reads_info else {}
        is_first = step is not self._last_step
        self._last_step = step
        action = step.compute_action(obs_batch, info_batch, inputs, is_first)
        return unstack(env.action_space, action, 1)[0]

    def _create_step(self, mode_name: str | None) -> ExecutorStep | TracedStep:
        graph = self.graph
        phase = self._checkpoint.phase
        global_step = self._checkpoint.step
        mode = Mode(graph.phases[phase], {}, {}, phase) if mode_name is None else graph.modes[mode_name]
        # A planner samples. It is deterministic all the same, with an RNG state of its own that `reset` rewinds.
        rng_context = contextlib.nullcontext() if self._is_stochastic else self._private_rng
        if self._is_compiled:
            return ExecutorStep(self._create_compiled_executor(mode), global_step, rng_context, torch.no_grad)
        executor = GraphExecutor.create_for_acting(graph, mode.events, 1, self._is_stochastic)
        if has_only_built_in_calls(graph, executor.events):
            return TracedStep(graph, mode.events, global_step, self._is_stochastic, rng_context)
        # Inference mode is faster, but does not allow the gradients that a user's component may compute.
        return ExecutorStep(executor, global_step, rng_context, torch.no_grad)

    def _create_compiled_executor(self, mode: Mode) -> GraphExecutor:
        graph = self.graph
        analyzer = EffectAnalyzer(graph)
        snapshot = Snapshot(graph.components)
        with fork_seeded_rng(0), torch.no_grad():
            dry_run_acting(graph, mode, lambda _: analyzer, self._is_stochastic)
        snapshot.restore()
        backend = CpuBackend(1, logging.getLogger("skillwire").info)
        make_emitter = functools.partial(CompilingEmitter, graph, effects=analyzer.effects, backend=backend)
        return GraphExecutor.create_for_acting(graph, mode.events, 1, self._is_stochastic, make_emitter)


class _PrivateRng:
    """A reusable context in which torch's global generator continues a stream of its own, which starts at seed 0."""

    def __init__(self) -> None:
        self._state: torch.Tensor | None = None

    def rewind(self) -> None:
        self._state = None

    def __enter__(self) -> None:
        generator = torch.default_generator
        self._caller_state = generator.get_state()
        if self._state is None:
            generator.manual_seed(0)
        else:
            generator.set_state(self._state)

    def __exit__(self, *_: object) -> None:
        generator = torch.default_generator
        self._state = generator.get_state()
        generator.set_state(self._caller_state)


def _stack_info(env: EnvMetadata, info: Mapping[str, Any] | None) -> Tree:
    if info is None:
        raise SpecError("this policy reads the env's info; call it as policy(obs, info)")
    return map_tree(torch.Tensor.numpy, env.stack_infos([info]))


def load_policy(
    run: str | os.PathLike[str],
    checkpoint: str | int = "latest",
    *,
    stochastic: bool = False,
    compiled: bool = False,
    trust: bool = False,
) -> Policy:
    """Return the policy of the run directory `run`. `checkpoint` is `latest`, `best` or a step.

    A `stochastic` policy explores as in training. A `compiled` one builds native code in its first call, which also
    speeds up users' components.
    Code that the run names is executed only if this user trained it, or with `trust=True`.
    """
    with torch.inference_mode(False):  # A tensor that is created in inference mode does not count its modifications.
        return Policy(*open_run(run, checkpoint, trust, needs_env=False), stochastic, compiled)
