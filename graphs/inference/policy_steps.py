"""The ways in which a loaded policy runs the acting events of one mode, for a batch of one env."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from components.trees import Tree, list_leaves, map_tree
from graphs.assembly.graph import Graph
from graphs.inference.tracing.recorder import Trace, TraceRecorder
from graphs.ir.nodes import Call, Event, get_state_variable, list_calls
from graphs.runtime.executor import GraphExecutor
from graphs.runtime.interpreter import EagerEmitter, Handler
from graphs.runtime.operands import Values
from graphs.validation.effect_analysis import reject_untraceable_functions
from graphs.validation.user_state import UserState

_MAX_TRACES = 16
"""The number of paths through the branches that are recorded, for an episode's first step and again for the others."""
_NULL_CONTEXT = contextlib.nullcontext()


class ExecutorStep:
    """Computes each action by running `executor` at the global step `step`.

    It runs in the contexts `rng_context`, which selects the RNG state, and `disable_gradients()`.
    """

    def __init__(
        self,
        executor: GraphExecutor,
        step: int,
        rng_context: AbstractContextManager[None],
        disable_gradients: Callable[[], AbstractContextManager[Any]],
    ) -> None:
        self.executor = executor
        self.reads_info = executor.reads_info
        self._step = step
        self._rng_context = rng_context
        self._disable_gradients = disable_gradients
        self._first_masks = (torch.tensor([False]), torch.tensor([True]))

    def compute_action(self, obs: Tree, info: Tree, inputs: dict[str, Tree], is_first: bool) -> Tree:
        """Return the action as tensors, for `obs`, `info` and the mode's `inputs` as arrays. All are `[1, ...]`."""
        obs = map_tree(torch.from_numpy, obs)
        if info or inputs:
            info, inputs = map_tree(torch.from_numpy, (info, inputs))
        return self.run_events(obs, info, inputs, is_first)

    def run_events(self, obs: Tree, info: Tree, inputs: dict[str, Tree], is_first: bool) -> Tree:
        """Return the result of `compute_action` for arguments that are tensors."""
        with self._disable_gradients(), self._rng_context:
            return self.executor.act(self._step, obs, info, self._first_masks[is_first], is_first, inputs)


class TracedStep:
    """Computes the actions of an eager `ExecutorStep`, up to rounding, from a trace of each path through the branches.

    A path is recorded when it is first taken. If the events turn out to read or modify a tensor in a way that a trace
    would not repeat, they run eagerly. `events` must satisfy `has_only_built_in_calls`.
    """

    def __init__(
        self, graph: Graph, events: list[Event], step: int, explore: bool, rng_context: AbstractContextManager[None]
    ) -> None:
        self._rng_context = rng_context
        self._emitter = _RecordingEmitter()
        recording_executor = GraphExecutor.create_for_acting(graph, events, 1, explore, lambda _: self._emitter)
        eager_executor = GraphExecutor.create_for_acting(graph, events, 1, explore)
        self._recording_step = ExecutorStep(recording_executor, step, _NULL_CONTEXT, torch.no_grad)
        self._eager_step = ExecutorStep(eager_executor, step, rng_context, torch.inference_mode)
        self.reads_info = eager_executor.reads_info
        self._state = map_tree(Tensor.numpy, eager_executor.state)
        self._is_traceable = True
        self._traces_by_is_first: dict[bool, list[Trace]] = {False: [], True: []}

    def compute_action(self, obs: Tree, info: Tree, inputs: dict[str, Tree], is_first: bool) -> Tree:
        """Return the action as tensors, for `obs`, `info` and the mode's `inputs` as arrays. All are `[1, ...]`."""
        arguments = (obs, info, inputs, self._state)
        arrays = list_leaves(arguments)
        for run_trace, is_random in self._traces_by_is_first[is_first]:
            with self._rng_context if is_random else _NULL_CONTEXT:
                results = run_trace(arrays)
            if results is not None:
                action, self._state = results
                return map_tree(torch.from_numpy, action)

        with torch.inference_mode(False):  # The caller may have enabled it.
            tensors = map_tree(torch.from_numpy, arguments)
            if self._is_traceable and len(self._traces_by_is_first[is_first]) < _MAX_TRACES:
                action, state = self._record_trace(tensors, is_first)
            else:
                action, state = _run_with_state(self._eager_step, tensors, is_first)
        self._state = map_tree(Tensor.numpy, state)
        return action

    def _record_trace(self, arguments: Tree, is_first: bool) -> tuple[Tree, dict[str, Tree]]:
        """Return the result of `_run_with_state` on `arguments`, and keep the trace of that run if it is valid."""
        recorder = TraceRecorder(list_leaves(arguments))
        with self._rng_context, recorder:
            results = _run_with_state(self._recording_step, arguments, is_first)
        self._is_traceable = not (recorder.has_mutation or self._emitter.has_untraceable_call)
        if self._is_traceable:
            self._traces_by_is_first[is_first].append(recorder.build_trace(results))
        return results


def has_only_built_in_calls(graph: Graph, events: list[Event]) -> bool:
    """Return whether no call of `events` can reach users' code, or is declared to run in Python.

    A trace would skip the side effects of such a call, and would not notice changes to the Python state that it reads.
    """
    calls = [call for event in events for call in list_calls(event.body)]
    if any(call.on_host or not call.traits.is_built_in for call in calls):
        return False
    user_state = UserState(graph)
    return user_state.is_empty or not any(map(user_state.find_writable_values, calls))


def _run_with_state(step: ExecutorStep, arguments: Tree, is_first: bool) -> tuple[Tree, dict[str, Tree]]:
    """Map `arguments`, which are the observation, info, inputs and state by path, to the action and the next state."""
    obs, info, inputs, state = arguments
    step.executor.values |= {get_state_variable(path): value for path, value in state.items()}
    return step.run_events(obs, info, inputs, is_first), step.executor.state


class _RecordingEmitter(EagerEmitter):
    """Emits events to run under a `TraceRecorder`, and notes whether any call has used an untraceable function."""

    def __init__(self) -> None:
        super().__init__()
        self.has_untraceable_call = False

    def should_take_branch(self, condition: Any) -> bool:
        """Return `bool(condition)`, which the recorder turns into a guard. A mask has one element."""
        return bool(condition)

    def emit_call(self, call: Call) -> Handler:
        """Return a handler that runs `call` to completion, whether or not it can be traced."""
        run_call = super().emit_call(call)

        def run_and_check(values: Values) -> None:
            try:
                with reject_untraceable_functions():
                    run_call(values)
            except ValueError:  # An error of the call itself is a `StepError`.
                self.has_untraceable_call = True

        return run_and_check
