"""The `graph` command: a spec's dataflow graph as JSON data, and that data as text or SVG."""

from collections.abc import Collection, Iterator
from html import escape
from typing import Any

import attrs

from graphs.ir.dataflow import build_dataflow_graph
from graphs.ir.nodes import Body, Branch, Call, Event, list_calls
from graphs.ir.partition import GraphPartitioner
from graphs.spec.settings import ClockSettings
from graphs.validation.validate import ValidatedSpec

Wiring = list[dict[str, Any]]
"""The content of `wiring.json`. Each event has a `name`, a `trigger`, its `steps` as `{text, compiled}`, and its
`edges` as `[source step index, target step index, variable names]`."""

# SVG dimensions, in pixels.
_ROW_HEIGHT = 22
_CHARACTER_WIDTH = 7.3
_LEFT_MARGIN = 130


def describe_wiring(validated: ValidatedSpec) -> Wiring:
    """Describe each event of `validated`: its trigger, its steps with flows inlined, and the edges between them."""
    return [_describe_event(event, validated) for event in validated.dry_run_graph.events.values()]


def to_text(wiring: Wiring) -> str:
    """Format `wiring` as numbered steps, each followed by the numbers of the steps that read its outputs."""
    lines = ["Steps marked * run compiled. Arrows point to the steps that read the outputs."]
    for event in wiring:
        lines += ["", f"{event['name']}  (at: {event['trigger']})"]
        edges = sorted(event["edges"])
        for index, step in enumerate(event["steps"]):
            marker = "*" if step["compiled"] else " "
            readers = [str(target + 1) for source, target, _ in edges if source == index]
            arrow = f"  -> {', '.join(readers)}" if readers else ""
            lines.append(f"{index + 1:4} {marker} {step['text']}{arrow}")
    return "\n".join(lines)


def to_svg(wiring: Wiring) -> str:
    """Render `wiring` with one step per row. Arcs in the left margin connect the writer of a value to its readers."""
    elements = []
    top = 0
    for event in wiring:
        top += 2 * _ROW_HEIGHT
        elements += _render_event(event, top)
        top += _ROW_HEIGHT * len(event["steps"])
    max_text_length = max((len(step["text"]) for event in wiring for step in event["steps"]), default=0)
    width = round(_LEFT_MARGIN + 24 + _CHARACTER_WIDTH * max(max_text_length, 70))
    size = f'width="{width}" height="{top + _ROW_HEIGHT}"'
    style = 'font-family="ui-monospace, Menlo, Consolas, monospace" font-size="12" style="background:#fff"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{"".join(elements)}</svg>'


def _render_event(event: dict[str, Any], top: int) -> list[str]:
    """Return the SVG elements of `event`, whose first step starts at the y coordinate `top`."""
    heading = f'<tspan font-weight="bold">{escape(event["name"])}</tspan> at {escape(event["trigger"])}'
    elements = [f'<text x="{_LEFT_MARGIN - 4}" y="{top - 4}" fill="#1b2430">{heading}</text>']
    row_centers = [top + _ROW_HEIGHT * index + _ROW_HEIGHT // 2 + 4 for index in range(len(event["steps"]))]
    for source, target, names in event["edges"]:
        start_y = row_centers[source]
        end_y = row_centers[target]
        control_x = _LEFT_MARGIN - min(14 + (end_y - start_y) // 3, _LEFT_MARGIN + 30)
        curve = f"M{_LEFT_MARGIN} {start_y}C{control_x} {start_y} {control_x} {end_y} {_LEFT_MARGIN} {end_y}"
        elements.append(f'<path d="{curve}" fill="none" stroke="#9aa7b8"><title>{escape(names)}</title></path>')
    for step, y in zip(event["steps"], row_centers, strict=True):
        color = "#2563eb" if step["compiled"] else "#f59e0b"
        elements.append(f'<circle cx="{_LEFT_MARGIN}" cy="{y}" r="4" fill="{color}"/>')
        elements.append(f'<text x="{_LEFT_MARGIN + 12}" y="{y + 4}" fill="#374151">{escape(step["text"])}</text>')
    return elements


def _describe_event(event: Event, validated: ValidatedSpec) -> dict[str, Any]:
    compiled_calls = _find_compiled_calls(event, validated)
    # The other calls were inserted during lowering, and correspond to no step of the spec.
    visible_calls = {
        call: conditions for call, conditions in _iterate_calls(event.body, []) if call.owner is not None or call.is_log
    }
    steps = [
        {"text": _format_call(call, conditions), "compiled": call in compiled_calls}
        for call, conditions in visible_calls.items()
    ]
    return {
        "name": event.name,
        "trigger": _describe_trigger(event),
        "steps": steps,
        "edges": _list_edges(event.body, visible_calls),
    }


def _find_compiled_calls(event: Event, validated: ValidatedSpec) -> set[Call]:
    runs_in_training = any(event in events for events in validated.dry_run_graph.phases.values())
    if not runs_in_training or not validated.is_worth_compiling(event):
        return set()
    regions = GraphPartitioner(event, validated.effects).list_compiled_regions(event.body)
    return {call for region in regions for call in list_calls(region)}


def _list_edges(body: Body, visible_calls: Collection[Call]) -> list[list[int | str]]:
    """Return the dataflow edges of `body` between `visible_calls`, bypassing every other node."""
    indices = {call: index for index, call in enumerate(visible_calls)}
    graph = build_dataflow_graph(body)
    hidden_nodes = [node for node in graph if node not in indices]
    for node in hidden_nodes:
        bypass_edges = [
            (source, target, graph.edges[node, target]) for source in graph.pred[node] for target in graph.succ[node]
        ]
        graph.add_edges_from(bypass_edges)
        graph.remove_node(node)
    return [
        [indices[source], indices[target], ", ".join(dict.fromkeys(names))]
        for source, target, names in graph.edges(data="names")
    ]


def _iterate_calls(body: Body, conditions: list[str]) -> Iterator[tuple[Call, list[str]]]:
    """Yield each call in `body` with the conditions of the branches that enclose it."""
    for statement in body:
        if isinstance(statement, Branch):
            yield from _iterate_calls(statement.body, [*conditions, statement.condition.text])
        else:
            yield statement, conditions


def _format_call(call: Call, conditions: list[str]) -> str:
    arguments = [operand.text for operand in call.args]
    arguments += [f"{name}={operand.text}" for name, operand in call.kwargs.items() if name not in call.injected_kwargs]
    assignment = f"{', '.join(call.outputs.values())} = " if call.outputs else ""
    suffix = "".join(f" if {condition}" for condition in conditions)
    return f"{assignment}{call.label}({', '.join(arguments)}){suffix}"


def _describe_trigger(event: Event) -> str:
    trigger = event.settings.at
    if isinstance(trigger, ClockSettings):
        non_defaults = attrs.asdict(trigger, filter=lambda field, value: value != field.default)
        trigger = ", ".join(f"{name} {value:,.10g}" for name, value in non_defaults.items()) or "each step"
    return trigger if event.times == 1 else f"{trigger}, {event.times} times"
