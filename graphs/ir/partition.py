"""Partitioning an event into compiled regions and the eager statements between them."""

import itertools

import networkx as nx

from graphs.ir.dataflow import build_dataflow_graph
from graphs.ir.effects import CallEffects, EffectsByCall, get_call_effects
from graphs.ir.nodes import Body, Branch, Call, Event, Statement, VariableRef, list_calls

_LOG_EFFECTS = CallEffects(modified_tensors={"a meter"})


class GraphPartitioner:
    """Decides, from the `effects` of its calls, which statements of `event` are compiled."""

    def __init__(self, event: Event, effects: EffectsByCall) -> None:
        self._effects = effects
        self._boolean_variables = {"training", "explore"}
        for call_effects in effects.values():
            self._boolean_variables |= call_effects.boolean_outputs

        self.eager_reasons: dict[Call, str] = {}
        """Why a call runs eagerly although it is not declared to, as a verb phrase."""
        self._eager_calls: set[Call] = set()
        for call in list_calls(event.body):
            if call.on_host:
                self._eager_calls.add(call)
            elif reason := self._get_effects(call).untraceable_reason:
                self._eager_calls.add(call)
                self.eager_reasons[call] = reason
            elif self._get_effects(call).writes_output:
                self._eager_calls.add(call)
                self.eager_reasons[call] = "prints, logs or writes to a file"

        # Making one path eager splits regions, which can break another path.
        while calls := self._find_broken_gradient_paths(event):
            self._eager_calls |= calls

    def split(self, body: Body) -> list[tuple[bool, Body]]:
        """Return `body` as maximal partitions of consecutive statements, as pairs `(is_compiled, statements)`."""
        groups = itertools.groupby(body, self._is_compiled)
        return [(is_compiled, list(statements)) for is_compiled, statements in groups]

    def list_compiled_regions(self, body: Body) -> list[Body]:
        """Return the compiled partitions of `body`, including those inside eager branches."""
        regions = []
        for is_compiled, statements in self.split(body):
            if is_compiled:
                regions.append(statements)
                continue
            for statement in statements:
                if isinstance(statement, Branch):
                    regions += self.list_compiled_regions(statement.body)
        return regions

    def _get_effects(self, call: Call) -> CallEffects:
        return _LOG_EFFECTS if call.is_log else get_call_effects(self._effects, call)

    def _is_compiled(self, statement: Statement) -> bool:
        if isinstance(statement, Call):
            return statement not in self._eager_calls
        condition = statement.condition
        if isinstance(condition, VariableRef) and condition.variable in self._boolean_variables:
            # A region is compiled once for each value of a Python boolean.
            return all(map(self._is_compiled, statement.body))
        # Compiled code always runs the body and then selects the result, which is correct only without side effects.
        calls = list_calls(statement.body)
        return all(call not in self._eager_calls and not self._get_effects(call).modified_tensors for call in calls)

    def _find_broken_gradient_paths(self, event: Event) -> set[Call]:
        """Return the compiled calls on gradient paths that cross the boundary of a region, and record the reason.

        A gradient cannot flow into or out of compiled code, so such a path must be entirely eager.
        """
        region_indexes: dict[Call, int] = {}
        for index, region in enumerate(self.list_compiled_regions(event.body)):
            region_indexes |= dict.fromkeys(list_calls(region), index)

        dataflow = build_dataflow_graph(event.body)
        carriers = [node for node in dataflow if isinstance(node, Branch) or self._get_effects(node).carries_gradient]
        broken_calls: set[Call] = set()
        for sink in list_calls(event.body):
            if not self._get_effects(sink).differentiates:
                continue
            ancestors = nx.ancestors(dataflow.subgraph([*carriers, sink]), sink)
            path_calls = {sink} | {node for node in ancestors if isinstance(node, Call)}
            if len({region_indexes.get(call) for call in path_calls}) > 1:
                broken_calls |= path_calls
                self.eager_reasons.setdefault(sink, "takes its gradient through a step that is not compiled with it")
        return broken_calls - self._eager_calls
