"""Deciding which modules each call puts in train mode. At all other times, every module is in eval mode.

A module is in train mode where the gradient of a loss flows through a use of its parameters, and then updates them. A
module without parameters, such as dropout, follows the innermost object around it that has some. If it is a step of its
own, it follows the steps that it feeds or that feed it.
"""

from collections import defaultdict
from collections.abc import Mapping

import attrs
import networkx as nx
import torch

from components.optimizers import Optimizer
from graphs.assembly.graph import Graph
from graphs.ir.dataflow import build_dataflow_graph
from graphs.ir.effects import CallEffects, EffectsByCall
from graphs.ir.nodes import Branch, Call, Event, list_calls
from graphs.ir.passes import replace_calls
from graphs.runtime.mode_switch import ModeSequence, ModeSwitch
from graphs.spec.settings import ACTING_TRIGGERS
from graphs.validation.gradient_tracking import CallExecution, GradientTracker, NodeRange


@attrs.frozen
class TrainedModule:
    """The modes of one module in one call."""

    sequence: ModeSequence
    parameter_paths: frozenset[str]
    """The parameters whose training needs these modes."""


@attrs.frozen
class TrainModes:
    """The modules that are in train mode in each call, for every graph of one spec."""

    modules: Mapping[str, Mapping[str, TrainedModule]] = attrs.field(factory=dict)
    """By `Call.id`, and then by the module's path."""
    eval_modified_tensors: Mapping[str, set[str]] = attrs.field(factory=dict)
    """The paths of the tensors that each call modifies even in eval mode, by `Call.id`."""

    def apply(self, graph: Graph, event: Event, frozen_paths: list[str]) -> Event:
        """Return `event` of `graph` with a `mode_switch` on each call that trains a module outside `frozen_paths`."""
        frozen_prefixes = tuple(f"{path}." for path in frozen_paths)
        tree = graph.module_tree

        def is_frozen(path: str) -> bool:
            return f"{path}.".startswith(frozen_prefixes)

        def add_mode_switch(call: Call) -> Call:
            sequences = {}
            for path, trained in self.modules.get(call.id, {}).items():
                is_trained = not trained.parameter_paths or not all(map(is_frozen, trained.parameter_paths))
                if is_trained and not is_frozen(path) and path in tree.modules:
                    sequences[tree.modules[path]] = trained.sequence
            if not sequences:
                return call
            return attrs.evolve(call, mode_switch=ModeSwitch(sequences, [*sequences, *tree.list_modules(call.owner)]))

        return replace_calls(event, add_mode_switch) if self.modules else event

    def restrict_to_eval_mode(self, effects: EffectsByCall) -> dict[str, CallEffects]:
        """Return `effects` without the tensors that change only in train mode, such as batch norm's statistics."""
        eval_effects = dict(effects)
        for call_id in self.modules.keys() & effects.keys():
            modified_tensors = effects[call_id].modified_tensors & self.eval_modified_tensors[call_id]
            eval_effects[call_id] = attrs.evolve(effects[call_id], modified_tensors=modified_tensors)
        return eval_effects


