"""Observing which uses of a parameter contribute a gradient to a step that updates that parameter.

Autograd nodes are numbered as they are created. The nodes of one call, or of one invocation of a module, therefore have
consecutive sequence numbers, and a use of a parameter is identified by the number of the node that reads it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from components.trees import list_leaves
from graphs.assembly.graph import Graph
from graphs.ir.nodes import Call
from graphs.runtime.grad_context import GradContext
from graphs.runtime.interpreter import EagerEmitter, Handler
from graphs.runtime.operands import Values

_DIFFERENTIATING_FUNCTIONS = (torch.autograd.grad, torch.autograd.backward, Tensor.backward)
_SEQUENCE_NUMBER = "sequence_number"
"""The key in the `metadata` of a node."""
_LEAF_NODE_NAME = "torch::autograd::AccumulateGrad"


@attrs.define
class NodeRange:
    """The autograd nodes whose sequence numbers are at least `start` and below `stop`."""

    start: int
    stop: int = 0

    def __contains__(self, sequence_number: int) -> bool:
        return self.start <= sequence_number < self.stop


@attrs.define
class CallExecution:
    """The autograd nodes and the module invocations of one execution of `call`."""

    call: Call
    nodes: NodeRange
    invocations: dict[int, list[dict[int, NodeRange]]] = attrs.field(factory=lambda: defaultdict(list))
    """By the `id` of a module, its invocations with gradients enabled.

    Each has the nodes of that module and of all those that were running around it, by `id`.
    """


@attrs.frozen
class _ParameterUse:
    """A node that reads `parameter`, with the version and the value that this had when it was differentiated."""

    sequence_number: int
    parameter: Tensor
    version: int
    value: Tensor

    @property
    def is_updated(self) -> bool:
        # An update through `.data` keeps the version, and one at a learning rate of 0 keeps the value.
        return self.parameter._version != self.version or not torch.equal(self.parameter, self.value)


class _NodeNumberingMode(TorchFunctionMode):
    """Numbers new autograd nodes, and passes the tensors that are about to be differentiated to `on_differentiate`."""

    def __init__(self, on_differentiate: Callable[[list[Tensor]], None]) -> None:
        super().__init__()
        self.node_count = 0
        self._on_differentiate = on_differentiate

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DIFFERENTIATING_FUNCTIONS:
            self.number_nodes(args[0])
            self._on_differentiate(_list_tensors(args[0]))
        result = func(*args, **(kwargs or {}))
        self.number_nodes(result)
        return result

    def number_nodes(self, value: Any) -> None:
        """Give a sequence number to each node that lacks one in the autograd graph of the tensors in `value`."""
        pending_nodes: list[Any] = [tensor.grad_fn for tensor in _list_tensors(value)]
        while pending_nodes:
            node = pending_nodes.pop()
            if node is not None and _SEQUENCE_NUMBER not in node.metadata:
                node.metadata[_SEQUENCE_NUMBER] = self.node_count
                self.node_count += 1
                pending_nodes += [source for source, _ in node.next_functions]


class GradientTracker(EagerEmitter):
    """An emitter for the events of `graph` that takes every branch. Call `resolve_updates` after the last event."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(grad_context=GradContext())
        self.executions: list[CallExecution] = []
        self.trained_uses: set[tuple[int, int]] = set()
        """`(sequence_number, id(parameter))` for each use of a parameter whose gradient updated it."""
        self.trained_nodes: set[int] = set()
        """The sequence numbers of the nodes of every loss that updated a parameter."""
        self.modified_tensors: dict[str, set[str]] = defaultdict(set)
        """The paths of the tensors that each call modified, by `Call.id`."""
        self._tensors = graph.tensors
        self._numbering = _NodeNumberingMode(self._record_loss)
        self._pending_losses: list[tuple[set[int], list[_ParameterUse]]] = []
        self._running_modules: list[tuple[int, NodeRange]] = []

    def should_take_branch(self, condition: Any) -> bool:
        """Return True, so that the calls in every branch are observed."""
        return True

    def emit_call(self, call: Call) -> Handler:
        """Return a handler that runs `call`, and appends that to `executions`."""
        run_call = super().emit_call(call)

        def run_and_track(values: Values) -> None:
            execution = CallExecution(call, NodeRange(self._numbering.node_count))
            self.executions.append(execution)
            versions = {path: tensor._version for path, tensor in self._tensors.items()}
            with (
                self._numbering,
                register_module_forward_pre_hook(self._enter_module),
                register_module_forward_hook(self._exit_module, always_call=True),
            ):
                run_call(values)
            execution.nodes.stop = self._numbering.node_count
            modified_paths = [path for path, tensor in self._tensors.items() if tensor._version != versions[path]]
            self.modified_tensors[call.id].update(modified_paths)

        return run_and_track

    def resolve_updates(self) -> None:
        """Record the parameters that were updated since a loss was differentiated. A loss with none stays pending."""
        pending_losses = []
        for nodes, uses in self._pending_losses:
            if updated_uses := [use for use in uses if use.is_updated]:
                self.trained_nodes |= nodes
                self.trained_uses.update((use.sequence_number, id(use.parameter)) for use in updated_uses)
            else:
                pending_losses.append((nodes, uses))
        self._pending_losses = pending_losses

    def _record_loss(self, losses: list[Tensor]) -> None:
        self.resolve_updates()
        nodes = set()
        uses = []
        values: dict[int, Tensor] = {}
        for node, source in _iterate_edges(losses):
            sequence_number = node.metadata[_SEQUENCE_NUMBER]
            nodes.add(sequence_number)
            if source.name() == _LEAF_NODE_NAME:
                parameter = source.variable
                if id(parameter) not in values:
                    values[id(parameter)] = parameter.detach().clone()
                uses.append(_ParameterUse(sequence_number, parameter, parameter._version, values[id(parameter)]))
        self._pending_losses.append((nodes, uses))

    def _enter_module(self, module: nn.Module, _args: Any) -> None:
        self._running_modules.append((id(module), NodeRange(self._numbering.node_count)))
        if torch.is_grad_enabled():
            self.executions[-1].invocations[id(module)].append(dict(self._running_modules))

    def _exit_module(self, _module: nn.Module, _args: Any, output: Any) -> None:
        self._numbering.number_nodes(output)  # A scripted module or a custom autograd function bypasses the mode.
        _, nodes = self._running_modules.pop()
        nodes.stop = self._numbering.node_count


def _list_tensors(value: Any) -> list[Tensor]:
    return [leaf for leaf in list_leaves(value) if isinstance(leaf, Tensor)]


def _iterate_edges(losses: list[Tensor]) -> Iterator[tuple[Any, Any]]:
    """Yield `(node, source)` for each node of the autograd graph of `losses`, and each node that it reads."""
    pending_nodes = [loss.grad_fn for loss in losses if loss.grad_fn is not None]
    visited_nodes = set(pending_nodes)
    while pending_nodes:
        node = pending_nodes.pop()
        for source, _ in node.next_functions:
            if source is None:
                continue
            yield node, source
            if source not in visited_nodes:
                visited_nodes.add(source)
                pending_nodes.append(source)
