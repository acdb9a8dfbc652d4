"""Errors in `--set` overrides."""

import pytest

from tests.helpers import get_spec_error_message


def test_override_rejects_duplicate_key():
    message = get_spec_error_message("sac_pendulum", ["params.gamma=0.9", "params.gamma=0.8"])
    assert "'params.gamma' is set twice (first by --set params.gamma=0.9)" in message


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("components.memroy.capacity=5", "did you mean 'memory'?"),
        ("components.learner.critc.ensemble=1", "did you mean 'critic'?"),
        ("components.learner.critic.ensembel=1", "did you mean 'ensemble'?"),
        ("components.memory.type=Reply", "did you mean 'Replay'?"),
        ("components.sampler.of=$memroy", "did you mean 'memory'?"),
        ("components.sampler.of=$returns", "must be a Replay, not a NStepReturns"),
        ("events.trian=null", "did you mean 'train'?"),
        ("events.choose.at=akt", "did you mean 'act'?"),
        ("events.train.at.rat=1", "did you mean 'rate'?"),
        ("parms.lr=1", "did you mean 'params'?"),
        ("run.step=5", "did you mean 'steps'?"),
        ("run.precision=float16", "must be float32 or bfloat16"),
        ("env.count=0", "'count' must be > 0"),
        ("env.id=Pendulm-v1", "did you mean 'Pendulum-v1'?"),
        ("env.id=nowhere:Thing-v0", "importing 'nowhere' failed"),
        ("env.kwargs.gravity=1", "unexpected keyword argument 'gravity'"),
        ("env.wrappers=[ClipActoin]", "did you mean 'ClipAction'?"),
        ("params.algorithm=learners/sak.yaml", "did you mean 'learners/sac.yaml'?"),
        ("params.lr", "KEY=VALUE"),
        ("params..lr=1", "not a dotted path"),
    ],
)
def test_override_error_names_override_and_hint(override, expected):
    message = get_spec_error_message("sac_pendulum", [override])
    assert message.startswith(f"--set {override}\n")
    assert expected in message
