import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

import graphs
from components.spaces import Boolean, deserialize_space, serialize_space
from runner import main

INTEGER_DTYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
BOX_DTYPES = [*INTEGER_DTYPES, "bool", "float16", "float32", "float64"]
NONEMPTY_SHAPES = numpy_strategies.array_shapes(min_dims=1, max_dims=2, max_side=3)
JSON_SCALARS = (
    st.sampled_from(["0", "1", "null", "type", 0, 1])
    | st.text(max_size=3)
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.booleans()
    | st.none()
)


@st.composite
def draw_box(draw):
    dtype = np.dtype(draw(st.sampled_from(BOX_DTYPES)))
    shape = draw(numpy_strategies.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3))
    elements = numpy_strategies.from_dtype(dtype, allow_nan=False)
    bounds = np.sort(draw(numpy_strategies.arrays(dtype, (2, *shape), elements=elements)), axis=0)
    return spaces.Box(bounds[0, ...], bounds[1, ...], shape, dtype)


@st.composite
def draw_discrete(draw):
    dtype = draw(st.sampled_from(INTEGER_DTYPES))
    limits = np.iinfo(dtype)
    n = draw(st.integers(1, limits.max))
    return spaces.Discrete(n, start=draw(st.integers(limits.min, limits.max - n)), dtype=dtype)


@st.composite
def draw_multi_discrete(draw):
    dtype = draw(st.sampled_from(INTEGER_DTYPES))
    limits = np.iinfo(dtype)
    shape = draw(NONEMPTY_SHAPES)
    nvec = draw(numpy_strategies.arrays(dtype, shape, elements=st.integers(1, limits.max // 2)))
    start = draw(numpy_strategies.arrays(dtype, shape, elements=st.integers(limits.min, limits.max // 2)))
    return spaces.MultiDiscrete(nvec, start=start, dtype=dtype)


def make_container_strategy(subspaces):
    tuple_spaces = st.lists(subspaces, max_size=3).map(spaces.Tuple)
    mappings = st.dictionaries(JSON_SCALARS, subspaces, max_size=3)
    return tuple_spaces | mappings.map(lambda mapping: spaces.Dict(list(mapping.items())))


MULTI_BINARIES = (st.integers(1, 5) | NONEMPTY_SHAPES).map(spaces.MultiBinary)
LEAF_SPACES = draw_box() | draw_discrete() | draw_multi_discrete() | MULTI_BINARIES | st.builds(Boolean)
SPACES = st.recursive(LEAF_SPACES, make_container_strategy, max_leaves=5)


def copy_through_json(space):
    return deserialize_space(json.loads(json.dumps(serialize_space(space), allow_nan=False)))


def assert_identical(actual, expected):
    """Compare more strictly than `==`, which ignores key order and tolerates differences in the bounds of a Box."""
    assert type(actual) is type(expected)
    assert actual.dtype == expected.dtype
    assert actual.shape == expected.shape
    assert actual == expected
    if isinstance(expected, spaces.Box):
        for name in ("low", "high", "bounded_below", "bounded_above"):
            np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), err_msg=name, strict=True)
    elif isinstance(expected, spaces.Dict):
        assert list(map(repr, actual)) == list(map(repr, expected))  # `repr` distinguishes 1, 1.0 and True.
        for key in expected:
            assert_identical(actual[key], expected[key])
    elif isinstance(expected, spaces.Tuple):
        for actual_subspace, expected_subspace in zip(actual, expected, strict=True):
            assert_identical(actual_subspace, expected_subspace)
    else:
        assert repr(actual) == repr(expected)


@settings(max_examples=300)
@given(SPACES)
def test_serialize_space_round_trips_through_strict_json(space):
    assert_identical(copy_through_json(space), space)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-(2**63), 2**63 - 1, (2,), np.int64),
        spaces.Box(np.uint64([0, 2**53 + 1]), np.uint64([1, 2**64 - 1]), dtype=np.uint64),
        spaces.Box(-np.inf, np.inf, (2,), np.int64),
        spaces.Box(np.array([-np.inf, -128]), np.array([5, np.inf]), dtype=np.int8),
        spaces.Box(np.array([0.1, -np.inf]), np.array([np.inf, 1e300]), dtype=np.float64),
        spaces.Box(0, 1, (2,), np.bool_),
        spaces.Box(0, 1, (0, 3)),
        spaces.Discrete(2**40),
        spaces.MultiBinary(3),
        spaces.MultiBinary([3]),
        spaces.Dict([("z", Boolean()), ("a", Boolean())]),
        spaces.Dict([(0, spaces.Discrete(2)), ("0", spaces.Discrete(3))]),
    ],
    ids=range(12),
)
def test_serialize_space_round_trips_edge_cases(space):
    assert_identical(copy_through_json(space), space)


def test_serialize_space_converts_numpy_keys():
    space = spaces.Dict({np.int64(3): Boolean()})
    assert_identical(copy_through_json(space), spaces.Dict({3: Boolean()}))


@pytest.mark.parametrize(
    ("space", "expected_message"),
    [
        (spaces.Text(5), "Text spaces are not supported"),
        (spaces.Dict({(0, 1): Boolean()}), r"a key of a Dict space must be .*, not \(0, 1\)"),
        (spaces.Dict({np.inf: Boolean()}), "a key of a Dict space must be .*, not inf"),
    ],
)
def test_serialize_space_rejects_unsupported_space(space, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        serialize_space(space)


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        (
            {"type": "Box", "low": "-inf", "high": [1.5, "inf"], "shape": [2], "dtype": "float32"},
            spaces.Box(-np.inf, np.float32([1.5, np.inf])),
        ),
        (
            {"type": "Box", "low": -(2**63), "high": 2**63 - 1, "shape": [], "dtype": "int64"},
            spaces.Box(-(2**63), 2**63 - 1, (), np.int64),
        ),
        ({"type": "Box", "low": False, "high": True, "shape": [2], "dtype": "bool"}, spaces.Box(0, 1, (2,), np.bool_)),
        ({"type": "Discrete", "n": 4, "start": -2}, spaces.Discrete(4, start=-2)),
        ({"type": "MultiDiscrete", "nvec": [2, 3], "start": [1, 0]}, spaces.MultiDiscrete([2, 3], start=[1, 0])),
        ({"type": "MultiBinary", "shape": [3]}, spaces.MultiBinary(3)),
        ({"type": "MultiBinary", "shape": [2, 3]}, spaces.MultiBinary([2, 3])),
        (
            {"type": "Dict", "spaces": {"z": {"type": "Boolean"}, "a": {"type": "Tuple", "spaces": []}}},
            spaces.Dict([("z", Boolean()), ("a", spaces.Tuple([]))]),
        ),
    ],
)
def test_serialization_matches_descriptions_of_version_0_4_0(description, expected):
    assert_identical(deserialize_space(description), expected)
    assert serialize_space(expected) == description


