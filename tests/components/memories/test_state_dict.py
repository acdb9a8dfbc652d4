"""Every buffer and sampler continues identically from its `state_dict`."""

import pytest

from components.memories import Replay
from tests.components.memories.scenarios import (
    FINAL_STEP,
    SAVE_STEP,
    SCENARIOS,
    make_record,
    restore_components,
    snapshot_attributes,
    to_comparable,
)


@pytest.fixture(params=SCENARIOS)
def scenario(request):
    return SCENARIOS[request.param]


@pytest.mark.parametrize("save_step", [0, SAVE_STEP])
def test_load_state_dict_continues_identically(scenario, save_step):
    components = scenario.make_components()
    scenario.run(components, range(save_step))
    restored_components = restore_components(scenario, components)
    expected_outputs = scenario.run(components, range(save_step, FINAL_STEP))
    actual_outputs = scenario.run(restored_components, range(save_step, FINAL_STEP))
    assert expected_outputs[-1] is not None
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        assert to_comparable(actual) == to_comparable(expected)


def test_load_state_dict_restores_every_attribute(scenario):
    components = scenario.make_components()
    scenario.run(components, range(SAVE_STEP))
    for restored, original in zip(restore_components(scenario, components), components, strict=True):
        assert snapshot_attributes(restored) == snapshot_attributes(original)


def test_state_attributes_list_every_changed_attribute(scenario):
    components = scenario.make_components()
    initial_snapshots = [snapshot_attributes(component) for component in components]
    scenario.run(components, range(SAVE_STEP))
    for component, initial in zip(components, initial_snapshots, strict=True):
        final = snapshot_attributes(component)
        assert final.keys() == initial.keys()
        changed_names = {name for name in final if final[name] != initial[name]}
        assert changed_names <= set(component.state_attributes)
        assert set(component.state_attributes) <= final.keys()


def test_rollout_restores_remainder_of_epoch():
    scenario = SCENARIOS["rollout"]
    (rollout,) = scenario.make_components()
    scenario.run([rollout], range(8))  # The last step fills the buffer and draws 3 of its 16 records.
    (restored,) = restore_components(scenario, [rollout])
    assert len(restored.state_dict()["pending_rows"]) == 13
    for _ in range(6):
        assert to_comparable(restored.draw()) == to_comparable(rollout.draw())


def test_replay_shares_next_obs_storage_after_loading():
    scenario = SCENARIOS["replay"]
    components = scenario.make_components()
    scenario.run(components, range(SAVE_STEP))
    (restored,) = restore_components(scenario, components)
    assert restored.fields["next_obs"] is restored.fields["obs"]


def test_replay_rejects_state_with_different_capacity():
    replay = Replay(capacity=40)
    replay.add(**make_record(0))
    with pytest.raises(ValueError, match="the stored replay has a capacity of 40, not 50"):
        Replay(capacity=50).load_state_dict(replay.state_dict())
