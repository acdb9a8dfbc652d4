"""A graph's acting events as a pure function of flat tensors, which an exporter can trace."""

from typing import Any

import attrs
import networkx as nx
import torch
from gymnasium import Space, spaces
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

from components.spaces import map_space, sample, zeros
from components.trees import Tree, list_leaves, map_tree
from graphs.assembly.graph import Graph, Mode
from graphs.errors import SpecError
from graphs.ir.effects import CallEffects
from graphs.ir.nodes import Call, get_state_variable, list_calls
from graphs.runtime.executor import GraphExecutor
from graphs.runtime.interpreter import EagerEmitter
from graphs.validation.effect_analysis import EffectAnalyzer


@attrs.frozen
class StatelessPolicyStep:
    """One action of `mode` at the global step `step`, with the state as an explicit argument and result.

    The inputs are `obs`, the mode's inputs, and `info`. The carry has the graph's `state` by path, and `started`, which
    is False at the start of an episode. Every tensor is `[batch, ...]`.
    """

    graph: Graph
    mode: Mode
    step: int

    def __call__(
        self, inputs: dict[str, Tree], carry: dict[str, Tree], emitter: EagerEmitter
    ) -> tuple[Tree, dict[str, Tree]]:
        """Return the action, clipped to its space, and the next carry. `emitter` runs the events."""
        started = carry["started"]
        executor = GraphExecutor.create_for_acting(self.graph, self.mode.events, 1, emitter=lambda _: emitter)
        executor.values |= {get_state_variable(path): value for path, value in carry["state"].items()}
        executor.values["slots"] = started.shape[0]  # The batch size is symbolic during tracing.

        mode_inputs = {name: inputs[name] for name in self.mode.inputs}
        action = executor.act(self.step, inputs["obs"], inputs["info"], ~started, True, mode_inputs)
        action = map_space(_clip_to_space, self.graph.envs[self.mode.phase].action_space, action)
        return action, {"state": executor.state, "started": started | True}

    def make_example_arguments(self) -> tuple[dict[str, Tree], dict[str, Tree]]:
        """Return random inputs and the initial carry, with a batch size of 1."""
        env_metadata = self.graph.envs[self.mode.phase]
        input_spaces = {"obs": env_metadata.observation_space, **self.mode.inputs}
        inputs = {name: sample(space, 1) for name, space in input_spaces.items()}
        inputs["info"] = zeros(env_metadata.info_space, 1)
        state = {path: zeros(space, 1) for path, space in self.graph.state.items()}
        return inputs, {"state": state, "started": torch.zeros(1, dtype=torch.bool)}

    def require_traceable(self) -> None:
        """Raise a `SpecError` for a call whose result tracing would wrongly record as a constant."""
        analyzer = EffectAnalyzer(self.graph)
        self(*self.make_example_arguments(), analyzer)
        calls = [call for event in self.mode.events for call in list_calls(event.body)]
        for call in calls:
            if call.id not in analyzer.effects:
                continue
            if reason := _get_untraceable_reason(call, analyzer.effects[call.id]):
                raise SpecError(f"{call.label} cannot be exported: it {reason}", call.trace)


