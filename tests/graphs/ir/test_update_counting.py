import pytest

from graphs.runtime.interpreter import UPDATE_COUNT
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import run_loop_steps

ITERATIONS = 6
FIT_STEPS = ["loss = line.compute_loss()", "sgd.minimize(loss)"]


def make_sub_graph(flow_name="fit", **entry):
    """Return a sub-graph whose flow `flow_name` takes one optimizer step on its component `line`."""
    components = make_components(line="Line", sgd={"type": "SGD", "of": "$line", "lr": 0.1})
    return {"use": {"components": components, "flows": {f"{flow_name}()": FIT_STEPS}}, **entry}


def count_updates(components, *event_steps, acting_steps=("action = policy.line(obs)", "return action"), **sections):
    """Return the update count after running one event for each list in `event_steps` in every loop iteration."""
    events = {f"train_{index}": make_event({"rate": 1}, *steps) for index, steps in enumerate(event_steps)}
    spec = make_counter_spec(acting_steps, events, components=components, **sections)
    return run_loop_steps(spec, ITERATIONS).executor.values[UPDATE_COUNT]


@pytest.mark.parametrize("flow_name", ["learn", "improve"])
def test_updates_counts_optimizer_steps_in_flow_of_any_name(flow_name):
    assert count_updates({"policy": make_sub_graph(flow_name)}, [f"policy.{flow_name}()"]) == ITERATIONS


def test_updates_counts_optimizer_steps_outside_flows():
    steps = ["loss = policy.line.compute_loss()", "policy.sgd.minimize(loss)"]
    assert count_updates({"policy": make_sub_graph()}, steps) == ITERATIONS


def test_updates_counts_steps_of_user_defined_optimizer(write):
    write(
        "user.py",
        """
        import torch

        class Agent(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)
                self.optimizer = torch.optim.SGD(self.parameters(), lr=0.1)

            def forward(self, obs):
                return self.layer(obs)

            def improve(self):
                self.optimizer.zero_grad()
                self.layer.weight.square().sum().backward()
                self.optimizer.step()
        """,
    )
    acting_steps = ["action = agent(obs)", "return action"]
    components = make_components(agent="Agent")
    assert count_updates(components, ["agent.improve()"], acting_steps=acting_steps, imports=["user.py"]) == ITERATIONS


def test_updates_ignores_learn_flow_that_trains_nothing():
    flows = {"learn()": ["loss = policy.line.compute_loss()"]}
    assert count_updates({"policy": make_sub_graph()}, ["learn()"], flows=flows) == 0


def test_updates_counts_repeated_steps_in_one_event():
    assert count_updates({"policy": make_sub_graph()}, ["policy.fit()", "policy.fit()"]) == 2 * ITERATIONS


def test_updates_counts_each_learner_in_one_event():
    components = {"policy": make_sub_graph(), "manager": make_sub_graph()}
    acting_steps = ["goal = manager.line(obs)", "action = policy.line(goal)", "return action"]
    assert count_updates(components, ["policy.fit()", "manager.fit()"], acting_steps=acting_steps) == 2 * ITERATIONS


@pytest.mark.parametrize("actor_condition", ["", " if is_due"])
def test_updates_counts_actor_and_critic_steps_once(actor_condition):
    components = {"policy": make_sub_graph(), "critic": make_sub_graph()}
    components |= make_components(delay={"type": "EveryFewCalls", "period": 2})
    steps = [
        "is_due = delay()",
        "actor_loss = policy.line.compute_loss()",
        f"policy.sgd.minimize(actor_loss){actor_condition}",
        "critic_loss = critic.line.compute_loss()",
        "critic.sgd.minimize(critic_loss)",
    ]
    assert count_updates(components, steps) == ITERATIONS


@pytest.mark.parametrize("event_steps", [[["model.fit()"], ["policy.fit()"]], [["model.fit()", "policy.fit()"]]])
def test_updates_ignores_model_that_acting_does_not_use(event_steps):
    assert count_updates({"policy": make_sub_graph(), "model": make_sub_graph()}, *event_steps) == ITERATIONS


def test_updates_counts_model_when_nothing_trains_policy():
    assert count_updates({"model": make_sub_graph()}, ["model.fit()"], acting_steps=["return obs"]) == ITERATIONS


def test_updates_ignores_frozen_learner():
    components = {"policy": make_sub_graph(frozen=True), "model": make_sub_graph()}
    assert count_updates(components, ["policy.fit()"], ["model.fit()"]) == 0
