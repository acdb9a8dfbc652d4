"""Turns the numbers in a traced graph into inputs, so that one kernel serves every learning rate, discount or schedule.

Each occurrence of a number gets its own element of a 1-D tensor. Sharing an element between equal numbers would make
the graph depend on which of them coincide. Dimensions, indices and sizes are not operands, and stay in the graph.
"""

import collections
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

aten = torch.ops.aten

_ARITHMETIC_NAMES = ("add", "sub", "mul", "div", "remainder", "fmod", "eq", "ne", "lt", "le", "gt", "ge", "lerp")
_TENSOR_OVERLOADS = {
    overload: packet.Tensor
    for packet in [getattr(aten, name + suffix) for name in _ARITHMETIC_NAMES for suffix in ("", "_")]
    for overload in (packet.Scalar, packet.Tensor)
    if overload is not aten.div.Scalar  # Only autograd calls it, with the element count of a mean.
} | {
    packet.default: packet.Tensor
    for packet in (aten.clamp, aten.clamp_, aten.clamp_min, aten.clamp_min_, aten.clamp_max, aten.clamp_max_)
} | {
    aten.rsub.Scalar: aten.rsub.Tensor,
    aten.div.Tensor_mode: aten.div.Tensor_mode,
    aten.floor_divide.default: aten.floor_divide.default,
    aten.pow.Scalar: aten.pow.Tensor_Tensor,
    aten.pow.Tensor_Scalar: aten.pow.Tensor_Tensor,
}  # fmt: skip
"""Maps elementwise operators to the overloads that take a tensor for each of their positional numbers."""
_SCALED_OPERATORS: dict[Any, tuple[str, Any, Any]] = {
    aten.add.Tensor: ("alpha", aten.add.Tensor, None),
    aten.add_.Tensor: ("alpha", aten.add_.Tensor, None),
    aten.sub.Tensor: ("alpha", aten.sub.Tensor, None),
    aten.sub_.Tensor: ("alpha", aten.sub_.Tensor, None),
    aten.addcmul.default: ("value", aten.add.Tensor, aten.mul.Tensor),
    aten.addcmul_.default: ("value", aten.add_.Tensor, aten.mul.Tensor),
    aten.addcdiv.default: ("value", aten.add.Tensor, aten.div.Tensor),
    aten.addcdiv_.default: ("value", aten.add_.Tensor, aten.div.Tensor),
}
"""For an operator that scales its second operand: the factor's keyword, the outer operator, and the inner one."""
_OPERATORS_WITH_ALPHA = (aten.add, aten.add_, aten.sub, aten.sub_, aten.rsub)
"""Their scalar overloads take `alpha` as a third positional argument, which no overload accepts as a tensor."""
_FILL_VALUE_POSITIONS: dict[Any, int] = {
    aten.scalar_tensor.default: 0,
    aten.full.default: 1,
    aten.full_like.default: 1,
    aten.new_full.default: 2,
}
_FILL_OVERLOADS: dict[Any, Any] = {
    packet.Scalar: packet.Tensor for packet in (aten.fill, aten.fill_, aten.masked_fill, aten.masked_fill_)
}
_INT64_RANGE = range(-(2**63), 2**63)


def lift_scalars(module: fx.GraphModule) -> tuple[fx.GraphModule, list[Tensor]]:
    """Return a copy of `module` without numeric operands, and the tensors of those numbers, which it takes last.

    `module` is a result of `trace_function`. Each number is rounded to the dtype in which eager code computes with it.
    """
    lifter = _ScalarLifter()
    for node in module.graph.nodes:
        lifter.copy_node(node)
    tensors = [torch.tensor(values, dtype=dtype, device="cpu") for dtype, values in lifter.values_by_dtype.items()]
    return fx.GraphModule({}, lifter.graph), tensors


