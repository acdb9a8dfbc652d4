import re

import pytest

from tests.graphs.specs import make_components, make_counter_spec
from tests.helpers import get_spec_error_message


def test_step_error_describes_shape_mismatch_with_spec_names(write):
    path = write(
        "narrow.yaml",
        """
        extends: sac_pendulum.yaml
        components:
          narrow: {type: Select, input: $env.observation_space, drop: [0]}
        events:
          train:
            do:
              - window = sampler.sample($batch_size)
              - batch = returns(window)
              - narrowed = narrow(batch.next_obs)
              - learner.learn(batch.obs, batch.action, batch.reward, batch.discount, narrowed)
        """,
    )
    assert re.search(
        r"sac.yaml:\d+, in learner.learn, called from narrow.yaml:10 \(train\)\n"
        r"  next_obs is \[batch, 2\], but learner.actor takes \[batch, 3\]$",
        get_spec_error_message(path),
    )


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["x, y = add(obs)"], "returns 1 value(s), but 2 are named"),
        (["x = add(obs.size)"], "there is no field 'size'"),
        (["x = add(obs)", "x = add(obs) if obs"], "one value for each env"),
        (["count = add(obs)"], "count is [batch, 1], but state 'count' takes [batch]"),
    ],
)
def test_step_error_describes_invalid_value(steps, expected):
    spec = make_counter_spec([*steps, "return obs"], components=make_components(add="Add"), state={"count": "int"})
    assert expected in get_spec_error_message(spec)


def test_step_error_reports_line_in_user_file(write):
    write("user.py", "import attrs\n\n@attrs.define\nclass Broken:\n    def __call__(self, x):\n        return 1 / 0\n")
    spec = make_counter_spec(
        ["x = broken(obs)", "return obs"], imports=["user.py"], components=make_components(broken="Broken")
    )
    assert "broken: ZeroDivisionError: division by zero (at user.py:6)" in get_spec_error_message(spec)
