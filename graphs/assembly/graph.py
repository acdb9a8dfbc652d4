"""The `Graph`: the components, state and lowered events that a spec defines."""

import functools
from collections.abc import Callable, Mapping, Set
from typing import Any

import attrs
import torch
from gymnasium import Space
from torch import Tensor

from components.introspection import collect_named_tensors, walk_components
from components.optimizers import Optimizer
from components.probes import ProbeProtocol
from components.protocols import Stageable
from graphs.assembly.env_metadata import EnvMetadata
from graphs.assembly.module_tree import ModuleTree
from graphs.assembly.scopes import BuildContext, Scope
from graphs.assembly.user_code import UserCode
from graphs.errors import RunError, suggest_name
from graphs.ir import loop_variables
from graphs.ir.lowering import Lowering
from graphs.ir.nodes import Event, list_calls
from graphs.ir.passes import hoist_host_calls
from graphs.runtime.device_context import CPU, bind_device
from graphs.runtime.meters import MeterTable
from graphs.runtime.mode_switch import ModeSwitch
from graphs.spec.loader import Spec
from graphs.spec.nodes import Node
from graphs.spec.run_references import WHOLE_RUN
from graphs.spec.settings import LOOP_TRIGGERS, EventSettings, ModeSettings, PhaseSettings
from graphs.spec.step_parser import Reference, Step
from graphs.spec.type_validation import validate_type


@attrs.frozen
class Mode:
    """A way to act with a trained graph: the `events` that run, with these `inputs`, in the env of `phase`."""

    events: list[Event]
    inputs: dict[str, Space]
    probes: dict[str, ProbeProtocol]
    phase: str