class _ScalarLifter:
    """Copies nodes into `graph`, and collects their numbers in `values_by_dtype`, in the order of its new inputs."""

    def __init__(self) -> None:
        self.graph = fx.Graph()
        self.values_by_dtype: dict[torch.dtype, list[float]] = collections.defaultdict(list)
        self._placeholders_by_dtype: dict[torch.dtype, fx.Node] = {}
        self._copies: dict[fx.Node, fx.Node] = {}

    def copy_node(self, node: fx.Node) -> None:
        """Append `node`, or equivalent nodes that read its numbers from the inputs."""
        rewrite = self._select_rewrite(node)
        if rewrite is None:
            self._copies[node] = self.graph.node_copy(node, self._copies.__getitem__)
            return
        copy = rewrite(node, [*fx.map_arg(node.args, self._copies.__getitem__)])
        copy.meta = dict(node.meta)
        self._copies[node] = copy

    def _select_rewrite(self, node: fx.Node) -> Callable[[fx.Node, list[Any]], fx.Node] | None:
        operator: Any = node.target
        if operator in _FILL_VALUE_POSITIONS:
            return self._rewrite_factory if _is_liftable(node, node.args[_FILL_VALUE_POSITIONS[operator]]) else None
        if operator in _FILL_OVERLOADS:
            return self._rewrite_fill if _is_liftable(node, node.args[-1]) else None
        if operator in _SCALED_OPERATORS and _is_liftable(node, node.kwargs.get(_SCALED_OPERATORS[operator][0])):
            # In a narrower dtype, the intermediate product would be rounded.
            dtypes = {_get_value(operand).dtype if isinstance(operand, fx.Node) else None for operand in node.args}
            return self._rewrite_scaled if dtypes in ({torch.float32}, {torch.float64}) else None
        if operator in (aten.lerp.Scalar, aten.lerp_.Scalar) and _is_narrow(_get_value(node).dtype):
            return None  # A tensor weight would be rounded to that dtype.
        if operator in _TENSOR_OVERLOADS and not _has_literal_exponent(node):
            numbers = [operand for operand in node.args if operand is not None and not isinstance(operand, fx.Node)]
            has_alpha = len(node.args) > 2 and operator.overloadpacket in _OPERATORS_WITH_ALPHA
            if numbers and node.all_input_nodes and not has_alpha and all(_is_liftable(node, n) for n in numbers):
                return self._rewrite_elementwise
        return None

    def _rewrite_factory(self, node: fx.Node, arguments: list[Any]) -> fx.Node:
        result = _get_value(node)
        scalar = self._load_fill_value(arguments[_FILL_VALUE_POSITIONS[node.target]], result.dtype)
        options = {"dtype": result.dtype, "device": result.device}
        empty = self._call(aten.empty_strided.default, [*result.shape], [*result.stride()], **options)
        return self._call(aten.copy.default, empty, scalar)

    def _rewrite_fill(self, node: fx.Node, arguments: list[Any]) -> fx.Node:
        dtype = _get_value(node).dtype
        scalar = self._load_fill_value(arguments[-1], dtype)
        if dtype != _widen_dtype(dtype):
            scalar = self._call(aten._to_copy.default, scalar, dtype=dtype)
        return self._call(_FILL_OVERLOADS[node.target], *arguments[:-1], scalar)

    def _rewrite_scaled(self, node: fx.Node, arguments: list[Any]) -> fx.Node:
        keyword, outer_operator, inner_operator = _SCALED_OPERATORS[node.target]
        number: Any = node.kwargs[keyword]
        factor = self._load_scalar(number, _get_value(node).dtype)
        term = self._call(aten.mul.Tensor, arguments[1], factor)
        if inner_operator is not None:
            term = self._call(inner_operator, term, arguments[2])
        return self._call(outer_operator, arguments[0], term)

    def _rewrite_elementwise(self, node: fx.Node, arguments: list[Any]) -> fx.Node:
        tensors = [_get_value(operand) for operand in node.all_input_nodes]
        numbers = [argument for argument in arguments if isinstance(argument, int | float)]
        has_float = any(isinstance(number, float) for number in numbers)
        dtype = tensors[0].dtype
        if not dtype.is_floating_point:
            dtype = torch.float32 if has_float else torch.int64
        dtype = _widen_dtype(dtype)
        # Like a Python number, a 0-D tensor does not widen the dtype of an operand, unless that is 0-D too.
        needs_dimension = all(tensor.ndim == 0 for tensor in tensors) and _is_narrow(tensors[0].dtype)

        def convert_operand(argument: Any) -> Any:
            if isinstance(argument, fx.Node):
                return self._call(aten.unsqueeze.default, argument, 0) if needs_dimension else argument
            return None if argument is None else self._load_scalar(argument, dtype)

        result = self._call(_TENSOR_OVERLOADS[node.target], *map(convert_operand, arguments), **node.kwargs)
        return self._call(aten.squeeze.dim, result, 0) if needs_dimension else result

    def _load_fill_value(self, number: float, dtype: torch.dtype) -> fx.Node:
        return self._load_scalar(number if dtype.is_floating_point else int(number), _widen_dtype(dtype))

    def _load_scalar(self, number: float, dtype: torch.dtype) -> fx.Node:
        """Return a node that reads `number` from the input of `dtype`, as a 0-D tensor."""
        if dtype not in self._placeholders_by_dtype:
            placeholders = [node for node in self.graph.nodes if node.op == "placeholder"]
            with self.graph.inserting_after(placeholders[-1]) if placeholders else self.graph.inserting_before():
                self._placeholders_by_dtype[dtype] = self.graph.placeholder(f"scalars_{len(self.values_by_dtype)}")
        values = self.values_by_dtype[dtype]
        values.append(number)
        return self._call(aten.select.int, self._placeholders_by_dtype[dtype], 0, len(values) - 1)

    def _call(self, operator: Any, *arguments: Any, **options: Any) -> fx.Node:
        return self.graph.call_function(operator, arguments, options)


def _get_value(node: fx.Node) -> Tensor:
    """Return a tensor without data that has the shape, the strides and the dtype of the result of `node`."""
    return node.meta["val"]


def _widen_dtype(dtype: torch.dtype) -> torch.dtype:
    """Return the dtype in which eager code holds a number that it combines with a tensor of `dtype`."""
    return torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else torch.int64


def _is_narrow(dtype: torch.dtype) -> bool:
    return dtype is not torch.bool and dtype != _widen_dtype(dtype)


def _is_liftable(node: fx.Node, operand: object) -> bool:
    """Return whether `operand` is a float or an int64 number, in an operation on real tensors."""
    if not (type(operand) is float or (type(operand) is int and operand in _INT64_RANGE)):
        return False
    values = [tensor_node.meta.get("val") for tensor_node in (node, *node.all_input_nodes)]
    if not all(isinstance(value, Tensor) and not value.dtype.is_complex for value in values):
        return False
    is_fill = node.target in _FILL_VALUE_POSITIONS or node.target in _FILL_OVERLOADS
    return not (is_fill and _get_value(node).dtype is torch.bool)


def _has_literal_exponent(node: fx.Node) -> bool:
    """Return whether `node` is a power that compiles to multiplications or a square root, many times faster than `pow`.

    The float exponent of a 0-D tensor, such as a polynomial schedule's, is lifted whatever its value.
    """
    if node.target is not aten.pow.Tensor_Scalar:
        return False
    exponent: Any = node.args[1]
    if not isinstance(exponent, float):
        return True
    return _get_value(node).ndim > 0 and (exponent.is_integer() or abs(exponent) == 0.5)