@pytest.mark.parametrize(
    ("description", "expected_message"),
    [
        ({"type": "Discrete"}, "invalid description of a space"),
        ({"type": "Box", "low": 0, "high": 1, "shape": [10**7, 10**7], "dtype": "float32"}, "a Box of shape"),
    ],
)
def test_deserialize_space_rejects_invalid_description(description, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        deserialize_space(description)


class RandomObservationEnv(gymnasium.Env):
    """Uses `space` for both observations and actions, and asserts that each action belongs to it."""

    def __init__(self, space):
        self.observation_space = space
        self.action_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), 1.0, False, False, {}


@pytest.mark.parametrize(
    "space",
    [
        pytest.param(spaces.Discrete(3, dtype=np.int32), id="int32_discrete"),
        pytest.param(spaces.Discrete(3, start=1, dtype=np.uint8), id="uint8_discrete"),
        pytest.param(spaces.MultiDiscrete([2, 3], dtype=np.int32), id="int32_multi_discrete"),
        pytest.param(spaces.Dict({0: spaces.Box(-1, 1, (2,)), 1: spaces.Discrete(2)}), id="integer_keys"),
    ],
)
def test_trained_run_evaluates_and_loads_with_exact_spaces(space, monkeypatch, capsys):
    env_spec = EnvSpec("RandomObservation-v0", RandomObservationEnv, max_episode_steps=4, kwargs={"space": space})
    monkeypatch.setitem(gymnasium.registry, env_spec.id, env_spec)
    overrides = {
        "env.id": env_spec.id,
        "env.count": 2,
        "params.hidden": [8],
        "params.rollout_steps": 16,
        "params.batch_size": 8,
        "params.epochs": 1,
        "run.steps": 32,
        "run.eval_every": 0,
        "run.eval_episodes": 0,
    }
    run = graphs.train("ppo_cartpole", overrides, "run", eager=True, quiet=True)
    assert run.summary["updates"] > 0

    assert main(["eval", "run", "--episodes", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["return_mean"] == 4

    policy = graphs.load_policy("run")
    assert_identical(policy.observation_space, space)
    assert_identical(policy.action_space, space)
    assert space.contains(policy(space.sample()))
