"""Transformations of an exported ONNX model. Importing this module needs the extra `onnx`."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import compose, helper

BATCH_DIMENSION = "batch"
_BODY_PREFIX = "body/"


def remove_debug_metadata(message: Any) -> None:
    """Clear the exporter's annotations, which have paths and source lines, at every depth of the protobuf `message`."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            for child in value if isinstance(value, Sequence) else [value]:
                remove_debug_metadata(child)


def map_over_batch(graph: onnx.GraphProto) -> onnx.GraphProto:
    """Return a graph for any batch size, which runs `graph`, whose batch size is 1, on each element in turn."""
    # Scan iterates over axis 0 of `[batch, 1, ...]`, so its body sees `[1, ...]`.
    scan_inputs = [f"scan/{value.name}" for value in graph.input]
    scan_outputs = [f"scan/{value.name}" for value in graph.output]
    body = compose.add_prefix_graph(graph, _BODY_PREFIX)
    nodes = [helper.make_node("Constant", [], ["axes"], value_ints=[1])]
    for value, name in zip(graph.input, scan_inputs, strict=True):
        nodes.append(helper.make_node("Unsqueeze", [value.name, "axes"], [name]))
    nodes.append(helper.make_node("Scan", scan_inputs, scan_outputs, body=body, num_scan_inputs=len(scan_inputs)))
    for value, name in zip(graph.output, scan_outputs, strict=True):
        nodes.append(helper.make_node("Squeeze", [name, "axes"], [value.name]))

    batched_graph = helper.make_graph(nodes, graph.name, graph.input, graph.output)
    for value in [*batched_graph.input, *batched_graph.output]:
        value.type.tensor_type.shape.dim[0].dim_param = BATCH_DIMENSION
    return batched_graph


def describe_signature(model: onnx.ModelProto) -> str:
    """Return one line for every input and output of `model`, with its name, dtype and shape."""
    lines = [f"input  {_describe_value(value)}" for value in model.graph.input]
    lines += [f"output {_describe_value(value)}" for value in model.graph.output]
    return "\n".join(lines)


def _describe_value(value: onnx.ValueInfoProto) -> str:
    tensor_type = value.type.tensor_type
    shape = ",".join(str(dimension.dim_param or dimension.dim_value) for dimension in tensor_type.shape.dim)
    return f"{value.name}: {onnx.TensorProto.DataType.Name(tensor_type.elem_type)} [{shape}]"
