"""Runs the regions of an event as compiled kernels, traced from the same handlers that run them eagerly."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import torch
from torch import Tensor

from components.introspection import walk_components
from components.protocols import Stageable
from components.trees import list_leaves, map_tree
from graphs.assembly.graph import Graph
from graphs.backends import inductor
from graphs.backends.inductor import Kernel
from graphs.backends.protocol import Backend
from graphs.backends.state_guards import RegionGuard, get_guards
from graphs.errors import describe_exception
from graphs.ir.effects import EffectsByCall
from graphs.ir.nodes import Body, Call, Event, iterate_reads, iterate_statements, list_calls
from graphs.ir.partition import GraphPartitioner
from graphs.runtime.interpreter import (
    UPDATE_COUNT,
    EagerEmitter,
    EventFunction,
    GradContext,
    Handler,
    StepError,
    Values,
    chain_handlers,
    is_parameter_independent,
)
from graphs.runtime.meters import Meter

_MAX_VARIANTS = 4
"""The number of input signatures for which one region is compiled. Further signatures run eagerly."""
_MIN_OPERATIONS = 6
"""A region with fewer tensor operations is not worth a kernel."""
_MAX_PREFETCH_BYTES = 2**21
"""Sampling ahead stops once the pending batches have this size."""
_MAX_REASON_LENGTH = 200
_CONSTANT_TYPES = (bool, int, float, str, type(None))
_HOST_UPDATES = "host updates:"
"""The variable in which a trace collects the `update_host` of each staged call that it executes."""

_Variant = Callable[[Values, list[Tensor]], None]
"""Runs a region for one input signature. It takes the variables, and the tensor leaves of those that are read."""


class CompilingEmitter(EagerEmitter):
    """Emits `event` as kernels of `backend`, with eager code for the statements between them.

    `effects` decides which calls can be traced. `grad_context` is set for an event that computes gradients.
    """

    def __init__(
        self,
        graph: Graph,
        event: Event,
        effects: EffectsByCall,
        backend: Backend,
        grad_context: GradContext | None = None,
    ) -> None:
        super().__init__(grad_context=grad_context)
        self.graph = graph
        self.event = event
        self.backend = backend
        self.guards = get_guards(graph)
        self.guards.start(graph)
        self._partitioner = GraphPartitioner(event, effects)
        for call, reason in self._partitioner.eager_reasons.items():
            backend.record_fallback(f"{call.label} ({call.trace.location}) runs eagerly: it {reason}")

    def emit_event(self, event: Event) -> EventFunction:
        """Return the function that runs `event`. It prefetches batches if the event only samples and then updates."""
        partitions = self._partitioner.split(event.body)
        if [is_compiled for is_compiled, _ in partitions] != [False, True] or event.writes:
            return super().emit_event(event)
        sampling_body, update_body = (body for _, body in partitions)
        if not all(isinstance(statement, Call) and is_parameter_independent(statement) for statement in sampling_body):
            return super().emit_event(event)
        if any(self.guards.is_exposed(call.owner) for call in list_calls(sampling_body)):
            return super().emit_event(event)  # An update may change the sampler.
        return self._emit_prefetching_event(sampling_body, update_body)

    def emit_body(self, body: Body) -> Handler:
        """Return a handler that runs the compilable partitions of `body` as kernels, and the rest eagerly."""
        handlers: list[Handler] = []
        for is_compiled, partition in self._partitioner.split(body):
            if is_compiled:
                handlers.append(_CompiledRegion(partition, self).get_handler())
            else:
                handlers.extend(self.emit_statement(statement) for statement in partition)
        return chain_handlers(handlers)

    def _emit_prefetching_event(self, sampling_body: Body, update_body: Body) -> EventFunction:
        """Sample the batches of several updates first, then run those updates back to back.

        Sampling does not depend on the parameters, so no result changes, and each part's code stays in the CPU's cache.
        """
        sample = self.emit_body(sampling_body)
        update = self.emit_body(update_body)
        batch_variables = [variable for statement in sampling_body for variable in statement.outputs]

        def run_event(values: Values, count: int) -> None:
            while count > 1:
                batches = []
                byte_count = 0
                while count and byte_count < _MAX_PREFETCH_BYTES:
                    sample(values)
                    batches.append({variable: values[variable] for variable in batch_variables})
                    byte_count += sum(getattr(leaf, "nbytes", 0) for leaf in list_leaves(batches[-1]))
                    count -= 1
                for batch in batches:
                    values |= batch
                    update(values)
            if count:
                sample(values)
                update(values)

        return run_event


class _TracingEmitter(EagerEmitter):
    """Runs every masked branch, and of a staged call only the part that can be compiled."""

    def __init__(self) -> None:
        super().__init__(skips_empty_masks=False)

    def emit_call(self, call: Call) -> Handler:
        if call.staged is None:
            return super().emit_call(call)
        run_call = super().emit_call(attrs.evolve(call, function=call.staged.run))
        update_host = call.staged.update_host

        def run_staged_call(values: Values) -> None:
            run_call(values)
            values[_HOST_UPDATES].append(update_host)

        return run_staged_call


@attrs.frozen
class _OutputRef:
    """Stands for the kernel's output `index` in the template of a variable that a region writes."""

    index: int


