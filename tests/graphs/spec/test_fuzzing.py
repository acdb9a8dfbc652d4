"""Regression tests for inputs that fuzzing has found, and a short fuzzing run."""

import random
import shutil
from pathlib import Path

import pytest

from tests.graphs.spec.mutation import REJECTED, VALID, try_parsers, try_spec
from tests.helpers import ROOT, get_spec_error_message


@pytest.fixture
def specs_directory():
    """A copy of the shipped specs that the test may modify."""
    return Path(shutil.copytree(ROOT / "specs", "specs")).resolve()


@pytest.mark.parametrize(
    ("spec", "override", "expected"),
    [
        ("sac_pendulum", "components.learner.critic.ensemble=1e9", "'ensemble' must be <= 256"),
        ("sac_pendulum", "params.batch_size=1e18", "at most 131,072"),
        ("sac_pendulum", "params.n_step=1e9", "'length' must be <= 10000"),
        ("sac_pendulum", "spaces.action={type: Box, shape: [1e5, 1e5]}", "at most 16,777,216 elements"),
        ("dads_point", "spaces.skill_space={type: Discrete, n: 1e12}", "at most 16,777,216 elements"),
        ("dads_point", "params.plan_hold=1e9", "'hold' must be <= 1000"),
        ("ppo_cartpole", "params.rollout_steps=1e18", "GB of memory"),
        ("hdqn_key", "components.top.name=other", "the memory has no field 'other'"),
        ("sac_pendulum", "params.algorithm=~nobody", "there is no spec '~nobody'"),
        ("sac_pendulum", "components.learner.load=~nobody", "there is no checkpoint here"),
    ],
)
def test_check_spec_rejects_fuzzer_finding_with_cause(spec, override, expected):
    assert expected in get_spec_error_message(spec, [override])


def test_check_spec_rejects_level_that_never_sets_chose(specs_directory):
    level_path = specs_directory / "levels/level.yaml"
    level_path.write_text(level_path.read_text().replace("- chose = ", "- chosen = "))
    message = get_spec_error_message(specs_directory / "hiro_point_maze.yaml")
    assert "stored steps has `top.chose` set" in message


def test_check_spec_accepts_mutant_or_raises_located_error(specs_directory):
    results = [try_spec(specs_directory, random.Random(seed)) for seed in range(40)]
    assert [result for result in results if result[0] not in (VALID, REJECTED)] == []
    assert {outcome for outcome, _ in results} == {VALID, REJECTED}


def test_parsers_accept_mutant_or_raise_located_error(tmp_path):
    lines = (ROOT / "specs/levels/level.yaml").read_text().splitlines()
    results = [try_parsers(lines, tmp_path, random.Random(seed)) for seed in range(300)]
    assert [result for result in results if result[0] not in (VALID, REJECTED)] == []
    assert {outcome for outcome, _ in results} == {VALID, REJECTED}
