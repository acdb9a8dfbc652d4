"""A simulation that is restored into a new model continues bit for bit."""

import gymnasium
import mujoco
import numpy as np
import pytest

from components.envs.adapters.mujoco import get_instability_counters, is_simulation, read_simulation, write_simulation

TERRAIN_XML = """
<mujoco>
  <asset>
    <hfield name="terrain" nrow="6" ncol="6" size="2 2 0.2 0.1"/>
    <texture name="checker" type="2d" builtin="checker" width="8" height="8"/>
    <material name="checker" texture="checker"/>
    <mesh name="wedge" vertex="0 0 0  0.2 0 0  0 0.2 0  0 0 0.3"/>
  </asset>
  <worldbody>
    <light pos="0 0 3"/>
    <geom name="terrain" type="hfield" hfield="terrain" material="checker"/>
    <body name="ball" pos="0 0 0.25"><freejoint/><geom name="ball" size="0.1"/></body>
    <body name="wedge" pos="-1 0 0.2"><freejoint/><geom name="wedge" type="mesh" mesh="wedge"/></body>
    <body name="arm" pos="1 1 1">
      <joint name="arm" axis="0 1 0" range="-20 20"/><geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.03"/>
    </body>
    <body name="hand" mocap="true" pos="1 -1 1"/>
    <body name="load" pos="1 -1 1"><freejoint/><geom size="0.1"/></body>
  </worldbody>
  <equality><weld body1="hand" body2="load"/></equality>
  <actuator><general joint="arm" dyntype="filter" dynprm="0.1"/></actuator>
</mujoco>"""

SLEEPING_XML = """
<mujoco>
  <option sleep_tolerance="0.01"><flag sleep="enable"/></option>
  <worldbody>
    <geom type="plane" size="5 5 1"/>
    <body pos="0 0 0.1"><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body>
    <body pos="0 0 0.28"><freejoint/><geom type="box" size="0.08 0.08 0.08"/></body>
    <body pos="2 0 0.1" sleep="init"><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body>
    <body pos="0.05 0 6"><freejoint/><geom type="box" size="0.05 0.05 0.05"/></body>
    <body pos="-2 0 0.1">
      <freejoint/><geom type="box" size="0.1 0.1 0.1"/>
      <body pos="0 0 0.2"><joint damping="1"/><geom size="0.05"/></body>
    </body>
    <body mocap="true" pos="3 3 3"><geom size="0.1"/></body>
  </worldbody>
</mujoco>"""


def make_simulation(xml=TERRAIN_XML):
    return mujoco.MjData(mujoco.MjModel.from_xml_string(xml))


def record_trajectory(data, step_count=150):
    """Step `data`, and return its positions and velocities as `[step_count, nq + nv]`."""
    rows = []
    for _ in range(step_count):
        mujoco.mj_step(data.model, data)
        rows.append(np.concatenate([data.qpos, data.qvel]))
    return np.array(rows)


def make_running_simulation():
    data = make_simulation()
    data.ctrl[:] = 0.5
    data.qvel[0] = 1
    record_trajectory(data, 50)
    return data


def copy_simulation(data, xml=TERRAIN_XML):
    restored = make_simulation(xml)
    write_simulation(restored, read_simulation(data))
    return restored


def get_struct(data, key):
    """Return the struct that holds the field `key`, and the field's name."""
    prefix, _, name = key.rpartition(".")
    structs = {
        "data": data,
        "model": data.model,
        "opt": data.model.opt,
        "model.vis.headlight": data.model.vis.headlight,
    }
    return structs[prefix], name


def set_field(data, key, value):
    setattr(*get_struct(data, key), value)


def assert_states_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_array_equal(actual[key], value, err_msg=key)


