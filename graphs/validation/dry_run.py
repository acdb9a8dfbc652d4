"""Running every event of every phase and mode on random samples of the spaces, before any training."""

import contextlib
from collections.abc import Callable, Iterator

import attrs
import torch
from gymnasium import Space

from components.probes import Episodes
from components.protocols import DataSource
from components.spaces import ShapeMismatchError, sample, zeros
from components.trees import Tree, list_leaves, map_tree
from graphs.assembly.env_metadata import EnvMetadata
from graphs.assembly.graph import Graph, Mode
from graphs.errors import SpecError, describe_exception
from graphs.ir.builtin_ops import CastToSpace
from graphs.ir.effects import CallEffects
from graphs.ir.nodes import Event, list_calls
from graphs.ir.passes import remove_frozen_calls
from graphs.runtime.device_context import CPU, use_device
from graphs.runtime.executor import GraphExecutor, StepResult
from graphs.runtime.grad_context import GradContext
from graphs.runtime.interpreter import EagerEmitter, EventFunction
from graphs.runtime.step_errors import StepError
from graphs.spec.nodes import Node
from graphs.spec.settings import LOOP_TRIGGERS, PhaseSettings
from graphs.validation.effect_analysis import EffectAnalyzer
from graphs.validation.gradient_tracking import GradientTracker
from graphs.validation.mode_analysis import ModeAnalyzer, TrainModes

_EPISODE_LENGTH = 3
_MAX_ITERATIONS = 2000
_ACTING_NUM_ENVS = 3
_PROBE_EPISODE_LENGTH = 2


@attrs.frozen
class _DeviceDataSource:
    """Evaluates the property `ready` of `source` under `use_device(device)`."""

    source: DataSource
    device: torch.device

    @property
    def ready(self) -> bool:
        with use_device(self.device):
            return self.source.ready


def list_data_sources(event: Event, device: torch.device = CPU) -> list[DataSource]:
    """Return the components, such as samplers, that must be `ready` before `event` can run on `device`."""
    sources = [call.traits.data_source for call in list_calls(event.body)]
    unique_sources = {id(source): source for source in sources if source is not None}.values()
    return [source if device == CPU else _DeviceDataSource(source, device) for source in unique_sources]


def find_train_modes(graph: Graph) -> TrainModes:
    """Run all phases of `graph` in eval mode, and return the modules that each call trains.

    Raise `SpecError` for any failure. As with `execute_dry_run`, `graph` must not be trained afterward.
    """
    tracker = GradientTracker(graph)
    with _convert_step_errors(), torch.no_grad():
        for phase in graph.spec.phases:
            dry_run_phase(graph, phase, graph.phases[phase.name], tracker.emit_event)
    return ModeAnalyzer(graph, tracker).find_train_modes()


def execute_dry_run(graph: Graph, train_modes: TrainModes) -> dict[str, CallEffects]:
    """Run all phases, modes and probes of `graph` with `train_modes`, and return each call's effects by `Call.id`.

    Raise `SpecError` for any failure. This modifies parameters and memories, so `graph` must not be trained afterward.
    """
    analyzer = EffectAnalyzer(graph, GradContext())
    with _convert_step_errors(), torch.no_grad():
        for phase in graph.spec.phases:
            events = graph.phases[phase.name]
            training_events = [train_modes.apply(graph, event, graph.list_frozen_paths(phase)) for event in events]
            dry_run_phase(graph, phase, training_events, analyzer.emit_event)
            dry_run_acting(graph, Mode(events, inputs={}, probes={}, phase=phase.name))
        for mode_name, mode in graph.modes.items():
            dry_run_acting(graph, mode)
            for probe_name, node in graph.spec.modes[mode_name].probes.items():
                _try_probe(graph, mode, probe_name, node)

    eval_effects = train_modes.restrict_to_eval_mode(analyzer.effects)
    for phase in graph.spec.phases:
        frozen_paths = graph.list_frozen_paths(phase)
        for event in graph.phases[phase.name]:
            # The result is discarded: this raises now if the phase cannot be frozen as specified.
            remove_frozen_calls(event, eval_effects, frozen_paths)
    return analyzer.effects


@contextlib.contextmanager
def _convert_step_errors() -> Iterator[None]:
    try:
        yield
    except StepError as error:
        raise SpecError(error.message, error.trace) from error.__cause__


def dry_run_phase(
    graph: Graph, phase: PhaseSettings, events: list[Event], emit: Callable[[Event], EventFunction]
) -> None:
    """Run the loop `events` on random transitions until all data sources are ready, and then each other event once.

    `emit` returns the function of an event.
    """
    env = graph.envs[phase.name]
    num_envs = phase.env.count
    executor = GraphExecutor(graph, _limit_to_one_run(events), emit, num_envs, training=True, explore=True)
    scheduled_events = [event for event in events if event.settings.at not in LOOP_TRIGGERS]
    first = torch.ones(num_envs, dtype=torch.bool)
    for iteration in range(_MAX_ITERATIONS):
        info = zeros(env.info_space, num_envs)
        obs = sample(env.observation_space, num_envs)
        action = executor.act(iteration * num_envs, obs, info, first, any_first=True)
        _validate_action(executor, action, env)

        # Episodes are staggered across the envs, so that masks have both true and false entries.
        truncated = (torch.arange(num_envs) + iteration) % _EPISODE_LENGTH == _EPISODE_LENGTH - 1
        false_mask = torch.zeros_like(truncated)
        result = StepResult(
            reward=torch.rand(num_envs),
            next_obs=sample(env.observation_space, num_envs),
            terminated=false_mask,
            truncated=truncated,
            discard=false_mask,
            done=truncated,
            info=info,
            any_done=True,
        )
        executor.observe(result)
        first = truncated
        if iteration + 1 >= _EPISODE_LENGTH and all(map(_is_ready, scheduled_events)):
            break
    for event in scheduled_events:
        executor.invoke(event.name)