class FlatPolicy(nn.Module):
    """`policy_step` as a module of named tensors `[batch, ...]`.

    The part of the carry that affects the action is one float vector: the input `state` and the output `next_state`.
    It is zeros at the start of an episode. An entry of `info` is an input only if it affects the action.
    """

    def __init__(self, policy_step: StatelessPolicyStep) -> None:
        super().__init__()
        self._policy_step = policy_step
        self._example_arguments = policy_step.make_example_arguments()
        # The leaves of the inputs come first, and those of the carry follow.
        self._example_leaves = list_leaves(self._example_arguments)

        example_inputs, example_carry = self._example_arguments
        input_names = [name for key, tree in example_inputs.items() for name in _list_leaf_names(tree, key)]
        example_action, _ = policy_step(example_inputs, example_carry, EagerEmitter())
        self._action_names = _list_leaf_names(example_action, "action")

        traced_step = make_fx(torch.func.functionalize(self._run_flat_step))(*self._example_leaves)
        used_indices = _find_used_arguments(traced_step, len(input_names), len(self._action_names))
        self._input_indices = {
            name: index
            for index, name in enumerate(input_names)
            if index in used_indices or not name.startswith("info.")
        }
        self._state_indices = [index for index in used_indices if index >= len(input_names)]
        self._state_sizes = [self._example_leaves[index].numel() for index in self._state_indices]
        # In the results, the leaves of the carry follow those of the action.
        self._next_state_indices = [index - len(input_names) + len(self._action_names) for index in self._state_indices]

    @property
    def output_names(self) -> list[str]:
        """The names of the results of `forward`."""
        return [*self._action_names, "next_state"] if self._state_indices else self._action_names

    def make_example_inputs(self, batch_size: int) -> dict[str, Tensor]:
        """Return the arguments of `forward` by name, each `[batch_size, ...]`."""
        inputs = {
            name: torch.cat([self._example_leaves[index]] * batch_size) for name, index in self._input_indices.items()
        }
        if self._state_indices:
            inputs["state"] = torch.zeros(batch_size, sum(self._state_sizes))
        return inputs

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Return the tensors of `output_names`, for `inputs` in the order of `make_example_inputs`."""
        batch_size = inputs[0].shape[0]
        supplied_leaves = list(inputs[: len(self._input_indices)])
        if self._state_indices:
            supplied_leaves.extend(inputs[-1].split(self._state_sizes, 1))

        # A leaf that does not affect the action keeps its example value.
        leaves = [leaf.expand(batch_size, *leaf.shape[1:]) for leaf in self._example_leaves]
        supplied_indices = [*self._input_indices.values(), *self._state_indices]
        for index, leaf in zip(supplied_indices, supplied_leaves, strict=True):
            leaves[index] = leaf.reshape(leaves[index].shape).to(leaves[index].dtype)

        results = self._run_flat_step(*leaves)
        outputs = results[: len(self._action_names)]
        if self._state_indices:
            next_state_parts = [
                results[index].reshape(batch_size, size).float()
                for index, size in zip(self._next_state_indices, self._state_sizes, strict=True)
            ]
            outputs.append(torch.cat(next_state_parts, 1))
        return tuple(outputs)

    def _run_flat_step(self, *leaves: Tensor) -> list[Tensor]:
        """Map the leaves of the inputs and the carry to those of the action and the next carry."""
        remaining_leaves = iter(leaves)
        inputs, carry = map_tree(lambda _: next(remaining_leaves), self._example_arguments)
        return list_leaves(self._policy_step(inputs, carry, EagerEmitter(skips_empty_masks=False)))


def _get_untraceable_reason(call: Call, effects: CallEffects) -> str | None:
    if effects.untraceable_reason:
        return effects.untraceable_reason
    if effects.modified_tensors:
        return f"changes '{min(effects.modified_tensors)}' as it acts"
    if call.on_host and call.outputs:
        return "runs in Python"
    return None


def _clip_to_space(space: Space, action: Tensor) -> Tensor:
    if isinstance(space, spaces.Box) and action.is_floating_point():
        return action.maximum(torch.tensor(space.low).float()).minimum(torch.tensor(space.high).float())
    return action


def _list_leaf_names(tree: Tree, root_name: str) -> list[str]:
    """Return the dotted path of every leaf of `tree`, starting with `root_name`."""
    if not isinstance(tree, dict | tuple):
        return [root_name]
    children = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return [name for key, child in children for name in _list_leaf_names(child, f"{root_name}.{key}")]


def _find_used_arguments(traced_step: fx.GraphModule, input_count: int, action_count: int) -> list[int]:
    """Return the indices of the arguments of `traced_step` that affect the action, at once or through the carry.

    The carry follows the first `input_count` arguments, and the first `action_count` results.
    """
    arguments = traced_step.graph.find_nodes(op="placeholder")
    (output_node,) = traced_step.graph.find_nodes(op="output")
    results: Any = output_node.args[0]

    dataflow = nx.DiGraph([(source, node) for node in traced_step.graph.nodes for source in node.all_input_nodes])
    dataflow.add_edges_from(zip(results[action_count:], arguments[input_count:], strict=True))
    dataflow.add_edges_from((action_node, "action") for action_node in results[:action_count])
    ancestors = nx.ancestors(dataflow, "action")
    return [index for index, node in enumerate(arguments) if node in ancestors]
