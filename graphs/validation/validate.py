"""Building and dry-running a spec, and preparing its events for training from the recorded effects."""

import functools
from pathlib import Path

import attrs
import torch

from components.serialization import InitialState, Snapshot
from graphs.assembly.graph import Graph
from graphs.assembly.user_code import UserCode
from graphs.envs.factory import EnvFactory, collect_env_metadata, make_env_factories
from graphs.errors import suggest_name
from graphs.ir.effects import CallEffects, get_call_effects
from graphs.ir.nodes import Event, list_calls
from graphs.ir.passes import add_logging, remove_frozen_calls
from graphs.ir.update_counting import find_learner_steps, mark_updates
from graphs.metrics import EPISODE_METRICS
from graphs.runtime.device_context import CPU
from graphs.runtime.torch_settings import disable_distribution_validation
from graphs.seeding import SETUP_SEED_KEY, fork_seeded_rng
from graphs.spec.inheritance import SHIPPED_SPECS_DIRECTORY
from graphs.spec.loader import Spec
from graphs.spec.settings import ClockSettings, PhaseSettings
from graphs.spec.yaml_io import is_stored_spec
from graphs.validation.dry_run import execute_dry_run, find_train_modes
from graphs.validation.memory_estimate import build_within_memory_limit
from graphs.validation.mode_analysis import TrainModes
from graphs.validation.state_check import require_serializable_state


@attrs.frozen
class ValidatedSpec:
    """A spec that passed its dry run, with the results of that run."""

    dry_run_graph: Graph
    """The graph on which the dry run executed. Its parameters and memories contain the effects of random inputs."""
    effects: dict[str, CallEffects]
    """The effects of each call, by `Call.id`."""
    env_factories: dict[str, EnvFactory]
    """The factory of each phase's env."""
    initial_state: InitialState
    """That of `dry_run_graph`. Whatever differs from it in a new graph is random, and is saved in checkpoints."""
    train_modes: TrainModes
    """The modules that each call puts in train mode."""

    def build(self, spec: Spec | None = None, device: torch.device = CPU) -> Graph:
        """Return a new graph of `spec`, by default the validated one, initialized from the global RNG state."""
        return Graph(spec or self.dry_run_graph.spec, self.dry_run_graph.envs, self.dry_run_graph.code, device)

    def prepare_events(self, graph: Graph, phase: PhaseSettings) -> list[Event]:
        """Return the events with which `graph` trains in `phase`: without frozen calls, counted, and with logging."""
        frozen_paths = graph.list_frozen_paths(phase)
        # One phase may train a policy with which only a later phase acts.
        training_events = {event for events in graph.phases.values() for event in events}
        learner_step_ids = find_learner_steps(training_events, self.effects, graph.tensors)
        eval_effects = self.train_modes.restrict_to_eval_mode(self.effects)
        prepared_events = []
        for event in graph.phases[phase.name]:
            event = remove_frozen_calls(event, eval_effects, frozen_paths)
            event = self.train_modes.apply(graph, event, frozen_paths)
            event = mark_updates(event, learner_step_ids)
            prepared_events.append(add_logging(event, self.effects, graph.meter_table))
        return prepared_events

    def is_learning_event(self, event: Event) -> bool:
        """Return whether a call of `event` computes a gradient."""
        calls = [call for call in list_calls(event.body) if not call.is_log]
        return any(get_call_effects(self.effects, call).differentiates for call in calls)

    def get_largest_matmul_size(self, graph: Graph) -> int:
        """Return the number of multiply-adds in the largest layer that a learning event of `graph` runs, or 0."""
        learning_events = [event for event in graph.events.values() if self.is_learning_event(event)]
        calls = [call for event in learning_events for call in list_calls(event.body)]
        return max((get_call_effects(self.effects, call).largest_matmul_size for call in calls), default=0)

    def is_worth_compiling(self, event: Event) -> bool:
        """Return whether `event` learns or runs often. One that runs once per episode would not amortize compiling."""
        trigger = event.settings.at
        return self.is_learning_event(event) or isinstance(trigger, ClockSettings) or trigger in ("act", "step")


def validate_spec(spec: Spec, trusted: bool = True) -> ValidatedSpec:
    """Build `spec` and dry-run it, raising `SpecError` for any error in it.

    Unless `trusted`, the spec may not import user code.
    """
    with fork_seeded_rng(*SETUP_SEED_KEY), disable_distribution_validation():
        _require_known_best_metric(spec)
        code = UserCode(spec, trusted)
        env_factories = make_env_factories(spec, code)
        shared_variables = Snapshot(code.component_classes)
        graph = build_within_memory_limit(functools.partial(Graph, spec, collect_env_metadata(env_factories), code))
        initial_state = InitialState(graph.components)
        train_modes = TrainModes()
        if graph.module_tree.mode_dependent_modules:
            # A second graph, so that the dry run still observes the first execution of each call.
            train_modes = find_train_modes(Graph(spec, graph.envs, code))
        effects = execute_dry_run(graph, train_modes)
        require_serializable_state(graph, initial_state)
        shared_variables.restore()  # The training graph has the same classes and globals.
        return ValidatedSpec(graph, effects, env_factories, initial_state, train_modes)


def _require_known_best_metric(spec: Spec) -> None:
    """A spec may remove the probe of a `best_metric` that it inherits from a shipped spec."""
    node = spec.tree.get("run").get("best_metric")
    source = node.location.source
    is_shipped = isinstance(source, Path) and source.is_relative_to(SHIPPED_SPECS_DIRECTORY)
    if spec.run.best_metric is None or is_shipped or is_stored_spec(source):
        return
    name = spec.run.best_metric.removeprefix("-").partition("/")[0]
    known_names = [*EPISODE_METRICS, *(probe_name for mode in spec.modes.values() for probe_name in mode.probes)]
    if name not in known_names:
        raise node.make_error(f"there is no evaluation metric or probe '{name}'; {suggest_name(name, known_names)}")
