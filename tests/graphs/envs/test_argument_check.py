"""Booleans and strings among an env's arguments."""

import pytest

import graphs
from tests.graphs.specs import make_counter_spec
from tests.helpers import get_spec_error_message


@pytest.mark.parametrize(("section", "value"), [("kwargs", "no"), ("eval_kwargs", "False")])
def test_check_rejects_boolean_word_for_boolean_kwarg(section, value):
    message = get_spec_error_message(make_counter_spec(env={section: {"terminates": value}}))
    assert f"'terminates' of the env must be a boolean, not the string '{value}'" in message


def test_resume_keeps_quoted_word_and_integer_key():
    spec = make_counter_spec(env={"kwargs": {"failure": "no", "fails_at": {0: 1.5}}})
    run = graphs.resume(graphs.train(spec, eager=True, quiet=True), 15, quiet=True)
    assert 'failure: "no"' in (run.folder / "spec.yaml").read_text()
    assert " 0: 1.5" in (run.folder / "spec.yaml").read_text()