class ModeAnalyzer:
    """Derives the `TrainModes` of `graph` from a `tracker` that has run all of its phases in eval mode."""

    def __init__(self, graph: Graph, tracker: GradientTracker) -> None:
        tracker.resolve_updates()
        self._graph = graph
        self._tracker = tracker
        self._tree = tree = graph.module_tree
        self._tensor_paths = {id(tensor): path for path, tensor in graph.tensors.items()}
        tree.set_train_mode(True)
        # A module can keep its parts in eval mode by overriding `train`.
        self._candidates = {path: module for path, module in tree.mode_dependent_modules.items() if module.training}
        tree.set_train_mode(False)
        self._owner_parameters = {
            path: {id(owner): tree.collect_parameter_ids(owner) for owner in tree.find_parameter_owners(module)}
            for path, module in self._candidates.items()
        }
        self._modules: dict[str, dict[str, TrainedModule]] = defaultdict(dict)
        self._executions: dict[str, list[CallExecution]] = defaultdict(list)
        for execution in tracker.executions:
            self._executions[execution.call.id].append(execution)

    def find_train_modes(self) -> TrainModes:
        """Return the modes of every call that the tracker observed."""
        for execution in self._tracker.executions:
            if self._find_trained_parameters(execution.nodes):
                self._add_trained_modules(execution)
        for event in self._graph.events.values():
            self._add_parameterless_steps(event)
            if event.settings.at not in ACTING_TRIGGERS:
                for call in list_calls(event.body):
                    self._add_unobserved_modules(call)
        return TrainModes(dict(self._modules), self._tracker.modified_tensors)

    def _find_trained_parameters(self, nodes: NodeRange) -> set[int]:
        """Return the `id` of each parameter that was updated by a gradient through its use in `nodes`."""
        return {parameter_id for number, parameter_id in self._tracker.trained_uses if number in nodes}

    def _add_module(self, call: Call, path: str, parameter_ids: set[int], sequence: ModeSequence = (True,)) -> None:
        parameter_paths = frozenset(self._tensor_paths[key] for key in parameter_ids & self._tensor_paths.keys())
        self._modules[call.id][path] = TrainedModule(sequence, parameter_paths)

    def _add_trained_modules(self, execution: CallExecution) -> None:
        trained_ids = self._find_trained_parameters(execution.nodes)
        for path, owners in self._owner_parameters.items():
            parameter_ids = trained_ids & set().union(*owners.values())
            if not parameter_ids:
                continue
            sequence = []
            for running_modules in execution.invocations[id(self._candidates[path])]:
                owner_ranges = [nodes for key, nodes in running_modules.items() if key in owners]
                nodes = owner_ranges[-1] if owner_ranges else execution.nodes
                sequence.append(not parameter_ids.isdisjoint(self._find_trained_parameters(nodes)))
            self._add_module(execution.call, path, parameter_ids, tuple(sequence) or (True,))

    def _add_parameterless_steps(self, event: Event) -> None:
        """Add the modules of each call without parameters that is on the path of a gradient, next to a trained call."""
        dataflow = build_dataflow_graph(event.body)
        parameterless = [
            node for node in dataflow if isinstance(node, Branch) or not self._tree.collect_parameter_ids(node.owner)
        ]
        for call in parameterless:
            if isinstance(call, Branch) or not (paths := self._list_candidate_paths(call)):
                continue
            ranges = [execution.nodes for execution in self._executions[call.id]]
            neighbors = nx.node_boundary(dataflow, {call} | nx.descendants(dataflow.subgraph(parameterless), call))
            if any(nodes.stop > nodes.start for nodes in ranges):  # Its inputs require gradients.
                if not any(number in nodes for nodes in ranges for number in self._tracker.trained_nodes):
                    continue
                upstream = {call} | nx.ancestors(dataflow.subgraph(parameterless), call)
                neighbors |= nx.node_boundary(dataflow.reverse(copy=False), upstream)
            executions = [execution for neighbor in neighbors for execution in self._executions[neighbor.id]]
            parameter_ids = set().union(*(self._find_trained_parameters(execution.nodes) for execution in executions))
            if parameter_ids:
                for path in paths:
                    self._add_module(call, path, parameter_ids)

    def _add_unobserved_modules(self, call: Call) -> None:
        """Add the modules of an optimizer inside the component of `call` that took no step, as during a warm-up.

        A module that `call` did invoke with gradients enabled was evidently not trained by that.
        """
        if call.traits.is_built_in or isinstance(call.owner, Optimizer):
            return
        optimized_ids = {key for value in self._tree.list_contents(call.owner) for key in _list_optimized_ids(value)}
        idle_ids = optimized_ids - {parameter_id for _, parameter_id in self._tracker.trained_uses}
        for path in self._list_candidate_paths(call):
            module = self._candidates[path]
            parameter_ids = idle_ids & set().union(*self._owner_parameters[path].values())
            was_invoked = any(execution.invocations[id(module)] for execution in self._executions[call.id])
            if parameter_ids and not was_invoked and module is not call.owner:
                self._add_module(call, path, parameter_ids)

    def _list_candidate_paths(self, call: Call) -> list[str]:
        module_ids = set(map(id, self._tree.list_modules(call.owner)))
        return [path for path, module in self._candidates.items() if id(module) in module_ids]


def _list_optimized_ids(value: object) -> list[int]:
    """Return the `id` of each parameter that `value` updates, if it is an optimizer."""
    if isinstance(value, Optimizer):
        return [id(parameter) for parameter in value.weights]
    if isinstance(value, torch.optim.Optimizer):
        return [id(parameter) for group in value.param_groups for parameter in group["params"]]
    return []
