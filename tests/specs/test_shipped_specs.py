"""Properties that every shipped spec must have, and the errors for envs that a spec cannot use."""

import importlib.util
from collections import Counter

import pytest

from graphs.backends.cpu.backend import CpuBackend
from graphs.backends.emission import emit_event
from graphs.ir.partition import GraphPartitioner
from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec
from tests.helpers import (
    SHIPPED_SPECS,
    FxInterpreterBackend,
    get_required_overrides,
    get_spec_error_message,
    run_loop_steps,
)

ITERATION_COUNT = 40
SHORT_RUN = {"env.count": 2, "env.max_episode_steps": 15, "params.hidden": [8], "params.batch_size": 8}
# Each applies to the specs that define it. Together they trigger every event within ITERATION_COUNT iterations.
SHORT_RUN_PARAMS = {
    "warmup_steps": 50,
    "manager_start": 50,
    "updates_per_step": 0.5,
    "capacity": 1000,
    "rollout_steps": 32,
    "epochs": 1,
    "train_every": 10,
    "cycle": 10,
    "model_updates": 2,
    "skill_updates": 2,
}
SHORT_RUN_OVERRIDES_BY_SPEC = {
    # It updates only when its buffer is full.
    "dads_ant_on_policy": {"params.capacity": 32},
    # The manager updates only once the replay is longer than one option.
    "hdqn_chain": {"params.period": 10},
    # A closed gate would skip the manager's update.
    "hdqn_key": {"components.success": {"gate_rate": 0, "gate_successes": 0}},
}
# `run_loop_steps` runs only the first phase, so these overrides delete the phases before the last.
LAST_PHASE_OVERRIDES = {
    "diayn_point_manager": {"phases.discover": None, "modes.follow": None, "params.skill_steps": 10},
    "hiro_pretrained_point_maze": {"phases.pretrain": None},
}


def make_short_run_overrides(name):
    overrides = get_required_overrides(name)
    params = load_spec(name, overrides).tree.get("params").value
    overrides |= SHORT_RUN
    overrides |= {f"params.{key}": value for key, value in SHORT_RUN_PARAMS.items() if key in params}
    return overrides | SHORT_RUN_OVERRIDES_BY_SPEC.get(name, {})


def count_compiled_regions(name, overrides):
    """Return the number of compiled regions in each event of the spec's first phase."""
    validated = validate_spec(load_spec(name, overrides))
    graph = validated.build()
    region_counts = Counter()
    for event in validated.prepare_events(graph, graph.spec.phases[0]):
        regions = GraphPartitioner(event, validated.effects).list_compiled_regions(event.body)
        region_counts[event.name] = len(regions)
    return region_counts


def assert_first_phase_traces(name, overrides):
    backend = FxInterpreterBackend(1, print)
    result = run_loop_steps(name, ITERATION_COUNT, overrides, compiled=True, backend=lambda *_: backend)
    assert backend.fallback_messages == []
    untraced_region_counts = count_compiled_regions(name, overrides) - Counter(backend.compiled_event_names)
    assert untraced_region_counts == {}
    assert result.executor.values["updates:"] > 0


@pytest.mark.parametrize("name", SHIPPED_SPECS)
def test_shipped_spec_validates_without_warnings_or_untraceable_steps(name):
    validated = validate_spec(load_spec(name, get_required_overrides(name)))
    graph = validated.build()
    backend = CpuBackend(1, print)
    for phase in graph.spec.phases:
        for event in validated.prepare_events(graph, phase):
            emit_event(validated, graph, event, backend)
    assert graph.list_warnings() == []
    assert backend.fallback_messages == []


@pytest.mark.parametrize("name", SHIPPED_SPECS)
def test_shipped_spec_traces_every_region_without_eager_fallback(name):
    overrides = make_short_run_overrides(name)
    assert_first_phase_traces(name, overrides)
    phases = load_spec(name, overrides).phases
    if len(phases) > 1:
        last_phase_overrides = overrides | LAST_PHASE_OVERRIDES[name]
        remaining_phases = load_spec(name, last_phase_overrides).phases
        assert [phases[0].name, remaining_phases[0].name] == [phase.name for phase in phases]
        assert_first_phase_traces(name, last_phase_overrides)


@pytest.mark.parametrize(
    ("name", "expected_metric"),
    [
        ("dads_ant", "skills/cells"),
        ("dads_ant_paper", "skills/cells"),
        ("metra_point", "skills/cells"),
        ("diayn_ant", "separation/from_path"),
        ("diayn_point", "separation/from_path"),
        ("diayn_point_manager", None),
        ("sac_ant_navigation", None),
    ],
)
def test_best_metric_is_set_only_in_skill_discovery_specs(name, expected_metric):
    assert load_spec(name).run.best_metric == expected_metric


@pytest.mark.parametrize(
    ("name", "env_id", "expected_message"),
    [
        ("sac_pendulum", "NestedAction-v0", "only a Box of floats"),
        ("td3_pendulum", "NestedAction-v0", "only a Box of floats"),
        ("dqn_cartpole", "NestedAction-v0", "must be Discrete"),
        ("her_bit_flip", "CartPole-v1", "must be a Dict"),
        ("her_point_maze", "Echo-v0", "must have 'achieved_goal' and 'desired_goal'"),
        ("dqn_catch", "CartPole-v1", "must be an image"),
    ],
)
def test_unsupported_space_is_rejected_with_reason(name, env_id, expected_message):
    assert expected_message in get_spec_error_message(name, [f"env.id={env_id}"])


def test_missing_extra_error_gives_install_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[robotics]"' in get_spec_error_message("her_fetch_push")
