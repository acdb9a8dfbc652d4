import pytest

from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec
from tests.graphs.specs import make_components, make_counter_spec
from tests.helpers import get_spec_error_message


def list_warnings(spec, overrides=()):
    return validate_spec(load_spec(spec, overrides)).dry_run_graph.list_warnings()


@pytest.mark.parametrize("spec", ["sac_pendulum", "dads_point"])
def test_graph_warns_only_about_unused_components(spec):
    assert list_warnings(spec) == []
    assert list_warnings(spec, ["components.unused={type: TDLoss}"]) == [
        "--set components.unused={type: TDLoss}: nothing uses the component 'unused'"
    ]


def test_graph_requires_event_that_returns_action():
    assert "exactly one `act` event must end with `return action`" in get_spec_error_message(make_counter_spec([]))


def test_graph_rejects_parameter_with_two_optimizers():
    message = get_spec_error_message("sac_pendulum", ["components.extra={type: SGD, of: $learner.critic}"])
    assert "trains 'learner.critic.members.0.0.weight', and so does 'extra' (at --set components.extra=" in message


def test_graph_rejects_probe_without_protocol_methods():
    spec = make_counter_spec(modes={"watch": {"events": ["choose"], "probes": make_components(add="Add")}})
    assert "'add' is not a probe" in get_spec_error_message(spec)
