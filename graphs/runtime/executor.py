"""Running the events of a graph for a batch of envs."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from components.spaces import zeros
from components.trees import Tree, map_tree, tree_where
from graphs.ir.loop_variables import NUM_ENVS
from graphs.ir.nodes import Event, get_state_variable
from graphs.ir.passes import remove_calls
from graphs.runtime.device_context import CPU, bind_device
from graphs.runtime.interpreter import UPDATE_COUNT, EagerEmitter, EventFunction
from graphs.runtime.operands import Values
from graphs.spec.settings import ACTING_TRIGGERS, LOOP_TRIGGERS


class ExecutableGraph(Protocol):
    """The part of a graph that an executor reads."""

    @property
    def state(self) -> Mapping[str, Space]:
        """The space of each state variable, by path."""

    @property
    def device(self) -> torch.device:
        """The device on which the events run."""


class StepResult(NamedTuple):
    """The result of one env step. Every tensor is `[num_envs, ...]`."""

    reward: Tensor
    next_obs: Tree
    """The true successor, also where the episode ended."""
    terminated: Tensor
    truncated: Tensor
    discard: Tensor
    """The envs whose step is excluded from learning, as after a divergence. They are also `truncated`."""
    done: Tensor
    """The envs whose episode ended. A step that only resets an env is `truncated` and `discard`, but not `done`."""
    info: Tree | None
    any_done: bool
    """False only if no env is `terminated` or `truncated`."""


class GraphExecutor[GraphT: ExecutableGraph]:
    """Owns the variables of `graph` for `num_envs` envs, and runs `events` on them.

    `emit` returns the function of an event. `training` and `explore` are the values of the loop variables of those
    names. Call the methods with gradients disabled; the function of a learning event enables them itself.
    """

    def __init__(
        self,
        graph: GraphT,
        events: list[Event],
        emit: Callable[[Event], EventFunction],
        num_envs: int,
        *,
        training: bool,
        explore: bool,
    ) -> None:
        self.graph = graph
        self.events = events
        self.num_envs = num_envs
        self.reads_info = any("info" in event.variables_read for event in events)
        self._functions_by_event = {
            event.name: (bind_device(emit(event), graph.device), event.times) for event in events
        }
        self._functions_by_trigger = {
            trigger: [self._functions_by_event[event.name] for event in events if event.settings.at == trigger]
            for trigger in LOOP_TRIGGERS
        }
        step_array = np.zeros((), np.int64)
        step = torch.from_numpy(step_array).to(graph.device)
        # On a CPU, `step` is a view of the array, which is much faster to fill.
        self._set_step: Callable[[int], object] = step_array.fill if graph.device == CPU else step.fill_
        initial_state = {get_state_variable(path): zeros(space, num_envs) for path, space in graph.state.items()}
        self._initial_state = map_tree(lambda tensor: tensor.to(graph.device), initial_state)
        self.values: Values = {
            "step": step,
            NUM_ENVS: num_envs,
            "training": training,
            "explore": explore,
            UPDATE_COUNT: 0,
            **self._initial_state,
        }

    @classmethod
    def create_for_acting(
        cls,
        graph: GraphT,
        events: list[Event],
        num_envs: int,
        explore: bool = False,
        emitter: Callable[[Event], EagerEmitter] = lambda _: EagerEmitter(),
    ) -> GraphExecutor[GraphT]:
        """Return an executor for evaluation and loaded policies, with only the acting `events` and no logging.

        `emitter` returns the emitter to use for an event.
        """
        acting_events = [
            remove_calls(event, lambda call: call.is_log) for event in events if event.settings.at in ACTING_TRIGGERS
        ]

        def emit(event: Event) -> EventFunction:
            return emitter(event).emit_event(event)

        return cls(graph, acting_events, emit, num_envs, training=False, explore=explore)

    @property
    def state(self) -> dict[str, Tree]:
        """The current value of each state variable, by path, as `[num_envs, ...]`."""
        return {path: self.values[get_state_variable(path)] for path in self.graph.state}

    def act(
        self,
        step: int,
        obs: Tree,
        info: Tree | None,
        first: Tensor,
        any_first: bool,
        inputs: Mapping[str, Tree] | None = None,
    ) -> Tree:
        """Run the `episode_start` and `act` events at env step `step`, and return the action as `[num_envs, ...]`.

        `first` is the `[num_envs]` mask of the envs that start an episode, whose state is reset to zeros, and
        `any_first` is whether it is true anywhere. `inputs` are a mode's inputs; one named like state overwrites it.
        """
        values = self.values
        self._set_step(step)
        values["obs"] = obs
        values["info"] = info
        values["first"] = first
        if any_first:
            for variable, initial_value in self._initial_state.items():
                values[variable] = tree_where(first, initial_value, values[variable])
            if inputs:
                self._assign_inputs(inputs)
            self._trigger_events("episode_start")
        if inputs:
            # Assigned again, because an `episode_start` event may have overwritten an input that is state.
            self._assign_inputs(inputs)
        self._trigger_events("act")
        return values["action"]

    def observe(self, result: StepResult) -> None:
        """Run the `step` events on `result`, and then the `episode_end` events if any episode ended."""
        values = self.values
        values["reward"] = result.reward
        values["next_obs"] = result.next_obs
        values["info"] = result.info
        values["terminated"] = result.terminated
        values["truncated"] = result.truncated
        values["discard"] = result.discard
        values["done"] = result.done
        self._trigger_events("step")
        if result.any_done:
            self._trigger_events("episode_end")

    def invoke(self, event_name: str, times: int = 1) -> None:
        """Trigger the event `event_name` `times` times. Each trigger runs it as often as its own `times` setting."""
        run_event, times_per_trigger = self._functions_by_event[event_name]
        run_event(self.values, times * times_per_trigger)

    def _assign_inputs(self, inputs: Mapping[str, Tree]) -> None:
        for name, value in inputs.items():
            variable = get_state_variable(name) if name in self.graph.state else name
            self.values[variable] = value

    def _trigger_events(self, trigger: str) -> None:
        for run_event, times in self._functions_by_trigger[trigger]:
            run_event(self.values, times)
