"""Converting spec values to the annotated types of options."""

import pytest

from graphs.spec.loader import load_spec
from tests.helpers import get_spec_error_message


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        pytest.param("run: {steps: 1e6}\nparams: {lr: 1e-4}", [], id="file"),
        pytest.param("", ["run.steps=1e6", "params.lr=1e-4"], id="override"),
    ],
)
def test_scientific_notation_is_converted_to_annotated_type(write, text, overrides):
    spec = load_spec(write("a.yaml", f"extends: sac_pendulum.yaml\n{text}"), overrides)
    assert spec.run.steps == 1_000_000
    assert isinstance(spec.run.steps, int)
    assert spec.tree.to_plain()["params"]["lr"] == 0.0001


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("batch_size", "2.5", "must be an integer, not 2.5"),
        ("lr", "\"print('x')\"", "must be a number or a Schedule, not \"print('x')\""),
        ("gamma", "1.5", "'gamma' must be <= 1"),
        ("gamma", ".nan", "must be a number"),
        ("hidden", "64", "must be a list"),
        ("n_step", "true", "must be an integer"),
        ("gama", "0.9", "did you mean 'gamma'?"),
    ],
)
def test_invalid_param_error_is_located_at_definition(write, capsys, key, value, expected):
    file_message = get_spec_error_message(write("a.yaml", f"extends: sac_pendulum.yaml\nparams:\n  {key}: {value}"))
    assert file_message.startswith("a.yaml:3\n")
    assert expected in file_message

    override_message = get_spec_error_message("sac_pendulum", [f"params.{key}={value}"])
    assert override_message.startswith(f"--set params.{key}={value}\n")
    assert expected in override_message

    # A string is never evaluated, so the `print` call has no output.
    assert capsys.readouterr().out == ""