def test_is_simulation_accepts_only_mjdata():
    data = make_simulation()
    assert is_simulation(data)
    assert not is_simulation(data.model)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.hfield_data", np.random.default_rng(0).random(36)),
        ("model.geom_contype", 0),
        ("model.geom_conaffinity", 0),
        ("model.geom_condim", 1),
        ("model.geom_friction", 2),
        ("model.jnt_limited", False),
        ("model.actuator_gainprm", 9),
        ("opt.viscosity", 0.5),
        ("opt.density", 100),
        ("opt.timestep", 0.003),
        ("opt.gravity", [0, 1, -3]),
        ("opt.integrator", int(mujoco.mjtIntegrator.mjINT_RK4)),
        ("opt.cone", int(mujoco.mjtCone.mjCONE_ELLIPTIC)),
        ("opt.disableflags", int(mujoco.mjtDisableBit.mjDSBL_LIMIT)),
        ("opt.disableactuator", 1),
        ("data.mocap_pos", [1, -1, 1.5]),
        ("data.eq_active", False),
    ],
    ids=lambda parameter: parameter if isinstance(parameter, str) else "",
)
def test_write_simulation_continues_after_randomization(key, value):
    data = make_running_simulation()
    set_field(data, key, value)
    restored = copy_simulation(data)
    expected = record_trajectory(data)
    assert not np.array_equal(expected, record_trajectory(make_running_simulation())), "the field has no effect"
    np.testing.assert_array_equal(record_trajectory(restored), expected)


def test_write_simulation_continues_after_recomputing_constants():
    data = make_simulation()
    model = data.model
    model.body_mass *= 3
    model.body_gravcomp[:] = 0.5
    model.geom("ball").type = int(mujoco.mjtGeom.mjGEOM_ELLIPSOID)
    model.geom("ball").size = [0.1, 0.08, 0.06]
    mujoco.mj_setConst(model, data)
    record_trajectory(data, 50)
    restored = copy_simulation(data)
    assert restored.model.stat.meaninertia == model.stat.meaninertia
    np.testing.assert_array_equal(record_trajectory(restored), record_trajectory(data))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.tex_data", 7),
        ("model.geom_rgba", 0.25),
        ("model.mat_rgba", 0.25),
        ("model.light_diffuse", 0.25),
        ("model.light_active", False),
        ("model.geom_group", 3),
        ("model.vis.headlight.ambient", [0.25] * 3),
    ],
)
def test_write_simulation_restores_appearance(key, value):
    data = make_simulation()
    set_field(data, key, value)
    np.testing.assert_array_equal(getattr(*get_struct(copy_simulation(data), key)), value)


def test_write_simulation_restores_derived_arrays_from_before_integration():
    data = make_running_simulation()
    restored = copy_simulation(data)
    assert not np.array_equal(data.body("ball").xpos, data.qpos[:3])
    assert_states_equal(read_simulation(restored), read_simulation(data))


def test_write_simulation_continues_with_sleeping_bodies():
    data = make_simulation(SLEEPING_XML)
    awake_counts = set()
    # The stack falls asleep, the falling box wakes it, and then every body falls asleep.
    for interval in range(60):
        if interval == 5:
            data.qvel[12] = 0.5  # Wakes the box that a new simulation initializes asleep.
        awake_counts.add(data.ntree_awake)
        restored = copy_simulation(data, SLEEPING_XML)
        np.testing.assert_array_equal(record_trajectory(restored, 37), record_trajectory(data, 37))
        np.testing.assert_array_equal(restored.tree_asleep, data.tree_asleep)
    assert {0, 1, 3} <= awake_counts


def test_write_simulation_continues_between_step1_and_step2():
    data = make_simulation(SLEEPING_XML)
    record_trajectory(data, 400)
    mujoco.mj_step1(data.model, data)
    assert 0 < data.ntree_awake < data.model.ntree
    restored = copy_simulation(data, SLEEPING_XML)
    assert restored.ncon == data.ncon
    for simulation in (data, restored):
        mujoco.mj_step2(simulation.model, simulation)
    np.testing.assert_array_equal(record_trajectory(restored), record_trajectory(data))


def test_read_simulation_returns_copies_without_constraint_arrays():
    data = make_running_simulation()
    state = read_simulation(data)
    assert not np.shares_memory(state["data.qpos"], data.qpos)
    assert data.efc_force.size > 0
    assert "data.efc_force" not in state


