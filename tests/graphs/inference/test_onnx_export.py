"""An exported policy returns the same actions in ONNX Runtime as the loaded policy."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import graphs
import runner
from graphs.inference.onnx_export import export_policy
from tests.graphs.specs import make_components, make_counter_spec
from tests.graphs.write_limits import limit_file_size
from tests.helpers import QUICK, ROOT

ASYMMETRIC_BOUNDS_ENV = {"id": "Counter-v0", "kwargs": {"low": [0, -1], "high": [5, 3], "lengths": [9]}}
MODE_COMPONENTS = str(ROOT / "tests/graphs/mode_components.py")
SKILL_OVERRIDES = QUICK | {"params.train_every": 20}


def flatten_tree(tree, path):
    """Return the leaves of `tree` as arrays, by dotted path."""
    if not isinstance(tree, dict | tuple):
        return {path: np.asarray(tree)}
    children = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {name: leaf for key, child in children for name, leaf in flatten_tree(child, f"{path}.{key}").items()}


def stack_arguments(arguments_by_env):
    """Convert the keyword arguments of one policy call for every env to a batch of ONNX inputs."""
    leaves_by_env = [
        {name: leaf for key, tree in arguments.items() for name, leaf in flatten_tree(tree, key).items()}
        for arguments in arguments_by_env
    ]
    batch = {name: np.stack([leaves[name] for leaves in leaves_by_env]) for name in leaves_by_env[0]}
    return {name: array.astype(np.float32) if array.dtype == np.float64 else array for name, array in batch.items()}


def export_session(run, mode=None):
    export_policy(run, Path("policy.onnx"), mode=mode)
    return onnxruntime.InferenceSession("policy.onnx")


def get_input_shapes(session):
    return {value.name: value.shape for value in session.get_inputs()}


def assert_actions_match(session, run, batch_size, step_count=1, **input_factories):
    """Compare `session` with the loaded policy on `batch_size` episodes of random observations.

    `input_factories` map an env index to the mode input of the same name.
    """
    policies = [graphs.load_policy(run) for _ in range(batch_size)]
    observation_space = policies[0].observation_space
    observation_space.seed(0)
    mode_inputs = [{name: factory(index) for name, factory in input_factories.items()} for index in range(batch_size)]
    output_names = [value.name for value in session.get_outputs()]
    state = {}
    if state_shape := get_input_shapes(session).get("state"):
        state["state"] = np.zeros((batch_size, state_shape[1]), np.float32)

    for _ in range(step_count):
        arguments_by_env = [{"obs": observation_space.sample(), **inputs} for inputs in mode_inputs]
        outputs = session.run(None, stack_arguments(arguments_by_env) | state)
        actual = dict(zip(output_names, outputs, strict=True))
        if state:
            state["state"] = actual.pop("next_state")
        expected_by_env = [
            flatten_tree(policy(**arguments), "action")
            for policy, arguments in zip(policies, arguments_by_env, strict=True)
        ]
        assert actual.keys() == expected_by_env[0].keys()
        for name, actions in actual.items():
            np.testing.assert_allclose(actions, [expected[name] for expected in expected_by_env], atol=1e-5, rtol=0)


def test_export_applies_normalizer_and_asymmetric_action_bounds():
    overrides = {
        "env": ASYMMETRIC_BOUNDS_ENV,
        "params.position": [0],
        "params.blind_to": None,
        "modes.plan": None,
        "events.replan": None,
    }
    run = graphs.train("agents/dads.yaml", SKILL_OVERRIDES | overrides, eager=True, quiet=True)
    assert graphs.load_policy(run).graph.components["normalizer"].mean > 1
    session = export_session(run)
    assert list(get_input_shapes(session)) == ["obs", "skill"]
    for batch_size in (1, 7):
        assert_actions_match(session, run, batch_size, skill=lambda index: [index / 7, -0.5])


def test_export_exposes_goal_as_named_input():
    run = graphs.train("metra_point", SKILL_OVERRIDES, eager=True, quiet=True)
    session = export_session(run, mode="plan")
    assert list(get_input_shapes(session)) == ["obs", "goal"]
    for batch_size in (1, 7):
        assert_actions_match(session, run, batch_size, goal=lambda index: [index - 3.0, 2.0])


@pytest.mark.parametrize(
    ("spec", "spec_overrides", "is_stateful"),
    [
        ("sac_pendulum", {"env.id": "Echo-v0"}, False),
        ("ppo_cartpole", {"env.id": "NestedAction-v0", "params.warmup_steps": None}, False),
        ("sac_blind_pendulum", {}, True),
        ("dqn_catch", {}, True),
        ("hiro3_point_maze", {}, True),
        ("hdqn_key", {}, True),
        ("diayn_point_manager", {"params.skill_steps": 30, "params.manager_start": 30}, True),
    ],
)
def test_export_matches_flat_recurrent_and_hierarchical_policies(spec, spec_overrides, is_stateful):
    # None removes an override of `QUICK` for which the spec has no param.
    overrides = {key: value for key, value in (QUICK | spec_overrides).items() if value is not None}
    run = graphs.train(spec, overrides, eager=True, quiet=True)
    session = export_session(run)
    assert ("state" in get_input_shapes(session)) == is_stateful
    for batch_size in (1, 3):
        assert_actions_match(session, run, batch_size, step_count=25 if is_stateful else 1)


@pytest.fixture
def run_with_encoder():
    """A run whose user-defined encoder has batch norm and dropout."""
    encoder = {"components.features": {"type": "Regularized"}, "components.learner.encoder": "$features"}
    return graphs.train("sac_pendulum", QUICK | encoder | {"imports": [MODE_COMPONENTS]}, eager=True, quiet=True)


def test_export_with_encoder_is_deterministic_for_any_batch_size(run_with_encoder):
    session = export_session(run_with_encoder)
    for batch_size in (1, 3):
        assert_actions_match(session, run_with_encoder, batch_size)


def test_export_takes_any_batch_size_if_encoder_makes_it_static():
    overrides = {"imports": [MODE_COMPONENTS], "components.recurrence.encoder": {"type": "StaticBatchSize"}}
    run = graphs.train("sac_blind_pendulum", QUICK | overrides, eager=True, quiet=True)
    signature = export_policy(run, Path("policy.onnx"))
    assert "input  obs: FLOAT [batch,2]" in signature
    session = onnxruntime.InferenceSession("policy.onnx")
    assert session.get_outputs()[0].shape == ["batch", 1]
    for batch_size in (1, 3):
        assert_actions_match(session, run, batch_size, step_count=3)


def test_export_contains_no_path_or_source_line(run_with_encoder):
    export_policy(run_with_encoder, Path("policy.onnx"))
    content = Path("policy.onnx").read_bytes()
    for text in (str(ROOT), str(Path.cwd()), ".py", "return ", "stack_trace"):
        assert text.encode() not in content


def test_export_write_failure_keeps_earlier_file():
    run = graphs.train("sac_pendulum", QUICK, eager=True, quiet=True)
    Path("policy.onnx").write_bytes(b"earlier")
    with pytest.raises(graphs.RunError, match=r"cannot write the policy policy\.onnx"), limit_file_size(200):
        export_policy(run, Path("policy.onnx"))
    assert Path("policy.onnx").read_bytes() == b"earlier"


def test_export_rejects_component_with_python_state(capsys):
    spec = make_counter_spec(["calls = counting(obs)", "return obs"], components=make_components(counting="Counting"))
    graphs.train(spec, out="run", eager=True, quiet=True)
    assert runner.main(["export", "run", "--out", "policy.onnx"]) == 2
    assert "counting cannot be exported: it changes the Python attribute" in capsys.readouterr().err
    assert not Path("policy.onnx").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [(["--out", "policy.txt"], "ends in .onnx"), (["--out", "policy.onnx", "--mode", "plan"], "has no mode 'plan'")],
)
def test_export_rejects_invalid_arguments(capsys, arguments, expected_message):
    graphs.train("sac_pendulum", QUICK, "run", eager=True, quiet=True)
    assert runner.main(["export", "run", *arguments]) == 2
    assert expected_message in capsys.readouterr().err
    assert not list(Path().glob("policy.*"))
