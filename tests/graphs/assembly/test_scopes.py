import gymnasium
import numpy as np
import pytest

from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import get_spec_error_message, run_loop_steps


def test_scope_builds_sub_graph_per_use_and_shares_references(write):
    write(
        "counter.yaml",
        """
        params: {amount: 1}
        components: {add: {type: Add, amount: $amount}, recorder: required}
        state: {total: float}
        flows:
          count():
            - total = add(total)
            - recorder.record(total)
        """,
    )
    spec = make_counter_spec(
        ["a.count()", "on.count()", "return obs"],
        {"store": make_event("step", "memory.add(a=a.state, total=on.total)")},
        params={"amount": 10},
        components={
            **make_components(recorder="ValueRecorder", memory={"type": "Replay", "capacity": 9}),
            "a": {"use": "counter.yaml", "recorder": "$recorder"},
            "on": {"use": "counter.yaml", "recorder": "$recorder", "add": {"amount": "$amount"}},
        },
    )
    components = run_loop_steps(spec, 2).graph.components
    assert components["recorder"].values == [[1], [10], [2], [20]]
    records = components["memory"].contents()
    assert records["a"]["total"].tolist() == [[1, 2]]
    assert records["total"].tolist() == [[10, 20]]


def test_scope_passes_flow_to_component_as_function():
    spec = make_counter_spec(
        ["result = applies(obs)", "recorder.record(result)", "return obs"],
        flows={"add_twice(x)": ["y = add(x)", "z = add(y)", "return z"]},
        components=make_components(
            add="Add", recorder="ValueRecorder", applies={"type": "Applies", "function": "$add_twice"}
        ),
    )
    assert run_loop_steps(spec, 2).graph.components["recorder"].values == [[[2]], [[3]]]


def test_scope_builds_nested_spaces():
    tuple_space = {"type": "Tuple", "spaces": [{"type": "Discrete", "n": 3}, "$env.observation_space"]}
    dict_space = {"type": "Dict", "spaces": {"b": "bool", "a": tuple_space}}
    spec = make_counter_spec(spaces={"nested": dict_space}, state={"value": "$nested"})
    space = validate_spec(load_spec(spec)).dry_run_graph.state["value"]
    assert repr(space) == "Dict('b': Boolean(), 'a': Tuple(Discrete(3), Box(0.0, 1000.0, (1,), float32)))"


def test_scope_reports_path_of_reference_cycle():
    components = make_components(a={"type": "Applies", "function": "$b"}, b={"type": "Applies", "function": "$a"})
    assert "cycle: a -> b -> a" in get_spec_error_message(make_counter_spec(components=components))


def test_scope_names_unbound_required_component():
    spec = make_counter_spec(components={"sub": {"use": {"components": {"memory": "required"}}}})
    assert "'sub.memory' is required" in get_spec_error_message(spec)


@pytest.mark.parametrize("bound", [np.inf, float(np.finfo(np.float32).max)])
def test_scope_rejects_unbounded_action_space_until_overridden(bound):
    env_overrides = {"env.id": "Counter-v0", "env.kwargs": {"low": [-bound] * 2, "high": [bound] * 2}}
    message = get_spec_error_message("sac_pendulum", env_overrides)
    assert "--set 'spaces.action={type: Box, low: -1, high: 1, shape: [2]}'" in message

    bounded_space = {"type": "Box", "low": -3, "high": 3, "shape": [2]}
    overrides = env_overrides | {"spaces.action": bounded_space, "params.warmup_steps": 20}
    memory = run_loop_steps("sac_pendulum", 40, overrides).graph.components["memory"]
    assert 1 < memory.contents()["action"].abs().max() <= 3


def test_scope_reports_unsupported_action_space():
    message = get_spec_error_message("sac_pendulum", ["env.id=CartPole-v1"])
    assert "only a Box of floats has a continuous range, and this is Discrete(2)" in message


@pytest.mark.parametrize("override", ["env.kwargs.exclude_current_positions_from_observation=true", "env.id=Hopper-v5"])
def test_env_position_is_rejected_when_not_observed(override):
    assert "does not show x and y" in get_spec_error_message("dads_ant", [override])


def test_env_position_selects_x_and_y():
    spec = load_spec("dads_ant")
    features = validate_spec(spec).dry_run_graph.components["method.sensors"]
    env = gymnasium.make(spec.env.id, **spec.env.kwargs)
    obs, _ = env.reset(seed=0)
    assert obs[features.kept].tolist() == env.unwrapped.data.qpos[:2].tolist()
