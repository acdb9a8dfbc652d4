import gymnasium

from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import run_loop_steps


def get_recorded_values(result):
    return result.graph.components["recorder"].values


def make_staggered_envs():
    """Return two counter envs, whose episodes last 2 and 3 steps."""
    return [gymnasium.make("Counter-v0", lengths=[length], disable_env_checker=True) for length in (2, 3)]


def test_executor_runs_triggers_in_loop_order():
    episode_start, act, scheduled, step, episode_end = range(5)
    # The events are declared in reverse, so that declaration order cannot explain the result.
    events = {
        "at_end": make_event("episode_end", f"recorder.record({episode_end})"),
        "global_step": make_event("step", f"recorder.record({step})"),
        "scheduled": make_event({"rate": 1}, f"recorder.record({scheduled})"),
        "at_start": make_event("episode_start", f"recorder.record({episode_start})"),
    }
    spec = make_counter_spec(
        [f"recorder.record({act})", "return obs"],
        events,
        env={"kwargs": {"lengths": [2]}},
        components=make_components(recorder="ValueRecorder"),
    )
    assert get_recorded_values(run_loop_steps(spec, 3)) == [
        *(episode_start, act, scheduled, step),
        *(act, scheduled, step, episode_end),
        *(episode_start, act, scheduled, step),
    ]


def test_executor_keeps_state_between_steps_and_resets_it_per_episode():
    spec = make_counter_spec(
        ["total = add(total)", "recorder.record(total)", "return obs"],
        env={"count": 2},
        state={"total": "float"},
        components=make_components(add="Add", recorder="ValueRecorder"),
    )
    result = run_loop_steps(spec, 4, envs=make_staggered_envs())
    assert get_recorded_values(result) == [[1, 1], [2, 2], [1, 3], [2, 1]]


def test_executor_passes_info_to_events():
    spec = make_counter_spec(
        ["recorder.record(info.cost)", "return obs"], components=make_components(recorder="ValueRecorder")
    )
    assert get_recorded_values(run_loop_steps(spec, 4)) == [[0], [0.25], [0.25], [0]]


def test_executor_runs_event_triggered_by_component():
    events = {
        "store": make_event("step", "buffer.add(obs=obs)"),
        "drain": make_event("buffer.full", "records = buffer.contents()", "recorder.record(records.obs)"),
    }
    components = make_components(buffer={"type": "FifoBuffer", "capacity": 2}, recorder="ValueRecorder")
    spec = make_counter_spec(events=events, components=components)
    assert get_recorded_values(run_loop_steps(spec, 5)) == [[[[0], [1]]], [[[2], [0]]]]


def test_executor_applies_when_times_and_constant_conditions():
    events = {
        "first_step": make_event("step", "recorder.record_step()", when="first"),
        "never": make_event("step", "recorder.record(-1) if $off"),
        "twice": make_event("episode_end", "recorder.record(-2) if $on", times=2),
    }
    spec = make_counter_spec(
        events=events, params={"on": True, "off": False}, components=make_components(recorder="ValueRecorder")
    )
    assert get_recorded_values(run_loop_steps(spec, 4)) == [0, -2, -2, 3]


def test_mask_preserves_values_of_other_envs_inside_flow():
    spec = make_counter_spec(
        [
            "is_late = above(obs)",
            "value = add(obs)",
            "value = increment() if is_late",
            "recorder.record(value)",
            "return obs",
        ],
        env={"count": 2},
        state={"total": "$env.observation_space"},
        flows={"increment()": ["total = add_ten(total)", "return total"]},
        components=make_components(
            add="Add",
            add_ten={"type": "Add", "amount": 10},
            above={"type": "Above", "level": 0.5},
            recorder="ValueRecorder",
        ),
    )
    result = run_loop_steps(spec, 3, envs=make_staggered_envs())
    assert get_recorded_values(result) == [[[1], [1]], [[10], [10]], [[1], [20]]]
    assert result.executor.state["total"].tolist() == [[0], [20]]


def test_mask_skips_step_when_all_false():
    spec = make_counter_spec(
        ["is_late = above(obs)", "total = counting(total) if is_late", "return obs"],
        state={"total": "float"},
        components=make_components(above={"type": "Above", "level": 1.5}, counting="Counting"),
    )
    assert run_loop_steps(spec, 6).graph.components["counting"].calls == 2


def test_mask_selects_rows_for_step_without_outputs():
    spec = make_counter_spec(
        events={"at_end": make_event("episode_end", "recorder.record(next_obs)")},
        env={"count": 2},
        components=make_components(recorder="ValueRecorder"),
    )
    result = run_loop_steps(spec, 6, envs=make_staggered_envs())
    assert get_recorded_values(result) == [[[2]], [[3]], [[2]], [[2], [3]]]