class _CompiledRegion:
    """Consecutive statements that run as one kernel, which is compiled on the first call with each input signature.

    A signature consists of the shapes and dtypes of the tensors that are read, and the values of the Python constants.
    """

    def __init__(self, body: Body, emitter: CompilingEmitter) -> None:
        self._graph = emitter.graph
        self._event_name = emitter.event.name
        self._backend = emitter.backend
        self._eager_handler = emitter.grad_context(EagerEmitter().emit_body(body))
        self._traceable_handler = emitter.grad_context(_TracingEmitter().emit_body(body))
        self._input_variables, self._output_variables = _find_inputs_and_outputs(body, emitter.event)
        self._guards = emitter.guards
        self._call_ids = [call.id for call in list_calls(body)]
        self._guard = RegionGuard(emitter.guards, list_calls(body))
        self._is_invalidated = False
        self._has_excess_signatures = False
        self._variants: dict[tuple[Any, ...], _Variant] = {}
        # The previous call's signature and variant. Checking them is much faster than building a key for `_variants`.
        self._last_leaf_keys: list[Any] | None = None
        self._matches_last_layout: Callable[..., bool] = lambda *_: False
        self._last_variant: _Variant = self._run_eagerly

    def get_handler(self) -> Handler:
        """Return the function that runs the region on some variables, and stores its outputs there."""
        return self._run_guarded if self._guard.is_needed else self._run_variant

    def _run_guarded(self, values: Values) -> None:
        if not self._is_invalidated and (reason := self._guard.find_eager_reason()):
            self._is_invalidated = True
            self._record_fallback(reason)
        if self._is_invalidated:
            self._eager_handler(values)
        else:
            self._run_variant(values)

    def _run_variant(self, values: Values) -> None:
        tensors: list[Tensor] = []
        leaf_keys: list[Any] = []
        for leaf in list_leaves([*map(values.__getitem__, self._input_variables)]):
            if type(leaf) is Tensor or isinstance(leaf, Tensor):  # The exact type is the faster test.
                tensors.append(leaf)
                leaf_keys.append(Tensor)
            else:
                leaf_keys.append(leaf if isinstance(leaf, _CONSTANT_TYPES) else type(leaf))
        if leaf_keys != self._last_leaf_keys or not self._matches_last_layout(*tensors):
            tensors = [tensor.contiguous() for tensor in tensors]
            signature = (*leaf_keys, *[(tensor.shape, tensor.dtype) for tensor in tensors])
            self._last_variant = self._variants.get(signature) or self._add_variant(signature, values, tensors)
            self._last_leaf_keys = leaf_keys
            self._matches_last_layout = inductor.make_layout_guard(tensors)
        self._last_variant(values, tensors)

    def _run_eagerly(self, values: Values, _tensors: list[Tensor]) -> None:
        self._eager_handler(values)

    def _add_variant(self, signature: tuple[Any, ...], values: Values, tensors: list[Tensor]) -> _Variant:
        """Compile the region for a new `signature`. Any failure is reported once, and leaves that signature eager."""
        if not self._try_admit_signature(signature, values["slots"]):
            if not self._has_excess_signatures:
                self._record_fallback(f"its inputs have more than {_MAX_VARIANTS} combinations of shapes and constants")
            self._has_excess_signatures = True
            return self._run_eagerly
        self._variants[signature] = self._run_eagerly
        try:
            with _preserve_graph_state(self._graph), self._guard.preserve_state():
                self._variants[signature] = self._compile_variant(values, tensors)
        except StepError as error:
            self._record_fallback(error.message)
        except Exception as error:
            self._record_fallback(describe_exception(error))
        return self._variants[signature]

    def _try_admit_signature(self, signature: tuple[Any, ...], num_envs: int) -> bool:
        """Return whether `signature` is among the region's first, counting those before the run was resumed."""
        admitted = self._guards.signatures.setdefault(f"{self._event_name} {self._call_ids[:1]} {num_envs}", [])
        key = repr([part.__name__ if isinstance(part, type) else part for part in signature])
        if key not in admitted and len(admitted) < _MAX_VARIANTS:
            admitted.append(key)
        return key in admitted

    def _record_fallback(self, reason: str) -> None:
        first_line = reason.strip().partition("\n")[0]
        self._backend.record_fallback(f"part of '{self._event_name}' runs eagerly: {first_line[:_MAX_REASON_LENGTH]}")

    def _compile_variant(self, values: Values, tensors: list[Tensor]) -> _Variant:
        templates: dict[str, Any] = {}
        host_updates: list[Callable[[], None]] = []

        def run_region(*inputs: Tensor) -> list[Tensor]:
            remaining_inputs = iter(inputs)
            outputs = []

            def bind_input(leaf: Any) -> Any:
                return next(remaining_inputs) if isinstance(leaf, Tensor) else _require_constant(leaf)

            def collect_output(leaf: Any) -> Any:
                if not isinstance(leaf, Tensor):
                    return _require_constant(leaf)
                outputs.append(leaf.detach().clone(memory_format=torch.contiguous_format))
                return _OutputRef(len(outputs) - 1)

            local_values = {variable: map_tree(bind_input, values[variable]) for variable in self._input_variables}
            local_values[UPDATE_COUNT] = 0
            local_values[_HOST_UPDATES] = host_updates
            with self._guard.reject_side_effects():
                self._traceable_handler(local_values)
            for variable in [*self._output_variables, UPDATE_COUNT]:
                templates[variable] = map_tree(collect_output, local_values[variable])
            return outputs

        # Copies, because one tensor that is passed twice would be traced as a single input.
        example_inputs = [tensor.detach().clone() for tensor in tensors]
        with preserve_staged_state(self._graph):
            module, captured = inductor.trace_function(run_region, example_inputs)
        operation_count = sum(node.op == "call_function" for node in module.graph.nodes)
        if operation_count < _MIN_OPERATIONS and not self._backend.compiles_all_regions:
            return self._run_eagerly
        kernel = self._backend.compile_region(self._event_name, module, example_inputs, captured)
        if kernel is None:
            return self._run_eagerly
        update_count = templates.pop(UPDATE_COUNT)
        return _make_variant(kernel, templates, update_count, host_updates)


