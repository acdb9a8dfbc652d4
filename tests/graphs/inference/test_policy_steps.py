import numpy as np
import pytest
import torch

import graphs
from components.trees import list_leaves
from graphs.inference import policy_steps
from graphs.inference.policy import Policy, open_run
from graphs.runtime.executor import GraphExecutor
from tests.graphs.specs import make_components, make_counter_spec
from tests.helpers import train

EPISODE_LENGTH = 24


@pytest.fixture
def executor_calls(monkeypatch):
    """A list with one entry for each action that an executor has computed, as opposed to a trace."""
    calls = []
    original_act = GraphExecutor.act

    def act_and_count(executor, *args, **kwargs):
        calls.append(executor)
        return original_act(executor, *args, **kwargs)

    monkeypatch.setattr(GraphExecutor, "act", act_and_count)
    return calls


def play_episode(policy, **inputs):
    """Return the actions for the same random observations in every episode."""
    policy.reset()
    policy.observation_space.seed(0)
    torch.manual_seed(1)
    return np.array([list_leaves(policy(policy.observation_space.sample(), **inputs)) for _ in range(EPISODE_LENGTH)])


def load_counter_policy(steps, **components):
    spec = make_counter_spec(steps, env={"kwargs": {"high": [1000.0]}}, components=make_components(**components))
    return graphs.load_policy(graphs.train(spec, eager=True, quiet=True))


@pytest.mark.parametrize(
    ("spec", "modes"),
    [
        ("dads_point", [{}, {"skill": [0.5, -1]}, {"goal": [3, 4]}]),
        ("hac_point_maze", [{}]),
        ("hdqn_chain", [{}]),
        ("sac_blind_pendulum", [{}]),
    ],
)
def test_traced_policy_matches_eager_policy(spec, modes, executor_calls, monkeypatch):
    graph, checkpoint = open_run(train(spec, run__steps=20, env__count=1, params__capacity=500))
    for stochastic in (False, True):
        for inputs in modes:
            with monkeypatch.context() as patch:
                patch.setattr(policy_steps, "_MAX_TRACES", 0)
                expected = play_episode(Policy(graph, checkpoint, stochastic), **inputs)
            policy = Policy(graph, checkpoint, stochastic)
            recorded = play_episode(policy, **inputs)
            executor_calls.clear()
            replayed = play_episode(policy, **inputs)
            assert not executor_calls
            np.testing.assert_array_equal(replayed, recorded)
            np.testing.assert_allclose(replayed, expected, atol=1e-4)


def test_traced_policy_works_in_inference_mode_and_follows_statistics(executor_calls):
    run = graphs.train(
        make_counter_spec(
            ["action = normalizer(obs)", "return action"],
            components={"normalizer": {"type": "RunningNormalizer", "input": "$env.observation_space"}},
        ),
        eager=True,
        quiet=True,
    )
    executor_calls.clear()
    with torch.inference_mode():
        policy = graphs.load_policy(run)
        assert [policy([0.5]).item() for _ in range(4)] == [0.5] * 4
        assert len(executor_calls) == 2
        policy.graph.components["normalizer"].variance.fill_(4)
        assert policy([0.5]) == 0.25


def test_deterministic_policy_leaves_callers_rng_state_unchanged():
    policy = graphs.load_policy(train("hdqn_chain", run__steps=20))
    rng_state = torch.get_rng_state()
    for _ in range(3):
        policy(1)
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_policy_repeats_side_effects_of_user_component():
    policy = load_counter_policy(["action = counting(obs)", "return action"], counting="Counting")
    assert np.diff([policy([0]).item() for _ in range(4)]).tolist() == [1, 1, 1]


def test_policy_repeats_side_effects_of_user_component_inside_built_in():
    policy = load_counter_policy(
        ["action = chain(obs)", "return action"], chain={"type": "Chain", "of": [{"type": "Counting"}]}
    )
    assert np.diff([policy([0]).item() for _ in range(4)]).tolist() == [1, 1, 1]


def test_policy_runs_untraceable_user_component():
    policy = load_counter_policy(["action = copy(obs)", "return action"], copy={"type": "Untraceable", "how": "numpy"})
    assert [policy([value]).item() for value in range(4)] == [0, 1, 2, 3]


def test_policy_repeats_mutation_by_built_in():
    normalizer = {"type": "RunningNormalizer", "input": "$env.observation_space"}
    policy = load_counter_policy(["normalizer.update(obs)", "return obs"], normalizer=normalizer)
    count = policy.graph.components["normalizer"].count
    initial_count = count.item()
    assert [policy([value]).item() for value in range(4)] == [0, 1, 2, 3]
    assert count == initial_count + 4


def test_traced_policy_reads_info():
    flatten = {"type": "Flatten", "input": {"type": "Box", "low": 0, "high": 9, "shape": []}}
    policy = load_counter_policy(["action = flatten(info.cost)", "return action"], flatten=flatten)
    assert [policy([0], {"cost": cost}).item() for cost in range(4)] == [0, 1, 2, 3]


def test_policy_is_traced_beside_user_component_that_does_not_act(executor_calls):
    policy = load_counter_policy(["return obs"], counting="Counting")
    executor_calls.clear()
    assert [policy([value]).item() for value in range(4)] == [0, 1, 2, 3]
    assert len(executor_calls) == 2
