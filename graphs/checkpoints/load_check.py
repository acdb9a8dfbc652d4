"""Rejecting a `load` that would give a trained network inputs on which it was not trained."""

from collections.abc import Iterator, Mapping

import networkx as nx
import torch
from torch import Tensor

from components.introspection import collect_named_tensors
from graphs.assembly.graph import Graph
from graphs.ir.builtin_ops import CastToSpace
from graphs.ir.dataflow import build_dataflow_graph
from graphs.ir.nodes import Call
from graphs.spec.settings import ACTING_TRIGGERS


def find_unloaded_inputs(
    graph: Graph, path: str, loaded_paths: list[str], source_weights: Mapping[str, Tensor]
) -> list[str]:
    """Return the components that must be loaded together with the entry at `path`, and are not in `loaded_paths`.

    Those compute the input of a network under `path` while acting, as a normalizer or a shared encoder does, and have
    other values in `source_weights` than here.
    """
    tensors = graph.tensors
    names = {id(tensor): name for name, tensor in tensors.items()}
    loaded_prefixes = tuple(f"{loaded_path}." for loaded_path in loaded_paths)
    component_paths = set()
    for tensor in _iterate_upstream_tensors(
        graph, {id(tensors[name]) for name in tensors if name.startswith(f"{path}.")}
    ):
        name = names[id(tensor)]
        is_in_source = name in source_weights and source_weights[name].shape == tensor.shape
        if is_in_source and not name.startswith(loaded_prefixes) and not torch.equal(source_weights[name], tensor):
            component_paths.add(next(owner for owner in graph.components if name.startswith(f"{owner}.")))
    return sorted(component_paths)


def _iterate_upstream_tensors(graph: Graph, loaded_ids: set[int]) -> Iterator[Tensor]:
    for event in graph.events.values():
        if event.settings.at not in ACTING_TRIGGERS:
            continue
        dataflow = build_dataflow_graph(event.body)
        calls = [statement for statement in dataflow if isinstance(statement, Call)]
        # A value that is assigned to `state` has a declared space, so a subgoal means the same from any manager.
        dataflow.remove_nodes_from([call for call in calls if isinstance(call.function, CastToSpace)])
        for call in calls:
            parameters = [tensor for tensor in _list_tensors(call) if tensor.requires_grad]
            if any(id(parameter) in loaded_ids for parameter in parameters):
                yield from parameters
                for ancestor in nx.ancestors(dataflow, call):
                    yield from _list_tensors(ancestor)


def _list_tensors(statement: object) -> list[Tensor]:
    return list(collect_named_tensors({"owner": statement.owner}).values()) if isinstance(statement, Call) else []