def test_write_simulation_keeps_missing_field_and_ignores_unknown_key():
    state = read_simulation(make_running_simulation())
    del state["model.geom_friction"]
    state["data.added_in_another_version"] = np.ones(3)
    restored = make_simulation()
    restored.model.geom_friction[:] = 0.125
    write_simulation(restored, state)
    np.testing.assert_array_equal(restored.model.geom_friction, 0.125)
    np.testing.assert_array_equal(restored.qpos, state["data.qpos"])


def test_write_simulation_accepts_partial_float64_state():
    data = make_running_simulation()
    data.eq_active[:] = False
    state = {key: value for key, value in read_simulation(data).items() if value.dtype == np.float64}
    state["data.eq_active"] = np.zeros(1)
    restored = make_simulation()
    write_simulation(restored, state)
    np.testing.assert_array_equal(record_trajectory(restored), record_trajectory(data))


def test_write_simulation_recomputes_derived_array_of_other_shape():
    data = make_running_simulation()
    restored = make_simulation()
    write_simulation(restored, read_simulation(data) | {"data.qLD": np.zeros(1)})
    assert restored.qLD.any()
    np.testing.assert_array_equal(record_trajectory(restored), record_trajectory(data))


def test_write_simulation_adapts_state_of_other_version():
    state = read_simulation(make_running_simulation())
    state["model.mujoco_version"] -= 1
    state["model.eq_data"] = np.full((1, 3), 0.25)
    state["model.bvh_aabb"] += 1
    state["model.geom_pos"] += 0.5
    restored = make_simulation()
    write_simulation(restored, state)

    compiled_model = make_simulation().model
    np.testing.assert_array_equal(restored.model.eq_data[0, :3], 0.25)
    np.testing.assert_array_equal(restored.model.eq_data[0, 3:], compiled_model.eq_data[0, 3:])
    np.testing.assert_array_equal(restored.model.bvh_aabb, compiled_model.bvh_aabb)
    np.testing.assert_array_equal(restored.model.geom("wedge").pos, compiled_model.geom("wedge").pos)
    np.testing.assert_array_equal(restored.model.geom("ball").pos, 0.5)


@pytest.mark.parametrize(
    ("old_xml", "new_xml", "expected_key"),
    [
        ('<freejoint/><geom name="ball"', '<joint/><geom name="ball"', r"data\.q"),
        ('nrow="6"', 'nrow="7"', r"model\.hfield_data"),
        ('nrow="6" ncol="6"', 'nrow="4" ncol="9"', r"model\.hfield_ncol"),
        ('body2="load"', 'body2="ball"', r"model\.eq_obj2id"),
    ],
)
def test_write_simulation_rejects_other_model_and_changes_nothing(old_xml, new_xml, expected_key):
    other = make_simulation(TERRAIN_XML.replace(old_xml, new_xml))
    initial_state = read_simulation(other)
    with pytest.raises(ValueError, match=f"does not match the env's model: '{expected_key}"):
        write_simulation(other, read_simulation(make_running_simulation()))
    assert_states_equal(read_simulation(other), initial_state)


@pytest.mark.parametrize("key", ["model.geom_dataid", "model.geom_condim", "model.geom_type", "data.tree_asleep"])
def test_write_simulation_rejects_out_of_range_integers(key):
    state = read_simulation(make_simulation())
    state[key][0] = 99
    with pytest.raises(ValueError, match=key):
        write_simulation(make_simulation(), state)


def test_write_simulation_never_writes_address_arrays():
    data = make_simulation()
    expected = data.model.jnt_qposadr.copy()
    write_simulation(data, read_simulation(data) | {"model.jnt_qposadr": expected + 99})
    np.testing.assert_array_equal(data.model.jnt_qposadr, expected)


def test_instability_counters_reveal_divergence():
    env = gymnasium.make("Hopper-v5")
    env.reset(seed=0)
    counters = get_instability_counters(env)
    assert not counters.any()
    env.unwrapped.data.qvel[0] = 1e20
    env.step(np.zeros(3, np.float32))
    assert counters.any()


def test_instability_counters_are_none_without_mujoco():
    assert get_instability_counters(gymnasium.make("Pendulum-v1")) is None
