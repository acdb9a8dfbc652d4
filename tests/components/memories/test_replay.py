import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from components.memories import FifoBuffer, Replay
from tests.components.memories.helpers import array_library, numpy_only  # noqa: F401


def test_replay_keeps_newest_records_in_order():
    replay = Replay(capacity=8)
    replay.append(x=0, y=0.0)
    for start, count in ((1, 2), (3, 4), (7, 50)):
        replay.extend(x=np.arange(start, start + count), y=np.zeros(count))
    assert len(replay) == 8
    assert replay.contents()["x"].tolist() == [list(range(49, 57))]


@pytest.mark.parametrize("method", [Replay.add, Replay.extend])
def test_replay_rejects_fields_of_unequal_length(method):
    with pytest.raises(ValueError, match=r"x is \[2\], y is \[3\]"):
        method(Replay(capacity=8), x=np.zeros(2), y=np.zeros(3))


@pytest.mark.parametrize(
    ("record", "expected_message"),
    [
        ({"x": np.zeros((2, 1))}, r"expected a field of shape \[3\], got \[1\]"),
        ({"x": np.zeros((1, 3))}, "expects the fields x for 2 envs, but got x for 1"),
        ({"y": np.zeros((2, 3))}, "expects the fields x for 2 envs, but got y for 2"),
    ],
)
def test_replay_rejects_record_with_different_layout(record, expected_message):
    replay = Replay(capacity=8)
    replay.add(x=np.zeros((2, 3)))
    with pytest.raises(ValueError, match=expected_message):
        replay.add(**record)
    assert len(replay) == 2


def test_replay_rejects_reserved_field_name():
    with pytest.raises(ValueError, match="'weight' is reserved for samplers"):
        Replay(capacity=8).append(weight=1.0)


def test_replay_copies_nested_records():
    replay = Replay(capacity=4)
    value = torch.ones(2, 3)
    replay.add(obs={"a": value, "b": (torch.tensor([4, 5]),)})
    value.zero_()
    stored_obs = replay.contents()["obs"]
    assert stored_obs["a"].sum() == 6
    assert stored_obs["b"][0].tolist() == [[4], [5]]


@numpy_only
def test_replay_stores_each_observation_once():
    replay = Replay(capacity=1000)
    for step in range(3000):
        frame = np.full((32, 32), step % 100, np.uint8)
        replay.append(obs=frame, next_obs=frame + 1, truncated=step % 100 == 99)
    assert replay.fields["next_obs"] is replay.fields["obs"]
    # The pool has the final observations of ten episodes, plus space to grow.
    assert len(replay.state_dict()["next_observations"]["next_obs"]["pool"]) <= 18


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=40), st.integers(1, 16))
def test_replay_returns_true_next_obs_across_resets(reset_masks, capacity):
    replay = Replay(capacity=capacity)
    position = np.array([0.0, 1000.0])
    next_positions = []
    for reset_mask in reset_masks:
        next_positions.append((position + 1).tolist())
        replay.add(obs={"x": position, "y": np.zeros(2)}, next_obs={"x": position + 1, "y": np.zeros(2)})
        # After a reset, the next record's `obs` differs from this record's `next_obs`.
        position = position + 1 + 0.25 * np.array(reset_mask)
        stored_step_count = len(replay) // 2
        assert replay.contents()["next_obs"]["x"].T.tolist() == next_positions[-stored_step_count:]


@pytest.mark.parametrize("memory_class", [Replay, FifoBuffer])
@pytest.mark.parametrize("method", ["add", "append", "extend"])
@pytest.mark.parametrize("name", ["done", "dones", "terminals", "is_terminal", "timeouts"])
def test_replay_rejects_other_names_for_episode_flags(memory_class, method, name):
    write = getattr(memory_class(capacity=8), method)
    with pytest.raises(ValueError, match=f"'{name}' does not end episodes.*'terminated'.*'truncated'"):
        write(x=np.zeros(1), **{name: np.ones(1, bool)})


def test_replay_stores_done_as_field_beside_episode_flags():
    replay = Replay(capacity=8)
    replay.append(done=True, terminated=False, truncated=True)
    assert replay.contents()["done"].tolist() == [[True]]


def test_replay_stores_records_of_many_envs():
    rng = np.random.default_rng(0)
    replay = Replay(capacity=900)
    obs = rng.random((300, 2, 3), np.float32)
    records = []
    for step in range(5):
        next_obs = rng.random(obs.shape, np.float32)
        # Later actions have another dtype than the first, and are not contiguous.
        action = rng.random((2, 300)).T if step else np.zeros((300, 2), np.float32)
        records.append({"obs": obs, "action": action, "next_obs": next_obs})
        replay.add(**records[-1])
        obs = next_obs.copy()
        obs[step::7, 1, 2] = -1
    contents = replay.contents()
    for name in ("obs", "action", "next_obs"):
        expected = np.stack([record[name] for record in records[2:]], 1, dtype=np.float32)
        np.testing.assert_array_equal(contents[name], expected)