def dry_run_acting(
    graph: Graph, mode: Mode, emitter: Callable[[Event], EagerEmitter] = lambda _: EagerEmitter(), explore: bool = False
) -> None:
    """Run the acting events of `mode` once, as evaluation does, on random observations and inputs.

    `emitter` returns the emitter to use for an event, and `explore` enables exploration noise.
    """
    env = graph.envs[mode.phase]
    num_envs = _ACTING_NUM_ENVS
    executor = GraphExecutor.create_for_acting(graph, _limit_to_one_run(mode.events), num_envs, explore, emitter)
    inputs = {name: sample(space, num_envs) for name, space in mode.inputs.items()}
    obs = sample(env.observation_space, num_envs)
    info = zeros(env.info_space, num_envs)
    first = torch.ones(num_envs, dtype=torch.bool)
    action = executor.act(0, obs, info, first, any_first=True, inputs=inputs)
    _validate_action(executor, action, env)


def _limit_to_one_run(events: list[Event]) -> list[Event]:
    return [attrs.evolve(event, settings=attrs.evolve(event.settings, times=1)) for event in events]


def _is_ready(event: Event) -> bool:
    """Return whether all data sources of `event` are ready. Raise `SpecError` at the step whose `ready` raises."""
    for call in list_calls(event.body):
        source = call.traits.data_source
        try:
            if source is not None and not source.ready:
                return False
        except Exception as error:
            raise SpecError(f"{call.label}: {describe_exception(error)}", call.trace) from error
    return True


def _validate_action(executor: GraphExecutor, action: Tree, env: EnvMetadata) -> None:
    acting_event = next(event for event in executor.events if "action" in event.writes)
    return_node = acting_event.settings.steps[-1].node
    _validate_batch(action, env.action_space, executor.num_envs, "the action", env.id, return_node)


def _validate_batch(value: Tree, space: Space, batch_size: int, label: str, consumer: str, node: Node) -> None:
    """Raise `SpecError` at `node` unless `value` is `batch_size` elements of `space`.

    In the message, `label` names the value, and `consumer` names what requires the space.
    """
    try:
        if not all(isinstance(leaf, torch.Tensor) and leaf.ndim for leaf in list_leaves(value)):
            raise ValueError("it must be a tensor with one row for each env")
        CastToSpace(space)(value, batch_size)
    except ShapeMismatchError as error:
        raise node.make_error(f"{label} is {error.actual}, but {consumer} takes {error.expected}") from None
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise node.make_error(
            f"{label} does not fit {space}, which {consumer} takes: {describe_exception(error)}"
        ) from None


def _try_probe(graph: Graph, mode: Mode, name: str, node: Node) -> None:
    """Validate the inputs that the probe `name` of `mode` requests, and let it measure random episodes."""
    probe = mode.probes[name]
    try:
        episode_count, inputs = probe.trials()
        if inputs.keys() != mode.inputs.keys():
            raise ValueError(
                f"it returns {', '.join(inputs) or 'no inputs'}, but the mode takes {', '.join(mode.inputs)}"
            )
        for key, space in mode.inputs.items():
            _validate_batch(inputs[key], space, episode_count, f"the {key} from '{name}'", "the mode", node)
        probe.measure(_sample_episodes(graph, graph.envs[mode.phase], inputs, episode_count))
    except SpecError:
        raise
    except Exception as error:
        raise node.make_error(f"the probe '{name}' failed: {describe_exception(error)}") from error


def _sample_episodes(graph: Graph, env: EnvMetadata, inputs: dict[str, Tree], episode_count: int) -> Episodes:
    """Return `episode_count` repeats of one short random episode, with the mode's `inputs` as `[episode, ...]`."""

    def sample_arrays(space: Space, length: int) -> Tree:
        return map_tree(torch.Tensor.numpy, sample(space, length))

    state = {path: sample_arrays(space, _PROBE_EPISODE_LENGTH) for path, space in graph.state.items()}
    obs = sample_arrays(env.observation_space, _PROBE_EPISODE_LENGTH + 1)
    action = sample_arrays(env.action_space, _PROBE_EPISODE_LENGTH)
    reward = torch.zeros(_PROBE_EPISODE_LENGTH).numpy()
    return Episodes(
        inputs=map_tree(torch.Tensor.numpy, inputs),
        obs=[obs] * episode_count,
        action=[action] * episode_count,
        reward=[reward] * episode_count,
        state=[state] * episode_count,
        final_info=[{}] * episode_count,
    )
