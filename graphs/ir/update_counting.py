"""Deciding, from their effects, which calls count toward a run's `updates`.

An optimizer step is a call that modifies trainable parameters. A learner is the optimizer steps that one sub-graph
takes in one event, provided that one of them trains the policy. So the critic and actor steps of SAC form one learner,
and a model that only computes rewards forms none. An update is one step of a learner's first optimizer.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import attrs
from torch import Tensor

from components.introspection import collect_named_tensors
from graphs.ir.effects import EffectsByCall, get_call_effects
from graphs.ir.nodes import Body, Branch, Call, Event, list_calls
from graphs.ir.passes import replace_calls
from graphs.spec.settings import ACTING_TRIGGERS


def find_learner_steps(events: Collection[Event], effects: EffectsByCall, tensors: Mapping[str, Tensor]) -> set[str]:
    """Return the `Call.id` of each optimizer step in `events` that belongs to a learner.

    The policy is the components that the acting events call, and `tensors` is the graph's tensors by path. If nothing
    trains the policy, as when a spec only fits a model, every optimizer step belongs to a learner.
    """
    policy_paths = _find_policy_tensors(events, tensors)
    all_step_ids: set[str] = set()
    learner_step_ids: set[str] = set()
    for event in events:
        steps = [call for call in list_calls(event.body) if get_call_effects(effects, call).trained_parameters]
        for group in _group_by_sub_graph(steps):
            step_ids = {call.id for call in group}
            all_step_ids |= step_ids
            if any(effects[step_id].trained_parameters & policy_paths for step_id in step_ids):
                learner_step_ids |= step_ids
    return learner_step_ids or all_step_ids


def mark_updates(event: Event, learner_step_ids: Collection[str]) -> Event:
    """Return `event` with `is_update` set on the steps of each learner's first optimizer.

    Apply this after removing frozen calls, so that a frozen learner counts nothing.
    """
    depths = _compute_branch_depths(event.body)
    steps = [call for call in list_calls(event.body) if call.id in learner_step_ids]
    update_calls: set[Call] = set()
    for group in _group_by_sub_graph(steps):
        # The least nested step takes precedence, since a delayed one, such as TD3's actor step, skips some updates.
        first_step = min(group, key=depths.__getitem__)
        update_calls.update(call for call in group if call.label == first_step.label)

    return replace_calls(event, lambda call: attrs.evolve(call, is_update=True) if call in update_calls else call)


def _find_policy_tensors(events: Iterable[Event], tensors: Mapping[str, Tensor]) -> set[str]:
    """Return the paths in `tensors` that belong to a component that an acting event calls."""
    acting_events = [event for event in events if event.settings.at in ACTING_TRIGGERS]
    owners = [call.owner for event in acting_events for call in list_calls(event.body)]
    tensor_ids = {id(tensor) for tensor in collect_named_tensors({"policy": owners}).values()}
    return {path for path, tensor in tensors.items() if id(tensor) in tensor_ids}


def _group_by_sub_graph(calls: Iterable[Call]) -> list[list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[call.prefix].append(call)
    return list(groups.values())


def _compute_branch_depths(body: Body, depth: int = 0) -> dict[Call, int]:
    """Return the number of branches that enclose each call of `body`."""
    depths: dict[Call, int] = {}
    for statement in body:
        if isinstance(statement, Branch):
            depths |= _compute_branch_depths(statement.body, depth + 1)
        else:
            depths[statement] = depth
    return depths
