"""Values survive `Serializer`, JSON and `Deserializer`."""

import array
import collections
import datetime
import decimal
import fractions
import json
import os
import pathlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st

from components.serialization import Deserializer, SerializedState, Serializer, StateError
from components.serialization.names import NameResolver

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
KEYS = st.integers() | st.text(max_size=3) | st.tuples(st.integers(), st.booleans())
LEAVES = SCALARS | st.binary(max_size=4) | st.fractions() | st.decimals() | st.datetimes() | st.timedeltas()
VALUES = st.recursive(
    LEAVES,
    lambda items: (
        st.lists(items, max_size=3)
        | st.lists(items, max_size=3).map(tuple)
        | st.lists(items, max_size=3).map(lambda values: collections.deque(values, maxlen=5))
        | st.dictionaries(KEYS, items, max_size=3)
        | st.dictionaries(KEYS, items, max_size=3).map(collections.OrderedDict)
    ),
)


def round_trip(value):
    serializer = Serializer(resolver=NameResolver([]))
    serializer.add_value("value", value)
    state = SerializedState(**json.loads(json.dumps(serializer.state.to_json())), chunks=serializer.state.chunks)
    return Deserializer(state).read_value("value")


@given(VALUES)
def test_round_trip_of_nested_containers(value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        array.array("h", [1, -2]),
        bytearray(b"ab"),
        collections.Counter("aab"),
        collections.defaultdict(list, a=[1]),
        collections.ChainMap({"a": 1}, {"b": 2}),
        collections.UserList([1]),
        {1, 2},
        frozenset({3}),
        range(1, 9, 2),
        1 + 2j,
        fractions.Fraction(1, 3),
        decimal.Decimal("1.50"),
        datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC),
        pathlib.Path("a/b"),
        np.float16(0.5),
        np.dtype("<i2"),
        torch.bfloat16,
        torch.tensor([1.5, 2], dtype=torch.bfloat16),
        torch.arange(6).reshape(2, 3)[:, 1],
        torch.zeros(0, 2),
        torch.nn.Parameter(torch.ones(1)),
    ],
    ids=repr,
)
def test_round_trip_of_standard_value(value):
    assert repr(round_trip(value)) == repr(value)


@given(
    numpy_st.arrays(numpy_st.scalar_dtypes(), numpy_st.array_shapes(min_dims=0, min_side=0, max_side=3)), st.booleans()
)
def test_round_trip_of_array(value, is_transposed):
    value = value.T if is_transposed else value
    restored = round_trip(value)
    assert restored.dtype == value.dtype
    assert restored.shape == value.shape
    assert restored.tobytes() == value.tobytes()


def test_round_trip_preserves_sharing_and_cycles():
    base = np.zeros(4)
    items = [base, base[2:]]
    items.append(items)
    restored = round_trip(items)
    restored[0][3] = 7
    assert restored[1].tolist() == [0, 7]
    assert restored[2] is restored


@pytest.mark.parametrize("class_name", ["pathlib:PosixPath", "pathlib:WindowsPath"])
def test_deserializer_restores_path_of_any_operating_system(class_name):
    state = SerializedState(nodes=[{"kind": "collection", "class": class_name, "items": ["a/b"]}], values={"path": [0]})
    assert Deserializer(state).read_value("path") == pathlib.Path("a/b")


def test_round_trip_continues_rng():
    rng = np.random.default_rng(3)
    assert round_trip(rng).random() == rng.random()


@pytest.mark.parametrize("value", [iter([]), np.ma.masked_array([1]), torch.eye(2).to_sparse(), os.system])
def test_serializer_names_value_that_cannot_be_restored(value):
    with pytest.raises(StateError, match="'value.key' is a .*, which cannot be saved"):
        round_trip({"key": value})


@pytest.mark.parametrize(
    "node",
    [
        {"kind": "definition", "name": "posix:system"},
        {"kind": "object", "class": "subprocess:Popen", "attributes": {}},
        {"kind": "collection", "class": "builtins:type", "items": []},
        {"kind": "array", "dtype": "|O", "shape": [1], "order": "C", "chunks": [], "is_external": False},
    ],
)
def test_deserializer_rejects_data_that_names_other_code(node):
    with pytest.raises(StateError, match="cannot be restored"):
        Deserializer(SerializedState(values={"value": [0]}, nodes=[node])).read_value("value")
