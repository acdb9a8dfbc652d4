import pytest

from graphs.spec.settings import ClockSettings
from graphs.training.scheduler import UpdateScheduler
from tests.helpers import train


@pytest.mark.parametrize(
    ("settings", "num_envs", "expected"),
    [
        ({"rate": 1, "after": 2}, 1, [0, 0, 1, 1, 1, 1]),
        ({"rate": 0.3}, 4, [1, 1, 1, 1, 2, 1]),
        ({"rate": 1, "per": 5}, 2, [0, 0, 1, 0, 1, 0]),
        ({"every": 3}, 2, [0, 1, 1, 0, 1, 1]),
        ({"every": 4, "after": 2, "rate": 0.625}, 2, [0, 0, 2, 0, 3, 0]),
        ({"every": 2}, 6, [3] * 6),
    ],
)
def test_scheduler_counts_env_steps_and_accumulates_fractions(settings, num_envs, expected):
    scheduler = UpdateScheduler(ClockSettings(**settings))
    assert [scheduler.consume_pending_count(num_envs * iteration) for iteration in range(1, 7)] == expected


def test_scheduler_runs_pending_updates_once_sampler_is_ready():
    run = train(params__warmup_steps=0, env__count=4, run__steps=40, params__updates_per_step=0.5)
    assert run.summary["steps"] == 40
    assert run.summary["updates"] == 20
