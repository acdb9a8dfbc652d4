from graphs.ir.nodes import list_calls
from graphs.spec.loader import load_spec
from graphs.validation.validate import validate_spec
from tests.graphs.specs import make_components, make_counter_spec, make_event


def list_prepared_labels(steps, is_frozen=False):
    """Return the labels of the calls that remain for training in a scheduled event with these `steps`."""
    components = make_components(line={"type": "Line", "frozen": is_frozen}, sgd={"type": "SGD", "of": "$line"})
    spec = make_counter_spec(events={"train": make_event({"rate": 1}, *steps)}, components=components)
    validated = validate_spec(load_spec(spec))
    graph = validated.build()
    _, event = validated.prepare_events(graph, graph.spec.phases[0])
    return [call.label for call in list_calls(event.body)]


def test_remove_frozen_calls_removes_optimizer_step_and_its_loss():
    assert list_prepared_labels(["loss = line.compute_loss()", "sgd.minimize(loss)"], is_frozen=True) == []


def test_add_logging_logs_scalar_after_other_calls():
    assert list_prepared_labels(["loss = line.compute_loss()", "sgd.minimize(loss)"]) == [
        "line.compute_loss",
        "sgd.minimize",
        "log",
    ]


def test_add_logging_skips_scalar_that_has_histogram():
    assert list_prepared_labels(["loss = line.compute_loss()", "histogram(loss=loss)"]) == [
        "line.compute_loss",
        "histogram",
    ]
