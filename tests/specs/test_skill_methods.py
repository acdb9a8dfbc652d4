"""The skill-discovery methods, as interchangeable sub-graphs of agents/skills.yaml."""

from unittest import mock

import numpy as np
import pytest
import torch

from graphs.spec.loader import load_spec
from tests.helpers import ROOT, read_metrics, run_loop_steps
from tests.specs.helpers import SMALL_SKILL_LEARNER, read_report, train_skills

METHODS = ("dads", "diayn", "metra", "lsd")
DISCRETE_SKILLS = {"type": "Discrete", "n": 4}
CONTINUOUS_SKILLS = {"type": "Box", "low": -1, "high": 1, "shape": [2]}
SEPARATION_WARNING = "The skills did not separate"


@pytest.mark.parametrize("method", METHODS)
def test_method_spec_has_at_most_40_lines(method):
    assert len((ROOT / f"specs/methods/{method}.yaml").read_text().splitlines()) <= 40


@pytest.mark.parametrize("method", METHODS[1:])
def test_ant_specs_share_env_and_step_budget(method):
    spec = load_spec(f"{method}_ant")
    assert spec.env == load_spec("dads_ant").env
    assert spec.run.steps == load_spec("agents/skills_ant.yaml").run.steps


@pytest.mark.parametrize(
    ("method", "skill_space"),
    [
        ("diayn", DISCRETE_SKILLS),
        ("diayn", CONTINUOUS_SKILLS),
        ("metra", DISCRETE_SKILLS),
        ("metra", CONTINUOUS_SKILLS),
        ("lsd", CONTINUOUS_SKILLS),
    ],
)
def test_method_learns_separable_skills(method, skill_space):
    overrides = {
        "components.method.use": f"methods/{method}.yaml",
        "spaces.skill_space": skill_space,
        "params.relabel_share": 0.0 if method == "diayn" else 0.5,
    }
    run = train_skills("agents/skills_point.yaml", 5000, overrides)
    evaluation = run.summary["evaluation"]
    assert evaluation["separation"]["from_path"] > 0.7  # Chance accuracy is at most 0.25.
    assert SEPARATION_WARNING not in read_report(run)
    if method != "diayn":
        assert evaluation["planner"]["final_distance"] < 2  # A stationary policy gives 7.6.


@pytest.mark.parametrize("method", ["dads", "diayn"])
def test_report_warns_when_skills_do_not_separate(method):
    run = train_skills(f"{method}_point", 3000, {"env": {"id": "Drift-v0"}, "modes.plan.probes": None})
    final_metrics = read_metrics(run)[-1]
    assert final_metrics["train_skills/skill_reward"] == pytest.approx(0, abs=0.15)
    if method == "diayn":
        assert final_metrics["method/accuracy"] == pytest.approx(1 / 8, abs=0.12)
    assert SEPARATION_WARNING in read_report(run)


def test_diayn_one_hot_encodes_skill_and_stores_no_reward():
    components = run_loop_steps("diayn_point", 3, {"params.blind_to": None}).graph.components
    assert components["learner.actor"].input.shape == (2 + 8,)
    policy_input = components["view"](torch.zeros(1, 2), torch.tensor([5]))
    assert policy_input[0, 2:].tolist() == [0, 0, 0, 0, 0, 1, 0, 0]
    assert list(components["memory"].fields) == ["obs", "action", "next_obs", "skill"]


def test_diayn_discriminator_trains_on_many_skills_per_batch():
    result = run_loop_steps("diayn_point", 60, {"params.warmup_steps": 1000})
    classifier = result.graph.components["method.model"].classifier
    with mock.patch.object(classifier, "log_prob", wraps=classifier.log_prob) as log_prob:
        result.executor.invoke("train_model")
    _, skills = log_prob.call_args_list[0].args
    assert len(skills.unique()) > 4


def test_diayn_rewards_replayed_steps_with_current_discriminator():
    result = run_loop_steps("diayn_point", 60, {"params.warmup_steps": 1000})
    output_layer = result.graph.components["method.model"].classifier.layers[-1]

    def compute_mean_reward(logits):
        output_layer.weight.data.zero_()
        output_layer.bias.data = logits
        result.executor.invoke("train_skills")
        return result.graph.meters["train_skills/skill_reward"].flush()

    assert compute_mean_reward(torch.zeros(8)) == pytest.approx(0, abs=1e-6)
    # The log-probability is 0 for skill 0, and -40 for the other 7 of 8 skills.
    assert compute_mean_reward(torch.eye(8)[0] * 40) == pytest.approx(np.log(8) - 35, abs=5)


def test_features_param_selects_model_input():
    graph = run_loop_steps("metra_ant", 0, {"params.features": [2, 0, 1, 15], "params.capacity": 100}).graph
    assert graph.components["method.model"].state.shape == (4,)
    assert graph.components["method.planner"].dimensions.tolist() == [1, 2]


@pytest.mark.parametrize("spec", ["diayn_point", "lsd_point", "metra_point"])
def test_method_weights_its_model_loss(spec):
    steps = [
        "window = model_sampler.sample($batch_size)",
        "zero_weight = zero_weights(window.index)",
        "fit(window, zero_weight)",
    ]
    overrides = SMALL_SKILL_LEARNER | {
        "params.warmup_steps": 20,
        "params.train_every": 20,
        "env.count": 2,
        "components.zero_weights": {"type": "ConstantSchedule", "value": 0},
        "events.train_model.do": steps,
    }
    initial = run_loop_steps(spec, 0, overrides).graph.components["method.model"]
    graph = run_loop_steps(spec, 25, overrides).graph
    assert graph.meters["method/model_loss"].flush() == 0
    torch.testing.assert_close(list(graph.components["method.model"].parameters()), list(initial.parameters()))
