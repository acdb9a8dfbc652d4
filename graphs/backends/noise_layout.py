"""Makes compiled code sample noise in the same order as eager code.

An operator such as `rand_like` fills its result in memory order, so a transposed template permutes the samples. Both a
decomposition and Inductor itself may transpose a tensor, but both keep the strides of `empty_strided` and `as_strided`.
"""

from typing import Any

import torch
from torch import fx

_TEMPLATE_OPERATORS = (
    torch.ops.aten.rand_like,
    torch.ops.aten.randn_like,
    torch.ops.aten.randint_like,
    torch.ops.aten.empty_like,  # An in-place sampler, such as dropout's `bernoulli_`, fills its result.
)
"""Operators that read only the shape, the strides and the dtype of their first argument."""
_ALLOCATION_OPERATORS = (torch.ops.aten.empty, torch.ops.aten.empty_strided, torch.ops.aten.empty_like)


def pin_noise_layout(module: fx.GraphModule) -> fx.Graph:
    """Return a copy of the graph of the trace `module`, in which random operators keep their traced layouts."""
    graph = fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    for node in list(graph.nodes):
        reads_only_layout = getattr(node.target, "overloadpacket", None) in _TEMPLATE_OPERATORS
        if (reads_only_layout or _is_sampler(node.target)) and node.args and isinstance(node.args[0], fx.Node):
            with graph.inserting_before(node):
                _pin_first_argument(node, node.args[0], reads_only_layout)
    return graph


def _pin_first_argument(node: fx.Node, template: fx.Node, reads_only_layout: bool) -> None:
    """Replace `template`, the first argument of `node`, by a tensor whose strides no compiler pass changes."""
    graph = node.graph
    aten = torch.ops.aten
    value = torch.empty_like(template.meta["val"])
    layout = ([*value.shape], [*value.stride()])
    pinned = graph.call_function(aten.empty_strided.default, layout, {"dtype": value.dtype, "device": value.device})
    if not reads_only_layout:
        filled = graph.call_function(aten.copy_.default, (pinned, template))
        pinned = graph.call_function(aten.as_strided.default, (filled, *layout))
    node.update_arg(0, pinned)
    # torch 2.11 would compile a permuted `randn`, but eager code has another algorithm for a noncontiguous result.
    if node.target is aten.randn_like.default and not value.is_contiguous():
        node.args = (graph.call_function(aten.empty_like.default, node.args, dict(node.kwargs)),)
        node.kwargs = {}
        node.target = aten.normal_.default


def hoist_noise(graph: fx.Graph) -> None:
    """Move the random operators of `graph` to its start, in order, up to the first one that reads a tensor's values.

    Before torch 2.16, fusing loops can otherwise reorder them. It also lets the loops on either side of them fuse.
    """
    insertion_point = next(node for node in graph.nodes if node.op != "placeholder")
    for node in [node for node in graph.nodes if _is_random(node.target)]:
        chain = [node]
        while len(operands := chain[0].all_input_nodes) == 1 and _is_private_allocation(operands[0]):
            chain.insert(0, operands[0])
        if operands:
            return
        for moved_node in chain:
            if moved_node is insertion_point:
                insertion_point = insertion_point.next
            else:
                insertion_point.prepend(moved_node)


def _is_private_allocation(node: fx.Node) -> bool:
    return getattr(node.target, "overloadpacket", None) in _ALLOCATION_OPERATORS and len(node.users) == 1


def _is_random(operator: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())


def _is_sampler(operator: Any) -> bool:
    """Return whether `operator` uses the random number generator and returns a new tensor."""
    return _is_random(operator) and not operator.overloadpacket.__name__.endswith("_")