def _find_inputs_and_outputs(body: Body, event: Event) -> tuple[list[str], list[str]]:
    """Return the variables that the region `body` takes from the rest of `event`, and those that it passes back."""
    statements = list(iterate_statements(body))
    written = [variable for statement in statements for variable in statement.outputs]
    read = [ref.variable for statement in statements for ref in iterate_reads(*statement.operands)]
    external_operands = [
        operand
        for statement in iterate_statements(event.body)
        if statement not in statements
        for operand in statement.operands
    ]
    read_externally = {ref.variable for ref in iterate_reads(*external_operands, *event.writes.values())}
    # A branch reads `slots`, the number of envs, to validate its mask.
    inputs = [variable for variable in dict.fromkeys([*read, "slots"]) if variable not in written]
    outputs = [variable for variable in written if variable in read_externally]
    return inputs, outputs


def _make_variant(
    kernel: Kernel, templates: dict[str, Any], update_count: int, host_updates: list[Callable[[], None]]
) -> _Variant:
    """Return a variant that calls `kernel`, which performs `update_count` updates, and then `host_updates`.

    `templates` maps each output variable to its value, with an `_OutputRef` in place of each tensor.
    """
    # Most variables are single tensors, which are stored without traversing a tree.
    tensor_outputs = [(name, template.index) for name, template in templates.items() if type(template) is _OutputRef]
    tree_outputs = [(name, template) for name, template in templates.items() if type(template) is not _OutputRef]

    def run_kernel(values: Values, inputs: list[Tensor]) -> None:
        outputs = kernel(inputs)
        for update_host in host_updates:
            update_host()
        for variable, index in tensor_outputs:
            values[variable] = outputs[index]
        for variable, template in tree_outputs:
            values[variable] = map_tree(
                lambda leaf: outputs[leaf.index] if type(leaf) is _OutputRef else leaf, template
            )
        values[UPDATE_COUNT] += update_count

    return run_kernel


def preserve_staged_state(graph: Graph) -> contextlib.AbstractContextManager[None]:
    """Return a context that undoes one execution of each staged call of the memories and samplers of `graph`."""
    stageables = [part for _, part in walk_components(graph.components) if isinstance(part, Stageable)]
    return _preserve_tensors([tensor for stageable in stageables for tensor in stageable.get_staged_state()])


def _preserve_graph_state(graph: Graph) -> contextlib.AbstractContextManager[None]:
    """Restore the tensors and meters of `graph` on exit: tracing executes the statements."""
    meter_totals = [meter.totals for meter in graph.meters.values() if isinstance(meter, Meter)]
    return _preserve_tensors([*graph.tensors.values(), *meter_totals])


@contextlib.contextmanager
def _preserve_tensors(tensors: list[Tensor]) -> Iterator[None]:
    snapshots = [(tensor, tensor.detach().clone()) for tensor in tensors]
    try:
        yield
    finally:
        with torch.no_grad():
            for tensor, snapshot in snapshots:
                tensor.copy_(snapshot)


def _require_constant(leaf: Any) -> Any:
    if not isinstance(leaf, _CONSTANT_TYPES):
        raise ValueError(f"a value of type {type(leaf).__name__} cannot be an input or an output of compiled code")
    return leaf