class Graph:
    """Builds `spec`, initializing parameters from the global RNG state. Raises `SpecError` if it is invalid.

    `envs` is the metadata of each phase's env, with that of the spec's own under "". `code` provides user types.
    Memories and meters are created on `device`. The other tensors are initialized and restored on the CPU, so that a
    seed gives the same weights everywhere, and `graphs.assembly.placement` moves them before the first event.
    """

    def __init__(self, spec: Spec, envs: Mapping[str, EnvMetadata], code: UserCode, device: torch.device = CPU) -> None:
        self.spec = spec
        self.envs = envs
        self.code = code
        self.device = device
        """The device on which the events run."""

        self._context = BuildContext(envs, code.classes, device)
        self.root = Scope(self._context, spec.tree)
        self.root.build_all()
        self.components = self._context.components
        """The components by path, in construction order."""
        self.module_tree = ModuleTree(self.components)
        """The torch modules. They are in eval mode, except during a call that trains them."""
        self.module_tree.set_train_mode(False)
        self.traits = {path: self._context.get_traits(component) for path, component in self.components.items()}
        """The protocols that each component implements, by path."""
        self.entries = self._context.entries
        """The spec node of each component and sub-graph, by path."""
        self.spaces = self._context.spaces
        """The spaces that the spec names, by path."""
        self.state = self._evaluate_state_spaces()
        """The space of each state variable, by path."""
        self.meter_table = MeterTable(device)
        self.meters = self.meter_table.meters
        """The meters, by metric path."""

        self._enabled_modes = {name: mode for name, mode in spec.modes.items() if self._is_mode_enabled(mode)}
        self._mode_inputs = {name for mode in self._enabled_modes.values() for name in mode.inputs} - self.state.keys()
        self.events = {name: self._lower_event(name, settings) for name, settings in spec.events.items()}
        self.signals = {name: self._make_signal(event) for name, event in self.events.items() if _has_signal(event)}
        """For each event that a component triggers, by name, the function that reads the boolean attribute."""
        self.modes = {name: self._build_mode(name, settings) for name, settings in self._enabled_modes.items()}
        self.phases = {phase.name: self._select_phase_events(phase) for phase in spec.phases}
        """The events that run in each phase."""
        self._validate_optimizers()

    @property
    def tensors(self) -> dict[str, Tensor]:
        """The parameters, persistent buffers and other tensors of all components, by path."""
        return collect_named_tensors(self.components)

    @property
    def optimizers(self) -> dict[str, Optimizer]:
        """The components that are optimizers, by path."""
        return {path: component for path, component in self.components.items() if isinstance(component, Optimizer)}

    def check_errors(self) -> None:
        """Raise `RunError` for an error that a memory or a sampler could only record on the device."""
        for path, component in walk_components(self.components):
            try:
                if isinstance(component, Stageable):
                    component.check_errors()
            except ValueError as error:
                raise RunError(f"{path}: {error}") from error

    def list_frozen_paths(self, phase: PhaseSettings) -> list[str]:
        """Return the paths of the components and sub-graphs that are frozen in `phase`, or in every phase."""
        known_paths = [*self.entries, *self.components]
        frozen_in_phase = []
        for node in phase.frozen:
            path = str(node.value).removeprefix("$")
            if path not in known_paths:
                hint = suggest_name(node.to_plain(), known_paths)
                raise node.make_error(f"there is no component '{node.to_plain()}' to freeze; {hint}")
            frozen_in_phase.append(path)

        always_frozen = []
        for path, entry in self.entries.items():
            flag = entry.get("frozen")
            if validate_type(flag, flag.value, bool | None, "'frozen'"):
                always_frozen.append(path)
        return always_frozen + frozen_in_phase

    def list_warnings(self) -> list[str]:
        """Return a message for each component and event that the spec defines and never uses."""
        warnings = [
            f"{self.entries[path].location}: nothing uses the component '{path}'" for path in self._list_unused_paths()
        ]
        used_events = {event.name for events in self.phases.values() for event in events}
        used_events |= {name for mode in self.spec.modes.values() for name in mode.events}
        for name, event in self.spec.events.items():
            if name not in used_events:
                warnings.append(f"{event.node.location}: no phase or mode lists the event '{name}'")
        return warnings

    def _list_unused_paths(self) -> list[str]:
        """Return the paths of the components and sub-graphs that no definition or step refers to."""
        used_paths = set(self._context.referenced_paths)
        # A flow that this spec never calls still counts as a use, because sub-graphs are written for many specs.
        for scope in self.root.list_nested_scopes():
            for flow in scope.flows.values():
                for step in flow.steps:
                    used_paths.update(scope.prefix + name for name in _list_referenced_names(step))
        # A sub-graph that loads an entire earlier run includes the components that only its training needed.
        loaded_run_prefixes = tuple(
            f"{path}." for path, entry in self.entries.items() if entry.get("load").get("component").value == WHOLE_RUN
        )
        return [path for path in self.entries if path not in used_paths and not path.startswith(loaded_run_prefixes)]

    def _evaluate_state_spaces(self) -> dict[str, Space]:
        spaces = {}
        for scope in self.root.list_nested_scopes():
            for name, node in scope.spec.get_section("state").items():
                spaces[scope.prefix + name] = scope.evaluate_space(node)
        return spaces

    def _lower_event(self, name: str, settings: EventSettings) -> Event:
        lowering = Lowering(name, self.state, self.meter_table, loop_variables.get_visible_variables(settings.at))
        event = lowering.lower_event(self.root, self._resolve_times(settings), self._mode_inputs)
        for call in list_calls(event.body):
            if self.module_tree.may_call_train(call.owner):
                call.mode_switch = ModeSwitch({}, self.module_tree.list_modules(call.owner))
        return hoist_host_calls(event)

    def _resolve_times(self, settings: EventSettings) -> EventSettings:
        """Return `settings` with `times` as an integer, if it was a reference."""
        node = settings.times
        if isinstance(node, int):
            return settings
        _, value = self.root.evaluate(node)
        times = validate_type(node, value, int, "'times'")
        if times < 1:
            raise node.make_error(f"'times' must be at least 1, not {times}")
        return attrs.evolve(settings, times=times)

    def _make_signal(self, event: Event) -> Callable[[], Any]:
        node = event.settings.node.get("at")
        path, _, attribute = node.value.removeprefix("$").rpartition(".")
        _, component = self.root.resolve(path, node)
        _, value = self.root.resolve(f"{path}.{attribute}", node)
        if not isinstance(value, bool):
            raise node.make_error(
                f"'{node.value}' is not an event; a component triggers one through a boolean attribute"
            )
        return bind_device(functools.partial(getattr, component, attribute), self.device)

    def _is_mode_enabled(self, settings: ModeSettings) -> bool:
        source, value = self.root.evaluate(settings.node.get("when"))
        return validate_type(source, value, bool | None, "'when' of a mode") is not False

    def _build_mode(self, name: str, settings: ModeSettings) -> Mode:
        probes = {probe_name: self._build_probe(probe_name, node) for probe_name, node in settings.probes.items()}
        for input_name, node in settings.inputs.items():
            if input_name in loop_variables.ALL:
                raise node.make_error(f"the loop already defines '{input_name}' for events; rename the input")
        for other_name, other_settings in self._enabled_modes.items():
            if other_settings is not settings and other_settings.inputs.keys() == settings.inputs.keys():
                raise settings.node.make_error(
                    f"modes '{name}' and '{other_name}' have the same inputs, but the inputs choose the mode"
                )
        events = self._select_events(settings.events, settings.inputs.keys(), settings.node, f"mode '{name}'")
        inputs = {input_name: self.root.evaluate_space(node) for input_name, node in settings.inputs.items()}
        return Mode(events, inputs, probes, settings.phase)

    def _build_probe(self, name: str, node: Node) -> ProbeProtocol:
        _, probe = self.root.evaluate(node)
        if not isinstance(probe, ProbeProtocol):
            raise node.make_error(f"'{name}' is not a probe; it needs the methods `trials` and `measure`")
        return probe

    def _select_phase_events(self, phase: PhaseSettings) -> list[Event]:
        """Return the events that `phase` lists, or by default all those that read no input of a mode."""
        if phase.events is not None:
            return self._select_events(phase.events, set(), phase.node, f"phase '{phase.name}'")
        names = [name for name, event in self.events.items() if self._mode_inputs.isdisjoint(event.variables_read)]
        return self._select_events(names, set(), self.spec.tree.get("events"), "the spec")

    def _select_events(self, names: list[str], inputs: Set[str], node: Node, label: str) -> list[Event]:
        """Return the events in `names`, in spec order, after validating that they can act with only these `inputs`.

        `node` and `label` identify the phase or mode in errors.
        """
        events = [event for name, event in self.events.items() if name in names]
        unavailable_inputs = self._mode_inputs - inputs
        for event in events:
            if missing := event.variables_read & unavailable_inputs:
                raise node.make_error(f"the event '{event.name}' reads the input '{min(missing)}', which {label} lacks")
        acting_names = [event.name for event in events if "action" in event.writes]
        if len(acting_names) != 1:
            actual = f"{' and '.join(acting_names)} both do" if acting_names else "none does"
            raise node.make_error(f"in {label}, exactly one `act` event must end with `return action`, but {actual}")
        return events

    def _validate_optimizers(self) -> None:
        """Raise `SpecError` if two optimizers train the same parameter."""
        optimizer_paths: dict[int, str] = {}
        for path, optimizer in self.optimizers.items():
            for parameter in optimizer.weights:
                other_path = optimizer_paths.setdefault(id(parameter), path)
                if other_path == path:
                    continue
                parameter_path = next(name for name, tensor in self.tensors.items() if tensor is parameter)
                other_location = self.entries.get(other_path, self.spec.tree).location
                raise self.entries.get(path, self.spec.tree).make_error(
                    f"'{path}' trains '{parameter_path}', and so does '{other_path}' (at {other_location}); "
                    "give each parameter one optimizer"
                )


def _has_signal(event: Event) -> bool:
    """Return whether a component triggers `event`, and not the loop or a schedule."""
    return isinstance(event.settings.at, str) and event.settings.at not in LOOP_TRIGGERS


def _list_referenced_names(step: Step) -> list[str]:
    """Return the first segment of the callee of `step`, and of each of its `$reference` arguments."""
    arguments = [*step.args, *step.kwargs.values()]
    paths = [step.callee, *(argument.text for argument in arguments if isinstance(argument, Reference))]
    return [path.partition(".")[0] for path in paths]
